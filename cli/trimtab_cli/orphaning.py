"""Letting a Render go while its children keep running.

Two others could delete or re-mark a child meanwhile, and the order of the steps keeps both out:

1. The Render is suspended, so that the controller stops writing.
2. Marks and owner references come off the children. The garbage collector would take the references off too,
   but only from kinds that it already watches, and it deletes a dependent that it discovers too late.
3. The Render is deleted with the `Orphan` policy, which covers whatever step 2 did not know of.
4. Step 2 is repeated, for a controller that was too far behind to notice step 1.
5. Its history is deleted, which step 3 has orphaned too.

Until step 3 the Render still lists its children, so a release that is interrupted can simply be run again.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from trimtab import names
from trimtab.child import marks
from trimtab.child.policy import is_shared
from trimtab.fields.objects import Key, Object, controller_of, dig, is_terminating, key_of
from trimtab.kube import RENDERS, REVISIONS, ApiError, Client, Resource, UnknownKind, retrying
from trimtab.render.model import Render, parse_render
from trimtab.render.revisions import selector_for
from trimtab.render.status import Entry
from trimtab_cli import helm_return
from trimtab_cli.cluster import resource_of, wait_until
from trimtab_cli.output import Failure, note, say
from trimtab_cli.targets import Target
from trimtab_controller.claims import Claims
from trimtab_controller.state import inventory

_Result = TypeVar("_Result")

_CONTROLLER_SECONDS = 10  # it may be down, which must not prevent a release
_COLLECTOR_SECONDS = 90  # it looks for new kinds, such as Render, twice a minute
_ATTEMPTS = 20


async def release(client: Client, target: Target) -> None:
    render, key = target.render, key_of(target.render)
    _refuse_if_cascading(render)
    await _unmark_children(client, render, dry_run=True)  # so that a missing permission changes nothing

    suspension = {"metadata": {"uid": render["metadata"]["uid"]}, "spec": {"suspend": True}}
    render = await client.patch(RENDERS, key.namespace, key.name, suspension)

    async def is_seen() -> bool:
        live = await _current(client, render)
        return live is None or _is_observed(live)

    async def is_gone() -> bool:
        return await _current(client, render) is None

    has_controller = await wait_until(is_seen, _CONTROLLER_SECONDS)
    render = await _current(client, render) or render  # its status may name more children by now
    released = await _unmark_children(client, render)
    await _retrying_races(partial(_orphan, client, render))
    await wait_until(is_gone, _COLLECTOR_SECONDS)
    released += await _unmark_children(client, render)

    for child in dict.fromkeys(released):
        say(f"{child} released")
    say(f"{key} deleted; its children keep running")
    if (left := await _delete_history(client, parse_render(render))) and not has_controller:
        note(f"warning: its history is left. A cluster admin can run: {left}")
    if lingering := await _current(client, render):
        finalizers = ", ".join(lingering["metadata"].get("finalizers", ()))
        note(f"warning: {key} stays visible until these finalizers are done: {finalizers}.")
    if maker := controller_of(render):
        note(f"warning: {maker['kind']}/{maker['name']} made this Render, and may make it again.")


async def release_without_controller(client: Client, render: Object) -> None:
    """For an uninstall. No Render is left to take a shared child over, or to finish a deletion under way."""
    await _unmark_children(client, render, claims=Claims())
    await _retrying_races(partial(_orphan, client, render, even_if_cascading=True))


def _refuse_if_cascading(render: Object) -> None:
    if is_terminating(render) and names.ORPHAN_FINALIZER not in render["metadata"].get("finalizers", ()):
        raise Failure(f"{key_of(render)} is already being deleted, and its children with it.")


def _is_observed(render: Object) -> bool:
    return (
        is_terminating(render)
        or dig(render, "status", "observedGeneration") == render["metadata"]["generation"]
    )


async def _current(client: Client, render: Object) -> Object | None:
    """This very Render as it is now, not a successor of the same name."""
    key = key_of(render)
    live = await client.get(RENDERS, key.namespace, key.name)
    return live if dig(live, "metadata", "uid") == render["metadata"]["uid"] else None


async def _orphan(client: Client, render: Object, *, even_if_cascading: bool = False) -> None:
    if (live := await _current(client, render)) is None:
        return
    if not even_if_cascading:
        _refuse_if_cascading(live)
    if not is_terminating(live):
        live = await client.delete(RENDERS, live, propagation="Orphan")
    finalizers = live["metadata"].get("finalizers", ())
    if names.FINALIZER in finalizers:
        # With nothing left to prune, the Render need not wait for a controller or a webhook that may be gone.
        await _patch_metadata(
            client, RENDERS, live, {"finalizers": [f for f in finalizers if f != names.FINALIZER]}
        )


async def _delete_history(client: Client, render: Render) -> str | None:
    """Deletes the Render's revisions. If the user may not, it returns the command by which an admin can."""
    namespace, selector = render.owner.namespace, selector_for(render)

    async def delete_all() -> None:
        for revision in [
            it async for it in client.list(REVISIONS, namespace, selector=selector, metadata_only=True)
        ]:
            await client.delete(REVISIONS, revision)

    try:
        await client.resource(REVISIONS.api_version, REVISIONS.kind)
        await _retrying_races(delete_all)
    except UnknownKind:
        return None
    except ApiError as error:
        if error.status != 403:
            raise
        return f"kubectl delete {REVISIONS.plural} -n {namespace} -l {selector}"
    return None


