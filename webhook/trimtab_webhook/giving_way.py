"""What any replica does about a writer that insists on dropping a stamp or site defaults.

It leaves a record for the restarter, which takes the stamp off and finishes the restart. Failing that, the
writer's own next write passes as sent: an operator never waits for more than a few seconds.
"""

import asyncio
import logging
import math
import time

from trimtab import names
from trimtab.admission import Context, reach
from trimtab.admission.context import PutBack
from trimtab.admission.workloads import stamps_of, template_of
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Object, annotations_of, dig, key_of
from trimtab.kinds.health import health
from trimtab.kube import CONFIG_MAPS, ApiError, Client, Recorder
from trimtab_webhook.insistence import Insistence, Streak
from trimtab_webhook.restarter import reports
from trimtab_webhook.restarter.records import Restart
from trimtab_webhook.reviews import Review

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 4
"""How long the writer waits for the restarter, which may be between two leaders."""
_RECORD_SECONDS = 3
_NO_RIGHTS = "Trimtab has no rights over pods (the chart's webhook.replacePods)"


class GivingWay:
    def __init__(self, client: Client, recorder: Recorder) -> None:
        self._client, self._recorder = client, recorder
        self._insistence = Insistence()

    async def lets_pass(self, review: Review, kept: PutBack, context: Context) -> bool:
        """Whether this write, of which admission would put something back, passes as it was sent."""
        old, now = review.old, time.monotonic()
        if old is None or review.request.get("dryRun"):
            return False
        template = template_of(old)
        stamps = {
            name: value for name, value in stamps_of(template, context.stamps).items() if name in kept.stamps
        }
        dropped = key_of(old), stamps if kept.stamps else annotations_of(template).get(names.SITE_DEFAULTS)
        if not (streak := self._insistence.count(review.new, old, dropped, kept, now)):
            return False

        writer = (review.field_manager or str(dig(review.request, "userInfo", "username")))[:200]
        restart = Restart(key_of(old), old["metadata"].get("uid", ""), writer, stamps, dict(kept.stamps))
        if not stamps or not reach.keeps_its_pods(old):
            self._report_loss_of(restart, old)
        elif not context.replaces_pods:
            self._report_unfinished(restart, old, _NO_RIGHTS)
        elif streak.recorded_at is None:
            streak.recorded_at = now
            if not (failure := await self._record(restart, streak, context)):
                return False
            self._report_unfinished(restart, old, failure)
        elif now - streak.recorded_at < _PATIENCE_SECONDS:
            return False
        self._insistence.forget(old)
        return True

    async def _record(self, restart: Restart, streak: Streak, context: Context) -> str | None:
        """Returns why not. Anyone can send a review, so only a restart that the cluster shows is recorded."""
        key = restart.workload
        try:
            async with asyncio.timeout(_RECORD_SECONDS):
                live = await self._client.get(
                    await self._client.resource("apps/v1", key.kind), key.namespace, key.name
                )
                shown = stamps_of(template_of(live), context.stamps)
                if live and reach.gives_way(live, context) and restart.stamps.items() <= shown.items():
                    occasion = str(live["metadata"]["generation"])
                    await self._client.create(CONFIG_MAPS, restart.as_record(context.own_namespace, occasion))
                else:
                    streak.recorded_at = math.inf
        except ApiError as error:
            return None if error.status == 409 else f"it could not be recorded ({error})"
        except TimeoutError:
            return "it could not be recorded in time"
        return None

    def _report_loss_of(self, restart: Restart, workload: Object) -> None:
        """Of something that no running pod was waiting for."""
        fields = tuple(restart.offered) or (names.SITE_DEFAULTS,)
        message = f"{restart.writer} insists on dropping {name_fields(fields)}, so Trimtab lets it."
        if not restart.offered:
            message += " Its pods lose their site defaults: use a WorkloadDefaults with applyTo: Pods."
        reports.gave_way(self._recorder, workload, restart.writer, fields, message)

    def _report_unfinished(self, restart: Restart, workload: Object, cause: str) -> None:
        is_over = dig(workload, "status", "updatedReplicas") == dig(workload, "status", "replicas")
        is_over &= dig(workload, "status", "updatedNumberScheduled") == dig(
            workload, "status", "desiredNumberScheduled"
        )
        if is_over and health(workload).state is names.State.READY:
            self._report_loss_of(restart, workload)
        else:
            reports.lost(self._recorder, workload, restart, cause)
