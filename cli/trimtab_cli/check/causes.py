"""Groups the findings that are one bug."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from trimtab.fields.changes import Change
from trimtab_cli.check.findings import Finding, Probe
from trimtab_cli.report.accepted import is_within


def distinct(findings: Sequence[Finding]) -> list[Finding]:
    """In the order of the probes, and without those that a finding about an enclosing field explains."""
    kept: list[Finding] = []
    for finding in sorted(
        findings, key=lambda each: (list(Probe).index(each.probe), each.field, each.object)
    ):
        if not any(_explains(earlier, finding) for earlier in kept):
            kept.append(finding)
    return kept


def by_cause(findings: Sequence[Finding]) -> list[Finding]:
    """One finding for each cause, with the others in its `also`.

    A finding joins the first group whose leading finding has a clue in common with it. Clues are not chained
    from one member to the next, since that would join bugs that have nothing to do with each other.
    """
    groups: list[list[Finding]] = []
    for finding in findings:
        clues = set(_clues(finding))
        group = next((group for group in groups if clues & set(_clues(group[0]))), None)
        if group:
            group.append(finding)
        else:
            groups.append([finding])
    return [replace(first, also=tuple(others)) for first, *others in groups]


def _clues(finding: Finding) -> Iterator[Hashable]:
    """The cause that the probe named, the field that was varied, and the place that went wrong."""
    scope = finding.probe, finding.sample
    if finding.cause:
        yield scope, "cause", finding.cause
        return
    if finding.field:
        yield scope, "field", finding.field
    places = frozenset(map(_without_last_item, finding.changes))
    # One timestamp that is put on every child is one loop.
    is_any_child = finding.probe is Probe.AT_REST and bool(places)
    yield scope, "place", "" if is_any_child else finding.object, places


def _explains(outer: Finding, inner: Finding) -> bool:
    if (outer.probe, outer.sample, outer.object) != (inner.probe, inner.sample, inner.object):
        return False
    if not outer.field:
        return inner.probe is Probe.AT_REST or outer == inner
    # A list that is never updated shows as one missing item, or as another, or as a change inside one.
    known = [_without_last_item(change) for change in outer.changes]
    return is_within(inner.field, outer.field) and all(
        any(change.path[: len(path)] == path for path in known) for change in inner.changes
    )


def _without_last_item(change: Change) -> tuple[object, ...]:
    return change.path if not change.path or isinstance(change.path[-1], str) else change.path[:-1]
