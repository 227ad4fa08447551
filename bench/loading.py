"""Sending many objects, and timing until a watch has seen them all ready."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import uvloop

from bench import clusters
from trimtab.fields.objects import Object, dig
from trimtab.kinds.health import health
from trimtab.kube import RENDERS, Cache, Client, Resource, connect
from trimtab.names import State
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.cluster import Sandbox
from trimtab_cli.sandbox.control_plane import ControlPlane

_Item = TypeVar("_Item")

SENDERS = 8


@dataclass
class Load:
    ready: float
    """Seconds until all were ready."""
    cpu: dict[str, float]
    """By process, until the last Event was written as well."""
    writes: Counter[str] = field(default_factory=Counter)
    """By resource, as the audit log has them."""


async def send_all(items: Iterable[_Item], send: Callable[[_Item], Awaitable[object]]) -> None:
    pending = iter(items)

    async def sender() -> None:
        for item in pending:
            await send(item)

    await asyncio.gather(*(sender() for _ in range(SENDERS)))


@asynccontextmanager
async def watching(client: Client, resource: Resource, seen: Callable[[Object], None]) -> AsyncIterator[None]:
    def keep(obj: Object) -> Object:
        seen(obj)
        return {}  # the harness shares the cores with what it measures, so it stores nothing

    cache = Cache(client, resource, keep=keep)
    task = asyncio.create_task(cache.run())
    try:
        await cache.synced.wait()
        yield
    finally:
        task.cancel()


@asynccontextmanager
async def until_ready(client: Client, resource: Resource, objects: Sequence[Object]) -> AsyncIterator[None]:
    """Ends once all these objects are ready."""
    waiting, done = set(map(_place, objects)), asyncio.Event()

    def seen(obj: Object) -> None:
        if _is_ready(obj):
            waiting.discard(_place(obj))
            if not waiting:
                done.set()

    async with watching(client, resource, seen), asyncio.timeout(_patience(objects)):
        yield
        await done.wait()


def time_load(
    plane: ControlPlane,
    resource: Resource,
    objects: Sequence[Object],
    send: Callable[[Client], Awaitable[object]] | None = None,
    *,
    trailing: Mapping[str, int] | None = None,
) -> Load:
    """From the first write until `objects` are ready. Unless `send` sees to it, they are simply created."""

    async def run() -> Load:
        requests = Requests(plane.audit_log)
        async with connect(plane.kubeconfig, field_manager="bench") as client:
            async with until_ready(client, resource, objects):
                before, own, started = clusters.cpu_by_process(plane), time.process_time(), time.monotonic()
                await (send(client) if send else send_all(objects, partial(client.create, resource)))
            ready = time.monotonic() - started
        own = time.process_time() - own
        while missing := Counter(trailing) - (writes := Counter(each.resource for each in requests.writes())):
            await asyncio.sleep(ready / 200)
            if time.monotonic() - started > ready + _patience(objects):
                raise TimeoutError(f"still not written: {dict(missing)}")
        cpu = {name: used - before[name] for name, used in clusters.cpu_by_process(plane).items()}
        return Load(ready, cpu | {"client": own}, writes)

    return uvloop.run(run())


def load_renders(sandbox: Sandbox, renders: Sequence[Object]) -> Load:
    return time_load(
        sandbox.plane, RENDERS, renders, trailing=dict.fromkeys(("events", "renderrevisions"), len(renders))
    )


def _patience(objects: Sequence[Object]) -> float:
    return 60 + len(objects) / 2


def _place(obj: Object) -> tuple[str, str]:
    return obj["metadata"]["namespace"], obj["metadata"]["name"]


def _is_ready(obj: Object) -> bool:
    if obj["kind"] == "Deployment":
        return health(obj)[0] is State.READY
    conditions = dig(obj, "status", "conditions") or ()
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
