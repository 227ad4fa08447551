"""When to try again, and when to stop fighting. The caller brings the clock."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

CONFLICT_ATTEMPTS = 5  # in a row, before the pause of any other failure
LASTING_FAILURES = 5  # in a row, which takes about six seconds
FIGHT_REPAIRS = 5
FIGHT_WINDOW = 60.0
FIRST_STATUS_GRACE = 1.0
FIRST_REPORT_SECONDS = 30
"""How long a later wave or a prune waits for the first status of a new custom resource."""


class Pace(NamedTuple):
    first: float
    factor: float
    longest: float

    def pause(self, earlier_attempts: int) -> float:
        return min(self.first * self.factor ** min(earlier_attempts, 30), self.longest)


AFTER_FAILURE = Pace(0.2, 2, 30)
"""For what tends to pass: no answer, a kind that is not served yet, a permission that is about to be granted."""
AFTER_REFUSAL = Pace(2, 4, 300)
"""For an object that is refused as invalid, which seldom changes unless its manifest does."""
IN_A_FIGHT = Pace(10, 2, 300)


@dataclass(slots=True)
class Retry:
    attempts: int = 0
    due: float = 0

    def failed(self, pace: Pace, now: float, at_least: float = 0) -> float:
        """Seconds until the next attempt. A failure that came before its time does not lengthen the pause."""
        if now >= self.due:
            self.due = now + pace.pause(self.attempts)
            self.attempts += 1
        self.due = max(self.due, now + at_least)
        return self.due - now


@dataclass(slots=True)
class Fight:
    """The recent repairs of one child, by field."""

    repairs: dict[str, list[float]] = field(default_factory=dict)
    contested: frozenset[str] = frozenset()
    rounds: int = 0
    until: float = 0

    def holds_back(self, fields: Iterable[str], now: float) -> float:
        """For how many more seconds these fields are left alone."""
        return max(self.until - now, 0) if self.contested.intersection(fields) else 0

    def repaired(self, fields: Iterable[str], now: float) -> None:
        if now > self.until + FIGHT_WINDOW:
            self.contested, self.rounds = frozenset(), 0
        recent = {
            name: [at for at in times if at > now - FIGHT_WINDOW] for name, times in self.repairs.items()
        }
        self.repairs = {name: times for name, times in recent.items() if times}
        fought = set()
        for name in fields:
            self.repairs.setdefault(name, []).append(now)
            # Once it is a fight, one more repair shows that it still is.
            if name in self.contested or len(self.repairs[name]) >= FIGHT_REPAIRS:
                fought.add(name)
        if fought:
            self.contested |= fought
            self.until = now + IN_A_FIGHT.pause(self.rounds)
            self.rounds += 1
