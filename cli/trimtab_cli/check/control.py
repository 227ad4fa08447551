"""Proof that a silent operator still answers.

Most verdicts rest on a silence: a child is not put back, a restart is not reverted. An operator that is hung,
stopped or busy is silent too. So a silence counts only with two proofs.

The operator has answered something that was asked later. Its queue is first in, first out, so it has been through
what came before. In a busy run each new copy is such a question. Otherwise a control copy is asked.

The very copy answers the test edit, which is an edit that the operator has been seen to act on. An operator with
several workers can be stuck on one resource while it serves the others.
"""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Coroutine, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from trimtab.fields.objects import Key, Object
from trimtab.fields.paths import Path
from trimtab.fields.paths import value_at as value_at_path
from trimtab_cli.check.edits import Edit, edited, value_at
from trimtab_cli.check.lab import POLL, Copy, Hung, Lab, Unanswered
from trimtab_cli.check.observer import new_mark
from trimtab_cli.check.snapshot import effects_between

_MOST_CANDIDATES = 8
_MOST_WORKERS = 16
_MOST_LAG = 10
_RECENT_ANSWERS = 30


class _TestEdit(NamedTuple):
    edit: Edit
    child: Key
    path: Path
    """Where in that child the edit shows."""


def lag_of(answers: Collection[tuple[float, float]]) -> float:
    """The longest time by which an answer came after that to a later question. Each is (asked, answered)."""
    return max(
        (late - early for asked, late in answers for later, early in answers if later >= asked), default=0
    )


