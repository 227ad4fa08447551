"""Watches config and workloads, and sends a stale workload through admission.

The restarter decides only when. Its patch is empty: admission reads the config afresh and writes the digest,
so a nudge that is late, repeated or wrong restarts nothing.
"""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import NoReturn

from prometheus_client import Counter

from trimtab import kube
from trimtab.admission.config import (
    Digests,
    Freshness,
    digest_name,
    fingerprint,
    freshness,
    trim_workload,
    watched_config,
)
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.kube import ApiError, Cache, Client, LeaseLost, Recorder, lead
from trimtab.names import RESTARTER
from trimtab_webhook.restarter.schedule import Nudge, Schedule

logger = logging.getLogger(__name__)

_CONFIG = (kube.CONFIG_MAPS, kube.SECRETS)
_WORKLOADS = (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS, kube.CRON_JOBS)
_TICK_SECONDS = 0.25
_FAILURES_BEFORE_WARNING = 4

_RESTARTS = Counter("trimtab_config_restarts", "Attempts to restart a workload for its config.", ["result"])
_STAMPED, _FAILED = _RESTARTS.labels("restarted"), _RESTARTS.labels("failed")


class Restarter:
    def __init__(self, client: Client, namespace: str, key: bytes, recorder: Recorder) -> None:
        self._client = client.writing_as(RESTARTER)
        self._namespace = namespace
        self._key = key
        self._recorder = recorder

    async def run(self) -> NoReturn:
        """One replica does the work, and only that one holds the caches."""
        while True:
            try:
                await lead(self._client, self._namespace, RESTARTER, self._work)
            except LeaseLost as error:
                logger.warning("%s; standing by", error)

    async def _work(self) -> None:
        await _Term(self._client, self._key, self._recorder).run()


class _Term:
    """One spell as leader. It needs no memory: the digests on the workloads say what is stale."""

    def __init__(self, client: Client, key: bytes, recorder: Recorder) -> None:
        self._client = client
        self._key = key
        self._recorder = recorder
        digests_only = partial(fingerprint, key=key)
        self._caches = {
            **{it.kind: Cache(client, it, keep=digests_only, on_change=self._on_config) for it in _CONFIG},
            **{
                it.kind: Cache(client, it, keep=trim_workload, on_change=self._on_workload)
                for it in _WORKLOADS
            },
        }
        self._users: defaultdict[Key, set[Key]] = defaultdict(set)  # of each config, the workloads
        self._to_check: defaultdict[Key, set[Key]] = defaultdict(set)  # of each workload, its changed config
        self._wake = asyncio.Event()
        self._schedule = Schedule()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for cache in self._caches.values():
                tasks.create_task(cache.run())
            # Config that has not been listed yet would look deleted.
            for cache in self._caches.values():
                await cache.synced.wait()
            for causes in self._to_check.values():
                causes.clear()  # being listed is no change
            while True:
                self._wake.clear()
                self._check()
                if nudge := self._schedule.take(time.monotonic()):
                    await self._send(nudge)
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TICK_SECONDS if self._schedule else None):
                        await self._wake.wait()

    def _on_config(self, old: Object | None, new: Object | None) -> None:
        if dig(old, "digests") != dig(new, "digests"):
            config = key_of(new or old or {})
            for workload in self._users.get(config, ()):
                self._to_check[workload].add(config)
                self._wake.set()

    def _on_workload(self, old: Object | None, new: Object | None) -> None:
        workload = key_of(new or old or {})
        before, after = (set(watched_config(it)) if it else set() for it in (old, new))
        for config in after - before:
            self._users[config].add(workload)
        for config in before - after:
            self._users[config].remove(workload)
            if not self._users[config]:
                del self._users[config]
        if before or after:
            self._to_check.setdefault(workload, set())
            self._wake.set()

    def _check(self) -> None:
        to_check, self._to_check = self._to_check, defaultdict(set)
        for key, causes in to_check.items():
            workload = self._lookup(key)
            state = freshness(workload, self._lookup, self._key) if workload else Freshness.FRESH
            if state is Freshness.FRESH:
                self._schedule.drop(key)
            else:
                self._schedule.want(key, time.monotonic(), restarts=state is Freshness.CHANGED, causes=causes)

    def _lookup(self, key: Key) -> Object | None:
        return self._caches[key.kind].get(key.namespace, key.name)

    async def _send(self, nudge: Nudge) -> None:
        key = nudge.workload
        cache, workload = self._caches[key.kind], self._lookup(key) or {}
        try:
            answer = await self._client.patch(cache.resource, key.namespace, key.name, {})
        except ApiError as error:
            self._fail(nudge, workload, f"the patch failed ({error})")
            return
        cache.put(answer)
        before, after = (Digests.of(it, digest_name(it)) for it in (workload, answer))
        if after.stamp != before.stamp:
            self._schedule.restarted(key, time.monotonic())
            self._report_restart(nudge, answer)
        elif after != before:
            self._schedule.drop(key)
        else:
            remedy = "Check that the webhook is up and that this namespace is not exempt from it"
            self._fail(nudge, workload, f"admission did not stamp it. {remedy}")
        self._to_check.setdefault(key, set())  # the config may have changed again meanwhile

    def _report_restart(self, nudge: Nudge, workload: Object) -> None:
        config = name_fields(sorted(nudge.causes)) or "Its config"
        message = f"{config} changed: stamped the pod template with a new digest."
        _STAMPED.inc()
        logger.info("%s: %s", nudge.workload, message, extra={"namespace": nudge.workload.namespace})
        self._recorder.record(workload, "ConfigChanged", message)

    def _fail(self, nudge: Nudge, workload: Object, cause: str) -> None:
        self._schedule.failed(nudge, time.monotonic())
        _FAILED.inc()
        if nudge.failures == _FAILURES_BEFORE_WARNING:
            message = f"Cannot follow its config: {cause}. Trimtab keeps trying."
            logger.warning("%s: %s", nudge.workload, message, extra={"namespace": nudge.workload.namespace})
            self._recorder.record(workload, "ConfigNotFollowed", message, warning=True)
