"""What any replica does about a writer that insists on dropping a stamp or site defaults.

A writer insists by overwriting the template again and again, or by deleting the workload and leaving its pods to
a successor. The replica leaves a record for the restarter, which finishes the restart without the stamp. If the
restarter does not take the stamp off, the writer's next write passes as sent: it never waits for long.
"""

import asyncio
import math
import time
from functools import partial

from trimtab import names
from trimtab.admission import Admitted, Context, opt_in
from trimtab.admission.loops import Progress
from trimtab.admission.workloads import stamps_of, template_of
from trimtab.admission.writers import is_written_from_manifests
from trimtab.child.marks import is_child
from trimtab.fields.objects import Object, annotations_of, dig, is_terminating, key_of
from trimtab.kinds import kind_of
from trimtab.kinds.health import health
from trimtab.kinds.rollout import has_old_pods
from trimtab.kube import ApiError, Client, Recorder, retrying
from trimtab_webhook.overwrites import OverwriteCounter, RecreateCounter
from trimtab_webhook.restarter.plan import has_stamps
from trimtab_webhook.restarter.records import Restart
from trimtab_webhook.restarter.reports import report
from trimtab_webhook.reviews import Review

_PATIENCE_SECONDS = 4
"""How long the writer waits for the restarter, which may be between two leaders."""
_RECORD_SECONDS = 3
_RECORD_ATTEMPTS = 10
"""So many of the writer's writes keep the stamp while a slow API server takes no record."""
_NO_RIGHTS = "Trimtab has no rights over pods (the chart's webhook.replacePods)"
_CUSTOM_KIND = "Trimtab cannot replace the pods of this kind by itself"
_NO_SITE_DEFAULTS = " Its pods lose their site defaults: use a WorkloadDefaults with applyTo: Pods."


class _NotRecorded(Exception):
    """Its message is the cause."""


class _TooSlow(_NotRecorded):
    """A later attempt may succeed."""


class GivingWay:
    def __init__(self, client: Client, recorder: Recorder) -> None:
        self._client, self._recorder = client, recorder
        self._overwrites, self._recreates = OverwriteCounter(), RecreateCounter()

    async def lets_pass(self, review: Review, admitted: Admitted, context: Context) -> bool:
        """Whether this write, of which admission would put something back, passes as it was sent."""
        old, put_back, now = review.old, admitted.put_back, time.monotonic()
        if old is None:
            return self._lets_create(review, now)
        if put_back is None or review.request.get("dryRun"):
            return False
        template, kind = template_of(old), kind_of(old)
        stored = stamps_of(template, context.stamps)
        stamps = {name: value for name, value in stored.items() if name in put_back.stamps}
        restart_time = kind.restart_field and dig(old, *kind.restart_field)
        site_defaults = annotations_of(template).get(names.SITE_DEFAULTS)
        dropped = key_of(old), (stamps, restart_time) if put_back.stamps else site_defaults
        streak = self._overwrites.count(admitted.object, old, dropped, put_back, now)
        if streak is None:
            return False

        offered = dict(put_back.stamps) or {names.SITE_DEFAULTS: None}
        restart = Restart.of_workload(old, writer=_writer(review), stamps=stamps, offered=offered)
        if not (put_back.stamps and (stamps or restart_time) and kind.rolls):
            report(self._recorder, restart, None, "" if put_back.stamps else _NO_SITE_DEFAULTS)
        elif streak.recorded_at is None:
            streak.recorded_at = now
            try:
                if not await self._record(restart, old, context):
                    streak.recorded_at = math.inf  # the cluster shows no such restart, so never give way
                return False
            except _NotRecorded as error:
                streak.failed_records += 1
                if _is_rolled_out(old):
                    report(self._recorder, restart, None)
                elif isinstance(error, _TooSlow) and streak.failed_records < _RECORD_ATTEMPTS:
                    streak.recorded_at = None
                    return False
                else:
                    report(self._recorder, restart, Progress.LOST, error)
        elif now - streak.recorded_at < _PATIENCE_SECONDS:
            return False
        self._overwrites.forget(old)
        return True

    def _lets_create(self, review: Review, now: float) -> bool:
        """Whether a workload goes without site defaults, because its writer would only recreate it again."""
        insists = self._recreates.insists(review.new, now)
        if insists and not review.request.get("dryRun"):
            offered = {names.SITE_DEFAULTS: None}
            restart = Restart.of_workload(review.new, writer=_writer(review), offered=offered, recreates=True)
            report(self._recorder, restart, None, _NO_SITE_DEFAULTS)
        return insists

    async def note_deletion(self, review: Review, context: Context) -> None:
        """Takes the delete of a workload. If that leaves the pods, its restart is recorded for its successor."""
        old = review.request.get("oldObject")
        if not old or review.request.get("dryRun") or not _leaves_its_pods(review.request):
            return
        if is_terminating(old) or not kind_of(old).rolls:
            return
        if is_child(old) or opt_in.is_exempt(old, context) or opt_in.is_observed(old, context):
            return
        if names.SITE_DEFAULTS in annotations_of(template_of(old)) and not is_written_from_manifests(old):
            self._recreates.count(old, time.monotonic())
        stamps = stamps_of(template_of(old), context.stamps)
        # A stamp that a workload was created with asked for no restart.
        if not stamps or old["metadata"].get("generation") == 1:
            return
        restart = Restart.of_workload(
            old, writer=_writer(review), stamps=stamps, offered=dict.fromkeys(stamps), recreates=True
        )
        try:
            await self._record(restart, old, context)
        except _NotRecorded as error:
            if not _is_rolled_out(old):
                report(self._recorder, restart, Progress.LOST, error)

    async def _record(self, restart: Restart, workload: Object, context: Context) -> bool:
        """Returns whether the cluster shows this restart. A review alone is no reason to replace pods."""
        if not opt_in.can_replace_pods(workload, context):
            raise _NotRecorded(_CUSTOM_KIND if kind_of(workload).custom_plural else _NO_RIGHTS)
        store = partial(self._store_if_shown, restart, context)
        try:
            async with asyncio.timeout(_RECORD_SECONDS):
                return await retrying(store, when=lambda error: error.transient)
        except ApiError as error:
            raise _NotRecorded(f"it could not be recorded ({error})") from None
        except TimeoutError:
            raise _TooSlow("it could not be recorded in time") from None

    async def _store_if_shown(self, restart: Restart, context: Context) -> bool:
        key = restart.workload
        resource = await self._client.resource(restart.api_version, key.kind)
        live = await self._client.get(resource, key.namespace, key.name)
        if not (live and has_stamps(template_of(live), restart, context.stamps)):
            return False
        if not (restart.recreates or opt_in.gives_way(live, context)):
            return False
        occasion = "deleted" if restart.recreates else str(live["metadata"]["generation"])
        await restart.store(self._client, context.own_namespace, occasion)
        return True


def _writer(review: Review) -> str:
    return (review.field_manager or str(dig(review.request, "userInfo", "username")))[:200]


def _leaves_its_pods(deletion: Object) -> bool:
    policy = dig(deletion, "options", "propagationPolicy")
    if policy is None:
        finalizers = dig(deletion, "oldObject", "metadata", "finalizers") or ()
        return bool(dig(deletion, "options", "orphanDependents")) or names.ORPHAN_FINALIZER in finalizers
    return bool(policy == "Orphan")


def _is_rolled_out(workload: Object) -> bool:
    return health(workload).state is names.State.READY and not has_old_pods(workload)
