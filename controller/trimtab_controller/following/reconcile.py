"""One turn of a Render that follows a Helm release: read the release if it has changed, then go on as usual."""

import logging
from dataclasses import replace
from datetime import datetime

from trimtab import names
from trimtab.fields.managers import entries_of
from trimtab.kube import ApiError
from trimtab.names import Reason, State
from trimtab.render import following
from trimtab.render.following import StandBack
from trimtab.render.identity import identity_of
from trimtab_controller.cluster import Outdated
from trimtab_controller.following.cluster import ReleaseCluster
from trimtab_controller.following.reading import Reading, read_release, take_in
from trimtab_controller.following.writes import overruled
from trimtab_controller.live import LiveCluster
from trimtab_controller.pacing import AFTER_FAILURE, Retry
from trimtab_controller.plan import Apply, Step
from trimtab_controller.reconcile import Run, reconcile_with
from trimtab_controller.state import RenderState, Result
from trimtab_controller.store import Store
from trimtab_controller.turn import Turn

logger = logging.getLogger(__name__)


async def reconcile_release(store: Store, state: RenderState, now: datetime) -> float | None:
    """Returns the seconds after which to look again even if nothing changes: at rest, None."""
    render, setup = state.latest, store.setup
    if render.deleting:
        return None
    reading = None
    if render.resources.admitted and not render.suspended:
        try:
            reading = await _current_reading(store, state)
        except Outdated:
            return AFTER_FAILURE.first
        except ApiError as error:
            state.tally["errors"] += 1
            logger.warning("%s; trying again", error, extra={"render": render.name})
            return state.retry.failed(AFTER_FAILURE, setup.clock(), error.retry_after or 0)
    state.begin_turn(state.latest.paused(now), setup.clock())
    cluster = ReleaseCluster(store, state, reading or Reading(render, None))
    for key in take_in(state, reading) if reading else ():
        cluster.forget(key)
    again_in = await reconcile_with(_ReleaseRun(cluster, Turn(cluster, state, setup, now)))
    if reading is None or reading.retry is None:
        return again_in
    retry_in = max(reading.retry.due - setup.clock(), 0)
    return retry_in if again_in is None else min(again_in, retry_in)


async def _current_reading(store: Store, state: RenderState) -> Reading:
    """At rest it is the last one, and costs no request."""
    latest = await store.records.latest(state.latest)
    render, last, setup = state.latest, store.readings.get(state.latest.name), store.setup
    enforcer = store.records.enforcer(render)
    if (
        last
        and last.render.resources is render.resources
        and (last.stored, last.enforcer) == (latest, enforcer)
        and last.flux_owner not in state.hints
        and not (last.retry and last.retry.due <= setup.clock())
    ):
        return last
    if enforcer:
        why = f"Render {enforcer} follows Helm release {render.helm_release} already. Delete one of the two."
        reading = Reading(following.standing_back(render, StandBack(Reason.NOT_OURS, why)), latest)
    else:
        identity = identity_of(render, require_account=setup.require_service_account)
        reading = await read_release(LiveCluster(store, state), render, identity, latest)
    if reading.flux_owner:
        state.children[reading.flux_owner].retry = None  # as a child, so that its watch ends with the Render
    if state.latest is not render or store.renders.get(render.name) is not state:
        raise Outdated
    if not reading.is_final:
        reading.retry = (last and last.retry) or Retry()
        reading.retry.failed(AFTER_FAILURE, setup.clock())
    reading.enforcer = enforcer
    store.set_reading(state, reading)
    return reading


class _ReleaseRun(Run):
    def __init__(self, cluster: ReleaseCluster, turn: Turn) -> None:
        super().__init__(cluster, turn)
        self._release = cluster

    def expected(self, result: Result) -> Result:
        if result.entry.state is not State.CONTESTED:
            return result
        message = result.entry.message.replace(names.IGNORE, "spec.ignore")
        events = [it._replace(detail=message) for it in result.events]
        return replace(result, entry=replace(result.entry, message=message), events=events)

    async def _take(self, step: Step) -> Result:
        if not (isinstance(step, Apply) and step.target and step.enforcing) or step.target.is_never_run:
            return await super()._take(step)
        entry, cluster = step.entry, self.turn.as_render
        if rivals := self._release.rivals(entry.key):
            message = (
                f"Render {min(it.name for it in rivals)} lists it too. Remove it there, or ignore it here."
            )
            return Result(
                entry.now(State.BLOCKED, message, Reason.NOT_OURS), retry_in=self.turn.back_off(entry.key)
            )
        result = await super()._take(step)
        live = result.accounts[-1].after or result.accounts[-1].before if result.accounts else None
        is_ours = result.entry.reason != Reason.NOT_OURS
        if not (live and is_ours and self._release.reading.server_side):
            return result
        editors = overruled(result.accounts[-1].before, live) if result.wrote else set()
        if editors or entries_of(live, [names.REPAIRER]):
            assert isinstance(cluster, ReleaseCluster)
            if not result.wrote:  # a crash came between the two halves of an update
                await cluster.confirm_helm_rests()
            await cluster.hand_over(await cluster.resource(entry.api_version, entry.key.kind), live, editors)
        return result
