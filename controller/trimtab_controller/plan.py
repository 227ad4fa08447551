"""What to do next about a Render. This is pure, and `executor` carries it out.

Children are written in the order of their waves and stages, and pruned in reverse once all the others are Ready.
A release may have to wait: for its trial, an earlier wave, an approval or a pause. Waiting only means that no child
moves to the target. Each is then kept true to its form in force, and so is each that the release would drop.

A plan holds one bounded batch of steps that can run together. Its caller records their results and asks again,
until a plan has nothing to do.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeAlias

from trimtab import names
from trimtab.child.refusals import Refusal
from trimtab.fields.objects import Key
from trimtab.fields.paths import Path
from trimtab.kinds.kind import Stage
from trimtab.names import Reason, State
from trimtab.render.item import Item
from trimtab.render.status import Entry
from trimtab_controller.claims import Claims, Listing
from trimtab_controller.state import RenderState, Result

BATCH = 32


class Apply(NamedTuple):
    """Compare a child with the live object, and put that right."""

    entry: Entry
    target: Item | None
    """The form to move to. None while the child must stay with its form in force."""
    in_force: Item | None
    enforcing: bool
    """False to report drift and write nothing."""
    defers_to: str | None = None
    """The other Render that enforces it."""
    claimed: Sequence[Path] = ()
    """Its fields that an autoscaler has taken over."""
    unwritten_config: Sequence[Key] = ()
    """Config that its new pods would use, and whose own new form is not written yet."""
    is_new: bool = False
    """Nothing is known of it, so it probably does not exist."""
    is_awaited: bool = False
    """A later wave or a prune depends on its being Ready."""


class Prune(NamedTuple):
    """Let go of a child that the Render has dropped: delete it, unless it is kept or another Render wants it."""

    entry: Entry
    enforcing: bool
    held: bool = False
    """It must stay for now. It may still pass to a Render that adopts it, or make room for a new child."""
    meanwhile: Apply | None = None
    """What keeps it true while it is held."""
    listed_elsewhere: bool = False
    """Another Render wants it, and has shown its right to it."""
    possible_takers: Sequence[Listing] = ()
    """Other Renders that list it. One of them counts only if the server says that it may read the object."""
    wanted: Collection[Key] = ()
    """The Render's children that are to stay, and must not go along with it."""
    blocks: tuple[Item, Refusal] | None = None
    """A refused child of its kind. If dry runs show that it is in that one's way, it goes although it is held."""
    is_inside: bool = False
    """A Namespace or CRD that would take it along is to be pruned after it."""

    @property
    def successor(self) -> Key | None:
        return self.blocks[0].key if self.blocks else None


class Protect(NamedTuple):
    """Put the annotation that keeps a child on its object, in a Render that writes nothing else."""

    entry: Entry


Step: TypeAlias = Apply | Prune | Protect


class Hold(NamedTuple):
    """Why a child is not written or pruned yet."""

    message: str
    state: State = State.PROGRESSING
    reason: str = Reason.HELD


@dataclass(frozen=True, slots=True)
class Plan:
    steps: Sequence[Step] = ()
    to_save: Sequence[Entry] = ()
    """Entries that must be in status before their children are deleted."""
    waiting: Mapping[Key, Hold] = field(default_factory=dict)
    """Only a plan without steps says what is held."""
    finalizer: bool | None = None
    """Whether the Render must have Trimtab's finalizer before the steps are taken. None: as it is."""


def plan(state: RenderState, claims: Claims, now: datetime) -> Plan:
    planner = _Planner(state, claims, state.render.paused(now))
    if state.render.deleting:
        return planner.finalize()
    return planner.protect() if _is_idle(state) else planner.release()


def to_try(state: RenderState, now: datetime) -> list[Key]:
    """The children that must pass a dry run before any of them is written. A paused one is tried with the rest."""
    render = state.render
    if (
        _is_idle(state)
        or render.deleting
        or render.restraint(now)
        or not (state.target and _is_atomic(state))
    ):
        return []
    moving = [key for key, item in render.items.items() if state.moves(item)]
    return moving if len(moving) > 1 else []  # one write is all or none by itself


def _is_idle(state: RenderState) -> bool:
    return state.render.suspended or bool(state.render.problem) or not state.render.resources.admitted


