"""Taking one step of a plan. Whatever goes wrong becomes that child's result, so that it holds up no other."""

import logging
import time

from trimtab.child.refusals import describe
from trimtab.child.steps import blocked_by
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object
from trimtab.kube import ApiError, UnknownKind
from trimtab.names import Reason, State
from trimtab.render import outcomes
from trimtab.render.pacing import LASTING_FAILURES
from trimtab.render.results import Result
from trimtab.render.steps import Apply, Protect, Prune, Step, Try
from trimtab.render.trials import awaits_earlier, passed
from trimtab_controller import metrics
from trimtab_controller.apply import apply, protect
from trimtab_controller.delete import prune, served_as
from trimtab_controller.state import ChildState, RenderState
from trimtab_controller.trial import try_out
from trimtab_controller.writer import Outdated, Writer, as_refusal, is_refusal

logger = logging.getLogger(__name__)


async def take_step(writer: Writer, render: RenderState, step: Step) -> Result:
    writer.check()
    entry, state = step.entry, render.children[step.entry.key]
    try:
        return await _take(writer, render, step, state)
    except Outdated:
        raise
    except InvalidInput as error:
        result = Result(entry.now(State.BLOCKED, str(error), Reason.INVALID))
    except (ApiError, UnknownKind) as error:
        result = _failed(writer, step, state, error)
    except Exception:
        metrics.ERRORS.inc()
        logger.exception("failed on %s", entry.key, extra={"render": writer.render.name})
        blocked = entry.now(State.BLOCKED, "Trimtab failed on it: see the controller's log.", Reason.INVALID)
        result = Result(blocked, retry_in=state.back_off(time.monotonic()))
    return outcomes.unfinished(step, result)


async def _take(writer: Writer, render: RenderState, step: Step, state: ChildState) -> Result:
    store, entry, key = writer.store, step.entry, step.entry.key
    if isinstance(step, Prune):
        resource = await served_as(writer, entry)
    elif isinstance(step, Try) and awaits_earlier(key, (), step.earlier):
        return passed(step)
    elif step.item.is_never_run:
        return Result(outcomes.never_run(entry))
    else:
        resource = await store.client.resource(entry.api_version, key.kind)
    writer.check()
    if resource is None:
        return Result(entry, gone=True)
    if resource.namespaced != bool(key.namespace):
        store.learn_scope(render, resource)  # it comes back under its right key
        if isinstance(step, Prune):
            return Result(entry, gone=True)
        raise Outdated
    if objection := writer.identity.objection(key):
        return outcomes.unfinished(step, Result(entry.now(State.BLOCKED, objection, Reason.FORBIDDEN)))
    match step:
        case Apply():
            return await apply(writer, resource, step, state)
        case Prune():
            return await prune(writer, resource, step, state)
        case Try():
            return await try_out(writer, resource, step)
        case Protect():
            await protect(
                writer, resource, step.item, state, store.watches.cached(writer.render.name, resource, key)
            )
            return Result(entry)


def _failed(writer: Writer, step: Step, state: ChildState, error: ApiError | UnknownKind) -> Result:
    """The child could not be read or written. Its memory holds, and it is tried again."""
    asked = error.retry_after if isinstance(error, ApiError) else None
    entry, retry_in = step.entry, state.back_off(time.monotonic(), at_least=asked or 0)
    sent: Object | None = None if isinstance(step, Prune) else step.item.form
    if isinstance(error, UnknownKind):
        # A definition in the same Render takes a moment to be served. That is no reason to call for a person.
        if writer.render.resources.defines and state.retry and state.retry.attempts <= LASTING_FAILURES:
            entry = entry.now(State.PROGRESSING, "waiting for its kind to be served")
        else:
            remedy = (
                "Install its CRD, or correct the manifest." if sent else "Serve it again, or delete its CRD."
            )
            entry = entry.now(State.BLOCKED, f"{error}. {remedy}", Reason.UNKNOWN_KIND)
    elif is_refusal(error, entry.key.name):
        state.read_as = None
        blocked = blocked_by(as_refusal(error), sent)
        entry = entry.now(State.BLOCKED, blocked.message, blocked.reason)
    else:
        if error.status == 404:
            writer.client.forget_discovery()  # its kind may have been removed
        metrics.ERRORS.inc()
        logger.warning("%s; trying again", error, extra={"render": writer.render.name})
        detail = f" ({describe(error.message, error.causes, sent)})" if error.status == 500 else ""
        entry = entry.now(State.PROGRESSING, f"{error}{detail}; trying again")
    return Result(entry, retry_in=retry_in)
