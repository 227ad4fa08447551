"""Copies of a sample. Every probe works on copies of its own, and so starts from a clean state."""

import asyncio
import shlex
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from trimtab.fields.changes import Change
from trimtab.fields.objects import Key, Object, dig, is_terminating, key_of
from trimtab.kube import NAMESPACES, ApiError, Client, Resource
from trimtab_cli.check.edits import compact, merge_patch
from trimtab_cli.check.files import Sample, secret_values
from trimtab_cli.check.findings import Coverage, Finding, Options, Probe
from trimtab_cli.check.observer import LONGEST_SETTLING, UNMARKED, Observer, Record, new_mark
from trimtab_cli.check.snapshot import Noise, Snapshot, child_key, renamed, snapshot_of
from trimtab_cli.diff.masking import HIDDEN, Mask

_POLL = 0.1
_DELETE_ATTEMPTS = 200
_FINALIZER_SECONDS = 10
_CLOSING_SECONDS = 3  # between the end of a wait and its finding
_SHORTEST_GENERATED_SECRET = 16  # a Secret that an operator makes also holds words like "admin"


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
    layout: Layout = Layout.IN_TURN
    baseline: Snapshot = field(default_factory=lambda: Snapshot({}))
    """The children of the sample as it is."""
    noise: Noise = field(default_factory=Noise)
    loops_at_rest: bool = False
    """Whether the sample as it is makes the operator loop, so that no field is to blame for that."""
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
        if self.options.patience is not None:
            return max(self.options.patience, self.observer.quiet_seconds)
        share = self.options.budget / (5 if self.is_parallel else 15)
        quiet = self.observer.quiet_seconds
        in_time = self.time_left - 2 * quiet - _CLOSING_SECONDS
        return max(min(share, in_time, 120), min(share, 5), 3 * quiet)

    @asynccontextmanager
    async def copy(self, manifest: Object | None = None) -> AsyncIterator["Copy"]:
        """A new resource, once the operator is done with it. Raises `ApiError` if the server refuses it."""
        turn: AbstractAsyncContextManager[Any] = nullcontext() if self.is_parallel else self._turn
        async with turn:
            copy = Copy(self, new_mark() if self.is_parallel else UNMARKED, manifest or self.sample.manifest)
            await copy.create()
            if manifest is None:
                await copy.until(lambda: self.baseline.kinds() <= copy.snapshot().kinds(), self.patience)
            await copy.settle()
            snapshot = copy.snapshot()
            if self.baseline.kinds() - snapshot.kinds() and snapshot.complaints <= self.baseline.complaints:
                # Children are missing, and nothing says why. Perhaps they are only late.
                await copy.rest(3 * self.observer.quiet_seconds)
                await copy.settle()
            yield copy
            await copy.remove()

    async def is_valid(self, manifest: Object) -> bool:
        try:
            await self.client.create(self.resource, manifest, dry_run=True)
        except ApiError as error:
            return error.status == 409  # only a valid one gets as far as finding its name taken
        return True

    def report(
        self,
        probe: Probe,
        key: Key,
        message: str,
        steps: Sequence[str],
        changes: Sequence[Change] = (),
        field: str = "",
    ) -> None:
        hidden = dict.fromkeys(sorted(self.secrets, key=len, reverse=True), HIDDEN)
        mask = Mask({"kind": key.kind}, self.noise.keyed(self.baseline).get(key))
        shown = [Change(each.path, *renamed(list(mask.visible(each)), hidden)) for each in changes]
        self.on_finding(Finding(probe, str(self.sample), str(key), message, steps, shown, field))

    def creation_step(self, manifest: Object | None = None) -> str:
        patch = merge_patch(self.sample.manifest, manifest or self.sample.manifest)
        return f"Create {self.sample} ({self.sample.place})" + (f" with {compact(patch)}" if patch else "")


def kubectl(verb: str, key: Key, *arguments: str) -> str:
    """A command for a person to run."""
    where = ("-n", key.namespace) if key.namespace else ()
    return f"kubectl {verb} {shlex.join([f'{key.kind.lower()}/{key.name}', *where, *arguments])}"


