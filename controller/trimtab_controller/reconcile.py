"""A pass over one Render. It is level-triggered: it is told a name, never what happened, and reads the present."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby

from trimtab import names
from trimtab.child.model import child_of
from trimtab.child.policy import policy_of
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, dig, is_terminating, key_of
from trimtab.kinds import kind_of
from trimtab.kinds.kind import Stage
from trimtab.kube import ApiError, Resource, UnknownKind
from trimtab.names import Reason, State
from trimtab.render.model import is_admitted, is_identified, items_of, paused_until
from trimtab_controller import metrics, status
from trimtab_controller.cluster import Cluster
from trimtab_controller.inventory import Entry
from trimtab_controller.keep import Keeper
from trimtab_controller.pacing import AFTER_FAILURE, Retry
from trimtab_controller.prune import prune
from trimtab_controller.visit import Outdated, Visit

logger = logging.getLogger(__name__)

_AT_ONCE = 8  # children of one Render and stage
_WAITS_FOR_DEFINITION = 5  # attempts: about six seconds


async def reconcile(cluster: Cluster, name: str) -> float | None:
    """Returns the seconds after which to look again even if nothing changes: at rest, None."""
    render = cluster.render(name)
    if render is None:
        cluster.forget(name)
        return None
    visit = Visit(cluster, render)
    try:
        if is_terminating(render):
            await _finalize(visit)
        elif dig(render, "spec", "suspend"):
            await visit.save(status.SUSPENDED, list(visit.inventory.values()))
        elif not is_admitted(render):
            await _readmit(visit)
        else:
            await _keep_all(visit)
    except Outdated:
        return AFTER_FAILURE.first
    except ApiError as error:
        if error.status not in (404, 409):  # those only say that the Render has moved on
            metrics.ERRORS.inc()
            logger.warning("%s; trying again", error, extra={"render": name})
        return visit.notes.retry.failed(AFTER_FAILURE, time.monotonic(), error.retry_after or 0)
    if visit.again_in is None:
        visit.notes.retry = Retry()
    visit.finish()
    return visit.again_in


async def _keep_all(visit: Visit) -> None:
    try:
        items = items_of(visit.render)
        until = paused_until(visit.render)
    except InvalidInput as error:
        await visit.save(status.invalid(str(error)), list(visit.inventory.values()))
        return
    if until and (pause := (until - datetime.now(UTC)).total_seconds()) > 0:
        visit.enforcing = False
        visit.come_back_in(min(pause, 3600))

    entries: list[Entry] = []
    for _, group in groupby(items, key=lambda item: kind_of(item[1]).stage):
        stage = list(group)
        for start in range(0, len(stage), _AT_ONCE):
            entries += await _keep_together(visit, stage[start : start + _AT_ONCE])

    # While a request's fate is unknown, what replaces a dropped child may not exist yet.
    visit.enforcing &= not visit.unsure
    leftovers = await prune(visit, visit.wanted)
    if visit.enforcing and not (visit.needs_finalizer or leftovers):
        await visit.set_finalizer(False)
    await visit.save(status.summarize(entries + leftovers), entries + leftovers)


async def _keep_together(visit: Visit, items: list[tuple[Object, Object]]) -> list[Entry]:
    if len(items) == 1:
        return [await _keep_one(visit, *items[0])]
    return await asyncio.gather(*(_keep_one(visit, *item) for item in items))


async def _keep_one(visit: Visit, manifest: Object, form: Object) -> Entry:
    """Whatever goes wrong becomes this child's entry, so that it holds up no other."""
    key = _presumed_key(visit, form)
    try:
        resource = await visit.cluster.client.resource(form["apiVersion"], form["kind"])
    except (ApiError, UnknownKind) as error:
        return _unresolved(visit, form, key, error)
    entry = _entry(visit, form, key if resource.namespaced else key._replace(namespace=""))
    try:
        return await _keep_resolved(visit, resource, manifest, form, entry)
    except Outdated:
        visit.unsure = True
        visit.come_back_in(AFTER_FAILURE.first)
        return entry.now(State.PROGRESSING, "the Render has changed")
    except InvalidInput as error:
        return entry.now(State.BLOCKED, str(error), Reason.INVALID)
    except ApiError as error:
        return visit.failed(entry, error, form)
    except Exception:
        metrics.ERRORS.inc()
        logger.exception("failed to keep %s", entry.key, extra={"render": visit.name})
        visit.retry(entry.key)
        return entry.now(State.BLOCKED, "Trimtab failed on it: see the controller's log.", Reason.INVALID)


