"""Carries each recorded restart to its end: read, plan, act, and again. Any step can be repeated by a new leader."""

import asyncio
import logging
import time
from dataclasses import replace
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from trimtab import kube, names
from trimtab.admission import Context, reach
from trimtab.admission.loops import CURRENT_SECONDS
from trimtab.admission.site.selectors import as_text
from trimtab.fields.objects import Object, is_terminating
from trimtab.kinds.health import health
from trimtab.kube import ApiError, Cache, Client, Recorder, Resource
from trimtab_webhook.restarter import reports
from trimtab_webhook.restarter.plan import (
    Action,
    Evict,
    Plan,
    Relabel,
    Resume,
    SetTemplate,
    Snapshot,
    is_paused_by_us,
    plan,
    survey,
    with_new_budgets,
)
from trimtab_webhook.restarter.records import RESTART, Restart

logger = logging.getLogger(__name__)

_RESOURCES = {
    it.kind: it
    for it in (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS, kube.REPLICA_SETS, kube.PODS)
}
_AT_ONCE = 8
# Pods are read afresh and not watched: a cache of all pods would cost more than any restart, and could be stale.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0
_STALLED_SECONDS = 60


class Replacer:
    def __init__(self, client: Client, context: Context, recorder: Recorder) -> None:
        self._client, self._context, self._recorder = client.writing_as(names.GIVE_WAY), context, recorder
        self._arrived: asyncio.Queue[Object] = asyncio.Queue()
        self._records = Cache(
            client,
            kube.CONFIG_MAPS,
            namespace=context.own_namespace,
            selector=f"{names.RECORD}={RESTART}",
            on_change=lambda old, new: self._arrived.put_nowait(new) if new and not old else None,
        )
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._records.run())
            while True:
                tasks.create_task(self._finish(await self._arrived.get()))

    async def _finish(self, record: Object) -> None:
        place = record["metadata"]["namespace"], record["metadata"]["name"]
        try:
            uid = Restart.of(record).uid
        except (KeyError, TypeError, ValueError):
            logger.error("ConfigMap/%s is no record of a restart; delete it", place[1])
            return
        turn = self._turns.setdefault(uid, asyncio.Lock())  # among the restarts of one workload
        job = _Job(self._client, self._context, self._recorder, record)
        while self._records.get(*place):  # to delete the record calls the restart off
            async with turn, self._slots:
                if await job.step():
                    break
            await asyncio.sleep(job.pause())


