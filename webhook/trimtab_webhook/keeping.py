"""The loop by which the webhook keeps the few objects that it needs in order.

Every replica runs it, with no leader. Each write is on the resourceVersion that was read, so where replicas race,
one wins and the others read its result.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import NoReturn

from trimtab.kube import Cache, Client, Resource

_PAUSE_SECONDS = 0.2


async def keep(
    converge: Callable[[], Awaitable[None]],
    client: Client,
    watched: Iterable[tuple[Resource, str, str]],
    *,
    is_due: Callable[[], bool] = lambda: False,
    every: float | None = None,
    wake: asyncio.Event | None = None,
) -> NoReturn:
    """Calls `converge` whenever a watched object changes. Each is given as resource, namespace and name.

    It is also called when `wake` is set, and when `is_due`, which is asked `every` so many seconds.
    """
    changed = wake or asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        for resource, namespace, name in watched:
            watch = Cache(
                client,
                resource,
                namespace=namespace,
                field_selector=f"metadata.name={name}",
                metadata_only=True,
                on_change=lambda old, new: changed.set(),
            )
            tasks.create_task(watch.run())
        changed.set()  # an object may have been deleted before its watch began
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(every):
                    await changed.wait()
            if changed.is_set() or is_due():
                changed.clear()
                await converge()
                await asyncio.sleep(_PAUSE_SECONDS)  # so that nobody can make it send requests without end
