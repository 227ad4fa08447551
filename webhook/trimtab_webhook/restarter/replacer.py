"""Carries each recorded restart to its end: read, plan, act, and again. A new leader can repeat any step."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace

from trimtab import kube, names
from trimtab.admission import Context, opt_in
from trimtab.admission.loops import CURRENT_SECONDS, Progress
from trimtab.admission.site.selectors import as_text
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Key, Object, controller_of, dig, is_terminating, key_of
from trimtab.kinds.health import health
from trimtab.kinds.restarting import why_restart_waits
from trimtab.kinds.status import is_observed
from trimtab.kube import ApiError, Client, Recorder, Resource
from trimtab_webhook.restarter.plan import Snapshot, has_stamps, is_old, plan, survey
from trimtab_webhook.restarter.records import RESTART, Restart, watch_records
from trimtab_webhook.restarter.reports import report

logger = logging.getLogger(__name__)

_RESOURCES = {
    it.kind: it
    for it in (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS, kube.REPLICA_SETS, kube.PODS)
}
_AT_ONCE = 8
# Pods are read afresh and not watched: a cache of all pods would cost more than any restart, and could be stale.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0
_STALLED_SECONDS = 60
_DELETION_SECONDS = 30
"""Admission sees a delete before it happens. If the workload is still there after this long, it was refused."""
_SUCCESSOR_SECONDS = 600


class Replacer:
    """Runs one `_WorkloadRestart` for each workload that has records."""

    def __init__(self, client: Client, context: Context, recorder: Recorder) -> None:
        self.client, self.context, self.recorder = client.writing_as(names.GIVE_WAY), context, recorder
        self.jobs: dict[Key, _WorkloadRestart] = {}
        self.slots = asyncio.Semaphore(_AT_ONCE)
        self.cache = watch_records(client, context.own_namespace, RESTART, self._on_record)
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            await self.cache.run()

    def _on_record(self, old: Object | None, new: Object | None) -> None:
        record = new or old or {}
        try:
            restart = Restart.of_record(record)
        except (KeyError, TypeError, ValueError):
            logger.error("%s is no record of a restart; delete it", key_of(record))
            return
        if new and restart.workload not in self.jobs:
            self.jobs[restart.workload] = job = _WorkloadRestart(self, restart.workload)
            self._tasks.create_task(job.run())
        if restart.workload in self.jobs:
            self.jobs[restart.workload].on_record(record, restart if new else None)


class _WorkloadRestart:
    """The one restart of a workload. When another is recorded, that one takes over the pods that are left."""

    def __init__(self, replacer: Replacer, key: Key) -> None:
        self._replacer, self._key = replacer, key
        self._client, self._context, self._recorder = replacer.client, replacer.context, replacer.recorder
        self.restarts: dict[tuple[str, str], Restart] = {}  # by the creation time and the name of the record
        self._woken = asyncio.Event()
        self._old_pods = 0
        self._moved_at = self._reported_at = time.monotonic()
        self._reported: str | None = None

    def on_record(self, record: Object, restart: Restart | None) -> None:
        place = record["metadata"]["creationTimestamp"], record["metadata"]["name"]
        if restart is None:  # which is also how a person calls a restart off
            self.restarts.pop(place, None)
        else:
            self.restarts[place] = restart
        self._moved_at = time.monotonic()
        self._woken.set()

    async def run(self) -> None:
        await self._replacer.cache.synced.wait()
        while self.restarts:
            self._woken.clear()
            async with self._replacer.slots:
                if self.restarts:  # it may have been called off while it waited
                    await self._step()
            with suppress(TimeoutError):  # the longer nothing has moved, the less often it looks
                pause = min(max(self._idle_seconds() / 5, _SHORTEST_PAUSE), _LONGEST_PAUSE)
                await asyncio.wait_for(self._woken.wait(), pause)
        del self._replacer.jobs[self._key]

    async def _step(self) -> None:
        ((recorded_at, name), restart), *later = sorted(self.restarts.items())
        try:
            if later and restart.survey:
                (_, newer_name), newer = later[0]
                pods = sorted({*newer.inherited_pods, *restart.old_pods})
                await self._save(newer_name, replace(newer, inherited_pods=pods))
            elif not await self._advance(restart, recorded_at, name):
                return
            if record := self._replacer.cache.get(self._context.own_namespace, name):
                await self._client.delete(kube.CONFIG_MAPS, record)
                self.on_record(record, None)
        except ApiError as error:
            # After a 404 or a 409, the next read brings the news.
            if error.status == 403 or (error.status not in (404, 409) and self._is_stalled()):
                self._report(restart, f"a request fails ({error})")
        except Exception:
            logger.exception("%s: a step of its restart failed", self._key)

    async def _advance(self, restart: Restart, recorded_at: str, name: str) -> bool:
        """Returns whether the restart is over."""
        workload = await self._client.get(_RESOURCES[self._key.kind], self._key.namespace, self._key.name)
        if workload is None or is_terminating(workload):
            return await self._wait_for_successor(restart, recorded_at)
        if workload["spec"].get("paused") and managers_of(workload, ("spec", "paused")) == [names.GIVE_WAY]:
            # The restarter of format 2 paused a Deployment for a moment, and an upgrade can come just then.
            await self._patch(workload, {"spec": {"paused": None}})
            return False
        if opt_in.is_exempt(workload, self._context) or opt_in.is_observed(workload, self._context):
            report(self._recorder, restart, Progress.LOST, "the workload was taken out of admission")
            return True
        uid, table = workload["metadata"]["uid"], self._context.stamps
        if uid != restart.uid and not is_observed(workload):
            return False  # it has yet to adopt the pods of the workload that it replaces
        if restart.recreates and not restart.survey:
            if uid == restart.uid:
                return self._idle_seconds() > _DELETION_SECONDS
            if has_stamps(workload["spec"]["template"], restart, table):
                return True  # its own rollout goes on

        selector = as_text(workload["spec"]["selector"])
        pods = await self._list(kube.PODS, selector)  # first, so that each pod's ReplicaSet is listed too
        is_deployment = self._key.kind == "Deployment"
        snapshot = Snapshot(
            workload, pods, await self._list(kube.REPLICA_SETS, selector) if is_deployment else []
        )
        found = restart.survey or survey(restart, recorded_at, snapshot, table)
        if not restart.survey:
            surveyed = replace(restart, survey=found, uid=uid)
            if restart.recreates and not surveyed.old_pods:
                return True  # the restart had ended before the workload was deleted
            await self._save(name, surveyed)
            report(self._recorder, replace(restart, uid=uid), Progress.REPLACING, len(surveyed.old_pods))
            restart, self._reported = surveyed, None
        if self._goes_with_its_owner(workload):
            return False

        planned = plan(restart, found, snapshot)
        for patch in planned.patches:
            await self._patch(*patch)
        for replica_set in planned.empty_replica_sets:
            await self._client.delete(kube.REPLICA_SETS, replica_set)
        if planned.is_done:
            report(self._recorder, restart, Progress.DONE, "no pod from before it is left")
            return True
        if planned.patches or planned.old_pods != self._old_pods:
            self._moved_at, self._old_pods = time.monotonic(), planned.old_pods
        stalled = health(workload).message or "its old pods have yet to stop" if self._is_stalled() else None
        self._report(restart, why_restart_waits(workload) or stalled)
        return False

    async def _wait_for_successor(self, restart: Restart, recorded_at: str) -> bool:
        """The workload is deleted. Pods that outlive it are adopted if it is created again."""
        pods = await self._list(kube.PODS, restart.selector) if restart.selector else []
        if not any(
            is_old(it, restart, recorded_at, self._context.stamps) and not is_terminating(it) for it in pods
        ):
            if restart.survey:
                report(self._recorder, restart, Progress.DONE, "the workload was deleted")
            return True
        if self._idle_seconds() > _SUCCESSOR_SECONDS:
            report(self._recorder, restart, Progress.LOST, "the workload was deleted, and its pods were left")
            return True
        return False

    def _goes_with_its_owner(self, workload: Object) -> bool:
        """Whether a pod controls the workload, as a LeaderWorkerSet's leader does, and is to be replaced itself.

        To restart both would replace the pods twice, and all groups at once.
        """
        owner = controller_of(workload)
        return dig(owner, "kind") == "Pod" and any(
            restart.survey is None or dig(owner, "uid") in restart.old_pods
            for key, job in self._replacer.jobs.items()
            if key.namespace == self._key.namespace and job is not self
            for restart in job.restarts.values()
        )

    async def _list(self, resource: Resource, selector: str) -> list[Object]:
        return [each async for each in self._client.list(resource, self._key.namespace, selector=selector)]

    async def _patch(self, target: Object, body: Object | list[Object]) -> None:
        await self._client.patch(_RESOURCES[target["kind"]], *key_of(target)[2:], body)

    async def _save(self, name: str, restart: Restart) -> None:
        patch = {"data": restart.as_data()}
        self._replacer.cache.put(
            await self._client.patch(kube.CONFIG_MAPS, self._context.own_namespace, name, patch)
        )

    def _idle_seconds(self) -> float:
        return time.monotonic() - self._moved_at

    def _is_stalled(self) -> bool:
        return self._idle_seconds() > _STALLED_SECONDS

    def _report(self, restart: Restart, cause: str | None) -> None:
        """Reports what holds the restart when that changes, and often enough for `trimtab loops` to show it."""
        if cause == self._reported and time.monotonic() - self._reported_at < CURRENT_SECONDS / 2:
            return
        self._reported, self._reported_at = cause, time.monotonic()
        report(
            self._recorder,
            restart,
            Progress.WAITING if cause else Progress.REPLACING,
            cause or self._old_pods,
        )