class Control:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._test_edit: _TestEdit | None = None
        self.is_ready = asyncio.Event()
        """Set once a test edit is found, or it is clear that there is none."""
        self._copy: Copy | None = None  # the control copy, while it has no edit to answer
        self._wanted = self._answered = self._passed = 0.0
        self._unanswered_since: float | None = None
        self._answer_seconds = 0.0
        self._answers: deque[tuple[float, float]] = deque(maxlen=_RECENT_ANSWERS)  # asked at, answered at
        self._questions = 0  # of its own, which have no answer yet
        self._seen_once: set[Hashable] = set()
        self._crowd: asyncio.Task[None] | None = None
        self._tasks: asyncio.TaskGroup | None = None
        lab.observer.on_answer = self._note_answer

    @property
    def has_test_edit(self) -> bool:
        return self._test_edit is not None

    @property
    def unanswered_seconds(self) -> float:
        """For how long the operator has answered nothing, though it was asked."""
        return 0 if self._unanswered_since is None else time.monotonic() - self._unanswered_since

    @property
    def is_stalled(self) -> bool:
        return self.unanswered_seconds > 3 * self._usual_seconds

    @property
    def prompt_seconds(self) -> float:
        """An answer within so long is to the last thing that was asked."""
        return max(3 * self._lab.observer.quiet_seconds, min(self._usual_seconds, self._lab.patience / 4))

    def note_question(self) -> None:
        self._unanswered_since = self._unanswered_since or time.monotonic()

    def hung(self, waited: float = 0) -> Hung:
        waited = waited or self.unanswered_seconds
        message = f"The operator stopped answering: a copy of the sample waited {waited:.0f} s."
        if selectors := Counter(self._lab.observer.pod_selectors).most_common(3):
            message += (
                f" It last asked for pods with {' and with '.join(selector for selector, _ in selectors)}."
                " If it waits for a label that a pod would give itself, pass --pod-label."
            )
        return Hung(f"{message} --keep saves its log.")

    def has_passed(self, moment: float) -> bool:
        """Whether the operator has been through all that was asked before that moment. If not, it is asked."""
        if self._tasks is None or not self._lab.is_parallel:
            return self._lab.observer.is_all_quiet()
        self._wanted = max(self._wanted, moment)
        return self._passed > moment

    async def catch_up(self) -> None:
        """Waits until the operator has been through all that was asked so far.

        It takes two answers. An operator that wakes up reads its watches in no order, so the first question may
        overtake an older event.
        """
        for _ in range(2):
            moment = time.monotonic()
            while not self.has_passed(moment):  # noqa: ASYNC110
                await asyncio.sleep(POLL)

    async def vouch(self, copy: Copy, has_changed: Callable[[], object], subject: Hashable = None) -> None:
        """Raises `Unanswered` unless the operator was listening to this copy while it was silent about it.

        The test edit spoils the copy, so take the evidence first. It may also end the silence, and `has_changed`
        tells if it did. That is believed only of a prompt answer, since a late one may be to the earlier event.
        Where copies take turns there is no control copy, so it must also be seen twice for each `subject`.
        """
        await self.is_ready.wait()
        lab, is_prompt = self._lab, True
        if self._test_edit:
            is_prompt = self.prompt_seconds > await self._answer_of(copy)
            if not has_changed():
                return
        elif lab.is_parallel:
            self._crowd = self._crowd or self._start(self._ask_a_crowd())
            await asyncio.shield(self._crowd)
        is_first = not lab.is_parallel and subject is not None and subject not in self._seen_once
        self._seen_once.add(subject)
        if is_first or not is_prompt:
            raise Unanswered

    async def wake(self, copy: Copy) -> None:
        """Has the operator reconcile a copy, and leaves its spec as it was."""
        await self.is_ready.wait()
        await copy.nudge()
        if self._test_edit:
            manifest = copy.manifest
            await copy.edit(self._toggled(manifest))
            await copy.edit(manifest)
        await copy.settle()

    async def run(self) -> NoReturn:
        """Asks the operator whenever someone waits for an answer. Raises `Hung` if none comes."""
        async with asyncio.TaskGroup() as self._tasks:
            self._start(self._find_test_edit())
            next_copy = 0.0
            while True:
                await asyncio.sleep(POLL)
                if self.unanswered_seconds > self._lab.longest_silence:
                    raise self.hung()
                if self._answered > self._wanted or not self._wanted:
                    continue
                self.note_question()
                if self._copy:
                    self._start(self._ask_control_copy(self._copy))
                    self._copy = None
                elif not self._questions or time.monotonic() > next_copy:  # the worker may be stuck
                    self._start(self._ask_new_copy())
                else:
                    continue
                next_copy = time.monotonic() + self._usual_seconds

    @property
    def _usual_seconds(self) -> float:
        """An answer is due within so long, at the pace at which the operator now works."""
        return 3 * max(self._lab.observer.quiet_seconds, self._answer_seconds)

    @property
    def has_backlog(self) -> bool:
        """Whether questions wait in the operator's queue, so that more of them would only slow each answer."""
        return max(self._answer_seconds, self.unanswered_seconds) > 1.5 * self._lab.observer.quiet_seconds

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        assert self._tasks is not None
        return self._tasks.create_task(work)

    def _note_answer(self, asked: float) -> None:
        seconds = time.monotonic() - asked
        self._answer_seconds += (seconds - self._answer_seconds) / 4
        self._answered, self._unanswered_since = max(self._answered, asked), None

        def count() -> None:
            self._passed = max(self._passed, asked)

        # Another worker may have begun on an earlier event only just now, or may have a longer queue.
        self._answers.append((asked, asked + seconds))
        delay = max(min(seconds, self._lab.observer.quiet_seconds), min(lag_of(self._answers), _MOST_LAG))
        asyncio.get_running_loop().call_later(delay, count)

    async def _ask_control_copy(self, copy: Copy) -> None:
        assert self._test_edit is not None
        _, child, path = self._test_edit
        before, asked = self._shown(copy, child, path), time.monotonic()
        self._questions += 1
        if await copy.send_edit(self._toggled(copy.manifest)):
            await copy.until(lambda: self._shown(copy, child, path) != before, math.inf)
            self._note_answer(asked)
            self._copy = copy
        self._questions -= 1

    async def _ask_new_copy(self) -> None:
        self._questions += 1
        copy = await self._new_copy()
        await copy.until(copy.children, math.inf)
        self._questions -= 1
        await copy.remove()

    async def _new_copy(self) -> Copy:
        copy = Copy(self._lab, new_mark(), self._lab.sample.manifest)
        await copy.create()
        return copy

    async def _ask_a_crowd(self) -> None:
        """The proof for an operator that answers no edit: more copies at once than it is likely to have workers."""
        copies = await asyncio.gather(*(self._new_copy() for _ in range(_MOST_WORKERS + 1)))
        for copy in copies:
            if not await copy.until(copy.children, self._lab.longest_silence):
                raise self.hung(self._lab.longest_silence)
        for copy in copies:
            await copy.remove()

    async def _answer_of(self, copy: Copy) -> float:
        """Makes the test edit, and returns how long the operator took to write a child."""
        copy.record.begin()
        if not await copy.send_edit(self._toggled(copy.manifest)):
            raise Unanswered
        asked, limit = time.monotonic(), max(self._usual_seconds, self._lab.patience / 2)
        if not await copy.eventually(lambda: copy.record.attempted - {copy.key}, limit):
            raise Unanswered
        seconds = time.monotonic() - asked
        await copy.settle()
        return seconds

    def _toggled(self, manifest: Object) -> Object:
        """With the test edit made, or with it taken back."""
        assert self._test_edit is not None
        edit = self._test_edit.edit
        if value_at(manifest, edit.field.pointer[:-1]) is None:
            raise Unanswered
        if value_at(manifest, edit.field.pointer) == edit.value:
            edit = Edit(edit.field, value_at(self._lab.sample.manifest, edit.field.pointer))
        return edited(manifest, [edit])

    async def _find_test_edit(self) -> None:
        lab = self._lab
        if lab.is_parallel:
            copy = await self._served_copy()
            self._test_edit = await self._first_answered_edit(copy)
            self._copy = copy if self._test_edit else None
        else:
            async with lab.copy() as copy:
                self._test_edit = await self._first_answered_edit(copy)
        self.is_ready.set()

    async def _served_copy(self) -> Copy:
        """A new copy that has its children. One may fall to a worker that is stuck, so it tries until it has one."""
        while True:
            with suppress(Unanswered):
                copy = await self._new_copy()
                await copy.arrive()
                return copy

    async def _first_answered_edit(self, copy: Copy) -> _TestEdit | None:
        """An edit must show in a child, and show no more once it is taken back. Nothing else proves its cause."""
        lab, original = self._lab, copy.snapshot()
        async for edit in lab.simple_edits(_MOST_CANDIDATES):
            if not await copy.edit(edited(lab.sample.manifest, [edit])):
                continue
            effects = effects_between(original, copy.snapshot(), lab.noise)
            await copy.edit(lab.sample.manifest)
            for child, changes in effects.items():
                for change in changes:
                    if self._shown(copy, child, change.path) == change.before:
                        return _TestEdit(edit, child, change.path)
        return None

    def _shown(self, copy: Copy, child: Key, path: Path) -> Any:
        return value_at_path(self._lab.noise.keyed(copy.snapshot()).get(child), *path)
