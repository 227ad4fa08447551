"""The report as an HTML page."""

from collections.abc import Iterator
from typing import Literal

from trimtab_cli.check.coverage import Coverage
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.report import Report, differences_of, summary_of
from trimtab_cli.report.page import Entry, Page, Table, to_html

_MEANINGS = {
    Probe.AT_REST: "The operator keeps writing when nothing changes.",
    Probe.SHARED: "Two resources overwrite or delete a child in turns.",
    Probe.UPDATE: "An edit of the resource does not reach a child.",
    Probe.RESTORE: "A deleted or edited child is not put back.",
    Probe.PRUNE: "A child stays that a new resource would not get.",
    Probe.RESTART: "kubectl rollout restart is reverted.",
}
_TONES: dict[str, Literal["good", "doubtful", "bad"]] = {
    "passed": "good",
    "inconclusive": "doubtful",
    "failed": "bad",
}


def html_of(report: Report) -> bytes:
    entries = [
        Entry(
            type=finding.probe,
            section=finding.sample,
            group=f"{number}. {first.cause or first.field or first.object}",
            subject=finding.object,
            message=finding.message,
            steps=finding.steps,
            differences=differences_of(finding),
        )
        for number, first in enumerate(report.findings, start=1)
        for finding in (first, *first.also)
    ]
    doubts = [(sample, reason) for sample, reasons in report.doubts.items() for reason in reasons]
    accepted = [(it.probe, it.object, it.message) for first in report.accepted for it in (first, *first.also)]
    tables = [
        Table("Why the check is inconclusive", ("Sample", "Reason"), doubts),
        Table("Accepted findings", ("Probe", "Object", "Finding"), accepted),
        *(table for coverage in report.coverage for table in _tables_of(coverage)),
    ]
    return to_html(
        Page(
            title="trimtab check",
            subtitle=", ".join(coverage.sample for coverage in report.coverage),
            verdict=summary_of(report),
            tone=_TONES[report.result],
            types={str(probe): meaning for probe, meaning in _MEANINGS.items()},
            headings=("Sample", "Cause"),
            entries=entries,
            tables=[table for table in tables if table.rows],
        )
    )


def _tables_of(coverage: Coverage) -> Iterator[Table]:
    tried = [(probe, ", ".join(sorted(subjects))) for probe, subjects in coverage.probed.items()]
    yield Table(f"{coverage.sample}: what was tried", ("Probe", "Subjects"), tried)
    yield Table(f"{coverage.sample}: notes", ("Note",), [(note,) for note in coverage.notes])
    fields = [
        (outcome, str(count), ", ".join(coverage.names_with(outcome)))
        for outcome, count in coverage.counts().items()
    ]
    title = f"{coverage.sample}: {coverage.covered} of {len(coverage.fields)} fields covered"
    yield Table(title, ("Outcome", "Fields", "Names"), fields)
