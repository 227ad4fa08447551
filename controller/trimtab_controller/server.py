"""The controller as a program: probes and metrics always, and the work while it holds its shard's Lease."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import NoReturn

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from trimtab import logs
from trimtab.errors import InvalidInput
from trimtab.kube import RENDERS, ApiError, Client, LeaseLost, connect, digest_key, lead, retrying
from trimtab.kube.definitions import wait_for_definitions
from trimtab_controller import metrics
from trimtab_controller.following.reconcile import reconcile_release
from trimtab_controller.live import LiveCluster
from trimtab_controller.news import announce
from trimtab_controller.pacing import AFTER_FAILURE
from trimtab_controller.reconcile import reconcile
from trimtab_controller.settings import Settings
from trimtab_controller.store import Store

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 1
# At Python's own 700, the collector walks every cached object again and again while Renders arrive.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def run(settings: Settings, listener: socket.socket) -> None:
    """Runs until SIGINT or SIGTERM."""
    import uvloop  # not on Windows, where the rest of the command line still works

    logs.configure(settings.log_level)
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    uvloop.run(_Program(settings).run(listener))


class _Program:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ready = False
        self._store: Store | None = None

    async def run(self, listener: socket.socket) -> None:
        async with connect(self._settings.kubeconfig) as client, self._serving(listener):
            work = asyncio.create_task(self._stand_for_election(client))
            for stop in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(stop, work.cancel)
            with suppress(asyncio.CancelledError):
                await work

    async def _stand_for_election(self, client: Client) -> NoReturn:
        settings = self._settings
        key = await self._prepare(client)
        while True:
            self._ready = True  # a standby is ready too, or its Deployment could never finish a rollout
            try:
                await lead(client, settings.namespace, settings.lease, lambda: self._lead(client, key))
            except LeaseLost as error:
                logger.warning("stopped writing: %s", error)

    async def _prepare(self, client: Client) -> bytes:
        async def first_contact() -> bytes:
            await wait_for_definitions(client)  # unready, so an upgrade leaves the earlier controller at work
            async for _ in client.list(RENDERS, selector=self._settings.selector, metadata_only=True):
                break
            return await digest_key(client, self._settings.namespace)

        try:
            hint = "`trimtab doctor` checks the installation."
            return await retrying(first_contact, when=lambda error: error.status != 400, hint=hint)
        except ApiError as error:
            raise InvalidInput(f"--selector is refused: {error.message}. Write it as for kubectl.") from None

    async def _lead(self, client: Client, key: bytes) -> None:
        """Each term starts from nothing: another leader may have worked in between."""
        self._ready = False
        metrics.LEADER.set(1)
        try:
            async with asyncio.TaskGroup() as tasks:
                store = self._store = Store(client, self._settings, key, tasks)
                await store.start()
                self._ready = True
                for _ in range(self._settings.workers):
                    tasks.create_task(_work(store, tasks))
        finally:
            metrics.LEADER.set(0)
            ended, self._store = self._store, None
            if ended is not None:
                await ended.recorder.flush()

    @asynccontextmanager
    async def _serving(self, listener: socket.socket) -> AsyncIterator[None]:
        app = web.Application()
        app.add_routes(
            [
                web.get("/healthz", self._healthz),
                web.get("/readyz", self._readyz),
                web.get("/metrics", self._metrics),
            ]
        )
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield
        finally:
            await runner.cleanup()

    async def _healthz(self, request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def _readyz(self, request: web.Request) -> web.Response:
        return web.Response(text="ok") if self._ready else web.Response(status=503, text="starting")

    async def _metrics(self, request: web.Request) -> web.Response:
        store = self._store
        states = [*store.renders.values()] if store else []
        metrics.QUEUE_DEPTH.set(len(store.queue) if store else 0)
        metrics.describe_renders(states, datetime.now(UTC))
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _work(store: Store, tasks: asyncio.TaskGroup) -> NoReturn:
    """A turn that hangs gives its worker back. It still counts against its own namespace."""
    while True:
        turn = tasks.create_task(_turn(store, await store.queue.take()))
        await asyncio.wait([turn], timeout=_PATIENCE_SECONDS)


async def _turn(store: Store, name: str) -> None:
    again_in = None
    if state := store.renders.get(name):
        try:
            with metrics.PASSES.time():
                now = datetime.now(UTC)
                if state.latest.helm_release:
                    again_in = await reconcile_release(store, state, now)
                else:
                    again_in = await reconcile(LiveCluster(store, state), state, store.setup, now)
        except Exception:
            metrics.ERRORS.inc()
            logger.exception("a turn failed", extra={"render": name})
            again_in = AFTER_FAILURE.longest
        announce(store.recorder, state)
        if store.renders.get(name) is not state:  # it went while a step was still following its child
            store.watches.unfollow(name, *state.children)
        elif state.scopes:
            store.learn_scopes(state)
    store.queue.done(name, again_in)
