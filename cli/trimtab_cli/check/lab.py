"""Copies of a sample. Every probe works on copies of its own, and so starts from a clean state."""

import asyncio
import shlex
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from enum import Enum
from itertools import count
from random import Random
from typing import TYPE_CHECKING, Any, TypeVar

from trimtab.fields.changes import Change
from trimtab.fields.objects import Key, Object, dig, is_terminating, key_of
from trimtab.kube import NAMESPACES, ApiError, Client, Resource
from trimtab_cli.check.coverage import Coverage
from trimtab_cli.check.edits import Edit, choices, compact, edited, merge_patch, simple_fields
from trimtab_cli.check.files import Sample
from trimtab_cli.check.findings import Finding, Options, Probe
from trimtab_cli.check.observer import UNMARKED, Observer, Record, new_mark
from trimtab_cli.check.snapshot import Noise, Snapshot, child_key, hiding, renamed, snapshot_of
from trimtab_cli.diff.masking import Mask
from trimtab_cli.report.accepted import is_within

if TYPE_CHECKING:
    from trimtab_cli.check.control import Control

_Result = TypeVar("_Result")

POLL = 0.1
NUDGE = "example.com/reconcile"
"""An annotation that means nothing, and so has most operators reconcile and change nothing."""
ATTEMPTS = 4

_DELETE_ATTEMPTS = 200
_FINALIZER_SECONDS = 10


class Hung(Exception):
    """The operator answers nothing any more. The message is for the report."""


class Unanswered(Exception):
    """One copy's silence proves nothing, so the experiment must be repeated on a new copy."""


class Layout(Enum):
    """How copies are kept apart. The first that the operator gets along with is used."""

    NAMESPACES = "each in a namespace of its own"
    NAMES = "each under a name of its own"
    IN_TURN = "one at a time"


