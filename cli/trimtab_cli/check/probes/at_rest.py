"""`at-rest`: the operator keeps writing when nothing changes.

A loop may change an object each time, or create a new one each time. Or it sends an update that changes nothing,
since the operator takes the server's defaults for drift.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from trimtab.errors import InvalidInput
from trimtab.fields.changes import Change, diff, name_fields
from trimtab.fields.objects import Key, Object, clone
from trimtab.fields.paths import Named, Path, format_path, name_of, value_at
from trimtab.normal.form import normalize
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import POLL, Copy, Lab, kubectl, repeated
from trimtab_cli.check.observer import Record, Revision
from trimtab_cli.check.snapshot import renamed

_REPEATS = 3
_BEYOND_DOUBT = 100
_HEARTBEAT_SECONDS = 5  # a status that is refreshed less often than this is a heartbeat, and no loop
_RESYNC_SECONDS = 1.5  # an update that is repeated less often than this is a resync, and no loop
_BURST_SECONDS = 4  # retries with backoff, or the events of one rollout, are over sooner
_REQUESTS_IN_A_PASS = 5
_MOST_SUSPECTS = 4
_MOST_SENT_FIELDS = 30
_COUNTERS: tuple[Path, ...] = (("metadata", "generation"), ("metadata", "resourceVersion"))
_RESTING, _RESENDING = "a copy at rest", "repeated updates"


class Loop(NamedTuple):
    key: Key
    times: int
    changes: list[Change]
    """The latest change of each field that keeps changing. Empty if objects are created again and again."""


async def probe(lab: Lab) -> None:
    lab.coverage.plan(Probe.AT_REST, _RESTING)
    if await repeated(lambda: watch(lab)):
        lab.coverage.finish(Probe.AT_REST, _RESTING, *lab.coverage.children)


async def watch(lab: Lab, manifest: Object | None = None, field: str = "") -> bool:
    """Leaves a copy alone, and reports its loops. With a `manifest`, it is the sample with one field varied."""
    async with lab.copy(manifest) as copy:
        record, started = copy.record, time.monotonic()
        record.begin()

        def found() -> list[Loop]:
            return list(loops(record.revisions, record.writes, copy.key))

        await copy.eventually(lambda: len(record.revisions) > _BEYOND_DOUBT, lab.patience)
        if record.revisions and not found():  # the operator may have been held up for most of the time
            await copy.until(found, min(lab.patience, _BURST_SECONDS))
        seconds, writes = time.monotonic() - started, record.writes.total()
        if looping := found():
            report(lab, copy, looping, seconds, manifest, field)
        elif manifest is None and not lab.resends_at_rest:
            is_frequent = any(len(each) >= _REPEATS for each in record.updates.values())
            if writes:
                lab.coverage.note(f"At rest it sent {writes} writes in {seconds:.0f} s, as a resync would.")
            else:
                await lab.control.vouch(copy, lambda: bool(record.looping), Probe.AT_REST)
            if is_frequent or (seems_to_resend(record) and await _goes_on(copy)):
                lab.resending[""] = lab.sample.manifest
    return True


def report(
    lab: Lab,
    copy: Copy,
    found: Sequence[Loop],
    seconds: float,
    manifest: Object | None = None,
    field: str = "",
) -> None:
    for loop in found:
        key = copy.general(loop.key)
        what = f"changed {name_fields(loop.changes)}" if loop.changes else "created or deleted such an object"
        message = f"The operator {what} {loop.times} times in {seconds:.0f} s, while nothing else changed."
        changes = [
            Change(each.path, *renamed([each.before, each.after], copy.renames)) for each in loop.changes
        ]
        steps = [lab.creation_step(manifest), kubectl("get", key, "--watch", "-o", "yaml")]
        if key.name.endswith("*"):
            steps[1] = steps[1].replace(f"'{key.kind.lower()}/{key.name}'", key.kind.lower())
        lab.report(Probe.AT_REST, key, message, steps, changes, field)


def loops(
    revisions: Sequence[Revision], writes: Mapping[tuple[Key, str], int], resource: Key
) -> Iterator[Loop]:
    """The objects that the operator keeps changing, creating or deleting."""
    times: defaultdict[Key, defaultdict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    latest: dict[tuple[Key, Path], Change] = {}
    turnover: defaultdict[tuple[str, str], list[Key]] = defaultdict(list)
    for moment, key, changes in revisions:
        for change in changes:
            times[key][change.path].append(moment)
            latest[key, change.path] = change
        if not changes:
            turnover[key.group, key.kind].append(key)

    for key, by_path in times.items():
        plain, status = writes.get((key, ""), 0), writes.get((key, "status"), 0)
        if key == resource:
            status += plain  # its definition may have no status subresource
        restless = [
            path
            for path, moments in by_path.items()
            if min(len(moments), status if path[0] == "status" else plain) >= _REPEATS
            and (
                path[0] != "status" or median(b - a for a, b in pairwise(moments)) < _HEARTBEAT_SECONDS * 0.9
            )
        ]
        if restless:
            telling = [path for path in restless if path not in _COUNTERS] or restless
            yield Loop(key, max(len(by_path[path]) for path in restless), [latest[key, it] for it in telling])

    for kind, keys in turnover.items():
        asked = sum(count for (key, _), count in writes.items() if key[:2] == kind)
        if min(len(keys), asked) > _REPEATS:
            yield Loop(keys[-1] if len(set(keys)) == 1 else keys[-1]._replace(name="*"), len(keys), [])


def runaways(creations: Sequence[tuple[float, Key]], at_least: int) -> Iterator[Loop]:
    """The kind of the newest child, if the operator has created so many of that kind."""
    if creations:
        newest = creations[-1][1]
        if (count := sum(key[:2] == newest[:2] for _, key in creations)) >= at_least:
            yield Loop(newest._replace(name="*"), count, [])


def seems_to_resend(record: Record) -> bool:
    """Whether the operator goes on updating an object of a copy that has come to rest."""
    since = time.time() - (time.monotonic() - record.active)
    return any(
        key not in record.looping
        and sum(moment > since for moment in moments) >= 2
        and time.time() - moments[-1] < _RESYNC_SECONDS
        for (key, _), moments in record.updates.items()
    )


async def note_resending(lab: Lab, copy: Copy, field: str) -> None:
    """Puts a varied copy on the list for `probe_resending`, if its updates outlast the end of its work."""
    if not lab.resends_at_rest and seems_to_resend(copy.record) and await _goes_on(copy):
        lab.resending[field] = copy.manifest


async def _goes_on(copy: Copy) -> bool:
    sent = copy.record.writes.total()
    return await copy.until(lambda: copy.record.writes.total() > sent + 1, _RESYNC_SECONDS)


def is_hot(moments: Sequence[float], longest_gap: float = _RESYNC_SECONDS) -> bool:
    """Whether updates at these times include a long run with only short gaps."""
    start = 0
    for index, (earlier, later) in enumerate(pairwise(moments), start=1):
        if later - earlier > longest_gap:
            start = index
        elif later - moments[start] >= _BURST_SECONDS and index - start > _REPEATS:
            return True
    return False


async def probe_resending(lab: Lab) -> None:
    """Looks at the resources in `lab.resending`, and must have the operator to itself.

    Work on other copies can wake the operator for this one, and can slow a true loop down to the pace of a resync.
    """
    batch = sorted(lab.resending.items(), key=lambda suspect: len(suspect[0]))[:_MOST_SUSPECTS]
    lab.resending.clear()
    if lab.resends_at_rest:
        return
    for group in [batch] if lab.is_parallel and batch else [[each] for each in batch]:
        lab.coverage.plan(Probe.AT_REST, _RESENDING)
        if await repeated(partial(_copy_and_watch, lab, dict(group))):
            lab.coverage.finish(Probe.AT_REST, _RESENDING)


async def _copy_and_watch(lab: Lab, by_field: Mapping[str, Object]) -> bool:
    async with AsyncExitStack() as stack:
        entered = (stack.enter_async_context(lab.copy(each)) for each in by_field.values())
        copies = {}
        # All are awaited, so that none goes on looping after another has failed.
        for field, copy in zip(by_field, await asyncio.gather(*entered, return_exceptions=True), strict=True):
            if isinstance(copy, BaseException):
                raise copy
            copies[field] = copy
        return await _watch_resending(lab, copies)


async def _watch_resending(lab: Lab, copies: Mapping[str, Copy]) -> bool:
    """False if the machine is too slow to tell a loop from a resync."""

    def resent(copy: Copy) -> dict[tuple[Key, str], list[float]]:
        return {place: moments for place, moments in _idle_updates(copy.record).items() if is_hot(moments)}

    for copy in copies.values():
        copy.record.begin()
    started, was_asked = time.time(), False
    while not all(map(resent, copies.values())):
        updates = [times[-1] for copy in copies.values() for times in copy.record.updates.values()]
        is_still = time.time() - max([started, *updates]) > 2 * _RESYNC_SECONDS
        if is_still or time.time() - started > 3 * _BURST_SECONDS:
            if was_asked or not lab.is_parallel:
                break
            await lab.control.catch_up()  # it may have been stopped, so look once more now that it runs
            started, was_asked = time.time(), True
        await asyncio.sleep(POLL)
    await asyncio.sleep(_RESYNC_SECONDS if any(map(resent, copies.values())) else 0)  # the others of its pass
    lab.resends_at_rest = "" in copies and bool(resent(copies[""]))
    for field, copy in copies.items():
        if field and lab.resends_at_rest:
            continue
        for (key, subresource), moments in resent(copy).items():
            if stored := copy.record.objects.get(key):
                _report_resending(lab, copy, stored, key, subresource, moments, field)
    slowed = _RESYNC_SECONDS + _REQUESTS_IN_A_PASS * lab.observer.latency
    return lab.resends_at_rest or all(
        resent(copy) or not any(is_hot(moments, slowed) for moments in _idle_updates(copy.record).values())
        for copy in copies.values()
    )


def _idle_updates(record: Record) -> dict[tuple[Key, str], list[float]]:
    """The updates of objects that hardly changed."""
    changed = Counter(revision.key for revision in record.revisions)
    return {place: moments for place, moments in record.updates.items() if changed[place[0]] < _REPEATS}


def _report_resending(
    lab: Lab, copy: Copy, stored: Object, key: Key, subresource: str, moments: Sequence[float], field: str
) -> None:
    stored, key = renamed(stored, copy.renames), copy.general(key)
    status = list(_leaves(stored.get("status"), ("status",)))
    sent, defaults = (status, []) if subresource == "status" else sent_and_defaulted(stored)
    message = (
        f"The operator sent {len(moments)} updates in {moments[-1] - moments[0]:.0f} s that changed nothing. "
        f"It keeps sending {name_fields([format_path(path) for path in sent], _MOST_SENT_FIELDS) or 'metadata'}."
    )
    if defaults:
        message += (
            f" These hold the API server's defaults, which a comparison may take for drift: "
            f"{name_fields([format_path(path) for path in defaults], _MOST_SENT_FIELDS)}."
        )
    steps = [lab.creation_step(copy.manifest), f"Count the operator's requests for {key}"]
    cause = f"It repeats updates that change nothing{f' once {field} is varied' if field else ''}."
    lab.report(Probe.AT_REST, key, message, steps, field=field, cause=cause)


def sent_and_defaulted(stored: Object) -> tuple[list[Path], list[Path]]:
    """The fields of a stored object that its writer chose, and those that hold the API server's defaults."""
    metadata = {key: stored["metadata"].get(key) for key in ("name", "labels")}
    manifest = {key: value for key, value in stored.items() if key != "status"} | {"metadata": metadata}
    content = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind")}
    sent: list[Path] = []
    defaulted: list[Path] = []
    for path in _leaves(content | {"metadata": {"labels": metadata["labels"] or None}}, ()):
        is_default, lacking = False, clone(manifest)
        if isinstance(path[-1], str):
            del value_at(lacking, *path[:-1])[path[-1]]
        with suppress(InvalidInput):
            filled = normalize(lacking)
            is_default = not diff({"": value_at(filled, *path)}, {"": value_at(manifest, *path)})
        (defaulted if is_default else sent).append(path)
    return sent, defaulted


def _leaves(value: Any, path: Path) -> Iterator[Path]:
    if isinstance(value, dict) and value and path[-1:] not in (("labels",), ("matchLabels",)):
        for key, member in value.items():
            if not (key == "name" and path and isinstance(path[-1], Named) and len(value) > 1):
                yield from _leaves(member, (*path, key))
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            yield from _leaves(item, (*path, Named(name) if (name := name_of(item)) else index))
    elif value is not None:
        yield path