class _Job:
    def __init__(self, client: Client, context: Context, recorder: Recorder, record: Object) -> None:
        self._client, self._context, self._recorder, self._record = client, context, recorder, record
        self._restart = Restart.of(record)
        self._workload: Object | None = None
        self._is_over = False
        self._old_pods: int | None = None
        self._moved_at = self._told_at = time.monotonic()
        self._told: str | None = None

    def pause(self) -> float:
        """The longer nothing has moved, the less often it looks."""
        return min(max((time.monotonic() - self._moved_at) / 5, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    async def step(self) -> bool:
        """Returns whether the record is gone."""
        try:
            self._is_over = self._is_over or await self._advance()
            if self._is_over:
                await self._forget()
        except ApiError as error:
            if error.status == 403 and self._workload and not self._is_over:
                reports.lost(self._recorder, self._workload, self._restart, f"Trimtab was refused ({error})")
                self._is_over = True
            elif error.status not in (404, 409):  # after these, the next read brings the news
                self._tell(f"a request fails ({error})" if self._is_stalled() else self._told)
            return False
        except Exception:
            logger.exception("%s: a step of its restart failed", self._restart.workload)
            return False
        return self._is_over

    async def _advance(self) -> bool:
        key = self._restart.workload
        workload = self._workload = await self._client.get(_RESOURCES[key.kind], key.namespace, key.name)
        if not workload or workload["metadata"]["uid"] != self._restart.uid or is_terminating(workload):
            return True
        if reach.is_exempt(workload, self._context) or reach.is_observed(workload, self._context):
            if is_paused_by_us(workload):
                await self._carry_out(Resume(workload))
            reports.lost(self._recorder, workload, self._restart, "the workload was taken out of admission")
            return True
        snapshot = await self._snapshot(workload)
        if earlier := self._restart.survey:
            found = with_new_budgets(earlier, snapshot)
        else:
            recorded_at = self._record["metadata"]["creationTimestamp"]
            found = survey(self._restart, recorded_at, snapshot, self._context.stamps)
        if found != earlier:
            surveyed, metadata = replace(self._restart, survey=found), self._record["metadata"]
            patch = {"data": surveyed.as_data()}
            await self._client.patch(kube.CONFIG_MAPS, metadata["namespace"], metadata["name"], patch)
            self._restart = surveyed
        if not earlier:
            reports.started(self._recorder, workload, self._restart, len(found.old_pods))
        planned = plan(self._restart, found, snapshot, datetime.now(UTC))
        for action in planned.actions:
            await self._carry_out(action)
        if planned.is_done:
            reports.finished(self._recorder, workload, self._restart)
        else:
            self._follow(planned, workload)
        return planned.is_done

    async def _snapshot(self, workload: Object) -> Snapshot:
        namespace, selector = workload["metadata"]["namespace"], as_text(workload["spec"]["selector"])

        async def listed(resource: Resource, selector: str = "") -> list[Object]:
            return [each async for each in self._client.list(resource, namespace, selector=selector)]

        # ReplicaSets after pods, so that the owner of every pod is among them.
        pods = await listed(kube.PODS, selector)
        replica_sets = await listed(kube.REPLICA_SETS, selector) if workload["kind"] == "Deployment" else []
        return Snapshot(workload, pods, replica_sets, await listed(kube.DISRUPTION_BUDGETS))

    async def _carry_out(self, action: Action) -> None:
        target = action.target
        resource, metadata = _RESOURCES[target["kind"]], target["metadata"]
        place = metadata["namespace"], metadata["name"]
        if isinstance(action, SetTemplate):
            patch = [
                {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
                *(
                    {"op": "test", "path": f"/spec/{it}", "value": target["spec"][it]}
                    for it in action.unless_changed
                ),
                {"op": "replace", "path": "/spec/template", "value": action.template},
                *([{"op": "add", "path": "/spec/paused", "value": True}] if action.pauses else ()),
            ]
            await self._client.patch(resource, *place, patch)
        elif isinstance(action, Resume):
            await self._client.patch(resource, *place, {"spec": {"paused": None}})
        elif isinstance(action, Relabel):
            # With the UID: a StatefulSet's next pod has the same name.
            await self._client.patch(
                resource, *place, {"metadata": {"uid": metadata["uid"], "labels": action.labels}}
            )
        elif isinstance(action, Evict):
            await self._client.evict(target)
        else:
            await self._client.delete(resource, target)

    def _follow(self, planned: Plan, workload: Object) -> None:
        if planned.actions or planned.old_pods != self._old_pods:
            self._moved_at, self._old_pods = time.monotonic(), planned.old_pods
        stalled = health(workload).message or "its pods are not all available" if self._is_stalled() else None
        self._tell(planned.held_by or stalled)

    def _is_stalled(self) -> bool:
        return time.monotonic() - self._moved_at > _STALLED_SECONDS

    def _tell(self, cause: str | None) -> None:
        """When it changes, and often enough for `trimtab loops` to keep showing it."""
        is_due = cause != self._told or time.monotonic() - self._told_at > CURRENT_SECONDS / 2
        if self._workload is None or not is_due:
            return
        self._told, self._told_at = cause, time.monotonic()
        if cause:
            reports.waiting(self._recorder, self._workload, self._restart, cause)
        else:
            reports.replacing(self._recorder, self._workload, self._restart, self._old_pods or 0)

    async def _forget(self) -> None:
        metadata = self._record["metadata"]
        if record := await self._client.get(kube.CONFIG_MAPS, metadata["namespace"], metadata["name"]):
            await self._client.delete(kube.CONFIG_MAPS, record)