@dataclass
class Lab:
    client: Client
    observer: Observer
    options: Options
    sample: Sample
    resource: Resource
    neighbours: Sequence[Object]
    """What a namespace needs before a copy can live in it."""
    namespace_labels: dict[str, str]
    secrets: set[str]
    coverage: Coverage
    on_finding: Callable[[Finding], None]
    deadline: float
    control: "Control" = field(init=False)
    layout: Layout = Layout.IN_TURN
    foreign: set[Key] = field(default_factory=set)
    """The neighbours, and what the operator had created before the sample came."""
    baseline: Snapshot = field(default_factory=lambda: Snapshot({}))
    """The children of the sample as it is."""
    noise: Noise = field(default_factory=Noise)
    loops_at_rest: bool = False
    """Whether the sample as it is makes the operator loop, so that no field is to blame for that."""
    resends_at_rest: bool = False
    """Likewise for updates that change nothing."""
    resending: dict[str, Object] = field(default_factory=dict)
    """Resources on which the operator seemed to repeat an update, by the field that was varied, or by ""."""
    arriving: int = 0
    """How many copies of the sample as it is are waiting for their children."""
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_parallel(self) -> bool:
        return self.layout is not Layout.IN_TURN

    @property
    def time_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def patience(self) -> float:
        """How long the operator is given to put something right. By default, a resync of 30 s fits in."""
        quiet = self.observer.quiet_seconds
        if self.options.patience is not None:
            return max(self.options.patience, quiet)
        return max(min(self.options.budget / (5 if self.is_parallel else 15), 120), 3 * quiet)

    @property
    def patience_with_edits(self) -> float:
        """Less near the end of the budget. An operator acts on an edit when it sees it, and needs no resync."""
        if self.options.patience is not None:
            return self.patience
        return min(self.patience, max(self.time_left / 2, 3 * self.observer.quiet_seconds))

    @property
    def longest_silence(self) -> float:
        """An operator that answers nothing for so long is given up as hung."""
        return max(60, 2 * self.patience)

    @property
    def longest_settling(self) -> float:
        """A copy on which new things keep happening is taken as it is after so long."""
        return min(60, self.options.budget / 2)

    @asynccontextmanager
    async def copy(self, manifest: Object | None = None) -> AsyncIterator["Copy"]:
        """A new resource, once the operator is done with it. Raises `ApiError` if the server refuses it."""
        turn: AbstractAsyncContextManager[Any] = nullcontext() if self.is_parallel else self._turn
        async with turn:
            copy = Copy(self, new_mark() if self.is_parallel else UNMARKED, manifest or self.sample.manifest)
            await copy.create()
            try:
                await copy.arrive()
                yield copy
            except Unanswered:
                await copy.remove()
                raise
            if not copy.is_taken_over:
                await copy.remove()

    async def send(self, request: Callable[[], Awaitable[_Result]]) -> _Result:
        """Sends a request until it is answered. While the operator is stopped, so are its webhooks."""
        deadline = time.monotonic() + self.longest_silence
        while True:
            try:
                return await request()
            except ApiError as error:
                if not _is_unanswered(error):
                    raise
                if time.monotonic() > deadline:
                    raise Hung(f"A request kept failing: {error}: {error.message}") from None
            await asyncio.sleep(0.5)

    async def create(self, resource: Resource, body: Object) -> Object:
        self.observer.touch()
        attempts = count()

        async def attempt() -> Object:
            # A request that timed out may have been carried out all the same.
            place = body["metadata"].get("namespace", ""), body["metadata"]["name"]
            if next(attempts) and (stored := await self.client.get(resource, *place)):
                return stored
            started = time.monotonic()
            stored = await self.client.create(resource, body)
            self.observer.note_latency(time.monotonic() - started)
            return stored

        return await self.send(attempt)

    async def is_valid(self, manifest: Object) -> bool:
        for is_retry in (False, True):
            try:
                await self.client.create(self.resource, manifest, dry_run=True)
            except ApiError as error:
                if is_retry or not _is_unanswered(error):
                    return error.status == 409  # only a valid one gets as far as finding its name taken
            else:
                break
            # A webhook is down, or this very value crashes it. Ask again once it answers for the sample.
            with suppress(ApiError):
                await self.send(lambda: self.client.create(self.resource, self.sample.manifest, dry_run=True))
        return True

    async def simple_edits(self, most: int) -> AsyncIterator[Edit]:
        """Valid edits of the sample that are likely to have an effect, the likeliest first."""
        manifest, skipped = self.sample.manifest, self.options.skipped_fields
        for each in simple_fields(self.sample.schema, manifest):
            if any(is_within(each.name, name) for name in skipped):
                continue
            for edit in next(choices(each, manifest, Random(self.options.seed), may_remove=False), []):
                if await self.is_valid(edited(manifest, [edit])):
                    yield edit
                    most -= 1
                    break
            if not most:
                return

    def report(
        self,
        probe: Probe,
        key: Key,
        message: str,
        steps: Sequence[str],
        changes: Sequence[Change] = (),
        field: str = "",
        cause: str = "",
    ) -> None:
        mask = Mask({"kind": key.kind}, self.noise.keyed(self.baseline).get(key))
        shown = [Change(each.path, *hiding(list(mask.visible(each)), self.secrets)) for each in changes]
        self.on_finding(Finding(probe, str(self.sample), str(key), message, steps, shown, field, cause))

    def creation_step(self, manifest: Object | None = None) -> str:
        patch = merge_patch(self.sample.manifest, manifest or self.sample.manifest)
        return f"Create {self.sample} ({self.sample.place})" + (f" with {compact(patch)}" if patch else "")


async def repeated(experiment: Callable[[], Awaitable[_Result]]) -> _Result | None:
    """Runs an experiment until its copy answers. None if none does, which leaves its probe unfinished."""
    for _ in range(ATTEMPTS):
        with suppress(Unanswered):
            return await experiment()
    return None


def kubectl(verb: str, key: Key, *arguments: str) -> str:
    """A command for a person to run."""
    where = ("-n", key.namespace) if key.namespace else ()
    return f"kubectl {verb} {shlex.join([f'{key.kind.lower()}/{key.name}', *where, *arguments])}"


def _is_unanswered(error: ApiError) -> bool:
    """A webhook may deny a request with any code, and that is an answer."""
    return error.transient and "denied the request" not in error.message


