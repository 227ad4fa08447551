"""A scan's report for a terminal, for programs, and as a page."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Object
from trimtab_cli.report.page import Entry, Page, Table
from trimtab_cli.scan.findings import Finding, FindingType, Origin, Report, Unread
from trimtab_cli.terminal import text

_MOST_FIELDS = 12
_MOST_NAMES = 12
_GRAVITY = list(FindingType)
_MEANINGS = {
    FindingType.MISSING: "An object of a deployed release is gone",
    FindingType.LOOP: "An object is rewritten again and again",
    FindingType.DRIFT: "An object differs from its stored manifest",
    FindingType.REVERTED_RESTART: "A restart was undone, and pods from before it still run",
    FindingType.STALE_CONFIG: "Pods started before a change of config that they read only at start",
    FindingType.HAND_EDIT: "A person has edited an object that a program deploys",
}
_LINE_STYLES = {"-": "red", "+": "green"}


def remedy_of(finding: Finding) -> tuple[str, str]:
    """Advice, and the command that goes with it, if there is one."""
    key, source = finding.key, finding.source
    target = [f"{key.kind.lower()}{key.group and '.'}{key.group}/{key.name}"]
    target += ["-n", key.namespace] if key.namespace else []
    match finding.type, source.origin:
        case FindingType.DRIFT | FindingType.MISSING, Origin.HELM:
            advice = "Put the change into the chart's values, or have Trimtab keep the release as deployed:"
            return advice, shlex.join(["trimtab", "follow", source.name, "-n", source.namespace])
        case FindingType.DRIFT | FindingType.MISSING, Origin.RENDER:
            advice = "See why the controller has not repaired it:"
            return advice, shlex.join(["trimtab", "status", source.name, "-n", source.namespace])
        case FindingType.DRIFT, _:
            advice = (
                "Put the change into the manifest, or undo it. Applying again does not remove an added field:"
            )
            return advice, shlex.join(["kubectl", "edit", *target])
        case FindingType.REVERTED_RESTART, _:
            advice = "Install Trimtab's webhook, which keeps a restart from being undone, and restart again:"
            return advice, shlex.join(["kubectl", "rollout", "restart", *target])
        case FindingType.STALE_CONFIG, _ if key.group == "apps" and key.kind != "ReplicaSet":
            return "Restart its pods:", shlex.join(["kubectl", "rollout", "restart", *target])
        case FindingType.STALE_CONFIG, _:
            return "Replace its pods.", ""
        case FindingType.LOOP, _:
            return "Leave each field to one writer, and have it write only when something has changed.", ""
        case _:
            return "Make the change where the program gets its input, or its next write may undo it.", ""


def as_data(report: Report) -> Object:
    return {
        "findings": [_finding_data(each) for each in _in_order(report.findings)],
        "accepted": [_finding_data(each) for each in _in_order(report.accepted)],
        "unread": [each._asdict() for each in report.unread],
        "skipped": [each._asdict() for each in report.skipped],
        "read": {
            "namespace": report.namespace or None,
            "time": report.started,
            "objects": dict(sorted(report.objects.items())),
            "releases": report.releases,
            "renders": report.renders,
            "compared": report.compared,
            "watchedSeconds": report.watched_seconds,
        },
    }


def _finding_data(finding: Finding) -> Object:
    data = {
        "type": str(finding.type),
        **finding.key._asdict(),
        "source": str(finding.source),
        "message": finding.message,
        "fields": [
            {
                "path": each.path,
                "expected": each.expected,
                "found": each.found,
                "writer": each.writer or None,
                "time": each.time or None,
            }
            for each in finding.fields
        ],
        "remedy": " ".join(remedy_of(finding)).rstrip(),
    }
    if loop := finding.loop:
        writes = [{"seconds": round(each.seconds, 2), "writer": each.writer} for each in loop.writes]
        data |= {"writers": loop.writers, "rate": loop.rate, "writes": writes}
    return data


def as_page(report: Report) -> Page:
    entries = [
        Entry(
            type=finding.type,
            section=_namespace_of(finding),
            group=str(finding.source),
            subject=_subject(finding),
            message=finding.message,
            differences=finding.fields,
            timeline=finding.loop.writes if finding.loop else (),
            remedy=remedy_of(finding)[0],
            command=remedy_of(finding)[1],
        )
        for finding in _in_order(report.findings)
    ]
    tables = [
        Table("Not read", ("What", "Why"), [(names, why) for why, names in _by_reason(report.unread, 1000)]),
        Table("Not compared", ("What", "Why"), report.skipped),
        Table(
            "Accepted",
            ("Type", "Namespace", "Object"),
            [(it.type, it.key.namespace, str(it.key)) for it in report.accepted],
        ),
    ]
    passed_over = " What was passed over is listed at the end." if report.unread or report.skipped else ""
    return Page(
        title=f"Trimtab scan of {_scope(report)}",
        subtitle=f"{report.started}. {_what_was_read(report)}{passed_over}",
        verdict=_verdict(report),
        tone="bad" if report.findings else "doubtful" if report.unread else "good",
        types={str(name): meaning for name, meaning in _MEANINGS.items()},
        headings=("Namespace", "Release or owner"),
        entries=entries,
        tables=[table for table in tables if table.rows],
    )


def as_lines(report: Report) -> Iterator[Text]:
    for findings in _groups(report.findings):
        yield text((str(findings[0].source), "bold"), (f"  {_namespace_of(findings[0])}", "dim"))
        for at, finding in enumerate(findings):
            style = "bold red" if _GRAVITY.index(finding.type) < 2 else "bold yellow"
            yield text("  ", (finding.type, style), " ", (_subject(finding), "bold"), f": {finding.message}")
            for each in finding.fields[:_MOST_FIELDS]:
                yield text(f"    {each.path}", (f"  {each.attribution}".rstrip(), "dim"))
                yield from (text("      ", (line, _LINE_STYLES.get(line[0], "dim"))) for line in each.lines())
            if len(finding.fields) > _MOST_FIELDS:
                yield text(f"    and {len(finding.fields) - _MOST_FIELDS} more fields, which -o json lists")
            advice, command = remedy_of(finding)
            # Findings in a row with one remedy show it once.
            if (advice, command) not in map(remedy_of, findings[at + 1 : at + 2]):
                yield text(f"  {advice}", (f" {command}".rstrip(), "cyan"))
        yield text()
    yield text(_what_was_read(report))
    for reason, names in _by_reason(report.unread, _MOST_NAMES):
        yield text(("Not read: ", "yellow"), f"{names}: {reason}")
    for what, reason in report.skipped:
        yield text(("Not compared: ", "yellow"), f"{what}: {reason}")
    yield text((_verdict(report), "bold"))


def _groups(findings: Sequence[Finding]) -> list[list[Finding]]:
    """By release or owner. The gravest comes first, among the groups and in each."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for finding in sorted(
        findings, key=lambda it: (_GRAVITY.index(it.type), _namespace_of(it), it.source, it.key)
    ):
        groups[_namespace_of(finding), finding.source].append(finding)
    return list(groups.values())


