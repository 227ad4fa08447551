"""Write loops in a stream of watch events, by the rules of the webhook's radar. No I/O and no clock."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trimtab import names
from trimtab.admission.loops import LoopType
from trimtab.fields.changes import Change, diff, name_fields
from trimtab.fields.encoding import dumps, loads
from trimtab.fields.managers import Owners, entries_of
from trimtab.fields.objects import Key, Object, key_of, labels_of
from trimtab.fields.paths import MAX_SEGMENTS
from trimtab_cli.diff.masking import Mask
from trimtab_cli.report.differences import Difference
from trimtab_cli.report.page import Write
from trimtab_cli.scan.findings import Finding, FindingType, Loop, marked_source
from trimtab_cli.scan.writers import is_kubernetes
from trimtab_webhook.radar.evidence import Evidence

WINDOW_SECONDS = 60
"""A loop must reach the radar's thresholds within this time, so that a long watch finds no slow routine."""

_MOST_BYTES = 64 * 2**20  # of the last versions of the objects that have changed
_OVERHEAD_BYTES = 4096  # what else is kept of each
_MOST_WRITES = 500  # on one object's timeline
_MOST_CHANGES = 8  # of one write, as in the radar
_UNKNOWN = "(unknown)"
_METADATA = ("labels", "annotations", "ownerReferences", "finalizers")
# Fields that are meant to tick. The last is the lock of leader election from before there were Leases.
_HEARTBEAT = re.compile(
    r"(?i).*heart-?beat.*|renewTime|lastProbeTime|control-plane\.alpha\.kubernetes\.io/leader"
)
_VERBS = {
    LoopType.FLIP: "changes back and forth",
    LoopType.CHURN: "gets an ever new value",
    LoopType.RECREATE: "is deleted and created again",
}


class _Seen(NamedTuple):
    write: Write
    paths: tuple[str, ...]
    """Empty for a deletion."""


@dataclass(slots=True)
class _History:
    since: float
    last: bytes = b""
    evidence: Evidence = field(default_factory=lambda: Evidence(_compared))
    writes: list[_Seen] = field(default_factory=list)
    proven: dict[LoopType, tuple[str, ...]] = field(default_factory=dict)
    """The fields of each type of loop that it is in."""
    latest: dict[str, Difference] = field(default_factory=dict)
    """The latest change of each of those fields."""


class LoopWatch:
    def __init__(self) -> None:
        self._suspects: OrderedDict[Key, _History] = OrderedDict()  # the longest unchanged first
        self._looping: dict[Key, _History] = {}
        self._bytes = 0

    def observe(self, event: str, obj: Object, now: float) -> None:
        """Takes a watch event. An object's first event only shows what the next one changes."""
        key = key_of(obj)
        history = self._looping.get(key) or self._take_suspect(key) or _History(since=now)
        if now - history.since > WINDOW_SECONDS and not history.proven:
            history = _History(now, history.last)
        if event == "DELETED":
            _note_deletion(history, obj, now)
        elif event == "MODIFIED" and history.last:
            _note_update(history, loads(history.last), obj, now)
        history.last = bytes(memoryview(dumps(obj)))  # a copy: orjson's own buffer is several times the text
        if history.proven:
            self._looping[key] = history
        else:
            self._keep_suspect(key, history)

    def findings(self) -> Iterator[Finding]:
        return (_finding(history) for history in self._looping.values())

    def _take_suspect(self, key: Key) -> _History | None:
        if history := self._suspects.pop(key, None):
            self._bytes -= len(history.last) + _OVERHEAD_BYTES
        return history

    def _keep_suspect(self, key: Key, history: _History) -> None:
        self._suspects[key] = history
        self._bytes += len(history.last) + _OVERHEAD_BYTES
        while self._bytes > _MOST_BYTES:
            self._take_suspect(next(iter(self._suspects)))


def _note_deletion(history: _History, obj: Object, now: float) -> None:
    """A watch does not show who deleted an object, so the write is put down to whoever had made it."""
    makers = [entry.manager for entry in entries_of(obj) if not entry.subresource]
    _note(history, _Seen(Write(now, makers[-1] if makers else _UNKNOWN), ()))
    if loop := history.evidence.add_deletion({"oldObject": obj}, now):
        history.proven[loop.type] = ()


