"""Tries the fields of a sample, for `update` and `prune`, in the order that the agenda gives."""

import asyncio
import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from itertools import count
from random import Random
from typing import Any, NamedTuple

from trimtab.fields.objects import Key, Object
from trimtab.kube import ApiError
from trimtab_cli.check.agenda import LATER, Agenda, Trial, is_reference, rank_of, setup_of, shown_by
from trimtab_cli.check.confirm import Move, State, confirm
from trimtab_cli.check.coverage import NEAR_LEVELS, Outcome
from trimtab_cli.check.edits import Edit, Field, choices, compact, edited, root_of, value_at
from trimtab_cli.check.findings import Probe, level_of
from trimtab_cli.check.lab import Copy, Lab, Unanswered, repeated
from trimtab_cli.check.probes import at_rest, masked, update
from trimtab_cli.check.snapshot import Snapshot, effects_between, is_accepted
from trimtab_cli.report.accepted import is_within

_FEWEST, _MOST = 3, 24  # trials at a time
_BATCH_EVERY = 3
_SPARED = 12  # so many fields at the head of the agenda are in no batch
_GROUPS = 3  # so many empty objects, one inside the other, are taken on trust
_OPENER_LEAD = 0.5
_URGENT = -100  # added to the rank of a field that `--since` names, and of the objects around it
_SHOWED_NOTHING = (Outcome.NO_EFFECT, Outcome.NOT_ACCEPTED, Outcome.NO_VALUE, Outcome.IGNORED)


class _Verdict(NamedTuple):
    outcome: Outcome
    evidence: str = ""
    """What differed, what the refusal said, or what the edits put into the children."""
    move: Move | None = None


