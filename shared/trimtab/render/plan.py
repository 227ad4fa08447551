"""What to do next about a Render. The controller carries a plan out, and `trimtab diff` tries it by dry run.

An atomic release is tried first. Children are then written in the order of their waves and stages, and pruned in
reverse once all the others are Ready. A plan holds one bounded batch of steps that can run together. Its caller
records their results and asks again, until a plan has no steps.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from trimtab import names
from trimtab.fields.objects import Key
from trimtab.kinds.kind import Stage
from trimtab.names import Reason, State
from trimtab.render.claims import Claims
from trimtab.render.inventory import Entry
from trimtab.render.item import Item
from trimtab.render.model import Render
from trimtab.render.results import Result
from trimtab.render.steps import Apply, Protect, Prune, Step, Try

BATCH = 32


class Hold(NamedTuple):
    """Why a child is not written or pruned yet."""

    message: str
    state: State = State.PROGRESSING
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    steps: Sequence[Step] = ()
    waiting: Mapping[Key, Hold] = field(default_factory=dict)
    """Only a plan without steps says what is held."""
    finalizer: bool | None = None
    """Whether the Render must have Trimtab's finalizer before the steps are taken. None: as it is."""


def plan(
    render: Render,
    results: Mapping[Key, Result],
    claims: Claims,
    dirty: Collection[Key],
    now: datetime,
    trials: Mapping[Key, Result] | None = None,
) -> Plan:
    """`dirty` are the children whose results, if they have any, may no longer hold. `trials` are those of `Try`."""
    planner = _Planner(render, results, claims, dirty, render.paused(now), trials or {})
    if render.deleting:
        return planner.finalize()
    if render.suspended or render.problem or not render.resources.admitted:
        return planner.protect()
    return planner.try_release() or planner.release()


