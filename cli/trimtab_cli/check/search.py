"""Which fields to try next, for `update` and `prune`.

Fields are tried in batches of siblings, those nearest to the sample first. A batch with no effect on the
children is done with at once. Any other is split: to find the field at fault, and also when none seems to be,
since one field that the operator does compare makes it rewrite the child, and so hides one that it forgets.
"""

import asyncio
import heapq
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random
from typing import Any

from trimtab.fields.objects import Key, Object
from trimtab.kube import ApiError
from trimtab_cli.check.confirm import Move, State, confirm
from trimtab_cli.check.edits import (
    Edit,
    Field,
    batches,
    choices,
    compact,
    edited,
    field_names,
    root_of,
    value_at,
)
from trimtab_cli.check.findings import Outcome, Probe, is_within
from trimtab_cli.check.lab import Copy, Lab
from trimtab_cli.check.probes import at_rest, restore, update
from trimtab_cli.check.snapshot import Snapshot, has_effect, is_accepted

_WORKERS = 16
_BATCH = 16
_URGENT = -1.0
_OVERTIME = 30.0  # for confirming what was seen to differ


class Search:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._queue: list[tuple[float, float, int, Callable[[], Awaitable[None]]]] = []
        self._numbers = count()
        self._busy = 0
        self._trial_seconds = 0.0
        self._created: dict[str, Snapshot] = {compact(lab.sample.manifest): lab.baseline}
        self._creating: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._rewritten: set[Key] = set()
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        sample = self._lab.sample
        await self._expand(root_of(sample.schema), sample.manifest, 0)
        with suppress(TimeoutError):
            async with asyncio.timeout(max(0, self._lab.time_left) + _OVERTIME), self._tasks:
                for _ in range(_WORKERS if self._lab.is_parallel else 1):
                    self._tasks.create_task(self._work())

    async def _work(self) -> None:
        while self._queue or self._busy:
            # The slower the operator, the more it matters that the nearest fields have it to themselves.
            is_brisk = self._trial_seconds < self._lab.options.budget / 4
            if not self._queue or self._busy >= (_WORKERS if is_brisk else _WORKERS // 2):
                await asyncio.sleep(0.05)
                continue
            # What was seen to differ is followed up to the end. Anything else leaves time for that.
            is_late = self._trial_seconds and self._lab.time_left < self._trial_seconds
            if is_late and self._queue[0][0] != _URGENT:
                if not self._busy:
                    return
                await asyncio.sleep(0.05)
                continue
            self._busy += 1
            await heapq.heappop(self._queue)[-1]()
            self._busy -= 1

    def _push(self, rank: float, name: str, job: Callable[[], Awaitable[None]]) -> None:
        heapq.heappush(self._queue, (rank, self._random(name).random(), next(self._numbers), job))

    def _random(self, name: str) -> Random:
        """By the field, so that a seed gives the same values in whatever order the answers come."""
        return Random(f"{self._lab.options.seed} {name}")

    async def _expand(self, parent: Field, manifest: Object, rank: float) -> None:
        """Queues the edits of the fields directly inside `parent`, which `manifest` has."""
        lab = self._lab
        edits: list[Edit] = []
        for field in parent.members(value_at(manifest, parent.pointer)):
            is_wanted = field.label in lab.coverage.fields and (field.is_scalar or not field.is_item)
            has_more = any(
                name.startswith((f"{field.name}.", f"{field.name}[")) for name in lab.coverage.fields
            )
            present = value_at(manifest, field.pointer)
            valid = (
                await self._valid_edits(field, manifest) if is_wanted or (has_more and not present) else []
            )
            if is_wanted:
                edits += valid
                if not valid and present is not None and "properties" in field.schema:
                    del lab.coverage.fields[field.label]  # nothing can be done to it, only to its fields
                elif not valid:
                    lab.coverage.record(field.label, Outcome.NO_VALUE)
            if field.is_scalar or not (is_wanted or has_more):
                continue
            if present or (present == {} and "properties" in field.schema):
                await self._expand(field, manifest, rank)
            elif adding := [edit for edit in valid if edit.value is not None][:1]:
                # An empty object only groups fields. Unless they are many, they are about as near as it is.
                size = sum(1 for _ in field_names(field, None))
                further = rank + (min(1, size / 100) if adding[0].value == {} else 1)
                expansion = partial(self._expand, field, edited(manifest, adding), further)
                self._push(further - 0.01, field.name, expansion)
            else:
                self._record_within(field, Outcome.NO_VALUE)
        for batch in batches(edits, _BATCH):
            # Another value for a member of a list or a map seldom shows more than the list itself does.
            later = 2 * batch[0].field.is_item
            self._push(rank + later, batch[0].field.name, partial(self._try, manifest, batch, rank))

    async def _valid_edits(self, field: Field, manifest: Object) -> list[Edit]:
        valid = []
        may_remove = value_at(self._lab.sample.manifest, field.pointer) is not None
        for choice in choices(field, manifest, self._random(field.name), may_remove=may_remove):
            for edit in choice:
                if await self._lab.is_valid(edited(manifest, [edit])):
                    valid.append(edit)
                    break
        return valid

    async def _state_of(self, manifest: Object) -> State | None:
        """None if the operator does not accept the resource."""
        async with self._creating[compact(manifest)]:
            if compact(manifest) not in self._created:
                async with self._lab.copy(manifest) as copy:
                    self._created[compact(manifest)] = copy.snapshot()
        snapshot = self._created[compact(manifest)]
        return State(manifest, snapshot) if is_accepted(self._lab.baseline, snapshot, made_up=True) else None

    async def _try(self, origin: Object, edits: list[Edit], rank: float) -> None:
        if (base := await self._state_of(origin)) is None:
            for edit in edits:
                self._lab.coverage.record(edit.field.label, Outcome.NOT_ACCEPTED)
            return
        started, manifest = time.monotonic(), edited(origin, edits)
        self._lab.coverage.under_way.update(edit.field.label for edit in edits)
        try:
            async with self._lab.copy(manifest) as copy:
                move = Move(base, State(manifest, copy.snapshot()), edits)
                self._created[compact(manifest)] = move.target.snapshot
                outcome = await self._screen(copy, move)
        except ApiError as error:
            if error.transient:
                raise
            outcome = Outcome.NO_VALUE  # each is valid, but not all at once
        self._lab.coverage.under_way.subtract(edit.field.label for edit in edits)
        self._trial_seconds = max(0.8 * self._trial_seconds, time.monotonic() - started)

        if len(edits) > 1 and outcome is not Outcome.NO_EFFECT:
            parts = len(edits) if self._lab.is_parallel else 2
            later = _URGENT if outcome is Outcome.DIFFERS else rank + 0.5
            for part in (edits[start::parts] for start in range(parts)):
                self._push(later, part[0].field.name, partial(self._try, base.manifest, part, rank))
            if outcome not in (Outcome.TOGETHER, Outcome.DIFFERS):
                return
        elif outcome in (Outcome.DIFFERS, Outcome.IMMUTABLE):  # one direction may still be open
            self._lab.coverage.record(edits[0].field.label, outcome)
            await self._aside(self._confirm(move))
            return
        for edit in edits:
            self._lab.coverage.record(edit.field.label, outcome)

    async def _screen(self, copy: Copy, move: Move) -> Outcome:
        """Takes the edits back on a copy that was created with them, and makes them again."""
        lab, origin, target = self._lab, move.origin.snapshot, move.target.snapshot
        if not is_accepted(origin, target, made_up=any(edit.is_made_up for edit in move.edits)):
            return Outcome.NOT_ACCEPTED
        if copy.record.looping and Probe.AT_REST in lab.options.probes and not lab.loops_at_rest:
            if len(move.edits) > 1:
                return Outcome.DIFFERS
            self._tasks.create_task(at_rest.probe(lab, move.target.manifest, move.edits[0].field.label))
        if not has_effect(origin, target, lab.noise):
            return Outcome.NO_EFFECT
        # Where every edit rewrites a workload, making the edits again tells less than a hand edit does.
        hidden = set(self._rewritten)
        await self._take_back(copy, move, hidden)
        for step in (move.reversed(),) if hidden and len(move.edits) == 1 else (move.reversed(), move):
            if not await copy.edit(step.target.manifest):
                return Outcome.IMMUTABLE
            if any(step.faults(lab, copy.snapshot(), lab.noise)):
                return Outcome.DIFFERS
        if not hidden and Probe.RESTORE in lab.options.probes and Probe.UPDATE in lab.options.probes:
            self._rewritten.update(update.rewritten(target, copy.snapshot(), lab.noise))
            await self._take_back(copy, move, self._rewritten)
        return Outcome.TOGETHER if len(move.edits) > 1 else Outcome.ALONE

    async def _take_back(self, copy: Copy, move: Move, workloads: set[Key]) -> None:
        origin, (edit, *others) = move.origin.snapshot, move.edits
        for key in () if others else sorted(workloads):
            if await restore.take_back(self._lab, copy, key, origin, move.target.snapshot):
                again = restore.forgotten_field(
                    self._lab, move.target.manifest, edit.field.label, key, origin
                )
                self._tasks.create_task(again)

    async def _aside(self, waiting: Coroutine[Any, Any, None]) -> None:
        """Something that mostly waits holds up no worker, unless copies take turns anyway."""
        task = self._tasks.create_task(waiting)
        if not self._lab.is_parallel:
            await task

    async def _confirm(self, move: Move) -> None:
        self._lab.coverage.record(move.edits[0].field.label, await confirm(self._lab, move))

    def _record_within(self, parent: Field, outcome: Outcome) -> None:
        for name in self._lab.coverage.fields:
            if name != parent.label and is_within(name, parent.name):
                self._lab.coverage.record(name, outcome)
