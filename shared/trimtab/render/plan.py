"""What to do next about a Render. The controller carries a plan out, and `trimtab diff` tries it by dry run.

Children are written in the order of their waves and stages, and pruned in reverse once all the others are
Ready. A plan holds one bounded batch of steps that can run together. Its caller records their results and asks
again, until a plan has no steps.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import NamedTuple, TypeAlias

from trimtab import names
from trimtab.child.decisions import Situation
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Trial
from trimtab.fields.objects import Key, Object
from trimtab.fields.paths import Path
from trimtab.kinds.kind import Stage
from trimtab.names import State
from trimtab.render.claims import Claims, Listing
from trimtab.render.inventory import Entry
from trimtab.render.item import Item
from trimtab.render.model import Render
from trimtab.render.results import Result

BATCH = 32


class Apply(NamedTuple):
    """Compare a listed child with the live object, and put that right."""

    item: Item
    entry: Entry
    enforcing: bool
    """False to report drift and write nothing."""
    defers_to: str | None = None
    """The other Render that enforces it."""
    claimed: Sequence[Path] = ()
    """Its fields that an autoscaler has taken over."""
    held: bool = False
    """An earlier wave is not Ready, so a new form must wait. Drift from an applied one is still repaired."""
    behind: Sequence[Key] = ()
    """Config that its pods use, and that is not yet as the Render has it."""
    is_new: bool = False
    """Nothing is known of it, so it probably does not exist."""

    def situation(self, entry: Entry, answers: Mapping[Trial, Object | Refusal]) -> Situation:
        return Situation(
            enforcing=self.enforcing,
            memory=entry.memory,
            claimed=self.claimed,
            behind=self.behind,
            answers=answers,
        )


class Prune(NamedTuple):
    """Let go of a child that the Render has dropped: delete it, unless it is kept or another Render wants it."""

    entry: Entry
    enforcing: bool
    held: bool = False
    """It may be read, and handed over, but not deleted yet."""
    has_heir: bool = False
    """Another Render wants it, and has shown its right to it."""
    claimants: Sequence[Listing] = ()
    """Renders that want it, and are its heirs only if the server says that they may read it."""
    wanted: Collection[Key] = ()
    """The Render's children that are to stay, and must not go along with it."""
    blocks: tuple[Item, Refusal] | None = None
    """A refused child that it may be in the way of. If dry runs show that, it goes although it is held."""


class Protect(NamedTuple):
    """Let a wish to keep a child reach it, in a Render that does nothing else."""

    item: Item
    entry: Entry


Step: TypeAlias = Apply | Prune | Protect


@dataclass(frozen=True, slots=True)
class Plan:
    steps: Sequence[Step] = ()
    waiting: Mapping[Key, str] = field(default_factory=dict)
    """What each held child waits for. Only a plan without steps says so."""
    finalizer: bool | None = None
    """Whether the Render must have Trimtab's finalizer before the steps are taken. None: as it is."""


def is_enforcing(render: Render, now: datetime) -> bool:
    return _is_readable(render) and render.is_active and not render.pause_left(now)


def plan(
    render: Render, results: Mapping[Key, Result], claims: Claims, dirty: Collection[Key], now: datetime
) -> Plan:
    """`dirty` are the children whose results, if they have any, may no longer hold."""
    if render.deleting:
        return _finalize(render, results, claims, dirty)
    if not _is_readable(render):
        known = (
            key for key in render.items if key in dirty and key in results and results[key].entry.memory.uid
        )
        return Plan([Protect(render.items[key], results[key].entry) for key in islice(known, BATCH)])

    enforcing = is_enforcing(render, now)
    unready = next((item for key, item in render.items.items() if not _is_ready(results.get(key))), None)
    applies, waiting = _applies(render, results, claims, dirty, enforcing, unready)
    # Before a child exists, so that no crash leaks it.
    finalizer = True if enforcing and render.resources.needs_finalizer else None
    if applies:
        return Plan(applies, finalizer=finalizer)

    dropped = [results[key] for key in results.keys() - render.items.keys()]
    prunes, to_prune = _prunes(render, dropped, results, claims, dirty, enforcing, unready)
    if enforcing and not finalizer and not dropped:
        is_wish_pending = any(it.entry.keep and it.behind and it.entry.memory.uid for it in results.values())
        finalizer = claims.has_adopter(render) or (None if is_wish_pending else False)
    return Plan(prunes, waiting=waiting | to_prune, finalizer=finalizer)


