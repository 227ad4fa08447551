"""Tries the fields of a sample, for `update` and `prune`, in the order that the agenda gives."""

import asyncio
import heapq
import time
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from itertools import count
from random import Random
from typing import Any, NamedTuple

from trimtab.fields.objects import Key, Object
from trimtab.kube import ApiError
from trimtab_cli.check.agenda import Agenda, Trial, rank_of, setup_of
from trimtab_cli.check.confirm import Move, State, confirm
from trimtab_cli.check.edits import Edit, Field, choices, compact, edited, field_names, root_of, value_at
from trimtab_cli.check.findings import Outcome, Probe, is_within
from trimtab_cli.check.lab import Copy, Lab
from trimtab_cli.check.probes import at_rest, masked, update
from trimtab_cli.check.snapshot import Snapshot, has_effect, is_accepted

_FEWEST, _MOST = 4, 16  # trials at a time
_BATCH_EVERY = 4
_GROUPS = 3  # so many empty objects, one inside the other, are taken on trust


class _Verdict(NamedTuple):
    outcome: Outcome
    evidence: str = ""
    """What differed, or what the refusal said."""
    move: Move | None = None


class Search:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._agenda = Agenda()
        self._unopened: list[tuple[float, int, Field, tuple[Edit, ...]]] = []
        """Objects whose fields are not on the agenda yet, by their distance."""
        self._closed: dict[Trial, float] = {}
        """Each adds an object, which is opened once the operator is known to accept it."""
        self._numbers, self._turns = count(), count()
        self._running = 0
        self._confirming: set[asyncio.Task[None]] = set()
        self._trial_seconds = 0.0
        self._created: dict[str, Snapshot] = {compact(lab.sample.manifest): lab.baseline}
        self._creating: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rewritten: set[Key] = set()
        self._suspects: set[str] = set()
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        await self._open(root_of(self._lab.sample.schema), (), 0)
        async with self._tasks:
            # A suspect needs time to be confirmed, and a trial that cannot end is of no use.
            while self._lab.time_left > self._trial_seconds * (2 if self._confirming else 1):
                if self._running < self._width and (trials := await self._next()):
                    self._running += 1
                    self._tasks.create_task(self._try(trials))
                elif self._running or self._unopened or self._agenda.next_rank is not None:
                    await asyncio.sleep(0.05)
                else:
                    break

    @property
    def _width(self) -> int:
        """The slower the operator, the more it matters that the nearest fields have it to themselves."""
        if not self._lab.is_parallel:
            return 0 if self._confirming else 1
        if not self._trial_seconds:
            return _MOST // 2
        return max(_FEWEST, min(_MOST, int(_MOST * self._lab.options.budget / 15 / self._trial_seconds)))

    async def _next(self) -> list[Trial]:
        while self._unopened and (
            (rank := self._agenda.next_rank) is None or self._unopened[0][0] < max(rank, 0) + 1
        ):
            await self._open_nearest()
        if next(self._turns) % (_BATCH_EVERY if self._lab.is_parallel else 2) == 1:
            for _ in self._unopened[:_MOST]:
                await self._open_nearest()
            if batch := self._agenda.take_batch(spare=2 * self._width):
                return batch
        return self._agenda.take_one()

    async def _open_nearest(self) -> None:
        distance, _, field, setup = heapq.heappop(self._unopened)
        await self._open(field, setup, distance)

    def _open_later(self, field: Field, setup: tuple[Edit, ...], distance: float) -> None:
        heapq.heappush(self._unopened, (distance, next(self._numbers), field, setup))

    def _random(self, name: str) -> Random:
        """By the field, so that a seed gives the same values in whatever order the answers come."""
        return Random(f"{self._lab.options.seed} {name}")

    async def _open(self, parent: Field, setup: tuple[Edit, ...], distance: float) -> None:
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
            trials = [
                Trial(setup, edit, rank_of(edit, distance, is_first=edit is valid[0]))
                for edit in (valid if is_wanted else ())
            ]
            for trial in trials:
                self._agenda.add(trial)
            if is_wanted and not valid:
                if present is not None and "properties" in field.schema:
                    del coverage.fields[field.label]  # nothing can be done to it, only to its fields
                else:
                    coverage.record(field.label, Outcome.NO_VALUE)
            if field.is_scalar:
                continue
            if present or (present == {} and "properties" in field.schema):
                await self._open(field, setup, distance)
            elif not valid or valid[0].value is None:
                self._record_within(field, Outcome.NO_VALUE)
            else:
                # An empty object only groups fields. Unless they are many, they are about as near as it is.
                is_group = valid[0].value == {}
                step = min(1, sum(1 for _ in field_names(field, None)) / 100) if is_group else 1
                if trials and not (is_group and len(setup) < _GROUPS):
                    self._closed[trials[0]] = distance + step
                else:
                    self._open_later(field, (*setup, valid[0]), distance + step)

    async def _valid_edits(self, fields: Sequence[Field], manifest: Object) -> list[list[Edit]]:
        """For each field, what can be tried with it. Most often one dry run vouches for all first choices."""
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
        firsts = [each[0][0] for each in every if each and each[0][0].value is not None]
        vouched = firsts if len(firsts) > 1 and await lab.is_valid(edited(manifest, firsts)) else []

        async def valid(options: list[list[Edit]]) -> list[Edit]:
            found = []
            for choice in options:
                for edit in choice:
                    if any(edit is each for each in vouched) or await lab.is_valid(edited(manifest, [edit])):
                        found.append(edit)
                        break
            return found

        return await asyncio.gather(*map(valid, every))

    async def _try(self, trials: list[Trial]) -> None:
        coverage, started = self._lab.coverage, time.monotonic()
        labels = [trial.edit.field.label for trial in trials]
        coverage.under_way.update(labels)
        verdict = await self._verdict(trials)
        coverage.under_way.subtract(labels)
        seconds = time.monotonic() - started
        self._trial_seconds += (seconds - self._trial_seconds) / (4 if self._trial_seconds else 1)

        if len(trials) == 1 or verdict.outcome.covered:
            for trial in trials:
                self._conclude(trial, verdict.outcome)
        else:
            self._agenda.narrow(trials, verdict.evidence, differs=verdict.outcome is Outcome.DIFFERS)
        if len(trials) == 1 and verdict.move:
            self._follow_up(self._confirm(verdict.move))
        self._running -= 1

    def _conclude(self, trial: Trial, outcome: Outcome) -> None:
        field = trial.edit.field
        self._lab.coverage.record(field.label, outcome)
        if outcome is Outcome.NO_EFFECT:
            self._agenda.close([trial])
        elif outcome is Outcome.DIFFERS:
            self._suspects.add(field.name)
            self._agenda.put_off(field.pointer)
        if (distance := self._closed.pop(trial, None)) is None:
            return
        if outcome in (Outcome.NOT_ACCEPTED, Outcome.NO_VALUE):
            self._record_within(field, outcome)
        else:
            later = 2 * any(is_within(field.name, suspect) for suspect in self._suspects)
            self._open_later(field, (*trial.setup, trial.edit), distance + later)

    async def _verdict(self, trials: list[Trial]) -> _Verdict:
        lab, edits = self._lab, [trial.edit for trial in trials]
        origin = edited(lab.sample.manifest, setup_of(trials))
        manifest = edited(origin, edits)
        try:
            base = State(origin, await self._children_of(origin))
            if not is_accepted(lab.baseline, base.snapshot, made_up=True):
                return _Verdict(Outcome.NOT_ACCEPTED, base.snapshot.reasons)
            known = self._created.get(compact(manifest))
            if known and not (known.refused or has_effect(base.snapshot, known, lab.noise)):
                return _Verdict(Outcome.NO_EFFECT)
            async with lab.copy(manifest) as copy:
                move = Move(base, State(manifest, copy.snapshot()), edits)
                self._created[compact(manifest)] = move.target.snapshot
                return await self._screen(copy, move)
        except ApiError as error:
            if error.transient:
                raise
            return _Verdict(Outcome.NO_VALUE, error.message)  # they are valid, but not in this company

    async def _children_of(self, manifest: Object) -> Snapshot:
        async with self._creating[compact(manifest)]:
            if compact(manifest) not in self._created:
                async with self._lab.copy(manifest) as copy:
                    self._created[compact(manifest)] = copy.snapshot()
        return self._created[compact(manifest)]

    async def _screen(self, copy: Copy, move: Move) -> _Verdict:
        """Takes the edits back on a copy that was created with them, and makes them again."""
        lab, origin, target = self._lab, move.origin.snapshot, move.target.snapshot
        is_alone = len(move.edits) == 1
        if not is_accepted(origin, target, made_up=any(edit.is_made_up for edit in move.edits)):
            return _Verdict(Outcome.NOT_ACCEPTED, target.reasons)
        if copy.record.looping and Probe.AT_REST in lab.options.probes and not lab.loops_at_rest:
            if not is_alone:
                return _Verdict(Outcome.DIFFERS)
            self._follow_up(at_rest.probe(lab, move.target.manifest, move.edits[0].field.label))
        if not has_effect(origin, target, lab.noise):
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
        return _Verdict(Outcome.ALONE if is_alone else Outcome.TOGETHER)

    async def _unmask(self, copy: Copy, move: Move, workloads: set[Key]) -> None:
        for key in sorted(workloads):
            if await masked.take_back(self._lab, copy, key, move):
                self._follow_up(masked.probe(self._lab, key, move))

    def _follow_up(self, waiting: Coroutine[Any, Any, None]) -> None:
        """It mostly waits, so it holds up no trial."""
        task = self._tasks.create_task(waiting)
        self._confirming.add(task)
        task.add_done_callback(self._confirming.discard)

    async def _confirm(self, move: Move) -> None:
        self._lab.coverage.record(move.edits[0].field.label, await confirm(self._lab, move))

    def _record_within(self, parent: Field, outcome: Outcome) -> None:
        for name in self._lab.coverage.fields:
            if name != parent.label and is_within(name, parent.name):
                self._lab.coverage.record(name, outcome)
