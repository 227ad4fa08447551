"""Tells a writer that insists on its own pod template from one that overwrites it once. No I/O and no clock.

Each replica counts the writes that reach it. One that forgets only gives way a few writes later.
"""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from trimtab.admission.context import PutBack
from trimtab.fields.digests import digest
from trimtab.fields.objects import Key, Object, dig, key_of

_WRITTEN = (("spec",), ("metadata", "labels"), ("metadata", "annotations"))
_REMEMBERED = 4096
_SUCCESSOR_SECONDS = 600


class _Threshold(NamedTuple):
    writes: int
    longest_gap: float
    shortest_gap: float
    """Between writes over different versions. Closer ones may be the retries of a single overwrite."""


# controller-runtime backs off for up to 1,000 s. Giving way too readily costs little: the restart is finished.
STAMPS = _Threshold(writes=3, longest_gap=1200, shortest_gap=1)
# A write that changes something else as well may have been sent for that, as prometheus-operator's are.
STAMPS_IN_PASSING = STAMPS._replace(writes=8)
# Giving way here takes values from the pods, so a periodic resync must not pass for insisting.
SITE_DEFAULTS = _Threshold(writes=8, longest_gap=14, shortest_gap=float("inf"))


@dataclass(slots=True)
class Streak:
    """The writes to one workload that have dropped the same thing."""

    dropped: object
    version: str
    counted_at: float
    writes: int = 1
    recorded_at: float | None = None
    """When the restarter was asked to give way."""
    failed_records: int = 0


class OverwriteCounter:
    def __init__(self) -> None:
        self._streaks: OrderedDict[str, Streak] = OrderedDict()

    def count(
        self, new: Object, old: Object, dropped: object, put_back: PutBack, now: float
    ) -> Streak | None:
        """`new` is a write as admitted, with something put back. Returns the streak once the writer insists."""
        uid, version = old["metadata"].get("uid", ""), old["metadata"].get("resourceVersion", "")
        # Admission runs before the server compares versions, so a write that is about to conflict comes too.
        if (new["metadata"].get("resourceVersion") or version) != version:
            return None
        changes_more = any(dig(new, *part) != dig(old, *part) for part in _WRITTEN)
        threshold = SITE_DEFAULTS if not put_back.stamps else STAMPS_IN_PASSING if changes_more else STAMPS
        streak = self._streaks.pop(uid, None)
        if streak is None or streak.dropped != dropped or now - streak.counted_at > threshold.longest_gap:
            streak = Streak(dropped, version, now)
        elif version == streak.version or now - streak.counted_at >= threshold.shortest_gap:
            streak.writes, streak.counted_at = streak.writes + 1, now
        streak.version = version
        self._streaks[uid] = streak
        if len(self._streaks) > _REMEMBERED:
            self._streaks.popitem(last=False)
        return streak if streak.writes >= threshold.writes else None

    def forget(self, workload: Object) -> None:
        self._streaks.pop(workload["metadata"].get("uid", ""), None)


class _Deletion(NamedTuple):
    uid: str
    spec_digest: str
    at: float
    is_repeated: bool


class RecreateCounter:
    """Finds the writer that recreates a workload to be rid of its site defaults.

    It deletes the same spec twice. One that recreates to make a change deletes another spec each time.
    """

    def __init__(self) -> None:
        self._deletions: OrderedDict[Key, _Deletion] = OrderedDict()

    def count(self, deleted: Object, now: float) -> None:
        key, uid, spec = key_of(deleted), deleted["metadata"]["uid"], digest(deleted["spec"])
        last = self._deletions.pop(key, None)
        is_repeated = last is not None and (
            last.is_repeated or (last.uid != uid and last.spec_digest == spec)
        )
        self._deletions[key] = _Deletion(uid, spec, now, is_repeated)
        if len(self._deletions) > _REMEMBERED:
            self._deletions.popitem(last=False)

    def insists(self, created: Object, now: float) -> bool:
        last = self._deletions.get(key_of(created)) if created["metadata"].get("name") else None
        return last is not None and last.is_repeated and now - last.at < _SUCCESSOR_SECONDS
