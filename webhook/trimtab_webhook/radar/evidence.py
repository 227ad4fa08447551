"""What the writes to one object show. No I/O and no clock.

A field flips when it leaves, or arrives at, the same value a second time. That needs only one side of a
fight, and often one is all there is to see: the other goes through another replica, or through `scale`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import orjson

from trimtab.admission.loops import Loop, LoopType
from trimtab.fields.changes import Change, diff
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Object, dig

THRESHOLDS = {LoopType.NO_OP: 15, LoopType.FLIP: 6, LoopType.CHURN: 12, LoopType.RECREATE: 5}

_MAX_CHANGES = 8  # examined in one write
_MAX_MOVES = 256
_MAX_CHURNING = 32
# A series of releases, an autoscaler and a staged rollout give these ever new values, and that is no loop.
_MEANT_TO_MOVE = ("image", "replicas", "partition")
_MAX_NAMES = 5
_MAX_NAME_LENGTH = 200
_WRITABLE_METADATA = ("labels", "annotations", "ownerReferences", "finalizers")


@dataclass(slots=True)
class _Tally:
    first: float
    count: int = 0
    writers: dict[str, str] = field(default_factory=dict)  # by field manager
    fields: dict[str, None] = field(default_factory=dict)


class Evidence:
    def __init__(self, compared: Callable[[Object], Object] | None = None) -> None:
        """`compared` gives the part of an object whose changes count. By default, that is a workload's."""
        self._compared = compared or _writable
        self._tallies: dict[LoopType, _Tally] = {}
        self._moves: dict[int, object] = {}  # a hash of field, direction and value: the revision it left
        self._churn: dict[int, tuple[_Tally, object]] = {}  # by a hash of the field, with its last revision
        self._deleted: object = None

    def add_deletion(self, request: Object, now: float) -> Loop | None:
        """Takes a delete. Creates would not do: one that is refused, or finds the name taken, looks the same."""
        uid = request["oldObject"]["metadata"].get("uid")
        if uid == self._deleted:
            return None
        self._deleted = uid
        _note_writer(
            self._count(LoopType.RECREATE, now), "", dig(request, "userInfo", "username") or "unknown"
        )
        return self._proven(LoopType.RECREATE, now)

    def add(self, request: Object, admitted: Object, now: float) -> Loop | None:
        """Takes an update. Returns a loop once for each type, with the write that proves it."""
        old, sent = request["oldObject"], request["object"]
        manager = dig(request, "options", "fieldManager") or ""
        user = dig(request, "userInfo", "username") or "unknown"
        before, after = self._compared(old), self._compared(admitted)

        changes = [] if before == after else diff(before, after)[:_MAX_CHANGES]
        if not changes:
            tally = self._count(LoopType.NO_OP, now)
            _note_writer(tally, manager, user)
            if tally.count == THRESHOLDS[LoopType.NO_OP]:
                _note_fields(tally, diff(self._compared(sent), after))
            return self._proven(LoopType.NO_OP, now)

        flips = [change for change in changes if self._has_happened_before(change, old)]
        if not flips:
            return self._add_new_values(changes, request, now)
        manager = manager or next((name for flip in flips for name in managers_of(sent, flip.path)), "")
        # One writer that moves `replicas` up and down is an autoscaler.
        flips = [f for f in flips if f.path != ("spec", "replicas") or managers_of(old, f.path) != [manager]]
        if not flips:
            return None
        tally = self._count(LoopType.FLIP, now)
        _note_writer(tally, manager, user)
        _note_fields(tally, flips)
        for flip in flips:
            for overwritten in managers_of(old, flip.path)[:1]:
                _note_writer(tally, overwritten)
        return self._proven(LoopType.FLIP, now)

    def _add_new_values(self, changes: list[Change], request: Object, now: float) -> Loop | None:
        for change in changes:
            if change.path[-1] in _MEANT_TO_MOVE:
                continue
            place, revision = hash(change.path), _revision(change, request["oldObject"])
            tally, last = self._churn.pop(place, (_Tally(now), None))
            self._churn[place] = tally, revision
            if len(self._churn) > _MAX_CHURNING:
                del self._churn[next(iter(self._churn))]
            tally.count += revision != last
            if tally.count == THRESHOLDS[LoopType.CHURN] and LoopType.CHURN not in self._tallies:
                writers = [
                    dig(request, "options", "fieldManager"),
                    *managers_of(request["object"], change.path),
                ]
                user = dig(request, "userInfo", "username") or "unknown"
                _note_writer(tally, next(filter(None, writers), ""), user)
                _note_fields(tally, [change])
                self._tallies[LoopType.CHURN] = tally
                return self._proven(LoopType.CHURN, now)
        return None

    def _has_happened_before(self, change: Change, old: Object) -> bool:
        revision = _revision(change, old)
        repeated = False
        for direction, value in (("from", change.before), ("to", change.after)):
            move = hash((change.path, direction, orjson.dumps(value, option=orjson.OPT_SORT_KEYS)))
            repeated |= self._moves.pop(move, revision) != revision
            self._moves[move] = revision
            if len(self._moves) > _MAX_MOVES:
                del self._moves[next(iter(self._moves))]
        return repeated

    def _count(self, loop_type: LoopType, now: float) -> _Tally:
        tally = self._tallies.setdefault(loop_type, _Tally(now))
        tally.count += 1
        return tally

    def _proven(self, loop_type: LoopType, now: float) -> Loop | None:
        tally = self._tallies[loop_type]
        if tally.count != THRESHOLDS[loop_type]:
            return None
        rate = round((tally.count - 1) * 60 / max(now - tally.first, 0.001))
        return Loop(loop_type, tuple(sorted(tally.writers.values())), tuple(tally.fields), rate)


def _revision(change: Change, old: Object) -> object:
    """A second write over the same one is a retry, or follows a write that something after us refused."""
    return dig(old, "metadata", "generation" if change.path[0] == "spec" else "resourceVersion")


def _writable(workload: Object) -> Object:
    metadata = workload["metadata"]
    return {
        "metadata": {name: value for name in _WRITABLE_METADATA if (value := metadata.get(name))},
        "spec": workload.get("spec"),
    }


def _note_writer(tally: _Tally, manager: str, user: str = "") -> None:
    """managedFields names no user, so a writer whose own requests were not seen has only its manager."""
    key = (manager or user)[:_MAX_NAME_LENGTH]
    is_better = user and key in tally.writers
    if is_better or (key not in tally.writers and len(tally.writers) < _MAX_NAMES):
        tally.writers[key] = f"{key} ({user[:_MAX_NAME_LENGTH]})" if manager and user else key


def _note_fields(tally: _Tally, changes: Iterable[Change]) -> None:
    for change in changes:
        if len(tally.fields) < _MAX_NAMES:
            tally.fields[str(change)[:_MAX_NAME_LENGTH]] = None