class Copy:
    def __init__(self, lab: Lab, mark: str, manifest: Object) -> None:
        self.manifest = manifest
        self.record: Record = lab.observer.records[mark]
        self._lab, self._mark, self._client = lab, mark, lab.client
        self._made: list[Object] = []
        self.refusal = ""
        """Why the server refused the last edit."""
        original = self.key = key_of(manifest)
        self.renames: dict[str, str] = {}
        if lab.layout is Layout.NAMESPACES:
            self.key, self.renames = original._replace(namespace=mark), {mark: original.namespace}
        elif lab.layout is Layout.NAMES:
            self.key = original._replace(name=f"{original.name}-{mark}")
            self.renames = {self.key.name: original.name}

    def children(self) -> list[Object]:
        return self._lab.observer.children(self._mark)

    def child(self, key: Key) -> Object | None:
        """The live child that has this key in snapshots."""
        live = (child for child in self.children() if not is_terminating(child))
        return next((child for child in live if self.key_of(child) == key), None)

    def key_of(self, child: Object) -> Key:
        return self._lab.noise.general(child_key(child, self.renames))

    def snapshot(self) -> Snapshot:
        children = self.children()
        for child in children:
            generated = secret_values(child)
            self._lab.secrets |= {value for value in generated if len(value) >= _SHORTEST_GENERATED_SECRET}
        return snapshot_of(
            children,
            self.renames,
            status=dig(self.record.objects.get(self.key), "status"),
            warnings=self.record.warnings,
            refused=bool(self.record.refused),
            reasons=self.record.reasons,
        )

    async def create(self) -> None:
        if self._lab.layout is Layout.NAMESPACES:
            metadata = {"name": self._mark, "labels": self._lab.namespace_labels}
            await self._client.create(NAMESPACES, {"metadata": metadata})
            for each in self._lab.neighbours:
                await self._create(each, {"namespace": self._mark})
        elif self._lab.layout is Layout.IN_TURN:
            self._lab.observer.disregard_unmarked()
        await self._create_resource()

    async def _create_resource(self) -> None:
        self.record.begin()
        self.record.created = time.monotonic()
        await self._create(self.manifest, {"name": self.key.name, "namespace": self.key.namespace})
        await self._reaction(2 * self._lab.observer.quiet_seconds)

    async def edit(self, manifest: Object, done: Callable[[Snapshot], bool] | None = None) -> bool:
        """Edits the resource, and waits for the operator. False if the server refuses the edit."""
        self.record.begin()
        try:
            await self._patch(merge_patch(self.manifest, manifest))
        except ApiError as error:
            if error.transient:
                raise
            self.refusal = error.message
            return False
        self.manifest, self.record.active = manifest, time.monotonic()
        await self.settle(done and (lambda: bool(self.record.writes) and done(self.snapshot())))
        return True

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
        deadline, seen = time.monotonic() + LONGEST_SETTLING, None
        while not self._lab.observer.is_quiet(self.record) and time.monotonic() < deadline:
            if done and self._state != seen and done():
                return
            seen = self._state
            await asyncio.sleep(_POLL)

    @property
    def _state(self) -> tuple[int, int]:
        return len(self.record.revisions), self.record.writes.total()

    async def annotate(self, key: str, value: str) -> None:
        await self._patch({"metadata": {"annotations": {key: value}}})
        self.record.active = time.monotonic()

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether something about the copy comes true in time."""
        deadline, seen = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            if self._state != seen and condition():
                return True
            seen = self._state
            await asyncio.sleep(_POLL)
        if condition():
            return True
        await self.settle()  # the operator may be busy with other copies
        return bool(condition())

    async def rest(self, seconds: float) -> None:
        """Waits until nothing has happened to this copy for so long."""
        while (left := self.record.active + seconds - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)

    async def remove(self) -> None:
        # No later copy minds what a finalizer would have cleaned up, and the operator has enough to do.
        for obj in reversed(self._made):
            await delete(self._client, obj, force=self._lab.is_parallel)
        if not self._lab.is_parallel:
            await self._clear(lambda: [obj for key, obj in self.record.objects.items() if key == self.key])
            await self._clear(self.children)
            await self._lab.observer.settle()

    async def _clear(self, remaining: Callable[[], list[Object]]) -> None:
        """The next copy has the same name, so nothing of this one may stay."""
        for obj in remaining():
            await delete(self._client, obj)
        if not await self.until(lambda: not remaining(), _FINALIZER_SECONDS):
            for obj in remaining():
                self._lab.coverage.note(
                    f"{key_of(obj)} was not gone {_FINALIZER_SECONDS} s after its deletion."
                )
                await delete(self._client, obj, force=True)
            await self.until(lambda: not remaining(), _FINALIZER_SECONDS)

    async def _reaction(self, at_least: float) -> None:
        """Waits for the operator's first write. It may ignore the copy, or have others to go through first."""
        started = time.monotonic()
        while not self.record.writes:
            waited = time.monotonic() - started
            if waited > (max(at_least, self._lab.patience / 3) if self._lab.observer.is_busy else at_least):
                return
            await asyncio.sleep(_POLL)

    async def _create(self, manifest: Object, place: dict[str, str]) -> None:
        self._lab.observer.touch()
        resource = await self._client.resource(manifest["apiVersion"], manifest["kind"])
        body = manifest | {"metadata": manifest["metadata"] | place}
        started = time.monotonic()
        self._made.append(await self._client.create(resource, body))
        self._lab.observer.note_latency(time.monotonic() - started)

    async def _patch(self, patch: Object) -> None:
        self._lab.observer.touch()
        await self._client.patch(self._lab.resource, self.key.namespace, self.key.name, patch)


async def delete(
    client: Client, obj: Object, *, force: bool = False, propagation: str = "Background"
) -> None:
    """Deletes an object however it has changed since. With `force`, its finalizers do not hold it."""
    key, resource = key_of(obj), await client.resource(obj["apiVersion"], obj["kind"])
    for _ in range(_DELETE_ATTEMPTS):
        try:
            if (live := await client.get(resource, key.namespace, key.name)) and not is_terminating(live):
                await client.delete(resource, live, propagation=propagation)
            if live and force:
                await client.patch(resource, key.namespace, key.name, {"metadata": {"finalizers": None}})
        except ApiError as error:
            if error.status == 409:  # an operator in a loop writes in between
                continue
        return
