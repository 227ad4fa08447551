"""Watches config and workloads, and restarts a workload whose pods have stale config.

Most workloads carry their own digest. For those the restarter decides only when: its patch is empty, and admission
reads the config afresh and writes the digest, so a nudge that is late, repeated or wrong restarts nothing.

An operator's workload is not written at all. Its digest is in a record, and its pods are left to the replacer.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from functools import partial

from prometheus_client import Counter

from trimtab import kube, names
from trimtab.admission import Context, reach
from trimtab.admission.config import (
    Digests,
    Freshness,
    Scope,
    digest_name,
    fingerprint,
    scope_of,
    trim_workload,
    watched_config,
)
from trimtab.admission.loops import Loop, LoopType
from trimtab.admission.workloads import differs_beyond_stamps, template_of
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, annotations_of, dig, key_of
from trimtab.kube import ApiError, Cache, Client, Recorder
from trimtab_webhook.restarter.records import CONFIG, Restart, config_record, workload_of
from trimtab_webhook.restarter.schedule import Nudge, Schedule

logger = logging.getLogger(__name__)

_CONFIG = (kube.CONFIG_MAPS, kube.SECRETS)
_WORKLOADS = (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS, kube.CRON_JOBS)
_TICK_SECONDS = 0.25
_FAILURES_BEFORE_WARNING = 4

_RESTARTS = Counter("trimtab_config_restarts", "Attempts to restart a workload for its config.", ["result"])
_RESTARTED, _FAILED, _OBSERVED = (_RESTARTS.labels(result) for result in ("restarted", "failed", "observed"))


class Follower:
    """One spell as leader. It needs no memory: the digests in the cluster say what is stale."""

    def __init__(self, client: Client, context: Context, recorder: Recorder) -> None:
        self._client, self._context, self._recorder = client, context, recorder
        digests_only = partial(fingerprint, key=context.key)
        self._caches = {
            **{it.kind: Cache(client, it, keep=digests_only, on_change=self._on_config) for it in _CONFIG},
            **{
                it.kind: Cache(client, it, keep=trim_workload, on_change=self._on_workload)
                for it in _WORKLOADS
            },
        }
        self._record_cache = Cache(
            client,
            kube.CONFIG_MAPS,
            namespace=context.own_namespace,
            selector=f"{names.RECORD}={CONFIG}",
            on_change=self._on_record,
        )
        self._records: dict[Key, Object] = {}
        self._users: defaultdict[Key, set[Key]] = defaultdict(
            set
        )  # of each config, those that could follow it
        self._to_check: defaultdict[Key, set[Key]] = defaultdict(set)  # of each workload, its changed config
        self._started_with: dict[Key, str] = {}  # the config of pods that were just started or opted in
        self._is_synced = False
        self._wake = asyncio.Event()
        self._schedule = Schedule()

    async def run(self) -> None:
        caches = [*self._caches.values(), self._record_cache]
        async with asyncio.TaskGroup() as tasks:
            for cache in caches:
                tasks.create_task(cache.run())
            # Config that has not been listed yet would look deleted.
            for cache in caches:
                await cache.synced.wait()
            self._is_synced = True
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

    # Events

    def on_namespace(self, name: str, before: Mapping[str, str]) -> None:
        was_opted_in = before.get(names.RESTART_ON_CHANGE) == "true"
        for key in {
            key for config, users in self._users.items() if config.namespace == name for key in users
        }:
            workload = self._lookup(key)
            if workload and not was_opted_in and names.RESTART_ON_CHANGE not in annotations_of(workload):
                self._note_start(workload)
            self._mark(key)

    def _on_config(self, old: Object | None, new: Object | None) -> None:
        if dig(old, "digests") != dig(new, "digests"):
            config = key_of(new or old or {})
            for workload in self._users.get(config, ()):
                self._mark(workload, config)

    def _on_workload(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        before, after = (set(watched_config(it, by_default=True)) if it else set() for it in (old, new))
        for config in after - before:
            self._users[config].add(key)
        for config in before - after:
            self._users[config].remove(key)
            if not self._users[config]:
                del self._users[config]
        if new and after and self._is_apart(new) and self._rolls(template_of(old), template_of(new) or {}):
            self._note_start(new)
        if before or after:
            self._mark(key)

    def _on_record(self, old: Object | None, new: Object | None) -> None:
        key = workload_of(new or old or {})
        if new:
            self._records[key] = new
        else:
            self._records.pop(key, None)
        self._mark(key)

    def _mark(self, workload: Key, *causes: Key) -> None:
        self._to_check[workload].update(causes)
        self._wake.set()

    def _rolls(self, old: Object | None, new: Object) -> bool:
        """Giving way only takes stamps off, and keeps the pods."""
        table = self._context.stamps
        return (
            not old
            or differs_beyond_stamps(new, old, table)
            or not table.on(new).items() <= table.on(old).items()
        )

    def _note_start(self, workload: Object) -> None:
        if self._is_synced and (scope := self._scope(workload)) and (current := scope.digest(self._lookup)):
            self._started_with[key_of(workload)] = current

    # Deciding

    def _lookup(self, key: Key) -> Object | None:
        return self._caches[key.kind].get(key.namespace, key.name) if key.kind in self._caches else None

    def _is_apart(self, workload: Object) -> bool:
        return reach.is_observed(workload, self._context) or reach.is_digested_apart(workload, self._context)

    def _scope(self, workload: Object | None) -> Scope | None:
        if workload is None:
            return None
        is_exempt = reach.is_exempt(workload, self._context)
        if self._is_apart(workload) and (is_exempt or not reach.keeps_its_pods(workload)):
            return None
        by_default = reach.follows_by_default(workload, self._context) and not is_exempt
        is_watched = watched_config(workload, by_default=by_default)
        return scope_of(workload, self._context.key, by_default=by_default) if is_watched else None

    def _recorded(self, workload: Object) -> str | None:
        if not self._is_apart(workload):
            return Digests.of(workload, digest_name(workload)).running
        data = dig(self._records.get(key_of(workload)), "data") or {}
        return data.get("digest") if data.get("uid") == workload["metadata"]["uid"] else None

    def _freshness(self, key: Key) -> Freshness:
        workload = self._lookup(key)
        scope = self._scope(workload)
        if key in self._records and not (workload and scope and self._is_apart(workload)):
            return Freshness.UNRECORDED  # the record has to go
        if workload is None or scope is None:
            return Freshness.FRESH
        recorded, current = self._recorded(workload), scope.digest(self._lookup)
        started_with = self._started_with.get(key)
        if (
            current
            and started_with not in (None, recorded)
            and (current != recorded or self._is_apart(workload))
        ):
            return Freshness.UNRECORDED
        self._started_with.pop(key, None)
        return scope.freshness(recorded, current)

    def _check(self) -> None:
        to_check, self._to_check = self._to_check, defaultdict(set)
        for key, causes in to_check.items():
            if (state := self._freshness(key)) is Freshness.FRESH:
                self._schedule.drop(key)
                self._started_with.pop(key, None)
            else:
                self._schedule.want(key, time.monotonic(), restarts=state is Freshness.CHANGED, causes=causes)

    # Acting

    async def _send(self, nudge: Nudge) -> None:
        key = nudge.workload
        workload = self._lookup(key)
        scope = self._scope(workload)
        try:
            if workload and scope and self._is_apart(workload):
                await self._record(nudge, workload, scope)
            elif key in self._records:
                await self._drop_record(key)
            elif workload:
                await self._patch(nudge, workload)
        except ApiError as error:
            self._fail(nudge, workload, f"a write failed ({error})")
            return
        self._mark(key)  # the config may have changed again meanwhile

    async def _patch(self, nudge: Nudge, workload: Object) -> None:
        key = nudge.workload
        cache = self._caches[key.kind]
        client = self._client.writing_as(names.CONFIG_RECORDER) if key in self._started_with else self._client
        answer = await client.patch(cache.resource, key.namespace, key.name, {})
        cache.put(answer)
        before, after = (Digests.of(it, digest_name(it)) for it in (workload, answer))
        if after.stamp != before.stamp:
            self._report_restart(nudge, answer, "stamped the pod template with a new digest")
        elif after != before:
            self._schedule.drop(key)
            self._started_with.pop(key, None)
        else:
            remedy = "Check that the webhook is up and that this namespace is not exempt from it"
            self._fail(nudge, workload, f"admission did not stamp it. {remedy}")

    async def _record(self, nudge: Nudge, workload: Object, scope: Scope) -> None:
        key, uid, home = nudge.workload, workload["metadata"]["uid"], self._context.own_namespace
        current, held = self._started_with.get(key) or scope.digest(self._lookup), self._records.get(key)
        if held and held["data"].get("uid") != uid:
            await self._drop_record(key)
            return
        if current is None:  # required config has gone meanwhile
            self._schedule.drop(key)
            return
        is_observed = reach.is_observed(workload, self._context)
        if nudge.restarts and held and not is_observed:
            # First: if the digest then cannot be written, the next attempt finds this record there.
            restart = Restart(key, uid).as_record(home, f"config-{held['metadata']['resourceVersion']}")
            await self._ignoring(409, self._client.create(kube.CONFIG_MAPS, restart))
        write = self._client.update if held else self._client.create
        self._record_cache.put(await write(kube.CONFIG_MAPS, config_record(home, key, uid, current)))
        if self._started_with.get(key) == current:
            del self._started_with[key]
        if not nudge.restarts:
            self._schedule.drop(key)
        elif is_observed:
            self._report_observed(nudge, workload)
        else:
            self._report_restart(nudge, workload, "replacing its pods")

    async def _drop_record(self, key: Key) -> None:
        await self._ignoring(404, self._client.delete(kube.CONFIG_MAPS, self._records[key]))
        self._records.pop(key, None)
        self._schedule.drop(key)

    @staticmethod
    async def _ignoring(status: int, request: Awaitable[object]) -> None:
        try:
            await request
        except ApiError as error:
            if error.status != status:
                raise

    def _report_restart(self, nudge: Nudge, workload: Object, how: str) -> None:
        self._schedule.restarted(nudge.workload, time.monotonic())
        message = f"{_changed(nudge)}: {how}."
        _RESTARTED.inc()
        logger.info("%s: %s", nudge.workload, message, extra={"namespace": nudge.workload.namespace})
        self._recorder.record(workload, "ConfigChanged", message)

    def _report_observed(self, nudge: Nudge, workload: Object) -> None:
        self._schedule.restarted(nudge.workload, time.monotonic())
        _OBSERVED.inc()
        loop = Loop(LoopType.OBSERVED, (), tuple(map(str, sorted(nudge.causes)[:5])), 0)
        message = f"{_changed(nudge)}. Trimtab only observes here, or it would have restarted the pods."
        self._recorder.record(workload, loop.reason, message, annotations=loop.annotations())

    def _fail(self, nudge: Nudge, workload: Object | None, cause: str) -> None:
        self._schedule.failed(nudge, time.monotonic())
        _FAILED.inc()
        if workload and nudge.failures == _FAILURES_BEFORE_WARNING:
            message = f"Cannot follow its config: {cause}. Trimtab keeps trying."
            logger.warning("%s: %s", nudge.workload, message, extra={"namespace": nudge.workload.namespace})
            self._recorder.record(workload, "ConfigNotFollowed", message, warning=True)


def _changed(nudge: Nudge) -> str:
    return f"{name_fields(sorted(nudge.causes)) or 'Its config'} changed"