def _note_update(history: _History, old: Object, new: Object, now: float) -> None:
    changes = diff(_compared(old), _compared(new))[:_MOST_CHANGES]
    owners = Owners.of(new)
    writer = next((name for change in changes for name in owners.at(*change.path).managers), _UNKNOWN)
    if not changes or _only_follows(writer, changes, new):
        return
    _note(history, _Seen(Write(now, writer), tuple(map(str, changes))))
    request = {"oldObject": old, "object": new, "options": {"fieldManager": writer}}
    loop = history.evidence.add(request, new, now)
    if loop and loop.type in _VERBS and _has_outside_writer(history, loop.fields):
        history.proven[loop.type] = loop.fields
    looping = {path for paths in history.proven.values() for path in paths}
    for change in changes:
        if str(change) in looping:
            history.latest[str(change)] = Difference(str(change), *Mask(old, new).visible(change), writer)


def _note(history: _History, seen: _Seen) -> None:
    if len(history.writes) < _MOST_WRITES:
        history.writes.append(seen)


def _only_follows(writer: str, changes: list[Change], obj: Object) -> bool:
    """Whether Kubernetes or Trimtab has reported on an object. During any rollout such reports keep changing."""
    if writer == _UNKNOWN:  # a counter that fell to zero is gone, and so has no manager
        reporters = [entry.manager for entry in entries_of(obj) if entry.subresource == "status"]
        writer = reporters[0] if reporters else writer
    only_reports = is_kubernetes(writer) or writer == names.FIELD_MANAGER
    return only_reports and all(change.path[0] == "status" for change in changes)


def _has_outside_writer(history: _History, paths: tuple[str, ...]) -> bool:
    """What Kubernetes alone rewrites, such as an EndpointSlice, only follows what happens elsewhere."""
    writers = {seen.write.writer for seen in history.writes if set(seen.paths) & set(paths)}
    return not any(map(is_kubernetes, writers)) or any(
        not is_kubernetes(writer) and writer != _UNKNOWN for writer in writers
    )


def _compared(obj: Object) -> Object:
    metadata = {name: value for name in _METADATA if (value := obj["metadata"].get(name))}
    compared: Object = _without_heartbeats({**obj, "metadata": metadata}, 0)
    if isinstance(status := compared.get("status"), dict):
        # An operator counts the pods of a rollout, and the generations that others' writes make.
        counters = ("replicas", "observedgeneration")
        compared["status"] = {name: it for name, it in status.items() if not name.lower().endswith(counters)}
    return compared


def _without_heartbeats(value: Any, depth: int) -> Any:
    if depth < MAX_SEGMENTS and isinstance(value, dict):
        kept = (name for name in value if not _HEARTBEAT.fullmatch(name))
        return {name: _without_heartbeats(value[name], depth + 1) for name in kept}
    if depth < MAX_SEGMENTS and isinstance(value, list):
        return [_without_heartbeats(item, depth + 1) for item in value]
    return value


def _finding(history: _History) -> Finding:
    live = loads(history.last)
    paths = {path for paths in history.proven.values() for path in paths}
    is_recreated = LoopType.RECREATE in history.proven
    writes = [
        seen.write for seen in history.writes if paths & set(seen.paths) or (is_recreated and not seen.paths)
    ]
    writes = writes or [seen.write for seen in history.writes]
    writers = sorted({write.writer for write in writes})
    rate = round((len(writes) - 1) * 60 / max(writes[-1].seconds - writes[0].seconds, 1))
    what = " and ".join(
        f"{name_fields(fields) or 'it'} {_VERBS[loop_type]}" for loop_type, fields in history.proven.items()
    )
    message = f"Written about {rate} times a minute by {' and '.join(writers)}: {what}."
    fields = list(history.latest.values())
    loop = Loop(writers, rate, writes)
    return Finding(
        FindingType.LOOP, key_of(live), marked_source(live), labels_of(live), message, fields, loop
    )