def _is_atomic(state: RenderState) -> bool:
    """Unless the author says otherwise, a release is atomic if there is something running that it could break."""
    render = state.render
    if render.atomic is not None:
        return render.atomic
    return render.owner.adopt or any(revision.number != 1 for revision in state.revisions.values())


class _Planner:
    def __init__(self, state: RenderState, claims: Claims, paused: Collection[Key | None]) -> None:
        self.state, self.claims, self.paused = state, claims, paused
        self.render, self.results, self.pending = state.render, state.results, state.pending
        self.dropped = [self.results[key] for key in self.results.keys() - self.render.items.keys()]

    def enforces(self, key: Key | None = None) -> bool:
        """A deletion overrides a pause."""
        is_paused = None in self.paused or key in self.paused
        return self.render.is_active and (self.render.deleting or not is_paused)

    def protect(self) -> Plan:
        entries = {key: result.entry for key, result in self.results.items() if result.entry.last_sync.uid}
        if self.render.suspended and self.state.target:
            # Any of them may have been written just before a crash. Its revision must not be deleted.
            entries = {
                key: Entry.of(item, self.render.prune_limit) for key, item in self.render.items.items()
            }
            entries |= {key: result.entry for key, result in self.results.items()}
        return Plan(
            [Protect(entries[key]) for key in islice((it for it in entries if it in self.pending), BATCH)]
        )

    def release(self) -> Plan:
        if steps := self.look_at_dropped():
            return Plan(steps)
        veto = self.veto()
        writing = self.write(veto)
        # The finalizer comes before a child exists, so that no crash leaks it.
        finalizer = True if self.enforces() and self.render.resources.needs_finalizer else None
        if writing.steps:
            return replace(writing, finalizer=finalizer)

        pruning = self.prune(self.dropped, veto)
        if self.enforces() and not (finalizer or self.dropped or writing.waiting):
            finalizer = self.claims.has_adopter(self.render) or (
                None if self.has_unprotected_child() else False
            )
        blamed = {
            key: Hold(f"the release is held: {entry.message}", entry.state, entry.reason or Reason.HELD)
            for key, entry in (self.state.refused or {}).items()
        }
        to_save = [*pruning.to_save, *(it.entry for it in self.results.values() if it.awaits_status)]
        return Plan(pruning.steps, to_save, {**writing.waiting, **pruning.waiting, **blamed}, finalizer)

    def finalize(self) -> Plan:
        if not self.render.has_finalizer:
            return Plan()
        if names.ORPHAN_FINALIZER in self.render.finalizers:
            return Plan(finalizer=False)
        pruning = self.prune(list(self.results.values()), None)
        is_done = not pruning.steps and all(it.entry.state is State.BLOCKED for it in self.results.values())
        return replace(pruning, finalizer=False if is_done else None)

    # What holds a release

    def veto(self) -> Hold | None:
        """Why no child at all may move."""
        if self.state.target is None:
            return Hold(f"the release is held, since it could not be stored: {self.state.unstored}")
        if first := next(iter(self.state.refused or ()), None):
            return Hold(f"the release is held, since {first} would not be accepted")
        return self.unapproved and Hold(f"the release waits for approval: {self.unapproved.message}")

    @cached_property
    def unapproved(self) -> Hold | None:
        render = self.render
        # One that could not be read just now may exist.
        dropped = [
            it.entry for it in self.dropped if (it.entry.last_sync.uid or it.failed) and not it.entry.pruning
        ]
        if not dropped or not self.enforces() or render.version.is_approved:
            return None
        entries = (result.entry for result in self.results.values() if not result.entry.pruning)
        if why := render.approval_needed(
            dropped, sum(bool(it.last_sync.uid or it.revision) for it in entries)
        ):
            remedy = f"If that is meant: trimtab approve {render.owner.name} -n {render.owner.namespace}"
            return Hold(f"{why}. {remedy}", State.BLOCKED, Reason.UNAPPROVED)
        return None

    @cached_property
    def unready(self) -> list[Item]:
        """The listed children that are not Ready, in the order of writing."""
        results = self.results
        return [
            it
            for key, it in self.render.items.items()
            if key not in results or not results[key].entry.is_ready
        ]

    @cached_property
    def stopped_at(self) -> Item | None:
        """The first child whose write the server refused after all, or did not answer. A dry run checks less."""
        if self.state.is_trial or not _is_atomic(self.state):
            return None
        blocked = (
            it
            for it in self.unready
            if (result := self.results.get(it.key)) and (result.entry.state is State.BLOCKED or result.failed)
        )
        return next((item for item in blocked if self.state.moves(item)), None)

    def hold_on(self, item: Item, veto: Hold | None) -> Hold | None:
        """Why a listed child may not move yet."""
        hold = veto
        # Children of the same rank go on, since one of them may be what makes room for the refused one.
        if not hold and self.stopped_at and self.stopped_at.rank < item.rank:
            why = "could not be written" if self.results[self.stopped_at.key].failed else "was refused"
            hold = Hold(f"the release is stopped, since {self.stopped_at.key} {why}")
        if not hold and self.unready and (first := self.unready[0]).rank.wave < item.rank.wave:
            hold = Hold(f"its new form waits for {first.key} of wave {first.rank.wave} to be Ready")
        if not hold and (config := self.unwritten_config(item)) and self.state.in_force(item.key):
            hold = Hold(f"waiting for {config[0]}, or its new pods would start with the old config")
        is_reporting = not self.enforces(item.key) and self.state.target is not None
        return hold if hold and not (self.state.is_trial or is_reporting) and self.state.moves(item) else None

    def unwritten_config(self, item: Item) -> list[Key]:
        """A workload must not roll ahead of its config, or its new pods would start with the old."""
        items = self.render.items
        config = (items[key] for key in item.uses if key in items and items[key].rank < item.rank)
        unwritten = [it.key for it in config if self.form_unwritten(it)]
        return unwritten if unwritten and not self.state.is_trial and self.state.moves(item) else []

    def form_unwritten(self, item: Item) -> bool:
        entry = self.results[item.key].entry
        return (
            entry.state is not State.DEFERRED and entry.reason != Reason.NOT_OURS and self.state.moves(item)
        )

    def has_unprotected_child(self) -> bool:
        """Whether a child that is to be kept may still lack the marks that say so."""
        entries = ((item, self.results[item.key].entry) for item in self.unready)
        return any(
            (it.keep or it.confirm) and it.last_sync.uid and self.form_unwritten(item) for item, it in entries
        )

    # Writing

    def write(self, veto: Hold | None) -> Plan:
        """The steps of the earliest rank that has any. All before it are up to date, so `unready` can be believed."""
        steps, waiting, rank = list[Apply](), {}, None
        for key, item in self.render.items.items():
            result = self.results.get(key)
            is_due = result is None or key in self.pending
            if not (is_due or (result and result.held)):
                continue
            if steps and (item.rank != rank or len(steps) == BATCH):
                break
            hold, unwritten = self.hold_on(item, veto), self.unwritten_config(item)
            if is_due or not (hold or (unwritten and result and result.awaits_config)):
                entry = result.entry if result else Entry.of(item, self.render.prune_limit)
                step = self.apply(entry, None if hold else item)
                steps.append(step._replace(unwritten_config=() if hold else unwritten, is_new=result is None))
                rank = item.rank
            elif hold:
                waiting[key] = hold
        return Plan(steps, waiting=waiting)

    def apply(self, entry: Entry, target: Item | None) -> Apply:
        key, enforcing = entry.key, self.enforces(entry.key)
        defers_to = self.claims.enforcer(self.render, key) if enforcing and entry.shared else None
        # An autoscaler that waits with its release takes nothing from the last one.
        own = self.scaled if target and not self.veto() else self.scaled_in_force
        claimed = list(dict.fromkeys([*own.get(key, ()), *self.claims.scaled(key)]))
        is_awaited = entry.wave < self.last_wave or any(not it.entry.pruning for it in self.dropped[:BATCH])
        in_force = self.state.in_force(key)
        return Apply(
            entry, target, in_force, enforcing and not defers_to, defers_to, claimed, is_awaited=is_awaited
        )

    @cached_property
    def last_wave(self) -> int:
        return max((item.rank.wave for item in self.render.items.values()), default=0)

    @cached_property
    def scaled(self) -> dict[Key, list[Path]]:
        """The fields that the Render's own autoscalers take over. One that is listed or in force need not exist."""
        in_force = filter(None, (self.state.in_force(result.entry.key) for result in self.dropped))
        return _scaled_by([*self.render.items.values(), *in_force])

    @cached_property
    def scaled_in_force(self) -> dict[Key, list[Path]]:
        return _scaled_by(filter(None, map(self.state.in_force, self.results)))

    # Pruning

    def look_at_dropped(self) -> list[Prune]:
        """Approval goes by the children that would be deleted, so first find those that are absent or moving away."""
        due = (it.entry for it in self.dropped if it.entry.key in self.pending and not it.entry.pruning)
        steps = (self.let_go(entry, held=True) for entry in due if self.render.is_active)
        return list(islice((it for it in steps if it.possible_takers or not it.entry.last_sync.uid), BATCH))

    def prune(self, dropped: Sequence[Result], veto: Hold | None) -> Plan:
        """The steps of the latest rank that has any. What uses another must be gone before that one goes."""
        holds = {it.entry.key: hold for it in dropped if (hold := self.hold_on_dropped(it.entry, veto))}
        free = [it.entry for it in dropped if it.entry.key not in holds]
        if to_save := self.begin_pruning(free):
            return Plan(to_save=to_save)
        containers = [entry for entry in free if not self.stays(entry) and _place_made_by(entry.key)]
        if containers and (spared := self.containers_of_kept_children(containers, dropped)):
            return Plan([self.let_go(replace(entry, keep=True)) for entry in spared[:BATCH]])

        doomed = {_place_made_by(entry.key) for entry in containers}
        steps, waiting = list[Prune](), {}
        # An object that is stuck holds up only what the same release prunes.
        remaining: dict[int, Entry] = {}
        for result in sorted(dropped, key=lambda it: (it.entry.rank, it.entry.key), reverse=True):
            entry, hold = result.entry, holds.get(result.entry.key)
            if steps and (entry.rank != steps[0].entry.rank or len(steps) == BATCH):
                break
            group = 0 if self.render.deleting else entry.pruning or self.release_number
            if not hold and (earlier := remaining.get(group)) and earlier.rank > entry.rank:
                hold = Hold(f"it is pruned once {earlier.key} is gone")
            if step := self.step_for_dropped(result, is_held=hold is not None, is_vetoed=veto is not None):
                steps.append(step._replace(is_inside=not doomed.isdisjoint(_places_of(entry.key))))
            elif result.held and hold:
                waiting[entry.key] = hold
            # What a deletion is not allowed to remove must not keep the Render, and its namespace, for ever.
            if not (self.render.deleting and entry.state is State.BLOCKED):
                remaining.setdefault(group, entry)
        return Plan(steps, waiting=waiting)

    def hold_on_dropped(self, entry: Entry, veto: Hold | None) -> Hold | None:
        """Why pruning may not begin. Until it does, the child's form stays in force."""
        if self.render.deleting or not self.render.is_active:
            return None
        if not self.enforces(entry.key):
            return Hold("it is not pruned during a pause")
        if entry.pruning or self.is_replaced(entry.key):
            return None
        if veto:
            return self.unapproved if self.unapproved and not entry.keep else veto
        if self.unready:
            return Hold(f"it is pruned once {self.unready[0].key} is Ready")
        if self.state.would_wait and (entry.keep or entry.shared):
            # It outlasts the release, and so does a repair that it gets during the wait. A forecast must show that.
            return Hold("it is let go once the others are Ready")
        if user := next((it for it in self.with_old_pods if it.may_use(entry.key)), None):
            return Hold(f"it is pruned once {user.key} has no pods of an earlier template, which may use it")
        return None

    def is_replaced(self, key: Key) -> bool:
        """Whether it was deleted to make room for a child that has been written since. It cannot come back then."""
        made_room_for = self.results[key].made_room_for
        successor = self.render.items.get(made_room_for[0]) if made_room_for else None
        return successor is not None and not self.state.moves(successor)

    @cached_property
    def with_old_pods(self) -> list[Entry]:
        entries = (self.results[key].entry for key in self.render.items)
        return [entry for entry in entries if entry.still_uses != frozenset()]

    @property
    def release_number(self) -> int:
        return self.state.release.number if self.state.release else 0

    def begin_pruning(self, free: Iterable[Entry]) -> list[Entry]:
        """Status must say that a child is being pruned. Otherwise it would be put back after a crash."""
        if self.render.deleting or not self.render.is_active:
            return []
        saved = self.render.status.entries
        return [
            replace(entry, pruning=entry.pruning or self.release_number, revision=0).now(
                State.PROGRESSING, "it is being pruned"
            )
            for entry in free
            if not (entry.pruning and entry.key in saved and saved[entry.key].pruning)
        ]

    def step_for_dropped(self, result: Result, *, is_held: bool, is_vetoed: bool) -> Prune | None:
        entry = result.entry
        if not is_held:
            return self.let_go(entry) if entry.key in self.pending or result.held else None
        step = self.let_go(entry, held=True)
        if result.made_room_for and (successor := self.results.get(result.made_room_for[0])):
            # It stays away unless its successor is refused for a new reason. A quota takes a moment to notice.
            if successor.refusal in (None, result.made_room_for[1]) or successor.entry.key in self.pending:
                return None
            # Status notes that, or each start of the controller would delete it in vain again.
            in_vain = {"release": self.release_number, "message": successor.entry.message}
            return self.let_go(replace(entry, refused_replacement=in_vain), held=True)
        was_in_vain = (
            entry.refused_replacement and entry.refused_replacement["release"] == self.release_number
        )
        may_make_room = step.enforcing and not (is_vetoed or was_in_vain or self.render.deleting)
        blocks = self.refused_of_kind(entry.key) if may_make_room else None
        if blocks and blocks[0].key != result.made_no_room_for:
            return step._replace(blocks=blocks)
        return step if entry.key in self.pending else None

    def refused_of_kind(self, key: Key) -> tuple[Item, Refusal] | None:
        for item in self.unready:
            result = self.results[item.key]
            if item.key[:2] == key[:2] and result.refusal and not result.held:
                return item, result.refusal
        return None

    def stays(self, entry: Entry) -> bool:
        return entry.keep or (entry.confirm and self.render.deleting)

    def containers_of_kept_children(
        self, containers: Sequence[Entry], dropped: Iterable[Result]
    ) -> list[Entry]:
        """Namespaces and CRDs that must stay, because a kept child would be deleted with them.

        The gate protects a kept child that the Render still lists. Any other leaves the inventory, and then nothing
        would tell.
        """
        items = self.render.items
        kept = (it.entry.key for it in dropped if self.stays(it.entry))
        places = {it for key in kept if not (key in items and items[key].keep) for it in _places_of(key)}
        return [entry for entry in containers if _place_made_by(entry.key) in places]

    def let_go(self, entry: Entry, *, held: bool = False) -> Prune:
        render, others = self.render, self.claims.others(self.render, entry.key)
        possible_takers = [
            it for it in others if (it.adopts or entry.shared) and not it.identity.objection(entry.key)
        ]
        if held and entry.shared:  # while the release waits, a shared object is still this Render's
            possible_takers = []
        wanted: Collection[Key] = ()
        if entry.rank.stage == Stage.DEFINITION:  # only those hold other objects
            wanted = [key for key, item in render.items.items() if item.keep or not render.deleting]
        # The other sharers no longer count a Render that is being deleted, and would fight it.
        is_kept_true = held and entry.revision and not (entry.shared and render.deleting)
        return Prune(
            replace(entry, keep=True) if self.stays(entry) else entry,
            self.enforces(entry.key),
            held=held,
            meanwhile=self.apply(entry, None) if is_kept_true else None,
            listed_elsewhere=any(listing.has_read for listing in others),
            possible_takers=possible_takers,
            wanted=wanted,
        )


def _scaled_by(items: Iterable[Item]) -> dict[Key, list[Path]]:
    scaled: dict[Key, list[Path]] = {}
    for item in items:
        for key, path in item.scales:
            scaled.setdefault(key, []).append(path)
    return scaled


def _place_made_by(key: Key) -> tuple[str, str] | None:
    """What goes with a Namespace or a CRD. A CRD's name does not tell the kind, so that is its whole group."""
    if key[:2] == ("apiextensions.k8s.io", "CustomResourceDefinition"):
        return "group", key.name.partition(".")[2]
    return ("namespace", key.name) if key[:2] == ("", "Namespace") else None


def _places_of(key: Key) -> set[tuple[str, str]]:
    return {("group", key.group), ("namespace", key.namespace)}
