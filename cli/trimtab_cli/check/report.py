"""A report for people, for programs, and for CI."""

import json
from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice
from typing import Any
from xml.etree import ElementTree

from trimtab.fields.objects import Object
from trimtab_cli.check.findings import Coverage, Finding, Outcome, Probe, Report, is_within
from trimtab_cli.output import printable

_MOST_CHANGES = 8
_MOST_NAMES = 6
_LONGEST_VALUE = 300


def lines_of(report: Report) -> Iterator[str]:
    for finding in report.findings:
        yield from finding_lines(finding)
        yield ""
    for coverage in report.coverage:
        yield from _coverage_lines(coverage, report)
        yield ""
    count = len(report.findings)
    verdict = "No findings" if count == 0 else "1 finding" if count == 1 else f"{count} findings"
    accepted = f", and {len(report.accepted)} accepted" if report.accepted else ""
    yield f"{verdict}{accepted}, in {report.seconds:.0f} s. To repeat the run: --seed {report.seed}"


def finding_lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.probe}: {finding.object}"
    yield f"  {finding.message}"
    for number, step in enumerate(finding.steps, start=1):
        yield f"  {number}. {step}"
    if finding.changes:
        yield "  - before, + after" if finding.probe is Probe.AT_REST else "  - expected, + found"
    for change in finding.changes[:_MOST_CHANGES]:
        yield f"    {change}"
        if _are_lines(change.before) and _are_lines(change.after):
            hunks = islice(unified_diff(change.before, change.after, n=0), 2, None)
            lines = (f"{line[0]} {line[1:]}" for line in hunks if not line.startswith("@@"))
            yield from (f"    {line[:_LONGEST_VALUE]}" for line in islice(lines, 2 * _MOST_CHANGES))
        else:
            yield f"    - {_shown(change.before)}"
            yield f"    + {_shown(change.after)}"
    if len(finding.changes) > _MOST_CHANGES:
        yield f"    and {len(finding.changes) - _MOST_CHANGES} more, which -o json lists"


def _are_lines(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _shown(value: Any) -> str:
    text = "(absent)" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _coverage_lines(coverage: Coverage, report: Report) -> Iterator[str]:
    yield f"{coverage.sample} has these children: {', '.join(coverage.children) or 'none'}"
    for probe in (Probe.AT_REST, Probe.RESTORE, Probe.RESTART):
        if probe in report.probes:
            yield f"  {probe}: {_some(sorted(coverage.probed.get(probe, ()))) or 'nothing was tried'}"
    if probes := [probe for probe in (Probe.UPDATE, Probe.PRUNE) if probe in report.probes]:
        covered = sum(outcome.covered for outcome in coverage.fields.values())
        yield f"  {', '.join(probes)}: {covered} of {len(coverage.fields)} fields covered"
        for outcome, count in coverage.counts().items():
            names = "" if outcome.covered else f": {_some(_outermost(coverage, outcome))}"
            yield f"    {count} {outcome}{names}"
    for note in coverage.notes:
        yield f"  note: {note}"


def _outermost(coverage: Coverage, outcome: Outcome) -> list[str]:
    names: list[str] = []
    for name, each in coverage.fields.items():
        if each is outcome and not (names and is_within(name, names[-1])):
            names.append(name)
    return names


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def data_of(report: Report) -> Object:
    return {
        "findings": [_finding_data(finding) for finding in report.findings],
        "accepted": [_finding_data(finding) for finding in report.accepted],
        "coverage": [
            {
                "sample": coverage.sample,
                "children": coverage.children,
                "probed": {str(probe): sorted(subjects) for probe, subjects in coverage.probed.items()},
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
        "steps": list(finding.steps),
        "diff": [
            {"path": str(each), "expected": each.before, "found": each.after} for each in finding.changes
        ],
    }


def junit_of(report: Report) -> bytes:
    """A test case for each probe of each sample. One that had nothing to try is skipped."""
    suite = ElementTree.Element("testsuite", name="trimtab check", time=f"{report.seconds:.1f}")
    for coverage in report.coverage:
        for probe in report.probes:
            case = ElementTree.SubElement(suite, "testcase", classname=printable(coverage.sample), name=probe)
            found = [
                each for each in report.findings if (each.sample, each.probe) == (coverage.sample, probe)
            ]
            by_field = probe in (Probe.UPDATE, Probe.PRUNE)
            if found:
                summary = "; ".join(f"{each.object}: {each.message}" for each in found)
                failure = ElementTree.SubElement(case, "failure", message=printable(summary))
                failure.text = "\n".join(printable(line) for each in found for line in finding_lines(each))
            elif not (
                any(each.covered for each in coverage.fields.values())
                if by_field
                else probe in coverage.probed
            ):
                ElementTree.SubElement(case, "skipped", message="nothing was tried")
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
