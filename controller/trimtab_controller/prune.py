"""Removing what a Render no longer wants."""

from collections.abc import Iterable
from dataclasses import replace

from trimtab.child.decisions import decide_prune
from trimtab.child.marks import refers_to
from trimtab.child.memory import Memory
from trimtab.child.steps import Delete, Nothing
from trimtab.fields.objects import Key, Object, is_terminating
from trimtab.kinds import kind_for
from trimtab.kube import ApiError, Resource, UnknownKind
from trimtab.names import Reason, State
from trimtab_controller import metrics
from trimtab_controller.inventory import Entry
from trimtab_controller.pacing import CONFLICT_ATTEMPTS
from trimtab_controller.visit import Visit


async def prune(visit: Visit, wanted: set[Key], also: Iterable[Entry] = ()) -> list[Entry]:
    """Prunes users before what they use. Returns the entries of those that are still there."""
    strays, visit.notes.strays = visit.notes.strays, {}
    known = {key: Entry(version, key) for key, version in strays.items()}
    known |= visit.inventory | {entry.key: entry for entry in also}
    dropped = [entry for key, entry in known.items() if key not in wanted]
    # Until this pass has saved its status, they are known nowhere else.
    visit.notes.strays |= {entry.key: entry.api_version for entry in dropped if entry.key in strays}
    remaining = []
    for entry in sorted(dropped, key=lambda entry: -kind_for(entry.key.group, entry.key.kind).stage):
        left = await _prune_one(visit, entry)
        # Only what this identity once read is reported: a mark alone must not give an object's name away.
        if left is not None and (left.memory.uid or left.state is State.PROGRESSING):
            remaining.append(left)
        visit.notes.strays.pop(entry.key, None)
    return remaining


async def _prune_one(visit: Visit, entry: Entry) -> Entry | None:
    if objection := visit.identity.objection(entry.key):
        return entry.now(State.BLOCKED, f"it cannot be pruned: {objection}", Reason.FORBIDDEN)
    attempts_left = CONFLICT_ATTEMPTS
    while True:
        try:
            resource = await _served_as(visit, entry)
            if resource is None or resource.namespaced != bool(entry.key.namespace):
                return None
            visit.cached(resource, entry.key)
            live = await visit.client.get(resource, entry.key.namespace, entry.key.name)
            if live is None:
                return None
            entry = replace(entry, memory=Memory(uid=live["metadata"]["uid"]))
            return await _remove(visit, resource, entry, live)
        except ApiError as error:
            attempts_left -= 1
            if error.status != 409 or not attempts_left:
                failed = visit.failed(entry, error, None)
                return replace(failed, message=f"it cannot be pruned: {failed.message}")


async def _remove(visit: Visit, resource: Resource, entry: Entry, live: Object) -> Entry | None:
    others = [listing for listing in visit.cluster.sharers.of(entry.key) if listing.render != visit.name]
    elsewhere = any(listing.permitted for listing in others)
    step = decide_prune(visit.owner, live, listed_elsewhere=elsewhere, keep=entry.keep, shared=entry.shared)
    if isinstance(step, Nothing):
        return None
    if isinstance(step, Delete) and is_terminating(visit.render) and refers_to(live, visit.owner):
        return None  # the garbage collector's job
    if not visit.enforcing:
        return entry.now(State.DRIFTED, "it is no longer in the Render, and has not been pruned")
    if isinstance(step, Delete):
        await visit.confirm()
        metrics.WRITES.labels("delete").inc()
        await visit.client.delete(resource, live)
        visit.event(Reason.PRUNED, entry.key)
        visit.make_room()
    else:
        metrics.WRITES.labels("update").inc()
        await visit.client.update(resource, step.body)
    return None


async def _served_as(visit: Visit, entry: Entry) -> Resource | None:
    """None if the whole kind is gone, and the object with it. Its version alone going proves nothing."""
    client = visit.cluster.client
    try:
        return await client.resource(entry.api_version, entry.key.kind)
    except UnknownKind:
        kind = entry.key.group, entry.key.kind
        return next((other for other in await client.resources() if (other.group, other.kind) == kind), None)