class Copy:
    def __init__(self, lab: Lab, mark: str, manifest: Object) -> None:
        self.manifest = manifest
        self.record: Record = lab.observer.records[mark]
        self._lab, self._mark, self._client = lab, mark, lab.client
        self._made: list[Object] = []
        self._stored: Object = {}  # the resource, as the server last answered
        self._nudges = count(1)
        self.is_taken_over = False
        """Set by whoever goes on watching it after `Lab.copy` has ended, and then removes it."""
        self.refusal = ""
        """Why the server refused the last edit."""
        self._home = original = self.key = key_of(manifest)
        self.renames: dict[str, str] = {}
        """From the copy's own names to the sample's."""
        if lab.layout is Layout.NAMESPACES:
            self.key, self.renames = original._replace(namespace=mark), {mark: original.namespace}
        elif lab.layout is Layout.NAMES:
            self.key = original._replace(name=f"{original.name}-{mark}")
            self.renames = {self.key.name: original.name}

    def children(self) -> list[Object]:
        return self._lab.observer.children(self.record)

    def child(self, key: Key) -> Object | None:
        """The live child that has this key in snapshots."""
        live = (child for child in self.children() if not is_terminating(child))
        return next((child for child in live if self.key_of(child) == key), None)

    def key_of(self, child: Object) -> Key:
        return self._lab.noise.general(child_key(child, self.renames))

    def general(self, key: Key) -> Key:
        """The key of one of its objects, as reports give it."""
        return self._lab.noise.general(Key(*renamed(list(key), self.renames)))

    def snapshot(self) -> Snapshot:
        return snapshot_of(
            self.children(),
            self.renames,
            status=dig(self.record.objects.get(self.key), "status"),
            warnings=self.record.warnings,
            refused=bool(self.record.refused),
            reasons=self.record.reasons,
        )

    def is_whole(self) -> bool:
        """Whether it has as many children of each kind as the sample gets."""
        return self._lab.baseline.kinds() <= self.snapshot().kinds()

    async def create(self) -> None:
        if self._mark == UNMARKED:
            self._lab.observer.disregard_unmarked()
        self.record.foreign |= self._lab.foreign
        if self.key.namespace != self._home.namespace:
            await self._create_namespace()
        await self._create_resource()

    async def create_beside(self, key: Key) -> "Copy":
        """A second resource. Its children are recorded with this one's, and it is removed with this one."""
        second = Copy(self._lab, self._mark, self._lab.sample.manifest)
        second.key, second._made = key, self._made
        if key.namespace != self.key.namespace:
            await second._create_namespace()
        await second._create_resource()
        return second

    async def _create_namespace(self) -> None:
        lab, namespace = self._lab, self.key.namespace
        at_home = [key for key in lab.foreign if key.namespace == self._home.namespace]
        self.record.foreign |= {key._replace(namespace=namespace) for key in at_home}
        await self._lab.create(NAMESPACES, {"metadata": {"name": namespace, "labels": lab.namespace_labels}})
        for each in lab.neighbours:
            await self._create_at(each, {"namespace": namespace})

    async def arrive(self) -> None:
        """Waits until a new resource has its children, or the operator has said why not."""
        lab = self._lab
        if self.manifest == lab.sample.manifest:  # the operator is known to serve this one
            if not lab.is_parallel and not await self.until(self.children, lab.longest_silence):
                raise lab.control.hung()
            lab.arriving += 1
            try:
                if not await self.eventually(self.is_whole, lab.patience) and not self.children():
                    raise Unanswered
            finally:
                lab.arriving -= 1
        else:  # one worker of several may have a long queue
            await self.until(lambda: self.record.attempted or self.is_objected_to(), lab.patience / 2)
        await self.settle()
        if not self.is_whole() and not self.is_objected_to():
            # Children are missing, and nothing says why. Perhaps they are only late.
            await self.eventually(
                lambda: self.is_whole() or self.is_objected_to(), 2 * lab.observer.quiet_seconds
            )
            await self.settle()

    async def wait_for_kinds(self, twin: Snapshot) -> None:
        """Gives the operator time to make as many children as it made for a resource like this one."""

        def has_them() -> bool:
            return twin.kinds() <= self.snapshot().kinds()

        if not has_them():
            await self.eventually(has_them, self._lab.patience)
            await self.settle()

    def is_objected_to(self) -> bool:
        """Whether the operator or the server has complained of something that it does not for the sample."""
        ours, usual = self.snapshot(), self._lab.baseline
        return bool(ours.complaints - usual.complaints) or (ours.refused and not usual.refused)

    async def _create_resource(self) -> None:
        self.record.begin()
        self.record.asked = None if self.children() else time.monotonic()
        if self.record.asked and self.manifest == self._lab.sample.manifest:
            self._lab.control.note_question()
        await self._create_at(self.manifest, {"name": self.key.name, "namespace": self.key.namespace})
        self._stored = self._made[-1]

    async def edit(self, manifest: Object, done: Callable[[Snapshot], bool] | None = None) -> bool:
        """Edits the resource, and waits for the operator. False if the server refuses the edit."""
        self.record.begin()
        if not await self.send_edit(manifest):
            return False
        await self.settle(done and (lambda: bool(self.record.writes) and done(self.snapshot())))
        return True

    async def send_edit(self, manifest: Object) -> bool:
        try:
            await self._patch(merge_patch(self.manifest, manifest, self._stored))
        except ApiError as error:
            self.refusal = error.message
            return False
        self.manifest = manifest
        return True

    async def nudge(self) -> None:
        with suppress(ApiError):  # a webhook may forbid any edit
            await self._patch({"metadata": {"annotations": {NUDGE: str(next(self._nudges))}}})

    async def replace(self, manifest: Object) -> None:
        """`kubectl delete --cascade=orphan`, and then a new resource, whose generations start again."""
        old = self.record.objects[self.key]
        self.record.begin()
        await delete(self._client, old, propagation="Orphan")
        await self.settle()
        # The garbage collector's work. It learns of a new definition only every 30 s.
        for child in self.children():
            owners = child["metadata"].get("ownerReferences", [])
            if (others := [each for each in owners if each["uid"] != old["metadata"]["uid"]]) != owners:
                key, patch = key_of(child), {"metadata": {"ownerReferences": others}}
                with suppress(ApiError):
                    await self._client.patch(self._lab.observer.resource_of(key), *key[2:], patch)
        await delete(self._client, old, force=True)
        self.manifest = manifest
        await self._create_resource()
        await self.settle()

    async def settle(self, done: Callable[[], bool] | None = None) -> None:
        """Waits until the operator is done with this copy. With `done`, no silence is needed to tell."""
        lab, started, seen = self._lab, time.monotonic(), None
        while not (lab.observer.is_quiet(self.record) and lab.control.has_passed(self.record.active)):
            if done and self._state != seen and done():
                return
            is_overdue = time.monotonic() - started > lab.longest_settling
            if is_overdue and (not lab.is_parallel or lab.control.has_passed(started)):
                return
            seen = self._state
            await asyncio.sleep(POLL)

    @property
    def _state(self) -> tuple[int, int, int, int]:
        """Changes whenever there is something new to look at."""
        record = self.record
        return len(record.revisions), record.repeats.total(), len(record.objects), len(record.warnings)

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether something about the copy comes true in time."""
        deadline, seen = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            if self._state != seen and condition():
                return True
            seen = self._state
            await asyncio.sleep(POLL)
        return bool(condition())

    async def eventually(self, condition: Callable[[], object], seconds: float) -> bool:
        """Like `until`, but the answer is no only once the operator has got round to this copy."""
        if await self.until(condition, seconds):
            return True
        if self._lab.is_parallel:
            await self._lab.control.catch_up()
        await self.settle(lambda: bool(condition()))
        return bool(condition())

    async def remove(self) -> None:
        # No later copy minds what a finalizer would have cleaned up, and the operator has enough to do.
        for obj in reversed(self._made):
            await delete(self._client, obj, force=self._mark != UNMARKED)
        if self._mark == UNMARKED:
            made = {key_of(obj) for obj in self._made}
            await self._clear(lambda: [obj for key, obj in self.record.objects.items() if key in made])
            await self._clear(self.children)
            await self._lab.observer.settle(self._lab.longest_settling)

    async def _clear(self, remaining: Callable[[], list[Object]]) -> None:
        """The next copy has the same name, so nothing of this one may stay."""
        await asyncio.gather(*(delete(self._client, obj) for obj in remaining()))
        if not await self.until(lambda: not remaining(), _FINALIZER_SECONDS):
            for obj in remaining():
                self._lab.coverage.note(
                    f"{key_of(obj)} was not gone {_FINALIZER_SECONDS} s after its deletion."
                )
                await delete(self._client, obj, force=True)
            await self.until(lambda: not remaining(), _FINALIZER_SECONDS)

    async def _create_at(self, manifest: Object, place: dict[str, str]) -> None:
        resource = await self._client.resource(manifest["apiVersion"], manifest["kind"])
        self._made.append(
            await self._lab.create(resource, manifest | {"metadata": manifest["metadata"] | place})
        )
        self.record.active = time.monotonic()

    async def _patch(self, patch: Object) -> None:
        self._lab.observer.touch()
        self._stored = await self._lab.send(
            lambda: self._client.patch(self._lab.resource, *self.key[2:], patch)
        )
        self.record.active = time.monotonic()


async def delete(
    client: Client, obj: Object, *, force: bool = False, propagation: str = "Background"
) -> None:
    """Deletes an object however it has changed since. With `force`, its finalizers do not hold it."""
    key, resource = key_of(obj), await client.resource(obj["apiVersion"], obj["kind"])
    for _ in range(_DELETE_ATTEMPTS):
        try:
            if (live := await client.get(resource, key.namespace, key.name)) and not is_terminating(live):
                await client.delete(resource, live, propagation=propagation)
            if live and force and live["metadata"].get("finalizers"):
                await client.patch(resource, key.namespace, key.name, {"metadata": {"finalizers": None}})
        except ApiError as error:
            if error.status == 409:  # an operator in a loop writes in between
                continue
        return
