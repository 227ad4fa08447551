"""One turn of one Render. It is told a name and which children have changed, never how, and reads the present."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from trimtab.fields.objects import Key
from trimtab.kube import ApiError
from trimtab.names import Reason, State
from trimtab.render.history import is_replaced
from trimtab.render.pacing import AFTER_FAILURE, FIRST_STATUS_GRACE, Retry
from trimtab.render.plan import BATCH, Plan, plan
from trimtab.render.results import Event, in_words
from trimtab.render.status import entries_of, pause_in, status_change, summarize
from trimtab.render.steps import Try
from trimtab_controller import metrics
from trimtab_controller.state import RenderState
from trimtab_controller.steps import take_step
from trimtab_controller.store import Store
from trimtab_controller.writer import Outdated, Writer

logger = logging.getLogger(__name__)

_LONGEST_TIMER = 3600


async def reconcile(store: Store, name: str) -> float | None:
    """Returns the seconds after which to look again even if nothing changes: at rest, None."""
    if (state := store.renders.get(name)) is None:
        return None
    now, before = datetime.now(UTC), state.render
    state.begin_turn(state.latest.paused(now), time.monotonic())
    if is_replaced(before, state.render):
        store.history.ended(before)
    writer, events, budget = Writer(store, state), list[tuple[Key, Event]](), BATCH
    try:
        while (
            next_plan := plan(state.render, state.results, store.claims, state.pending, now, state.trials)
        ).steps:
            if budget <= 0:
                return 0  # other Renders come first
            budget -= len(next_plan.steps)
            await _carry_out(writer, state, next_plan, events)
        return await _end_pass(writer, state, next_plan, events, now)
    except Outdated:
        return AFTER_FAILURE.first
    except ApiError as error:
        if error.status not in (404, 409):  # those only say that the Render has moved on
            metrics.ERRORS.inc()
            logger.warning("%s; trying again", error, extra={"render": name})
        return state.retry.failed(AFTER_FAILURE, time.monotonic(), error.retry_after or 0)
    finally:
        _announce(store, state, events)
        if store.renders.get(name) is not state:  # it went while a step was still following its child
            store.watches.unfollow(name, *state.children)


async def _carry_out(
    writer: Writer, state: RenderState, batch: Plan, events: list[tuple[Key, Event]]
) -> None:
    if batch.finalizer:
        await writer.set_finalizer(True)
    steps, spare = iter(batch.steps), writer.store.spare_workers

    async def work() -> None:
        for step in steps:
            key = step.entry.key
            state.pending.add(key)  # until it has a result
            result = await take_step(writer, state, step)
            if isinstance(step, Try):
                state.trials[key] = result
                continue
            state.record(key, result, time.monotonic())
            events.extend((key, event) for event in result.events)
            if result.gone:
                writer.store.watches.unfollow(state.render.name, key)
                writer.store.wake([key])  # another Render may be waiting to adopt it

    async def help_out() -> None:
        if not spare.locked():
            async with spare:
                await work()

    ends = await asyncio.gather(work(), *(help_out() for _ in batch.steps[1:]), return_exceptions=True)
    for error in filter(None, ends):  # only now, so that no step outlives its turn
        raise error


async def _end_pass(
    writer: Writer, state: RenderState, last: Plan, events: list[tuple[Key, Event]], began: datetime
) -> float | None:
    writer.check()
    render, now = state.render, time.monotonic()
    timers = state.end_pass(now)
    if last.finalizer is not None:
        await writer.set_finalizer(last.finalizer)
    if render.deleting and not last.waiting and last.finalizer is not None:
        for key in [*state.results]:
            message = state.results.pop(key).entry.message
            events.append((key, Event(Reason.LEFT_BEHIND, message, warning=True)))
    if render.deleting and not writer.render.has_finalizer:
        return None

    if bypassed := not (render.resources.admitted or render.suspended or render.deleting):
        timers.append(state.retry.failed(AFTER_FAILURE, now))
        await _readmit(writer)
    timers += (
        min(pause.until.timestamp() - time.time(), _LONGEST_TIMER) for pause in render.paused(began).values()
    )
    if grace := await _save(writer, state, last, began):
        timers.append(grace)
    if not bypassed:
        state.retry = Retry()
    return max(min(timers), 0) if timers else None


async def _readmit(writer: Writer) -> None:
    """A Render that got past the webhook is never read as wanting nothing."""
    try:
        await writer.patch_render({"spec": {"digest": None}})
    except ApiError as error:
        logger.warning("could not send it through admission: %s", error, extra={"render": writer.render.name})
    writer.check()


async def _save(writer: Writer, state: RenderState, last: Plan, now: datetime) -> float | None:
    """Writes status if it changed, or returns for how long it has put that off."""
    render = state.render
    entries = entries_of(render, state.results, last.waiting, now)
    summary = summarize(render, entries, last.waiting)
    state.reason = summary.reason
    if summary.reason == State.PROGRESSING and not render.status.conditions:
        # A new Render has a moment to become Ready before its first status, which often halves those writes.
        state.status_due = state.status_due or time.monotonic() + FIRST_STATUS_GRACE
        if (grace := state.status_due - time.monotonic()) > 0:
            return grace
    if not (change := status_change(render, summary, entries, now)).patch:
        return None
    try:
        await writer.patch_render(change.patch, change.status)
    finally:  # if only the answer was lost, no later pass sees the release become Ready
        if summary.ready and render.outcome[0] != State.READY and state.recorded != render.version.generation:
            state.recorded = render.version.generation
            writer.store.history.became_ready(replace(render, status=change.status))
    if (pause := pause_in(change.status)) != pause_in(render.status):
        reason = Reason.PAUSED if pause else Reason.RESUMED
        writer.store.recorder.record(render.reference, reason, pause or "it is enforced again")
    return None


def _announce(store: Store, state: RenderState, events: Sequence[tuple[Key, Event]]) -> None:
    for key, event in events:
        if event.reason is Reason.REPAIRED and key in state.results:
            message = f"Render {state.render.name} reverted an edit of {event.detail}"
            store.recorder.record(state.results[key].entry.reference, event.reason, message, warning=True)
    for reason, message, warning in in_words(events):
        store.recorder.record(state.render.reference, reason, message, warning=warning)
        level = logging.WARNING if warning else logging.INFO
        logger.log(level, "%s %s", reason, message, extra={"render": state.render.name})
