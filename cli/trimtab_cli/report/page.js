// The filters of a report. They only hide and show what the page already holds.
"use strict";

const filters = document.getElementById("filters");

function applyFilters() {
  const types = new Set(Array.from(filters.querySelectorAll("input:checked"), (box) => box.value));
  const section = document.getElementById("section").value;
  const words = document.getElementById("search").value.toLowerCase().split(/\s+/);
  let shown = 0;
  let all = 0;
  for (const row of document.querySelectorAll("#overview tbody tr")) {
    const group = document.getElementById(row.dataset.group);
    const heading = group.querySelector("h2").textContent;
    const before = shown;
    const remedies = new Set();
    for (const finding of group.querySelectorAll("article")) {
      const text = `${heading} ${finding.textContent}`.toLowerCase();
      finding.hidden = !(
        types.has(finding.dataset.type) &&
        (!section || section === group.dataset.section) &&
        words.every((word) => text.includes(word))
      );
      shown += finding.hidden ? 0 : 1;
      all += 1;
      const remedy = finding.querySelector(".remedy");
      if (remedy && !finding.hidden) {  // a group shows each remedy once
        remedy.hidden = remedies.has(remedy.textContent);
        remedies.add(remedy.textContent);
      }
    }
    row.hidden = group.hidden = shown === before;
  }
  document.getElementById("shown").textContent = shown < all ? `${shown} of ${all} shown` : "";
}

if (filters) {
  filters.hidden = false;
  filters.addEventListener("input", applyFilters);
  applyFilters();
}
