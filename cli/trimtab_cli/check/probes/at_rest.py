"""`at-rest`: the operator keeps writing when nothing changes."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trimtab.fields.changes import Change, name_fields
from trimtab.fields.objects import Key, Object
from trimtab.fields.paths import Path
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Lab, kubectl
from trimtab_cli.check.observer import Revision
from trimtab_cli.check.snapshot import renamed

_REPEATS = 3
_BEYOND_DOUBT = 100
_HEARTBEAT_SECONDS = 5  # a status that is refreshed less often than this is a heartbeat, and no loop
_COUNTERS: tuple[Path, ...] = (("metadata", "generation"), ("metadata", "resourceVersion"))


class Loop(NamedTuple):
    key: Key
    times: int
    changes: list[Change]
    """The latest change of each field that keeps changing. None if the object is created again and again."""


async def probe(lab: Lab, manifest: Object | None = None, field: str = "") -> None:
    """With a `manifest`, of the sample with one field varied."""
    async with lab.copy(manifest) as copy:
        record, started = copy.record, time.monotonic()
        record.begin()
        await copy.until(lambda: len(record.revisions) > _BEYOND_DOUBT, lab.patience)
        seconds = time.monotonic() - started
        found = list(loops(record.revisions, record.writes, seconds, copy.key))
        for loop in found:
            key = lab.noise.general(Key(*renamed(list(loop.key), copy.renames)))
            what = f"changed {name_fields(loop.changes)}" if loop.changes else "created or deleted it"
            message = (
                f"The operator {what} {loop.times} times in {seconds:.0f} s, while nothing else changed."
            )
            steps = [lab.creation_step(manifest), kubectl("get", key, "--watch", "-o", "yaml")]
            changes = [
                Change(each.path, *renamed([each.before, each.after], copy.renames)) for each in loop.changes
            ]
            lab.report(Probe.AT_REST, key, message, steps, changes, field)
        if manifest is None:
            for child in lab.coverage.children:
                lab.coverage.add(Probe.AT_REST, child)
            if not found and (writes := record.writes.total()) >= _REPEATS:
                lab.coverage.note(f"At rest it sent {writes} writes in {seconds:.0f} s, which made no loop.")


def loops(
    revisions: Sequence[Revision], writes: Mapping[tuple[Key, str], int], seconds: float, resource: Key
) -> Iterator[Loop]:
    """The objects that the operator keeps changing. A write that changes nothing is none of them."""
    by_object: defaultdict[Key, list[Change]] = defaultdict(list)
    turnover: defaultdict[tuple[str, str], list[Key]] = defaultdict(list)
    for _, key, changes in revisions:
        by_object[key] += changes
        if not changes:
            turnover[key.group, key.kind].append(key)

    for key, changes in by_object.items():
        plain, status = writes.get((key, ""), 0), writes.get((key, "status"), 0)
        if key == resource:
            status += plain  # its definition may have no status subresource
        times = Counter(change.path for change in changes)
        restless = {
            change.path: change
            for change in changes
            if (
                min(times[change.path], status) >= max(_REPEATS, seconds / _HEARTBEAT_SECONDS)
                if change.path[0] == "status"
                else min(times[change.path], plain) >= _REPEATS
            )
        }
        if restless:
            telling = [change for path, change in restless.items() if path not in _COUNTERS]
            yield Loop(key, max(times[path] for path in restless), telling or list(restless.values()))

    for kind, keys in turnover.items():
        asked = sum(count for (key, _), count in writes.items() if key[:2] == kind)
        if min(len(keys), asked) > _REPEATS:
            yield Loop(keys[-1], len(keys), [])
