"""The webhook program: what runs, in which order it starts, and how it stops."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from trimtab import names
from trimtab.admission import Context, WorkloadDefaults
from trimtab.kinds.stamps import RESTART_STAMPS, StampTable
from trimtab_webhook.app import Unready, cluster_app, offline_app
from trimtab_webhook.garbage import read_render
from trimtab_webhook.reviewer import NoCluster, Surroundings
from trimtab_webhook.warn import read_followers, read_holder, read_parent

logger = logging.getLogger(__name__)

# The API server keeps an idle connection for 90 s. If we closed it first, a write could meet the close.
_KEEP_ALIVE_SECONDS = 120
# Parsing one review passes Python's own 700, and all of it is freed without the collector's help.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    listen: Callable[[], socket.socket]
    """Opens the port. Not before there is something to answer with: a refusal is quicker than a wait."""
    kubeconfig: Path | None = None
    namespace: str = names.DEFAULT_NAMESPACE
    offline: bool = False
    defaults: Sequence[WorkloadDefaults] = ()
    tls_dir: Path | None = None
    restart_on_change: bool = True
    replace_pods: bool = True
    observe: bool = False
    stamps: StampTable = RESTART_STAMPS
    excluded_namespaces: Sequence[str] = ()
    drain_seconds: int = 0

    def context(self) -> Context:
        return Context(
            defaults=self.defaults,
            own_namespace=self.namespace,
            excluded_namespaces=frozenset(self.excluded_namespaces),
            stamps=self.stamps,
            observes=self.observe,
            replaces_pods=self.replace_pods and not self.offline,
        )


def run(settings: Settings) -> None:
    """Serves until SIGTERM or SIGINT."""
    factory = uvicorn.Config("", loop="auto", log_config=None).get_loop_factory()
    with asyncio.Runner(loop_factory=factory) as runner, contextlib.suppress(asyncio.CancelledError):
        runner.run(_run_offline(settings) if settings.offline else _run_in_cluster(settings))


async def _run_offline(settings: Settings) -> None:
    await _serve(settings, NoCluster(settings.context()), offline_app)


async def _run_in_cluster(settings: Settings) -> None:
    # Here, so that --offline starts without the cluster client.
    from trimtab import kube
    from trimtab_webhook import certificates
    from trimtab_webhook.crd_policy import keep_crd_policy
    from trimtab_webhook.giving_way import GivingWay
    from trimtab_webhook.lookups import ClusterLookups
    from trimtab_webhook.radar import Radar
    from trimtab_webhook.restarter.leader import run_restarter
    from trimtab_webhook.secret_paths import SecretPaths

    _on_signal(_current_task().cancel)
    async with kube.connect(settings.kubeconfig) as client:
        key = await kube.retrying(lambda: kube.digest_key(client, settings.namespace))
        tls = await (
            certificates.mounted(settings.tls_dir)
            if settings.tls_dir
            else certificates.issued(client, settings.namespace)
        )
        paths = SecretPaths(client, settings.namespace)
        await paths.converge()
        context = replace(settings.context(), key=key)
        recorder = kube.Recorder(client, "trimtab-webhook")
        lookups = ClusterLookups(
            client, context, GivingWay(client, recorder), reads_workloads=settings.restart_on_change
        )
        radar = Radar(recorder)
        jobs = [tls.run(), paths.run(), keep_crd_policy(client), recorder.run(), radar.run()]
        jobs += (cache.run() for cache in lookups.caches)
        if settings.restart_on_change or settings.replace_pods:
            jobs.append(run_restarter(client, context, recorder, follows_config=settings.restart_on_change))

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            app = partial(
                cluster_app,
                answers=paths.answers,
                observe=radar.observe,
                read_parent=partial(read_parent, client),
                read_followers=partial(read_followers, client),
                read_holder=partial(read_holder, client),
                read_render=partial(read_render, client),
            )
            await _serve(settings, lookups, app, tls=tls.context)
            for task in tasks:
                task.cancel()


async def _serve(
    settings: Settings,
    surroundings: Surroundings,
    app: Callable[[Surroundings, Unready], ASGIApp],
    *,
    tls: ssl.SSLContext | None = None,
) -> None:
    def unready() -> str | None:
        return "shutting down" if server.should_exit else surroundings.unready()

    config = uvicorn.Config(
        app(surroundings, unready),
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.WARNING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=10,
        ssl_context_factory=(lambda config, default: tls) if tls else None,
    )
    server = _Server(config)
    _on_signal(server.stop)
    with settings.listen() as listener:
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if ":" in host else host
        logger.info("listening on %s://%s:%d", "https" if tls else "http", address, port)
        gc.freeze()  # what exists now lives for ever: the collector need not walk it during a review
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        await server.serve([listener])


class _Server(uvicorn.Server):
    """uvicorn raises a signal again once it has stopped, which would end us before the Lease is released."""

    def capture_signals(self) -> contextlib.nullcontext[None]:  # type: ignore[override]
        return contextlib.nullcontext()

    def stop(self) -> None:
        self.force_exit = self.should_exit  # a second signal means now
        self.should_exit = True


def _on_signal(handler: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, handler)


def _current_task() -> asyncio.Task[object]:
    task = asyncio.current_task()
    assert task is not None
    return task