async def _keep_resolved(
    visit: Visit, resource: Resource, manifest: Object, form: Object, entry: Entry
) -> Entry:
    if entry.key in visit.wanted:
        raise InvalidInput("it is listed twice. Remove one.")
    visit.wanted.add(entry.key)
    if objection := visit.identity.objection(entry.key):
        visit.needs_finalizer |= bool(entry.memory.uid)
        return entry.now(State.BLOCKED, objection, Reason.FORBIDDEN)
    child = child_of(
        visit.owner, manifest, form, namespaced=resource.namespaced, key=visit.cluster.digest_key
    )
    if child.needs_finalizer and visit.enforcing:
        visit.needs_finalizer = True
        await visit.set_finalizer(True)  # before the child exists, so that no crash leaks it
    visit.behind.add(child.key)
    entry = await Keeper(visit, resource, child, entry).keep()
    is_not_ours_to_write = entry.state is State.DEFERRED or entry.reason == Reason.NOT_OURS
    if entry.memory.has_applied(child) or is_not_ours_to_write:
        visit.behind.remove(child.key)
    return entry


def _unresolved(visit: Visit, form: Object, key: Key, error: ApiError | UnknownKind) -> Entry:
    """Nothing says whether its kind has a namespace, so it is spared under either key."""
    cluster_wide = key._replace(namespace="")
    visit.wanted |= {key, cluster_wide}
    visit.needs_finalizer = True
    entry = visit.failed(
        _entry(visit, form, cluster_wide if cluster_wide in visit.inventory else key), error, form
    )
    # A definition in the same Render takes a moment to be served. That is no reason to call for a person.
    retry = visit.notes.of(entry.key).retry
    defines = any(kind_of(other).stage is Stage.DEFINITION for other in visit.render["spec"]["normalized"])
    if isinstance(error, UnknownKind) and defines and retry and retry.attempts <= _WAITS_FOR_DEFINITION:
        return entry.now(State.PROGRESSING, "waiting for its kind to be served")
    return entry


def _presumed_key(visit: Visit, manifest: Object) -> Key:
    key = key_of(manifest)
    return key._replace(namespace=key.namespace or visit.owner.namespace)


def _entry(visit: Visit, form: Object, key: Key) -> Entry:
    """What is known of the child, as the Render now lists it."""
    entry = visit.inventory.get(key) or Entry(form["apiVersion"], key)
    if entry.api_version != form["apiVersion"]:
        entry = replace(entry, api_version=form["apiVersion"])
    with suppress(InvalidInput):  # `child_of` reports a bad annotation
        entry = entry.listed_with(policy_of(form))
    return entry


async def _readmit(visit: Visit) -> None:
    """A Render that got past the webhook is never read as wanting nothing."""
    try:
        answer = await visit.patch({"spec": {"digest": None}})
        if is_admitted(answer):
            return
        visit.render = answer
    except ApiError as error:
        logger.warning("could not send it through admission: %s", error, extra={"render": visit.name})
    visit.come_back_in(visit.notes.retry.failed(AFTER_FAILURE, time.monotonic()))
    await visit.save(status.NOT_ADMITTED, list(visit.inventory.values()))


async def _finalize(visit: Visit) -> None:
    """Prunes what the garbage collector cannot reach. A refusal is reported but holds nothing up."""
    finalizers = visit.render["metadata"].get("finalizers", ())
    if names.FINALIZER not in finalizers:
        return
    if visit.enforcing and names.ORPHAN_FINALIZER not in finalizers:
        listed = [
            _entry(visit, manifest, key)
            for manifest in filter(is_identified, dig(visit.render, "spec", "resources") or ())
            for key in (_presumed_key(visit, manifest), key_of(manifest)._replace(namespace=""))
        ]
        leftovers = await prune(visit, set(), listed)
        if visit.unsure:
            return
        for entry in leftovers:
            visit.event(Reason.LEFT_BEHIND, entry.key, entry.message, warning=True)
    await visit.set_finalizer(False)