async def _unmark_children(
    client: Client, stored: Object, *, claims: Claims | None = None, dry_run: bool = False
) -> list[Key]:
    render = parse_render(stored)
    entries = {key: Entry.of(item) for key, item in render.items.items()}
    entries |= {key: result.entry for key, result in inventory(render, {}).items()}
    if claims is None:
        claims = await _claims(client) if any(entry.shared for entry in entries.values()) else Claims()
    released = []
    for entry in entries.values():
        if (resource := await resource_of(client, entry)) is None:
            continue
        if key := await _retrying_races(
            partial(_unmark, client, stored, render, resource, entry, claims, dry_run)
        ):
            released.append(key)
    return released


async def _unmark(
    client: Client,
    stored: Object,
    render: Render,
    resource: Resource,
    entry: Entry,
    claims: Claims | None,
    dry_run: bool,
) -> Key | None:
    live = await client.get(resource, entry.key.namespace or render.owner.namespace, entry.key.name)
    if live is None or not marks.is_ours(render.owner, live):
        return None
    if is_shared(live) and (claims is None or claims.others(render, key_of(live))):
        return None  # the next Render takes over only an object that has a mark
    metadata = {
        "annotations": {names.RENDER: None, names.APPLIED: None, names.RUN: None},
        "labels": {names.MANAGED: None},
        "ownerReferences": marks.without_reference(live, render.owner)["metadata"]["ownerReferences"],
    }
    metadata = helm_return.returning(metadata, live, stored)
    await _patch_metadata(client, resource, live, metadata, dry_run=dry_run)
    return key_of(live)


async def _claims(client: Client) -> Claims | None:
    """Which Renders list which shared objects. None if the user may not read them all.

    A shared child then keeps its marks, since without them another Render could not take it over.
    """
    claims = Claims()
    try:
        async for obj in client.list(RENDERS):
            other = parse_render(obj)
            claims.set_render(other.name, other)
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    return claims


async def _patch_metadata(
    client: Client, resource: Resource, live: Object, metadata: Object, *, dry_run: bool = False
) -> None:
    key = key_of(live)
    patch = {"metadata": {**metadata, "resourceVersion": live["metadata"]["resourceVersion"]}}
    await client.patch(resource, key.namespace, key.name, patch, dry_run=dry_run)


async def _retrying_races(step: Callable[[], Awaitable[_Result]]) -> _Result:
    """A step reads, then writes what it read. If the object changed or went in between, it starts over."""
    return await retrying(step, when=lambda error: error.status in (404, 409), attempts=_ATTEMPTS)
