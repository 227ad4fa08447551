"""What the controller knows of a Render between turns. Losing it costs a few reads, and nothing else."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from trimtab.child.decisions import Blocked, Create, Delete, Nothing, Update, Wait
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.fields.objects import Key, Object
from trimtab.names import Reason, State
from trimtab.render.item import Item
from trimtab.render.model import Render
from trimtab.render.revisions import Record, Revision
from trimtab.render.status import Entry, Release
from trimtab_controller.pacing import AFTER_FAILURE, AFTER_REFUSAL, Fight, Pace, Retry


class Event(NamedTuple):
    reason: Reason
    detail: str = ""
    warning: bool = False


class Account(NamedTuple):
    """What a step found and did, with the objects. `trimtab diff` shows it, and the controller does not keep it."""

    decision: Nothing | Create | Update | Delete | Wait | Blocked
    before: Object | None
    after: Object | None
    """The server's answer, if something was written."""
    child: Child | None = None
    """None if the step was to prune it."""


@dataclass(frozen=True, slots=True)
class Result:
    """What a step came to for one child."""

    entry: Entry
    events: Sequence[Event] = ()
    accounts: Sequence[Account] = field(default=(), repr=False)
    wrote: bool = False
    gone: bool = False
    """It is no longer this Render's, and leaves the inventory."""
    held: bool = False
    """The plan told it to wait, and gives it another step when the wait is over."""
    awaits_config: bool = False
    """It is held, since it would roll ahead of its config."""
    again: bool = False
    """Its next step can follow at once."""
    awaits_status: bool = False
    """Its next step destroys something that its entry records, so status must be saved first."""
    retry_in: float | None = None
    """Seconds, if no watch would tell when to look again."""
    failed: bool = False
    """A request got no final answer."""
    refusal: Refusal | None = field(default=None, repr=False)
    """What the server had against its new form."""
    made_room_for: tuple[Key, Refusal] | None = field(default=None, repr=False)
    """Of a dropped child that was deleted early: the new child that it was in the way of."""
    made_no_room_for: Key | None = None
    """The refused child in whose way it was found not to be, in this release."""


class Verdict(NamedTuple):
    """What the server's answers about a child came to, so that the same is not asked again."""

    question: str
    decision: Nothing | Blocked
    refusal: Refusal | None = None


@dataclass(slots=True)
class ChildState:
    is_known: bool = False
    """Its entry names the form that was last written. Status alone may trail that."""
    read_as: tuple[str, str] | None = None
    """The identity that has shown that it may read the object, and the form that was then asked about."""
    verdict: Verdict | None = None
    expired: Object | None = None
    """The object as last seen, if it had finished and removed itself."""
    replaced: Object | None = None
    """The object that a recreate has just deleted, if it had no form in force, as when it is being adopted."""
    orphaning: Object | None = None
    """The workload that a recreate has just deleted, if it left its pods."""
    retry: Retry | None = None
    fight: Fight | None = None
    protecting: Fight | None = None
    """The writes of the marks that keep it, so that they are no way round the limit on fights."""
    fallback: "ChildState | None" = None
    """The same for its form in force, while its new form is refused."""

    def back_off(self, now: float, pace: Pace = AFTER_FAILURE, at_least: float = 0) -> float:
        self.retry = self.retry or Retry()
        return self.retry.failed(pace, now, at_least)


