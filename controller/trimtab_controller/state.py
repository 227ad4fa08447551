"""What the controller knows of a Render between turns. Losing it costs a few reads, and nothing else."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from trimtab.fields.objects import Key, Object
from trimtab.names import Reason
from trimtab.render.model import Render
from trimtab.render.pacing import AFTER_FAILURE, AFTER_REFUSAL, Fight, Pace, Retry
from trimtab.render.results import Result, carry_over


@dataclass(slots=True)
class ChildState:
    read_as: tuple[str, str] | None = None
    """The identity that has shown that it may read the object, and the form that was then asked about."""
    cached_result: tuple[str, Result] | None = None
    """What the server's answers came to, by a digest of all that was asked, so as not to ask again."""
    expired: Object | None = None
    """The object as last seen, if it had finished and removed itself."""
    protected: Fight | None = None
    """The writes of the marks that keep it, so that they are no way round the limit on fights."""
    retry: Retry | None = None
    fight: Fight | None = None

    def back_off(self, now: float, pace: Pace = AFTER_FAILURE, at_least: float = 0) -> float:
        self.retry = self.retry or Retry()
        return self.retry.failed(pace, now, at_least)


@dataclass(slots=True)
class RenderState:
    latest: Render
    """As the watch last brought it."""
    render: Render
    """As the present pass has it."""
    results: dict[Key, Result] = field(default_factory=dict)
    trials: dict[Key, Result] = field(default_factory=dict)
    trial_retry: Retry | None = None
    """When to try a held release again."""
    recorded: int = 0
    """The last generation whose release went into the history as Ready."""
    children: defaultdict[Key, ChildState] = field(default_factory=lambda: defaultdict(ChildState))
    pending: set[Key] = field(default_factory=set)
    """What is left of the present pass."""
    hints: set[Key] = field(default_factory=set)
    """The children that have changed since it began. They make the next one, so that each pass ends."""
    due: dict[Key, float] = field(default_factory=dict)
    basis: object = None
    """What all results rest on."""
    has_written: bool = False
    """In the present pass."""
    reason: str = ""
    """That of the Ready condition after the last pass."""
    status_due: float = 0
    """When a new Render gets its first status, Ready or not."""
    retry: Retry = field(default_factory=Retry)

    def begin_turn(self, paused: Collection[Key | None], now: float) -> None:
        """Goes on with the pass under way, or starts the next. A changed Render starts over, with no back-off."""
        render = self.latest
        if render is not self.render or self.basis is None:
            results = carry_over(render, self.results)
            self.pending |= results.keys() - self.results.keys()
            self.render, self.results = render, results
        if (basis := (render.version, render.resources, [*paused])) != self.basis:
            self.basis, self.pending = basis, {*render.items, *self.results}
            self.due, self.trials, self.trial_retry = {}, {}, None
            for child in self.children.values():
                child.cached_result = child.retry = child.fight = child.protected = None
        if not self.pending:
            self.pending = self.hints | {key for key, due in self.due.items() if due <= now}
            is_due = self.trial_retry is not None and self.trial_retry.due <= now
            if is_due or not self.pending.isdisjoint(self._refused()):
                self.trials = {}
                self.pending |= self.results.keys() - render.items.keys()  # it may be free to prune now
        self.hints -= self.pending

    def record(self, key: Key, result: Result, now: float) -> None:
        self.pending.discard(key)
        self.has_written |= result.wrote
        self.results[key] = result
        self.due.pop(key, None)
        if result.gone:
            del self.results[key]
            self.children.pop(key, None)
        elif result.retry_in is not None:
            self.due[key] = now + result.retry_in

    def end_pass(self, now: float) -> list[float]:
        """The seconds after which to look again, for each reason that there is."""
        self.pending.clear()
        # A write may have freed the port, the host name or the quota for which another child was refused.
        for key in [key for key in self.due if self.has_written and self.results[key].refusal]:
            self.children[key].cached_result = None
            self.hints.add(key)
        self.has_written = False
        timers = [due - now for due in self.due.values()] + [0] * bool(self.hints)
        reasons = {self.trials[key].entry.reason for key in self._refused()} - {Reason.IMMUTABLE}
        self.trial_retry = (self.trial_retry or Retry()) if reasons else None
        if self.trial_retry:
            timers.append(
                self.trial_retry.failed(AFTER_REFUSAL if reasons == {Reason.INVALID} else AFTER_FAILURE, now)
            )
        return timers

    def _refused(self) -> list[Key]:
        return [key for key, result in self.trials.items() if not result.entry.is_ready]
