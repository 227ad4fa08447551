"""When each stale workload may be nudged. No I/O and no clock."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from trimtab.fields.objects import Key

QUIET_SECONDS = 5.0
"""Config must rest this long first. It joins a burst of edits, and lets the same apply reach the workload."""
LONGEST_WAIT_SECONDS = 30.0
"""Config that never rests holds a restart up for no longer than this."""
COOLDOWN_SECONDS = 15.0
"""The least time between two restarts of one workload."""
BURST = 5
RESTARTS_PER_SECOND = 2.0

_LONGEST_RETRY_SECONDS = 300.0


@dataclass(slots=True)
class Nudge:
    workload: Key
    restarts: bool  # or only has a first digest recorded, which disturbs no pod
    since: float
    edited: float
    causes: set[Key] = field(default_factory=set)  # the config that was seen to change
    failures: int = 0
    retry_at: float = -math.inf


class Schedule:
    def __init__(self) -> None:
        self._waiting: dict[Key, Nudge] = {}
        self._cooling: dict[Key, float] = {}  # until when
        self._allowance = float(BURST)
        self._allowance_at = -math.inf

    def __len__(self) -> int:
        return len(self._waiting)

    def want(self, workload: Key, now: float, *, restarts: bool, causes: Iterable[Key] = ()) -> None:
        nudge = self._waiting.get(workload)
        if nudge is None or nudge.restarts != restarts:
            nudge = self._waiting[workload] = Nudge(workload, restarts, since=now, edited=now)
        for cause in causes:
            nudge.causes.add(cause)
            nudge.edited = now

    def drop(self, workload: Key) -> None:
        self._waiting.pop(workload, None)

    def take(self, now: float) -> Nudge | None:
        """The nudge that has waited longest of those that may go now. Tell `restarted`, `failed` or `drop`."""
        self._allowance = min(BURST, self._allowance + (now - self._allowance_at) * RESTARTS_PER_SECOND)
        self._allowance_at = now
        for nudge in self._waiting.values():
            if now < nudge.retry_at:
                continue
            if not nudge.restarts:
                return nudge
            rested = min(nudge.edited + QUIET_SECONDS, nudge.since + LONGEST_WAIT_SECONDS)
            if self._allowance >= 1 and now >= max(rested, self._cooling.get(nudge.workload, rested)):
                self._allowance -= 1
                return nudge
        return None

    def restarted(self, workload: Key, now: float) -> None:
        self.drop(workload)
        self._cooling = {key: until for key, until in self._cooling.items() if until > now}
        self._cooling[workload] = now + COOLDOWN_SECONDS

    def failed(self, nudge: Nudge, now: float) -> None:
        nudge.retry_at = now + min(2.0 ** min(nudge.failures, 10), _LONGEST_RETRY_SECONDS)
        nudge.failures += 1
