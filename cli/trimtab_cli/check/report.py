"""A report for people, for programs, and for CI."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from trimtab.fields.objects import Object
from trimtab_cli.check.causes import by_cause, distinct
from trimtab_cli.check.coverage import Coverage, doubts
from trimtab_cli.check.findings import FIELD_PROBES, Finding, Options, Probe
from trimtab_cli.output import printable
from trimtab_cli.report.differences import Difference

_MOST_CHANGES = 8
_MOST_NAMES = 6


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]
    """One for each cause."""
    accepted: Sequence[Finding]
    coverage: Sequence[Coverage]
    doubts: Mapping[str, Sequence[str]]
    """By sample, why a lack of findings on it is no pass."""
    probes: Sequence[Probe]
    seed: int
    seconds: float

    @property
    def result(self) -> str:
        return "failed" if self.findings else "inconclusive" if self.doubts else "passed"


def report_of(
    found: Sequence[Finding], coverage: Sequence[Coverage], options: Options, seconds: float
) -> Report:
    """Findings are accepted one by one and only then grouped, so that an accepted one hides no new one."""
    everything = distinct(found)
    accepted = [each for each in everything if options.accepted.covers(**each.keys)]
    findings = [each for each in everything if each not in accepted]
    by_sample = {each.sample: reasons for each in coverage if (reasons := list(doubts(each, options)))}
    return Report(
        by_cause(findings), by_cause(accepted), coverage, by_sample, options.probes, options.seed, seconds
    )


def lines_of(report: Report) -> Iterator[str]:
    for finding in report.findings:
        yield from finding_lines(finding)
        yield ""
    for coverage in report.coverage:
        yield from coverage_lines(coverage, report)
        yield ""
    for sample, reasons in report.doubts.items():
        yield from (f"inconclusive: {sample}: {reason}" for reason in reasons)
    yield summary_of(report)


def summary_of(report: Report) -> str:
    count = len(report.findings)
    verdict = "1 finding" if count == 1 else f"{count} findings"
    if not count:
        verdict = "Inconclusive, with no findings so far" if report.doubts else "No findings"
    accepted = f", and {len(report.accepted)} accepted" if report.accepted else ""
    return f"{verdict}{accepted}, in {report.seconds:.0f} s. To repeat the run: --seed {report.seed}"


def finding_lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.probe}: {finding.object}"
    yield f"  {finding.message} {finding.cause}".rstrip()
    for number, step in enumerate(finding.steps, start=1):
        yield f"  {number}. {step}"
    if finding.changes:
        is_loop = finding.probe in (Probe.AT_REST, Probe.SHARED)
        yield "  - before, + after" if is_loop else "  - expected, + found"
    for difference in differences_of(finding)[:_MOST_CHANGES]:
        yield from (f"    {line}" for line in (difference.path, *difference.lines()))
    if len(finding.changes) > _MOST_CHANGES:
        yield f"    and {len(finding.changes) - _MOST_CHANGES} more, which -o json lists"
    if finding.also:
        yield "  With the same cause:"
        yield from (f"    {other.object}: {other.message}" for other in finding.also)


def differences_of(finding: Finding) -> list[Difference]:
    return [Difference(str(change), change.before, change.after) for change in finding.changes]


def coverage_lines(coverage: Coverage, report: Report) -> Iterator[str]:
    yield f"{coverage.sample} has these children: {', '.join(coverage.children) or 'none'}"
    for probe in report.probes:
        if probe not in FIELD_PROBES:
            yield f"  {probe}: {_some(sorted(coverage.probed.get(probe, ()))) or 'nothing was tried'}"
    if probes := [probe for probe in FIELD_PROBES if probe in report.probes]:
        yield f"  {', '.join(probes)}: {coverage.covered} of {len(coverage.fields)} fields covered"
        for outcome, count in coverage.counts().items():
            names = "" if outcome.covered else f": {_some(coverage.names_with(outcome))}"
            yield f"    {count} {outcome}{names}"
    for note in coverage.notes:
        yield f"  note: {note}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def data_of(report: Report) -> Object:
    return {
        "result": report.result,
        "inconclusive": [
            {"sample": sample, "reason": reason}
            for sample, reasons in report.doubts.items()
            for reason in reasons
        ],
        "findings": [_finding_data(finding) for finding in report.findings],
        "accepted": [_finding_data(finding) for finding in report.accepted],
        "coverage": [
            {
                "sample": coverage.sample,
                "children": coverage.children,
                "probed": {str(probe): sorted(subjects) for probe, subjects in coverage.probed.items()},
                "covered": coverage.covered,
                "fields": {name: str(outcome) for name, outcome in coverage.fields.items()},
                "notes": coverage.notes,
            }
            for coverage in report.coverage
        ],
        "probes": list(map(str, report.probes)),
        "seed": report.seed,
        "seconds": round(report.seconds, 1),
    }


def _finding_data(finding: Finding) -> Object:
    return {
        "probe": str(finding.probe),
        "sample": finding.sample,
        "object": finding.object,
        "field": finding.field or None,
        "message": finding.message,
        "cause": finding.cause or None,
        "steps": list(finding.steps),
        "diff": [
            {"path": str(each), "expected": each.before, "found": each.after} for each in finding.changes
        ],
        "also": [_finding_data(other) for other in finding.also],
    }


def junit_of(report: Report) -> bytes:
    """A test case for each probe of each sample. One that had nothing to try is skipped, and a doubt is an error."""
    suite = ElementTree.Element("testsuite", name="trimtab check", time=f"{report.seconds:.1f}")
    for coverage in report.coverage:
        for probe in report.probes:
            case = ElementTree.SubElement(suite, "testcase", classname=printable(coverage.sample), name=probe)
            found = [
                each for each in report.findings if (each.sample, each.probe) == (coverage.sample, probe)
            ]
            if found:
                summary = "; ".join(f"{each.object}: {each.message}" for each in found)
                failure = ElementTree.SubElement(case, "failure", message=printable(summary))
                failure.text = "\n".join(printable(line) for each in found for line in finding_lines(each))
            elif not (coverage.covered if probe in FIELD_PROBES else probe in coverage.probed):
                ElementTree.SubElement(case, "skipped", message="nothing was tried")
        if reasons := report.doubts.get(coverage.sample):
            case = ElementTree.SubElement(
                suite, "testcase", classname=printable(coverage.sample), name="conclusive"
            )
            ElementTree.SubElement(case, "error", type="inconclusive", message=printable(" ".join(reasons)))
    return _document(suite)


def junit_of_error(message: str) -> bytes:
    suite = ElementTree.Element("testsuite", name="trimtab check")
    case = ElementTree.SubElement(suite, "testcase", classname="trimtab", name="check")
    lines = [printable(line) for line in message.split("\n")]
    ElementTree.SubElement(case, "error", message=lines[0]).text = "\n".join(lines)
    return _document(suite)


def _document(suite: ElementTree.Element) -> bytes:
    for total, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        suite.set(total, str(len(suite.findall(f".//{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document