@dataclass(frozen=True, slots=True)
class _Planner:
    render: Render
    results: Mapping[Key, Result]
    claims: Claims
    dirty: Collection[Key]
    paused: Collection[Key | None]
    trials: Mapping[Key, Result]

    def enforces(self, key: Key | None = None) -> bool:
        """A deletion overrides a pause."""
        return self.render.is_active and (
            self.render.deleting or not (None in self.paused or key in self.paused)
        )

    def protect(self) -> Plan:
        items, results = self.render.items, self.results
        known = (
            key for key in items if key in self.dirty and key in results and results[key].entry.memory.uid
        )
        return Plan([Protect(items[key], results[key].entry) for key in islice(known, BATCH)])

    def try_release(self) -> Plan | None:
        items, trials = self.render.items, self.trials
        if not (self.render.atomic and self.enforces()) or len(trials) == len(items):
            return None
        untried = [item for key, item in items.items() if key not in trials]
        batch = [item for item in untried[:BATCH] if item.rank == untried[0].rank]
        earlier = [item for key, item in items.items() if item.rank < batch[0].rank and trials[key].behind]
        dropped = [result.entry for result in self.dropped()]
        return Plan(
            [
                Try(self.apply(it), earlier, [entry for entry in dropped if entry.key[:2] == it.key[:2]])
                for it in batch
            ]
        )

    def release(self) -> Plan:
        render, results = self.render, self.results
        refused = {key: result.entry for key, result in self.trials.items() if not result.entry.is_ready}
        first = next((key for key in render.items if key in refused), None) if refused else None
        veto = Hold(f"the release is held, since {first} would not be accepted") if first else None
        unready = next(
            (it for key, it in render.items.items() if key not in results or not results[key].entry.is_ready),
            None,
        )

        writing = self.write(unready, veto)
        # Before a child exists, so that no crash leaks it.
        finalizer = True if self.enforces() and render.resources.needs_finalizer else None
        if writing.steps:
            return replace(writing, finalizer=finalizer)

        dropped = self.dropped()
        pruning = self.keep_in_force(dropped) if veto else Plan()
        if not pruning.steps:
            pruning = self.prune(dropped, veto or self.unapproved(dropped), unready)
        if self.enforces() and not finalizer and not dropped:
            is_wish_pending = any(
                it.entry.keep and it.behind and it.entry.memory.uid for it in results.values()
            )
            finalizer = self.claims.has_adopter(render) or (None if is_wish_pending else False)
        blamed = {
            key: Hold(f"the release is held: {it.message}", it.state, it.reason)
            for key, it in refused.items()
        }
        return Plan(pruning.steps, {**writing.waiting, **pruning.waiting, **blamed}, finalizer)

    def finalize(self) -> Plan:
        if not self.render.has_finalizer:
            return Plan()
        if names.ORPHAN_FINALIZER in self.render.finalizers:
            return Plan(finalizer=False)
        pruning = self.prune(self.results.values(), None, None)
        is_done = not pruning.steps and all(it.entry.state is State.BLOCKED for it in self.results.values())
        return replace(pruning, finalizer=False if is_done else None)

    # Writing

    def write(self, unready: Item | None, veto: Hold | None) -> Plan:
        """The steps of the earliest rank that has any. All before it are up to date, so `unready` can be believed."""
        items, results, steps, waiting = self.render.items, self.results, list[Apply](), {}
        for key, item in items.items():
            result = results.get(key)
            is_due = result is None or key in self.dirty
            if not (is_due or (result and result.held)):
                continue
            if steps and (item.rank != steps[0].item.rank or len(steps) == BATCH):
                break
            hold = veto
            if not hold and unready and unready.rank.wave < item.rank.wave and self.enforces(key):
                hold = Hold(f"its new form waits for {unready.key} of wave {unready.rank.wave} to be Ready")
            behind = [
                it for it in item.uses if it in items and items[it].rank < item.rank and results[it].behind
            ]
            if is_due or not (hold or behind):
                steps.append(self.apply(item)._replace(held=hold is not None, behind=behind))
            elif hold:
                waiting[key] = hold
        return Plan(steps, waiting)

    def apply(self, item: Item) -> Apply:
        result, enforcing = self.results.get(item.key), self.enforces(item.key)
        defers_to = self.claims.enforcer(self.render, item) if enforcing else None
        entry, claimed = (
            Entry.of(item, result.entry if result else None),
            self.claims.scaled(item.key, self.render),
        )
        return Apply(item, entry, enforcing and not defers_to, defers_to, claimed, is_new=result is None)

    def keep_in_force(self, dropped: Iterable[Result]) -> Plan:
        """While a release is held, what it would drop is kept true like the rest of the last one."""
        superseded = self.render.resources.superseded
        due = (it.entry.key for it in dropped if it.entry.key in self.dirty and it.entry.key in superseded)
        return Plan([self.apply(superseded[key][-1])._replace(held=True) for key in islice(due, BATCH)])

    # Pruning

    def dropped(self) -> list[Result]:
        return [self.results[key] for key in self.results.keys() - self.render.items.keys()]

    def unapproved(self, dropped: Iterable[Result]) -> Hold | None:
        render, count = self.render, sum(not result.entry.keep for result in dropped)
        if render.prune_limit is None or count <= render.prune_limit or render.version.is_approved:
            return None
        return Hold(
            f"pruning {count} children is over the pruneLimit of {render.prune_limit}. "
            f"If that is meant: trimtab approve {render.owner.name} -n {render.owner.namespace}",
            State.BLOCKED,
            Reason.UNAPPROVED,
        )

    def prune(self, dropped: Collection[Result], veto: Hold | None, unready: Item | None) -> Plan:
        """The steps of the latest rank that has any. What uses another must be gone before that one goes."""
        holders = [it.entry for it in dropped if not it.entry.keep and _place_made_by(it.entry.key)]
        if holders and (spared := self.holding_kept(holders, dropped)):
            return Plan([self.let_go(replace(entry, keep=True)) for entry in spared[:BATCH]])
        doomed = {_place_made_by(entry.key) for entry in holders}
        steps, waiting = list[Prune](), {}
        remaining: Entry | None = None
        listed = self.render.items if dropped and not (veto or unready or self.render.deleting) else ()
        users = [it for key in listed if (it := self.results[key].entry).still_uses != frozenset()]
        refusal = self.results[unready.key].refusal if unready and not veto else None
        for result in sorted(dropped, key=lambda it: (it.entry.rank, it.entry.key), reverse=True):
            entry = result.entry
            if steps and (entry.rank != steps[0].entry.rank or len(steps) == BATCH):
                break
            hold = veto
            if not hold and unready:
                hold = Hold(f"it is pruned once {unready.key} is Ready")
            elif user := next((it for it in users if it.may_use(entry.key)), None):
                hold = Hold(
                    f"it is pruned once {user.key} has no pods of an earlier template, which may use it"
                )
            elif not hold and remaining and remaining.rank > entry.rank:
                hold = Hold(f"it is pruned once {remaining.key} is gone")
            blocks = (unready, refusal) if unready and refusal and unready.key[:2] == entry.key[:2] else None
            is_freed = not (veto if entry.keep else hold) or (
                blocks and blocks[0].key != result.made_no_room_for
            )
            if entry.key in self.dirty or (result.held and is_freed):
                is_inside = not doomed.isdisjoint(_places_of(entry.key))
                steps.append(
                    self.let_go(entry)._replace(held=hold is not None, blocks=blocks, is_inside=is_inside)
                )
            elif result.held and hold:
                waiting[entry.key] = hold
            # What a deletion is not allowed to remove must not keep the Render, and its namespace, for ever.
            if remaining is None and not (self.render.deleting and entry.state is State.BLOCKED):
                remaining = entry
        return Plan(steps, waiting)

    def holding_kept(self, holders: Sequence[Entry], dropped: Iterable[Result]) -> list[Entry]:
        """Those that a kept child would go with, unless the Render lists that wish: later, nothing would tell."""
        items = self.render.items
        kept = (it.entry.key for it in dropped if it.entry.keep)
        places = {it for key in kept if not (key in items and items[key].keep) for it in _places_of(key)}
        return [entry for entry in holders if _place_made_by(entry.key) in places]

    def let_go(self, entry: Entry) -> Prune:
        render, others = self.render, self.claims.others(self.render, entry.key)
        has_heir = any(listing.has_read for listing in others)
        claimants = [
            it for it in others if (it.adopts or entry.shared) and not it.identity.objection(entry.key)
        ]
        wanted: Collection[Key] = ()
        if entry.rank.stage == Stage.DEFINITION:  # only those hold other objects
            wanted = [key for key, item in render.items.items() if item.keep or not render.deleting]
        return Prune(entry, self.enforces(entry.key), has_heir=has_heir, claimants=claimants, wanted=wanted)


def _place_made_by(key: Key) -> tuple[str, str] | None:
    """What goes with a Namespace or a CRD. A CRD's name does not tell the kind, so that is its whole group."""
    if key[:2] == ("apiextensions.k8s.io", "CustomResourceDefinition"):
        return "group", key.name.partition(".")[2]
    return ("namespace", key.name) if key[:2] == ("", "Namespace") else None


def _places_of(key: Key) -> set[tuple[str, str]]:
    return {("group", key.group), ("namespace", key.namespace)}
