"""Recording releases, in the background so that no Render waits for it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, islice, repeat
from typing import NoReturn

from trimtab.kube import REVISIONS, ApiError, Client, retrying
from trimtab.render import history
from trimtab.render.model import Render
from trimtab_controller import metrics

logger = logging.getLogger(__name__)

_ATTEMPTS = 6
_AT_ONCE = 8
_FLUSH_SECONDS = 5
_TRICKLE_SECONDS = 0.5


class History:
    """A release that has been replaced may be wanted back at once. Any other can wait while `is_busy`."""

    def __init__(self, client: Client, length: int, is_busy: Callable[[], bool]) -> None:
        self._client, self._length, self._is_busy = client, length, is_busy
        self._ready: dict[str, Render] = {}
        self._ended: list[Render] = []
        self._wake = asyncio.Event()

    def became_ready(self, render: Render) -> None:
        self._ready[render.name] = render
        self._wake.set()

    def ended(self, render: Render) -> None:
        """Its release was replaced, or the Render is gone and its history must go too."""
        self._ended += filter(None, (self._ready.pop(render.name, None), render))
        self._wake.set()

    async def run(self) -> NoReturn:
        while True:
            await self._wake.wait()
            if not self._ended and self._is_busy():
                await asyncio.sleep(_TRICKLE_SECONDS)
            await self._write_next()

    async def flush(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                while self._wake.is_set():
                    await self._write_next()

    async def _write_next(self) -> None:
        ended = self._ended[:_AT_ONCE]
        batch = ended or [*islice(self._ready.values(), 1 if self._is_busy() else _AT_ONCE)]
        if not batch:
            self._wake.clear()
        earliest = {render.name: render for render in reversed(batch)}
        await asyncio.gather(*(self._record(render, bool(ended)) for render in earliest.values()))

    async def _record(self, render: Render, has_ended: bool) -> None:
        # A first release that has just become Ready has no history to read. If it has, the write conflicts.
        reads = chain([has_ended or render.version.generation > 1 or render.deleting], repeat(True))
        try:
            if render.deleting or (self._length and not render.reports_only):
                await retrying(lambda: self._write(render, next(reads)), when=_may_pass, attempts=_ATTEMPTS)
        except ApiError as error:
            logger.warning("could not record a release: %s", error, extra={"render": render.name})
        if has_ended:  # only now, so that `flush` finds what a cancelled `run` was writing
            self._ended.remove(render)
        elif self._ready.get(render.name) is render:
            del self._ready[render.name]

    async def _write(self, render: Render, reads: bool) -> None:
        listing = self._client.list(REVISIONS, render.owner.namespace, selector=history.selector_for(render))
        revisions, client = [each async for each in listing] if reads else [], self._client.for_metadata()
        write, delete = history.recording(render, revisions, self._length, datetime.now(UTC))
        metrics.WRITES.labels("history").inc(bool(write) + len(delete))
        if write:
            send = client.update if "resourceVersion" in write["metadata"] else client.create
            await send(REVISIONS, write)
        for revision in delete:
            await client.delete(REVISIONS, revision)


def _may_pass(error: ApiError) -> bool:
    return error.transient or (error.status in (404, 409) and bool(error.about))
