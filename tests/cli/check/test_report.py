"""From findings and coverage to a verdict, in each format."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from trimtab import InvalidInput
from trimtab.fields.changes import Change
from trimtab.fields.paths import Named
from trimtab_cli.check.accepted import add_accepted, read_accepted
from trimtab_cli.check.causes import distinct
from trimtab_cli.check.coverage import Coverage, Outcome
from trimtab_cli.check.findings import Finding, Options, Probe
from trimtab_cli.check.page import html_of
from trimtab_cli.check.report import data_of, junit_of, lines_of, report_of

ADDED = Change(("env", Named("a")), {"name": "a"}, None)
FINDING = Finding(
    Probe.UPDATE, "Widget/w", "Deployment/w", "Stale \x1b<b>.", ["Create it"], [ADDED], "spec.env"
)
UNRESTORED = [
    Finding(Probe.RESTORE, "Widget/w", name, "Not put back.", [], cause="It skips them.")
    for name in ("ConfigMap/w", "Service/w")
]
FIELDS = {
    "spec.env": Outcome.ALONE,
    "spec.a.b.tls": Outcome.NOT_REACHED,
    "spec.a.b.tls.name": Outcome.NOT_REACHED,
}
COVERAGE = Coverage("Widget/w", ["Deployment/w"], {}, FIELDS)


def report(*findings, coverage=COVERAGE, **options):
    return report_of(findings, [coverage], Options(**options), 1.0)


def accepted(tmp_path, text):
    (tmp_path / "accepted.yaml").write_text(text)
    return read_accepted(tmp_path / "accepted.yaml")


def test_the_report_names_what_was_not_covered():
    lines = set(lines_of(report()))
    assert {"  update, prune: 1 of 3 fields covered", "    2 not reached: spec.a.b.tls"} <= lines


@pytest.mark.parametrize(
    ("changes", "options", "result"),
    [
        ({}, {}, "passed"),
        ({}, {"min_coverage": 33}, "passed"),
        ({}, {"min_coverage": 34}, "inconclusive"),
        ({}, {"changed_fields": {"Widget/w": ["spec.a.b.tls"]}}, "inconclusive"),
        ({}, {"changed_fields": {"Widget/w": ["spec.a.b.tls"]}, "min_coverage": 33}, "inconclusive"),
        ({"fields": {"spec.env": Outcome.NO_EFFECT}}, {}, "inconclusive"),
        ({"fields": FIELDS | {"spec.replicas": Outcome.NOT_REACHED}}, {}, "inconclusive"),
        ({"fields": FIELDS | {"spec.replicas": Outcome.IGNORED}}, {}, "inconclusive"),
        ({"fields": {}}, {}, "inconclusive"),
        ({"unfinished": [(Probe.RESTART, "Deployment/w")]}, {"min_coverage": 0}, "inconclusive"),
        ({"unfinished": [(Probe.UPDATE, "spec.env")]}, {}, "inconclusive"),
        ({"obstacle": "It hung."}, {"min_coverage": 0}, "inconclusive"),
    ],
)
def test_a_pass_needs_enough_to_have_been_tried(changes, options, result):
    assert report(coverage=replace(COVERAGE, **changes), **options).result == result


@pytest.mark.parametrize(
    ("entry", "result"),
    [
        ("{probe: update, object: Deployment/w, field: spec.env}", "passed"),
        ("{probe: update}", "passed"),
        ("{probe: update, object: Service/w}", "inconclusive"),
        ("{probe: prune}", "inconclusive"),
    ],
)
def test_a_suspected_field_needs_a_verdict_unless_it_is_accepted(tmp_path, entry, result):
    coverage = replace(COVERAGE, unfinished=[(Probe.UPDATE, "spec.env")])
    assert report(coverage=coverage, accepted=accepted(tmp_path, f"- {entry}")).result == result


def test_junit_has_a_case_for_each_probe():
    cases = ElementTree.fromstring(junit_of(report(FINDING))).iter("testcase")
    assert {case.get("name"): [each.tag for each in case] for case in cases} == {
        "at-rest": ["skipped"],
        "restore": ["skipped"],
        "update": ["failure"],
        "prune": [],
        "restart": ["skipped"],
        "shared": ["skipped"],
    }


def test_every_format_says_why_a_run_is_inconclusive():
    hung = report(coverage=replace(COVERAGE, obstacle="It hung."))
    assert "inconclusive: Widget/w: It hung." in lines_of(hung)
    assert data_of(hung)["inconclusive"] == [{"sample": "Widget/w", "reason": "It hung."}]
    assert ElementTree.fromstring(junit_of(hung)).find(".//error").get("message") == "It hung."
    assert b"It hung." in html_of(hung)


def test_the_page_shows_a_finding_as_text():
    page = html_of(report(FINDING))
    assert b"Deployment/w" in page and b"<b>." not in page


def test_a_finding_about_a_list_explains_those_about_its_items():
    inner = replace(FINDING, field="spec.env[*].value", changes=[Change(("env", Named("b"), "value"), 1, 2)])
    elsewhere = replace(inner, changes=[Change(("image",), 1, 2)])
    assert distinct([inner, elsewhere, FINDING]) == [FINDING, elsewhere]


def test_findings_are_grouped_by_cause():
    same_field = replace(FINDING, object="Service/w")
    unrelated = replace(FINDING, field="spec.image", changes=[Change(("image",), 1, 2)])
    groups = report(*UNRESTORED, FINDING, same_field, unrelated).findings
    assert [[it.object for it in (first, *first.also)] for first in groups] == [
        ["ConfigMap/w", "Service/w"],
        ["Deployment/w", "Service/w"],
        ["Deployment/w"],
    ]


def test_an_accepted_finding_hides_no_other_of_its_cause(tmp_path):
    known = accepted(tmp_path, "- {probe: restore, object: ConfigMap/w}")
    assert report(*UNRESTORED, accepted=known).findings == [UNRESTORED[1]]


@pytest.mark.parametrize(
    "text", ["", "# Ours\n- probe: prune  # on purpose", "  - probe: prune\r\n", "[{probe: prune}]"]
)
def test_recorded_findings_are_accepted_beside_the_earlier_entries(tmp_path, text):
    earlier, path = accepted(tmp_path, text), tmp_path / "accepted.yaml"
    assert add_accepted(path, report(FINDING, *UNRESTORED).findings) == 3
    now = read_accepted(path)
    assert report(FINDING, *UNRESTORED, accepted=now).result == "passed"
    assert now.entries[:-3] == earlier.entries and path.read_text().count("#") == text.count("#")


def test_an_accepted_entry_needs_a_probe_that_exists(tmp_path):
    with pytest.raises(InvalidInput, match="one of at-rest"):
        accepted(tmp_path, "- {probe: drift}")