def _in_order(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for group in _groups(findings) for finding in group]


def _namespace_of(finding: Finding) -> str:
    return finding.source.namespace or finding.key.namespace or "(cluster)"


def _subject(finding: Finding) -> str:
    is_elsewhere = finding.key.namespace not in ("", _namespace_of(finding))
    return f"{finding.key} in {finding.key.namespace}" if is_elsewhere else str(finding.key)


def _by_reason(unread: Sequence[Unread], most: int) -> list[tuple[str, str]]:
    names = defaultdict(list)
    for what, reason in unread:
        names[reason].append(what)
    return [(reason, name_fields(listed, most)) for reason, listed in names.items()]


def _scope(report: Report) -> str:
    return f"namespace {report.namespace}" if report.namespace else "all namespaces"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _what_was_read(report: Report) -> str:
    seconds = report.watched_seconds
    watched = f"Watched for loops for {seconds:g} s." if seconds else "Did not watch for loops."
    if not report.objects:
        return watched
    renders = f", {_count(report.renders, 'Render')}" if report.renders else ""
    return (
        f"Read {_count(report.objects.total(), 'object')} of {_count(len(report.objects), 'kind')}{renders} and "
        f"{_count(report.releases, 'Helm release')} in {_scope(report)}, and compared "
        f"{report.compared:,} with a stored manifest. {watched}"
    )


def _verdict(report: Report) -> str:
    counts = Counter(finding.type for finding in report.findings)
    tally = ", ".join(f"{counts[name]} {name}" for name in FindingType if counts[name])
    found = f"{_count(counts.total(), 'finding')}: {tally}" if counts else "No findings"
    caveat = " in what could be read" if report.unread and not counts else ""
    narrowed = f" Narrowed by {report.narrowed}." if report.narrowed else ""
    return f"{found}{caveat}.{narrowed}" + (f" {len(report.accepted)} accepted." if report.accepted else "")