def _is_readable(render: Render) -> bool:
    return render.resources.admitted and not render.suspended and not render.problem


def _is_ready(result: Result | None) -> bool:
    return result is not None and result.entry.is_ready


def _applies(
    render: Render,
    results: Mapping[Key, Result],
    claims: Claims,
    dirty: Collection[Key],
    enforcing: bool,
    unready: Item | None,
) -> tuple[list[Apply], dict[Key, str]]:
    """The steps of the earliest rank that has any. All before it are up to date, so `unready` can be believed."""
    steps: list[Apply] = []
    waiting: dict[Key, str] = {}
    for key, item in render.items.items():
        result = results.get(key)
        is_due = result is None or key in dirty
        if not (is_due or (result and result.held)):
            continue
        if steps and (item.rank != steps[0].item.rank or len(steps) == BATCH):
            break
        held = enforcing and unready is not None and unready.rank.wave < item.rank.wave
        behind = [
            used
            for used in item.uses
            if used in render.items and render.items[used].rank < item.rank and results[used].behind
        ]
        if is_due or not (held or behind):
            defers_to = claims.enforcer(render, item) if enforcing else None
            entry = Entry.of(item, result.entry if result else None)
            claimed = claims.scaled(key, render)
            steps.append(
                Apply(item, entry, enforcing and not defers_to, defers_to, claimed, held, behind, not result)
            )
        elif unready and held:
            waiting[key] = f"its new form waits for {unready.key} of wave {unready.rank.wave} to be Ready"
    return steps, waiting


def _prunes(
    render: Render,
    dropped: Sequence[Result],
    results: Mapping[Key, Result],
    claims: Claims,
    dirty: Collection[Key],
    enforcing: bool,
    unready: Item | None,
) -> tuple[list[Prune], dict[Key, str]]:
    """The steps of the latest rank that has any. What uses another must be gone before that one goes."""
    steps: list[Prune] = []
    waiting: dict[Key, str] = {}
    remaining: Entry | None = None
    for result in sorted(dropped, key=lambda it: (it.entry.rank, it.entry.key), reverse=True):
        entry = result.entry
        if steps and (entry.rank != steps[0].entry.rank or len(steps) == BATCH):
            break
        awaited, blocks = "", None
        if unready and enforcing:
            awaited = f"{unready.key} is Ready"
            if (refusal := results[unready.key].refusal) and unready.key[:2] == entry.key[:2]:
                blocks = unready, refusal
        elif remaining and remaining.rank > entry.rank and enforcing:
            awaited = f"{remaining.key} is gone"
        is_freed = not awaited or (blocks and blocks[0].key != result.made_no_room_for)
        if entry.key in dirty or (result.held and is_freed):
            steps.append(_prune(render, entry, claims, enforcing)._replace(held=bool(awaited), blocks=blocks))
        elif result.held:
            waiting[entry.key] = f"it is pruned once {awaited}"
        # What a deletion is not allowed to remove must not keep the Render, and its namespace, for ever.
        if remaining is None and not (render.deleting and entry.state is State.BLOCKED):
            remaining = entry
    return steps, waiting


def _prune(render: Render, entry: Entry, claims: Claims, enforcing: bool) -> Prune:
    others = claims.others(render, entry.key)
    has_heir = any(listing.has_read for listing in others)
    claimants = [it for it in others if (it.adopts or entry.shared) and not it.identity.objection(entry.key)]
    wanted: Collection[Key] = ()
    if entry.rank.stage == Stage.DEFINITION:  # only those hold other objects
        wanted = [key for key, item in render.items.items() if item.keep or not render.deleting]
    return Prune(entry, enforcing, has_heir=has_heir, claimants=claimants, wanted=wanted)


def _finalize(render: Render, results: Mapping[Key, Result], claims: Claims, dirty: Collection[Key]) -> Plan:
    if not render.has_finalizer:
        return Plan()
    if names.ORPHAN_FINALIZER in render.finalizers:
        return Plan(finalizer=False)
    prunes, waiting = _prunes(render, [*results.values()], results, claims, dirty, render.is_active, None)
    is_done = not prunes and all(result.entry.state is State.BLOCKED for result in results.values())
    return Plan(prunes, waiting=waiting, finalizer=False if is_done else None)
