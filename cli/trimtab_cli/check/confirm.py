"""Repeats a suspicious edit from a clean state, with more patience, and reports what still differs."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from trimtab.fields.changes import Change, name_fields
from trimtab.fields.objects import Key, Object, key_of
from trimtab.fields.paths import graft
from trimtab.kube import ApiError
from trimtab_cli.check.coverage import Outcome
from trimtab_cli.check.edits import Edit, compact, merge_patch, value_at
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Copy, Lab, Unanswered, kubectl, repeated
from trimtab_cli.check.probes import prune, update
from trimtab_cli.check.snapshot import Noise, Snapshot, is_complete, noise_between

_MOST_ROLLOUT_WAITS = 40


@dataclass(frozen=True)
class State:
    """A resource, and the children that it gets when it is created."""

    manifest: Object
    snapshot: Snapshot


@dataclass(frozen=True)
class Move:
    """Some edits, made or taken back."""

    origin: State
    target: State
    edits: list[Edit]
    is_undo: bool = False

    def reversed(self) -> "Move":
        return Move(self.target, self.origin, self.edits, not self.is_undo)

    @property
    def is_removal(self) -> bool:
        return any(value_at(self.target.manifest, edit.field.pointer) is None for edit in self.edits)

    def faults(self, lab: Lab, found: Snapshot, noise: Noise) -> tuple[dict[Key, list[Change]], list[Key]]:
        """The children that are stale, and those that are left over."""
        origin, target, probes = self.origin.snapshot, self.target.snapshot, lab.options.probes
        made_up = not self.is_undo and any(edit.is_made_up for edit in self.edits)
        may_prune = Probe.PRUNE in probes and is_complete(origin, target, made_up=made_up)
        return (
            update.stale(origin, target, found, noise, removal=self.is_removal)
            if Probe.UPDATE in probes
            else {},
            prune.leftovers(origin, target, found, noise) if may_prune else [],
        )

    def is_done(self, lab: Lab) -> Callable[[Snapshot], bool]:
        return lambda found: not any(self.faults(lab, found, lab.noise))

    def evidence(self, lab: Lab, found: Snapshot) -> str:
        """The faults in words, among which may be the name of a field or its value."""
        stale, leftovers = self.faults(lab, found, lab.noise)
        changes = [f"{each} {each.before} {each.after}" for changes in stale.values() for each in changes]
        return " ".join([*map(str, (*stale, *leftovers)), *changes])


@dataclass
class _Attempt:
    created: Snapshot
    edited: Snapshot | None = None
    """None if the server refused the edit."""
    seconds: float = 0
    immutable: set[Key] = field(default_factory=set)
    witness: Snapshot | None = None
    """A resource that was created that way, and was given as long as the edited one."""


async def confirm(lab: Lab, move: Move) -> Outcome:
    """`move` is of one field. If copies that were created alike get different children, it starts afresh."""
    outcome = await _confirm(lab, move)
    if outcome is Outcome.UNSTEADY:
        origin, target = await asyncio.gather(
            repeated(lambda: _given_time(lab, move.origin)), repeated(lambda: _given_time(lab, move.target))
        )
        if origin and target:
            return await _confirm(lab, replace(move, origin=origin, target=target))
    return outcome


async def _given_time(lab: Lab, state: State) -> State:
    async with lab.copy(state.manifest) as copy:
        await copy.eventually(lambda: False, lab.patience_with_edits / 4)
        if not copy.children():
            raise Unanswered
        return State(state.manifest, copy.snapshot())


async def _confirm(lab: Lab, move: Move) -> Outcome:
    """Each direction gets a new copy, which is also the other's second opinion."""
    there, back = await asyncio.gather(
        repeated(lambda: _attempt(lab, move)), repeated(lambda: _attempt(lab, move.reversed()))
    )
    if there is None or back is None:
        return Outcome.DIFFERS
    twins = (move.origin.snapshot, there.created), (move.target.snapshot, back.created)
    if any(first.kinds() != second.kinds() for first, second in twins):
        return Outcome.UNSTEADY
    noise = lab.noise | noise_between(*twins[0]) | noise_between(*twins[1])
    reported: set[tuple[Probe, Key]] = set()
    for each, attempt in ((move, there), (move.reversed(), back)):
        if attempt.witness:
            if attempt.witness.kinds() != each.target.snapshot.kinds():
                return Outcome.UNSTEADY
            noise |= noise_between(each.target.snapshot, attempt.witness)
        _report(lab, each, attempt, noise, reported)
    return Outcome.ALONE if there.edited or back.edited else Outcome.IMMUTABLE


