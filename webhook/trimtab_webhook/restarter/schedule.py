"""When the restarter may act on each workload whose config digest is out of date. No I/O and no clock."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from trimtab.fields.objects import Key

QUIET_SECONDS = 5.0
"""Config must rest this long first. It joins a burst of edits, and lets the same apply reach the workload."""
LONGEST_WAIT_SECONDS = 30.0
"""Config that never rests holds a restart up for no longer than this."""
COOLDOWN_SECONDS = 15.0
"""The least time between two restarts of one workload."""
BURST = 5
RESTARTS_PER_SECOND = 2.0

_FORGET_SECONDS = 30.0
_LONGEST_RETRY_SECONDS = 300.0


class Action(Enum):
    RESTART = auto()
    NOTE = auto()
    """Take today's config as what the pods have. It disturbs no pod, so it waits for nothing."""
    FORGET = auto()
    """Delete the record of a deleted workload. It waits, since a successor may adopt the pods."""


@dataclass(slots=True)
class PendingRestart:
    workload: Key
    action: Action
    since: float
    edited: float
    first_digest: str | None = None  # of the config when the action became due
    causes: set[Key] = field(default_factory=set)  # the config that was seen to change
    failures: int = 0
    not_before: float = -math.inf


class Schedule:
    def __init__(self) -> None:
        self._waiting: dict[Key, PendingRestart] = {}
        self._cooling: dict[Key, float] = {}  # until when
        self._allowance = float(BURST)
        self._allowance_at = -math.inf

    def __len__(self) -> int:
        return len(self._waiting)

    def want(
        self, workload: Key, action: Action, now: float, causes: Iterable[Key] = (), digest: str | None = None
    ) -> None:
        pending = self._waiting.get(workload)
        if pending is None or pending.action is not action:
            pending = self._waiting[workload] = PendingRestart(workload, action, now, now, digest)
            pending.not_before = now + _FORGET_SECONDS if action is Action.FORGET else now
        for cause in causes:
            pending.causes.add(cause)
            pending.edited = now

    def restart_causes(self, workload: Key) -> set[Key]:
        """The config for which a restart of it is waiting."""
        pending = self._waiting.get(workload)
        return pending.causes if pending and pending.action is Action.RESTART else set()

    def drop(self, workload: Key) -> None:
        self._waiting.pop(workload, None)

    def take(self, now: float) -> PendingRestart | None:
        """Of those that may go now, the one that has waited longest. Then call `restarted`, `failed` or `drop`."""
        self._allowance = min(BURST, self._allowance + (now - self._allowance_at) * RESTARTS_PER_SECOND)
        self._allowance_at = now
        for pending in self._waiting.values():
            if now < pending.not_before:
                continue
            if pending.action is not Action.RESTART:
                return pending
            rested = min(pending.edited + QUIET_SECONDS, pending.since + LONGEST_WAIT_SECONDS)
            if self._allowance >= 1 and now >= max(rested, self._cooling.get(pending.workload, rested)):
                self._allowance -= 1
                return pending
        return None

    def restarted(self, workload: Key, now: float) -> None:
        self.drop(workload)
        self._cooling = {key: until for key, until in self._cooling.items() if until > now}
        self._cooling[workload] = now + COOLDOWN_SECONDS

    def failed(self, pending: PendingRestart, now: float) -> None:
        pending.not_before = now + min(2.0 ** min(pending.failures, 10), _LONGEST_RETRY_SECONDS)
        pending.failures += 1
