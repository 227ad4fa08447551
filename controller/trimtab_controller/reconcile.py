"""One turn of one Render. It is told which children have changed, never how, and reads the present."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from trimtab import names
from trimtab.fields.objects import Object
from trimtab.kube import ApiError
from trimtab.names import Reason, State
from trimtab.render.status import Status
from trimtab_controller import history
from trimtab_controller.cluster import Cluster, Outdated
from trimtab_controller.executor import Executor
from trimtab_controller.pacing import AFTER_FAILURE, FIRST_STATUS_GRACE, Retry
from trimtab_controller.plan import BATCH, Plan
from trimtab_controller.state import Event, RenderState, Result
from trimtab_controller.status import entries_of, status_change, summarize
from trimtab_controller.turn import Setup, Turn

logger = logging.getLogger(__name__)

_LONGEST_TIMER = 3600


class RenderCluster(Cluster, Protocol):
    """A cluster in which the Render itself can be written too."""

    async def patch_render(self, patch: Object | Sequence[Object], status: Status | None = None) -> None: ...


async def reconcile(cluster: RenderCluster, state: RenderState, setup: Setup, now: datetime) -> float | None:
    """Returns the seconds after which to look again even if nothing changes: at rest, None."""
    state.begin_turn(state.latest.paused(now), setup.clock())
    return await reconcile_with(Run(cluster, Turn(cluster, state, setup, now)))


async def reconcile_with(run: "Run") -> float | None:
    """The rest of a turn that has begun."""
    state, setup = run.state, run.turn.setup
    try:
        if not state.render.helm_release:  # there, the history is Helm's
            await history.prepare(run.turn)
        last = await run.run()
        if last is None:
            return 0  # other Renders come before the rest of a long pass
        return await run.end_pass(last)
    except Outdated:
        return AFTER_FAILURE.first
    except ApiError as error:
        if error.status not in (404, 409):  # those only say that the Render has moved on
            state.tally["errors"] += 1
            logger.warning("%s; trying again", error, extra={"render": state.render.name})
        return state.retry.failed(AFTER_FAILURE, setup.clock(), error.retry_after or 0)


class Run(Executor):
    """The executor that does not rehearse: it believes what it finds, and writes the Render's status."""

    def __init__(self, cluster: RenderCluster, turn: Turn) -> None:
        super().__init__(turn, BATCH)
        self._cluster = cluster

    def expected(self, result: Result) -> Result:
        return result

    async def set_finalizer(self, wanted: bool) -> None:
        render = self.state.render
        if wanted != render.has_finalizer:
            others = [name for name in render.finalizers if name != names.FINALIZER]
            finalizers = [*others, names.FINALIZER] if wanted else others
            await self._cluster.patch_render(
                {"metadata": {"resourceVersion": render.resource_version, "finalizers": finalizers}}
            )

    async def end_pass(self, last: Plan) -> float | None:
        self._cluster.check()
        state, render, now = self.state, self.state.render, self.turn.setup.clock()
        timers = state.end_pass(now)
        if last.finalizer is not None:
            await self.set_finalizer(last.finalizer)
        if render.deleting and not last.waiting and last.finalizer is not None:
            for key in [*state.results]:
                state.events.append(
                    (key, Event(Reason.LEFT_BEHIND, state.results.pop(key).entry.message, warning=True))
                )
        if render.deleting and not state.render.has_finalizer:
            return None

        is_bypassed = not (render.resources.admitted or render.suspended or render.deleting)
        if is_bypassed:
            await self._readmit()
        if grace := self._first_status_grace(last, now):
            timers.append(grace)
        else:
            await self.save(last)
            await history.trim(self.turn)
        has_plain_secrets = render.resources.has_plain_secrets and state.target and not render.deleting
        if has_plain_secrets:
            await self._readmit()
        if is_bypassed or has_plain_secrets or state.unstored:
            timers.append(state.retry.failed(AFTER_FAILURE, now))
        else:
            state.retry = Retry()
        pauses = render.paused(self.turn.now).values()
        timers += (min((pause.until - self.turn.now).total_seconds(), _LONGEST_TIMER) for pause in pauses)
        return max(min(timers), 0) if timers else None

    async def save(self, last: Plan) -> None:
        """Writes status, if it has changed."""
        state, render, now = self.state, self.state.render, self.turn.now
        entries = entries_of(render, state.results, last.waiting, now)
        summary = summarize(render, entries, last.waiting, state.release)
        state.reason = summary.reason
        if summary.ready and state.release and state.target:
            state.release = state.release._replace(was_ready=True)
        if (change := status_change(render, summary, state.release, entries, now)).patch:
            await self._cluster.patch_render(change.patch, change.status)
            if change.status.pause != render.status.pause:
                reason = Reason.PAUSED if change.status.pause else Reason.RESUMED
                state.events.append((None, Event(reason, change.status.pause or "it is enforced again")))
            if state.render is render:  # the Render has moved on, and the watch will bring the status with it
                raise Outdated

    def _first_status_grace(self, last: Plan, now: float) -> float:
        """A new Render has a moment to become Ready before its first status, which often halves those writes."""
        state, render = self.state, self.state.render
        if render.status.conditions:
            return 0
        entries = entries_of(render, state.results, last.waiting, self.turn.now)
        state.reason = summarize(render, entries, last.waiting, state.release).reason
        state.status_due = state.status_due or now + FIRST_STATUS_GRACE
        return max(state.status_due - now, 0) if state.reason == State.PROGRESSING else 0

    async def _readmit(self) -> None:
        """Sends the Render through admission: it got past the webhook, or is from before values were sealed."""
        try:
            await self._cluster.patch_render({"spec": {"digest": None}})
        except ApiError as error:
            logger.warning(
                "could not send it through admission: %s", error, extra={"render": self.state.render.name}
            )
        self._cluster.check()