@dataclass(slots=True)
class RenderState:
    latest: Render
    """As the watch last brought it."""
    render: Render
    """As the present pass has it."""

    release: Release | None = None
    revisions: dict[int, Revision] = field(default_factory=dict)
    """Those that are in force, and later ones, by generation."""
    records: list[Record] | None = None
    """All stored revisions, for as long as some may have to be deleted."""
    unstored: str = ""
    """Why the Render's spec could not be stored as a revision."""

    refused: Mapping[Key, Entry] | None = None
    """The children that the trial of the release refused. None until the trial is over."""
    trial: "RenderState | None" = None
    """The trial under way."""
    trial_retry: Retry | None = None
    rehearsed: dict[Key, tuple[Object | None, Object | None]] | None = None
    """Only in a rehearsal: each object that it would have written, before and after."""
    is_trial: bool = False
    """This is a rehearsal that asks what the server would refuse, so nothing in it waits."""
    would_wait: bool = False
    """A forecast has taken a child to be Ready, for which the controller will have to wait."""

    results: dict[Key, Result] = field(default_factory=dict)
    """The inventory: the children that the Render lists or has listed. A mark alone puts no object here."""
    children: defaultdict[Key, ChildState] = field(default_factory=lambda: defaultdict(ChildState))
    pending: set[Key] = field(default_factory=set)
    """What is left of the present pass."""
    hints: set[Key] = field(default_factory=set)
    """The children that have changed since it began. They make the next one, so that each pass ends."""
    due: dict[Key, float] = field(default_factory=dict)
    basis: object = None
    """What all results rest on."""
    has_written: bool = False

    events: list[tuple[Key | None, Event]] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    scopes: dict[tuple[str, str], bool] = field(default_factory=dict)
    """These three are a turn's news for the program: Events, counts for metrics, and scopes from discovery."""
    reason: str = ""
    """That of the Ready condition after the last pass."""
    status_due: float = 0
    """When a new Render gets its first status, Ready or not."""
    retry: Retry = field(default_factory=Retry)

    @property
    def target(self) -> Revision | None:
        """The Render's spec, once it is stored as a revision."""
        is_stored = self.release and self.release.generation == self.render.version.generation
        return self.revisions.get(self.release.revision) if self.release and is_stored else None

    def in_force(self, key: Key) -> Item | None:
        result = self.results.get(key)
        revision = self.revisions.get(result.entry.revision) if result else None
        return revision.in_force(key, self.render) if revision else None

    def moves(self, item: Item) -> bool:
        """Whether a listed child has yet to go from an earlier release to this one. Only such a child is ever held."""
        result, target = self.results.get(item.key), self.target
        earlier = self.revisions.get(result.entry.revision) if result else None
        if target is None or self.release is None:
            return True
        if earlier and earlier.number == target.number:
            return False
        if item.run_on is not None:
            return self.release.type in item.run_on
        in_force = self.in_force(item.key)
        return in_force is None or in_force.text != item.text

    def begin_turn(self, paused: Collection[Key | None], now: float) -> None:
        """Goes on with the pass under way, or starts the next. A changed Render starts over, with no back-off."""
        render = self.latest
        if render is not self.render or self.basis is None:
            results = inventory(render, self.results)
            self.pending |= results.keys() - self.results.keys()
            self.render, self.results = render, results
        if (basis := (render.version, render.resources, [*paused])) != self.basis:
            self.basis = basis
            self.start_over()
        if not self.pending and self.trial is None:
            self.pending = self.hints | {key for key, due in self.due.items() if due <= now}
            is_due = self.trial_retry is not None and self.trial_retry.due <= now
            if is_due or not self.pending.isdisjoint(self.refused or ()):
                self.refused = None
        self.hints -= self.pending

    def start_over(self) -> None:
        self.pending, self.due = {*self.render.items, *self.results}, {}
        self.refused = self.trial = self.trial_retry = None
        for key, result in self.results.items():
            if not result.entry.revision and key in self.children:
                self.children[key].is_known = False  # its pruning may have been called off
            if result.made_no_room_for:
                self.results[key] = replace(result, made_no_room_for=None)
        for child in self.children.values():
            child.verdict = child.retry = child.fight = child.protecting = child.fallback = None

    def list_also(self, items: Iterable[Item], prune_limit: int | None) -> None:
        """Adds the children of a stored revision to the inventory. They may exist, though no status says so."""
        for item in items:
            if item.key not in self.results and item.key not in self.render.items:
                self.results[item.key] = Result(Entry.of(item, prune_limit))
                self.pending.add(item.key)

    def record(self, key: Key, result: Result, now: float) -> None:
        if not result.again:
            self.pending.discard(key)
        self.has_written |= result.wrote
        self.events += ((key, event) for event in result.events)
        self.results[key] = replace(result, events=(), accounts=()) if result.accounts else result
        self.due.pop(key, None)
        if result.gone:
            del self.results[key]
            self.children.pop(key, None)
        elif result.retry_in is not None:
            self.due[key] = now + result.retry_in

    def retry_refused(self) -> bool:
        """A write may have freed the port, the host name or the quota for which another child was refused."""
        keys = [key for key in self.due if self.results[key].refusal] if self.has_written else []
        self.has_written = False
        for key in keys:
            self.children[key].verdict = None
        self.pending.update(keys)
        return bool(keys)

    def end_pass(self, now: float) -> list[float]:
        """The seconds after which to look again, for each reason that there is."""
        self.pending.clear()
        timers = [due - now for due in self.due.values()]
        if self.hints:
            timers.append(0)
        # The cause of an immutable change lies in the object itself, and a watch tells when that changes.
        reasons = {entry.reason for entry in (self.refused or {}).values()} - {Reason.IMMUTABLE}
        self.trial_retry = (self.trial_retry or Retry()) if reasons else None
        if self.trial_retry:
            pace = AFTER_REFUSAL if reasons == {Reason.INVALID} else AFTER_FAILURE
            timers.append(self.trial_retry.failed(pace, now))
        return timers

    def for_trial(self, keys: Iterable[Key]) -> "RenderState":
        """A copy in which these children are due, and in which no pause, approval or other child holds them."""
        render = replace(
            self.render,
            version=self.render.version._replace(approved=self.render.version.approval),
            pauses={},
            suspended=False,
            reports_only=False,
        )
        results = {
            key: Result(
                replace(result.entry.now(State.READY), still_uses=frozenset()), held=key not in render.items
            )
            for key, result in self.results.items()
        }
        return RenderState(
            render,
            render,
            release=self.release,
            revisions=self.revisions,
            refused={},
            rehearsed={},
            is_trial=True,
            results=results,
            pending=set(keys),
        )


def _without_pause(entry: Entry) -> Entry:
    """Status puts a child's pause before its message. Left there, it would pile up and outlast the pause."""
    message = re.sub(r"^paused until \S+?( \(.*?\))?(; |$)", "", entry.message)
    return entry if message == entry.message else replace(entry, message=message)


def inventory(render: Render, results: Mapping[Key, Result]) -> dict[Key, Result]:
    """All that is known of a Render's children, from its status and these newer results, as it lists them now."""
    known = dict(results) or {
        key: Result(_without_pause(entry)) for key, entry in render.status.entries.items()
    }
    listed = [entry for _, entry in render.dropped if entry.key not in render.items]
    listed += [
        Entry.of(item, render.prune_limit)
        for key, item in render.items.items()
        if key in known or render.deleting
    ]
    for entry in listed:
        result = known.setdefault(entry.key, Result(entry))
        relisted = result.entry.listed_like(entry)
        if relisted.pruning and entry.key in render.items:
            relisted = replace(relisted, pruning=0)
        if relisted is not result.entry:
            known[entry.key] = replace(result, entry=relisted)
    return known