class Search:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._agenda = Agenda()
        self._unopened: list[tuple[float, int, Field, tuple[Edit, ...]]] = []
        """Objects whose fields are not on the agenda yet, by the rank that those will have."""
        self._openers: set[Trial] = set()
        """Each adds an object, which is opened once the operator is known to accept it."""
        self._groups: list[str] = []
        """Objects that only group fields, and so are covered when one of those is."""
        self._numbers, self._turns = count(), count()
        self._running, self._side_by_side = 0, _FEWEST + 1
        self._confirming: set[asyncio.Task[Any]] = set()
        self._trial_seconds = 0.0
        self._created: dict[str, Snapshot] = {compact(lab.sample.manifest): lab.baseline}
        self._creating: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._ignored: Counter[Trial] = Counter()
        self._watched = 0  # copies that showed nothing, and may yet
        self._reopened: set[Trial] = set()
        self._rewritten: set[Key] = set()
        self._suspects: set[str] = set()
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        await self._open(root_of(self._lab.sample.schema), ())
        async with self._tasks:
            # A trial that cannot end is of no use, and a suspect needs as long again to be confirmed.
            while self._lab.time_left > self._trial_seconds * (2 if self._confirming else 1):
                if self._running < self._width and (trials := await self._next()):
                    self._running += 1
                    self._tasks.create_task(self._try(trials))
                elif self._running or self._watched or self._unopened or self._agenda.next_rank is not None:
                    await asyncio.sleep(0.05)
                else:
                    break

    @property
    def _width(self) -> int:
        """How many trials may be under way."""
        if not self._lab.is_parallel:
            return 0 if self._confirming else 1
        # The probes of the children go first, since a pass needs every one of them.
        return 0 if self._lab.arriving and self._lab.control.has_backlog else self._side_by_side

    async def _next(self) -> list[Trial]:
        # An object is opened before its fields are due, since some of them rank ahead of their level.
        while self._unopened and (
            (rank := self._agenda.next_rank) is None or self._unopened[0][0] <= max(rank, 1) + 1
        ):
            _, _, field, setup = heapq.heappop(self._unopened)
            await self._open(field, setup)
        # A wide schema has more fields near the top than can go alone, and each must be edited somehow.
        is_wide = self._agenda.near_unbatched > 2 * _SPARED
        is_batchs_turn = (
            next(self._turns) % (_BATCH_EVERY if self._lab.is_parallel and not is_wide else 2) == 1
        )
        if is_batchs_turn and (batch := self._agenda.take_batch(spare=_SPARED)):
            return batch
        return self._agenda.take_one()

    def _open_later(self, field: Field, setup: tuple[Edit, ...]) -> None:
        is_suspect = any(is_within(field.name, suspect) for suspect in self._suspects)
        rank = level_of(field.name) + 1 + self._urgency(field) + 2 * is_suspect
        heapq.heappush(self._unopened, (rank, next(self._numbers), field, setup))

    def _urgency(self, field: Field) -> float:
        changed = self._lab.options.changed_fields.get(str(self._lab.sample), ())
        return _URGENT if any(is_within(name, field.name) for name in changed) else 0

    def _random(self, name: str) -> Random:
        """By the field, so that a seed gives the same values in whatever order the answers come."""
        return Random(f"{self._lab.options.seed} {name}")

    async def _open(self, parent: Field, setup: tuple[Edit, ...]) -> None:
        """Puts the fields directly inside `parent` on the agenda. The sample has it once `setup` is made."""
        coverage, manifest = self._lab.coverage, edited(self._lab.sample.manifest, setup)
        inside = [name for name in coverage.fields if is_within(name, parent.name)]
        fields = [
            field
            for field in parent.members(value_at(manifest, parent.pointer))
            if any(is_within(name, field.name) for name in inside)
        ]
        self._random(parent.name).shuffle(fields)
        for field, valid in zip(fields, await self._valid_edits(fields, manifest), strict=True):
            present = value_at(manifest, field.pointer)
            is_wanted = field.label in coverage.fields and (field.is_scalar or not field.is_item)
            trials = [self._trial(setup, edits, edits is valid[0]) for edits in valid] if is_wanted else []
            if is_wanted and not valid:
                if present is not None and "properties" in field.schema:
                    del coverage.fields[field.label]  # nothing can be done to it, only to its fields
                else:
                    coverage.record(field.label, Outcome.NO_VALUE)
            if not field.is_scalar:
                self._plan_inside(field, setup, present, valid[0][0] if valid else None, trials)
                if present or (present == {} and "properties" in field.schema):
                    await self._open(field, setup)
            for trial in trials:
                self._agenda.add(trial)

    def _plan_inside(
        self, field: Field, setup: tuple[Edit, ...], present: Any, first: Edit | None, trials: list[Trial]
    ) -> None:
        """Decides when the fields inside an object or a list that the resource lacks are put on the agenda."""
        if "properties" in field.schema:
            self._groups.append(field.label)
        if present or (present == {} and "properties" in field.schema):
            return
        if first is None or first.value is None:
            self._record_within(field, Outcome.NO_VALUE)
        elif trials and not (first.value == {} and len(setup) < _GROUPS):
            self._openers.add(trials[0])
            if level_of(field.name) < NEAR_LEVELS:  # near fields wait for it, and need time for their batches
                trials[0].rank -= _OPENER_LEAD
        else:
            self._open_later(field, (*setup, first))
            if trials and any(True for _ in field.members(None)):
                trials[0].spares = ()  # its fields are its other values

    def _trial(self, setup: tuple[Edit, ...], edits: Sequence[Edit], is_first: bool) -> Trial:
        edit, *spares = edits
        is_set = value_at(self._lab.sample.manifest, edit.field.pointer) is not None
        rank = rank_of(edit, is_first=is_first, is_set=is_set) + self._urgency(edit.field)
        return Trial(setup, edit, rank, spares)

    async def _valid_edits(self, fields: Sequence[Field], manifest: Object) -> list[list[list[Edit]]]:
        """For each field and each thing to try with it, a valid edit and then others that are not checked yet.

        Most often one dry run vouches for all first choices.
        """
        lab = self._lab
        every = [
            list(
                choices(
                    field,
                    manifest,
                    self._random(field.name),
                    may_remove=value_at(lab.sample.manifest, field.pointer) is not None,
                )
            )
            for field in fields
        ]
        vouched = await self._valid_together(
            [each[0][0] for each in every if each and each[0][0].value is not None], manifest
        )

        async def valid(options: list[list[Edit]]) -> list[list[Edit]]:
            found = [
                choice
                if any(choice[0] is each for each in vouched)
                else await self._from_valid(choice, manifest)
                for choice in options
            ]
            return [choice for choice in found if choice]

        return await asyncio.gather(*map(valid, every))

    async def _valid_together(self, edits: list[Edit], manifest: Object) -> list[Edit]:
        if len(edits) < 2:
            return []
        if await self._lab.is_valid(edited(manifest, edits)):
            return edits
        if len(edits) < 8:
            return []
        halves = edits[: len(edits) // 2], edits[len(edits) // 2 :]
        return [edit for half in halves for edit in await self._valid_together(half, manifest)]

    async def _from_valid(self, edits: Sequence[Edit], manifest: Object) -> list[Edit]:
        """The edits from the first valid one on."""
        for index, edit in enumerate(edits):
            if await self._lab.is_valid(edited(manifest, [edit])):
                return list(edits[index:])
        return []

    async def _try(self, trials: list[Trial]) -> None:
        coverage, started = self._lab.coverage, time.monotonic()
        labels = [trial.edit.field.label for trial in trials]
        coverage.under_way.update(labels)
        verdict = await self._verdict(trials)
        coverage.under_way.subtract(labels)
        seconds = time.monotonic() - started
        self._trial_seconds += (seconds - self._trial_seconds) / (4 if self._trial_seconds else 1)
        step = -1 if self._lab.control.has_backlog or self._lab.observer.are_pods_late else 2
        self._side_by_side = max(_FEWEST, min(_MOST, self._side_by_side + step))

        if len(trials) == 1:
            await self._conclude(trials[0], verdict.outcome)
            if verdict.move:
                self._follow_up(self._confirm(verdict.move, is_suspect=verdict.outcome is Outcome.DIFFERS))
        elif verdict.outcome is Outcome.NO_EFFECT:
            self._agenda.close(trials)
            for trial in trials:
                await self._conclude(trial, Outcome.NO_EFFECT)
        elif verdict.outcome is Outcome.TOGETHER:
            shown = shown_by(trials, verdict.evidence)
            self._agenda.note_edited(trials)
            for trial in trials:
                await self._conclude(trial, Outcome.TOGETHER if trial in shown else Outcome.IN_A_BATCH)
        else:
            self._agenda.narrow(trials, verdict.evidence, differs=verdict.outcome is Outcome.DIFFERS)
        self._running -= 1

    async def _conclude(self, trial: Trial, outcome: Outcome) -> None:
        field = trial.edit.field
        if outcome is Outcome.IGNORED and not self._ignored[trial]:
            self._ignored[trial] += 1
            self._agenda.add(trial, alone=True)
            return
        self._record(field.label, outcome)
        if outcome is Outcome.DIFFERS:
            self._suspects.add(field.name)
            self._agenda.put_off(field.pointer)
        if outcome is Outcome.NOT_ACCEPTED and is_reference(field):
            trial.spares = ()  # no object of another name is there either
        second = await self._second_value(trial) if outcome in _SHOWED_NOTHING else None
        if trial not in self._openers:
            return
        self._openers.remove(trial)
        if outcome is Outcome.NO_EFFECT or outcome not in _SHOWED_NOTHING:
            self._open_later(field, (*trial.setup, trial.edit))
        elif second:
            second.rank = trial.rank + 0.5  # the fields inside wait for it
            self._openers.add(second)
        else:
            self._record_within(
                field, Outcome.NO_VALUE if outcome is Outcome.NO_VALUE else Outcome.NOT_ACCEPTED
            )

    def _record(self, name: str, outcome: Outcome) -> None:
        self._lab.coverage.record(name, outcome)
        if outcome.covered:
            for group in self._groups:
                if is_within(name, group):
                    self._lab.coverage.record(group, outcome)

    async def _second_value(self, trial: Trial) -> Trial | None:
        """Puts another value on the agenda, as unlike the first as there is one."""
        spares, trial.spares = trial.spares, ()
        unlike = sorted(spares, key=lambda edit: str(edit.value).endswith("-two"))
        if not (valid := await self._from_valid(unlike[:4], edited(self._lab.sample.manifest, trial.setup))):
            return None
        second = Trial(trial.setup, valid[0], trial.rank + LATER)
        self._agenda.add(second)
        return second

    async def _verdict(self, trials: list[Trial]) -> _Verdict:
        lab, edits = self._lab, [trial.edit for trial in trials]
        origin = edited(lab.sample.manifest, setup_of(trials))
        manifest = edited(origin, edits)
        try:
            base = State(origin, await self._children_of(origin))
            if not is_accepted(lab.baseline, base.snapshot, made_up=True):
                return _Verdict(Outcome.NOT_ACCEPTED, base.snapshot.reasons)
            known = self._created.get(compact(manifest))
            if known and not (known.refused or effects_between(base.snapshot, known, lab.noise)):
                return _Verdict(Outcome.NO_EFFECT)
            async with lab.copy(manifest) as copy:
                if await self._is_silently_declined(copy, base):
                    return _Verdict(Outcome.NOT_ACCEPTED)
                move = Move(base, State(manifest, _snapshot_if_answered(copy)), edits)
                self._created[compact(manifest)] = move.target.snapshot
                verdict = await self._screen(copy, move)
                is_silence = verdict.outcome in _SHOWED_NOTHING and not copy.is_objected_to()
                if is_silence and lab.is_parallel and self._reopened.isdisjoint(trials):
                    copy.is_taken_over, self._watched = True, self._watched + 1
                    self._tasks.create_task(self._watch_for_late_effects(copy, move.target, trials))
                return verdict
        except Unanswered:
            if not lab.is_parallel:  # with no control copy, see that the operator still serves the sample
                async with lab.copy():
                    pass
            return _Verdict(Outcome.IGNORED)
        except ApiError as error:
            return _Verdict(Outcome.NO_VALUE, error.message)  # they are valid, but not in this company

    async def _is_silently_declined(self, copy: Copy, base: State) -> bool:
        """Whether a copy with no children and no complaint gets children once the edits are taken back.

        A late answer may be to the creation itself, so the operator must also have been seen to pass it by.
        """
        lab = self._lab
        if copy.children() or copy.is_objected_to():
            return False
        if await copy.eventually(lambda: copy.children() or copy.is_objected_to(), 0):
            await copy.settle()
            return False
        if not await copy.send_edit(base.manifest):
            return False
        if not await copy.until(copy.children, lab.control.prompt_seconds):
            raise Unanswered
        return True

    async def _watch_for_late_effects(self, copy: Copy, state: State, trials: list[Trial]) -> None:
        """Tries the fields again if a copy that showed nothing turns out not to have been finished."""
        lab = self._lab
        seconds = min(max(lab.patience / 4, 3 * lab.observer.quiet_seconds), lab.time_left / 2)
        if await copy.eventually(
            lambda: effects_between(state.snapshot, copy.snapshot(), lab.noise), seconds
        ):
            await copy.settle()
            self._created[compact(state.manifest)] = copy.snapshot()
            self._reopened.update(trials)
            for trial in trials:
                if lab.coverage.fields.get(trial.edit.field.label) in _SHOWED_NOTHING:
                    lab.coverage.fields[trial.edit.field.label] = Outcome.NOT_REACHED
                self._agenda.add(trial, alone=True)
        self._watched -= 1
        await copy.remove()

    async def _children_of(self, manifest: Object) -> Snapshot:
        async with self._creating[compact(manifest)]:
            if compact(manifest) not in self._created:
                async with self._lab.copy(manifest) as copy:
                    self._created[compact(manifest)] = _snapshot_if_answered(copy)
        return self._created[compact(manifest)]

    async def _screen(self, copy: Copy, move: Move) -> _Verdict:
        """Takes the edits back on a copy that was created with them, and makes them again."""
        lab, origin, target = self._lab, move.origin.snapshot, move.target.snapshot
        is_alone = len(move.edits) == 1
        if not is_accepted(origin, target, made_up=any(edit.is_made_up for edit in move.edits)):
            return _Verdict(Outcome.NOT_ACCEPTED, target.reasons)
        if Probe.AT_REST in lab.options.probes and not lab.loops_at_rest:
            label = move.edits[0].field.label
            if copy.record.looping and not is_alone:
                return _Verdict(Outcome.DIFFERS)
            if copy.record.looping:
                self._follow_up(repeated(lambda: at_rest.watch(lab, move.target.manifest, label)))
            elif is_alone:
                await at_rest.note_resending(lab, copy, label)
        if not (effects := effects_between(origin, target, lab.noise)):
            return _Verdict(Outcome.NO_EFFECT)
        rewritten = set(self._rewritten) if is_alone else set()
        await self._unmask(copy, move, rewritten)
        evidence = ""
        for step in (move.reversed(), move):
            if not await copy.edit(step.target.manifest, done=step.is_done(lab)):
                return _Verdict(Outcome.IMMUTABLE, copy.refusal, move)  # the other direction may be open
            evidence += step.evidence(lab, copy.snapshot())
            if evidence and (rewritten or not is_alone):
                break
        if is_alone and not rewritten:
            # Both are of this very copy, so no value is noise.
            exact = replace(lab.noise, paths=frozenset())
            self._rewritten.update(update.rewritten(target, copy.snapshot(), exact))
            await self._unmask(copy, move, self._rewritten)
        if evidence:
            return _Verdict(Outcome.DIFFERS, evidence, move)
        if is_alone:
            return _Verdict(Outcome.ALONE)
        return _Verdict(
            Outcome.TOGETHER, compact([it.after for changes in effects.values() for it in changes])
        )

    async def _unmask(self, copy: Copy, move: Move, workloads: set[Key]) -> None:
        for key in sorted(workloads):
            if await masked.take_back(self._lab, copy, key, move):
                self._follow_up(masked.probe(self._lab, key, move))

    def _follow_up(self, waiting: Coroutine[Any, Any, Any]) -> None:
        """It mostly waits, so it holds up no trial."""
        task = self._tasks.create_task(waiting)
        self._confirming.add(task)
        task.add_done_callback(self._confirming.discard)

    async def _confirm(self, move: Move, *, is_suspect: bool) -> None:
        coverage, name = self._lab.coverage, move.edits[0].field.label
        if is_suspect:
            coverage.plan(Probe.UPDATE, name)
        outcome = await confirm(self._lab, move)
        if is_suspect and outcome is Outcome.UNSTEADY:
            coverage.fields[name] = outcome
        elif is_suspect and outcome is not Outcome.DIFFERS:
            coverage.finish(Probe.UPDATE, name)
            if coverage.fields[name] is Outcome.DIFFERS:
                coverage.fields[name] = outcome
        self._record(name, outcome)

    def _record_within(self, parent: Field, outcome: Outcome) -> None:
        for name in self._lab.coverage.fields:
            if name != parent.label and is_within(name, parent.name):
                self._lab.coverage.record(name, outcome)


def _snapshot_if_answered(copy: Copy) -> Snapshot:
    """A copy with no children and no complaint may not have been reconciled at all."""
    if not copy.children() and not copy.is_objected_to():
        raise Unanswered
    return copy.snapshot()