async def _attempt(lab: Lab, move: Move) -> _Attempt:
    async with lab.copy(move.origin.manifest) as copy:
        await copy.wait_for_kinds(move.origin.snapshot)
        attempt, is_done = _Attempt(copy.snapshot()), move.is_done(lab)
        if not attempt.created.children:
            raise Unanswered
        if not await copy.edit(move.target.manifest, is_done):
            return attempt
        attempt.seconds, waited = lab.patience_with_edits, asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            if lab.is_parallel and not is_done(copy.snapshot()):
                tasks.create_task(_witness(lab, move, attempt, waited))
            await copy.eventually(lambda: is_done(copy.snapshot()), attempt.seconds)
            has_ended = await _rollout_ends(lab, copy, is_done)
            waited.set()
        if not has_ended:
            raise Unanswered
        attempt.edited = found = copy.snapshot()
        stale, _ = move.faults(lab, found, lab.noise)
        expected = lab.noise.keyed(move.target.snapshot)
        for key, changes in stale.items():
            if await _is_immutable(lab, copy, key, expected[key], changes):
                attempt.immutable.add(key)
        # An operator that declines the edit, or whose write is refused, has been heard already.
        if not is_done(found) and not found.refused and not _declined(move, found):
            evidence = move.evidence(lab, found)
            await lab.control.vouch(copy, lambda: move.evidence(lab, copy.snapshot()) != evidence)
    return attempt


async def _rollout_ends(lab: Lab, copy: Copy, is_done: Callable[[Snapshot], bool]) -> bool:
    """An operator may change its children one after the other, as pods turn ready. Its time runs from the last step."""
    record, edited_at = copy.record, time.monotonic() - lab.patience
    for _ in range(_MOST_ROLLOUT_WAITS):
        # While pods are due, it is Kubernetes that is silent. But some pods never start.
        seconds = lab.longest_silence if record.is_rolling else lab.patience
        left = max(record.last_rollout_step, edited_at) + seconds - time.monotonic()
        if is_done(copy.snapshot()):
            return True
        if left <= 0 or not (record.is_rolling or record.last_rollout_step):
            return not record.has_unseen_workload
        await copy.eventually(lambda: is_done(copy.snapshot()), min(left, lab.patience))
    return False


async def _witness(lab: Lab, move: Move, attempt: _Attempt, waited: asyncio.Event) -> None:
    """An operator may add to a new resource's children after a pause that was taken for its end."""
    with suppress(Unanswered):
        async with lab.copy(move.target.manifest) as copy:
            await waited.wait()
            await copy.wait_for_kinds(move.target.snapshot)
            attempt.witness = copy.snapshot()


def _declined(move: Move, found: Snapshot) -> frozenset[str]:
    """The complaints that only the edited resource has."""
    return found.complaints - move.origin.snapshot.complaints - move.target.snapshot.complaints


def may_be_immutable(key: Key) -> bool:
    """A Pod is there to be replaced, and the paths of a ConfigMap lead to lines."""
    return key.kind not in ("Pod", "ConfigMap")


async def _is_immutable(lab: Lab, copy: Copy, key: Key, expected: Object, changes: list[Change]) -> bool:
    """Whether Kubernetes would not let the operator make these changes in place."""
    if (child := copy.child(key)) is None or not may_be_immutable(key):
        return False
    # The paths into a Secret's data lead to lines of text, which the live object does not have.
    child = graft(child, expected, *(change.path for change in changes if change.path[0] != "data"))
    try:
        await lab.client.update(lab.observer.resource_of(key), child, dry_run=True)
    except ApiError as error:
        return error.status in (403, 422)
    return False


def _report(lab: Lab, move: Move, attempt: _Attempt, noise: Noise, reported: set[tuple[Probe, Key]]) -> None:
    if (found := attempt.edited) is None:
        return
    stale, leftovers = move.faults(lab, found, noise)
    name = move.edits[0].field.label
    if (stale or leftovers) and not found.refused:
        if declined := _declined(move, found):
            lab.coverage.note(f"The operator declines an edit of {name}, and says so ({min(declined)}).")
            return
        for key in attempt.immutable & stale.keys():
            del stale[key]
            lab.coverage.note(f"An edit of {name} does not reach {key}, which cannot take it in place.")

    was_absent = value_at(move.origin.manifest, move.edits[0].field.pointer) is None
    edit = f"{name} was {'removed' if move.is_removal else 'set' if was_absent else 'changed'}"
    patch = compact(merge_patch(move.origin.manifest, move.target.manifest))
    steps = [
        lab.creation_step(move.origin.manifest),
        kubectl("patch", key_of(lab.sample.manifest), "--type=merge", "-p", patch),
    ]
    faults: list[tuple[Probe, Key, list[Change]]] = [
        *((Probe.UPDATE, key, changes) for key, changes in stale.items()),
        *((Probe.PRUNE, key, []) for key in leftovers),
    ]
    for probe, key, changes in faults:
        if (probe, key) not in reported:
            reported.add((probe, key))
            if probe is Probe.PRUNE:
                what = "it stays, though a resource created that way does not get it"
            elif changes:
                what = f"it differs from that of a resource created that way, in {name_fields(changes)}"
            else:
                what = "it is missing, though a resource created that way gets it"
            refusal = " The API server refuses the operator's write." if found.refused else ""
            message = f"{attempt.seconds:.0f} s after {edit}, {what}.{refusal}"
            lab.report(probe, key, message, [*steps, kubectl("get", key, "-o", "yaml")], changes, name)
