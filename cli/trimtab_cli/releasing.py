"""Letting a Render go while its children keep running.

Two others could delete or re-mark a child meanwhile, and the order of the steps keeps both out:

1. The Render is suspended, so that the controller stops writing.
2. Marks and owner references come off the children. The garbage collector would take the references off too,
   but only from kinds that it already watches, and it deletes a dependent that it discovers too late.
3. The Render is deleted with the `Orphan` policy, which covers whatever step 2 did not know of.
4. Step 2 is repeated, for a controller that was too far behind to notice step 1.

Until step 3 the Render still lists its children, so a release that is interrupted can simply be run again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from trimtab import names
from trimtab.child import marks
from trimtab.child.policy import is_shared
from trimtab.fields.objects import Key, Object, controller_of, dig, is_terminating, key_of
from trimtab.kube import RENDERS, ApiError, Client, Resource, UnknownKind
from trimtab.render.model import is_identified, lists, owner_of
from trimtab_cli.output import Failure, note, say
from trimtab_cli.targets import Target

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
    render = await _until(client, render, _is_observed, _CONTROLLER_SECONDS) or render
    released = await _unmark_children(client, render)
    await _retrying(partial(_orphan, client, render))
    lingering = await _until(client, render, lambda _: False, _COLLECTOR_SECONDS)
    released += await _unmark_children(client, render)

    for child in dict.fromkeys(released):
        say(f"{child} released")
    say(f"{key} deleted; its children keep running")
    if lingering:
        finalizers = ", ".join(lingering["metadata"].get("finalizers", ()))
        note(f"warning: {key} stays visible until these finalizers are done: {finalizers}.")
    if maker := controller_of(render):
        note(f"warning: {maker['kind']}/{maker['name']} made this Render, and may make it again.")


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


async def _until(
    client: Client, render: Object, done: Callable[[Object], bool], seconds: int
) -> Object | None:
    """The Render once it is `done` or time is up, or None once it is gone."""
    deadline = asyncio.get_running_loop().time() + seconds
    while True:
        live = await _current(client, render)
        if live is None or done(live) or asyncio.get_running_loop().time() > deadline:
            return live
        await asyncio.sleep(0.2)


async def _orphan(client: Client, render: Object) -> None:
    if (live := await _current(client, render)) is None:
        return
    _refuse_if_cascading(live)
    if not is_terminating(live):
        live = await client.delete(RENDERS, live, propagation="Orphan")
    finalizers = live["metadata"].get("finalizers", ())
    if names.FINALIZER in finalizers:
        # With nothing left to prune, the Render need not wait for a controller or a webhook that may be gone.
        await _patch_metadata(
            client, RENDERS, live, {"finalizers": [f for f in finalizers if f != names.FINALIZER]}
        )


async def _unmark_children(client: Client, render: Object, *, dry_run: bool = False) -> list[Key]:
    listed = [
        (item["apiVersion"], item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"])
        for item in filter(is_identified, dig(render, "spec", "resources") or ())
    ]
    inventory = [
        (entry["apiVersion"], entry["kind"], entry.get("namespace"), entry["name"])
        for entry in dig(render, "status", "resources") or ()
    ]
    places = dict.fromkeys(
        (api_version, kind, namespace or render["metadata"]["namespace"], name)
        for api_version, kind, namespace, name in [*listed, *inventory]
    )
    released = []
    for api_version, kind, namespace, name in places:
        try:
            resource = await client.resource(api_version, kind)
        except UnknownKind:
            continue  # and so there is no such object
        if key := await _retrying(partial(_unmark, client, render, resource, namespace, name, dry_run)):
            released.append(key)
    return released


async def _unmark(
    client: Client, render: Object, resource: Resource, namespace: str, name: str, dry_run: bool
) -> Key | None:
    owner, live = owner_of(render), await client.get(resource, namespace, name)
    if live is None or not marks.is_ours(owner, live):
        return None
    if is_shared(live) and await _is_listed_elsewhere(client, render, live):
        return None  # the next Render takes over only an object that has a mark
    metadata = {
        "annotations": {names.RENDER: None, names.APPLIED: None},
        "labels": {names.MANAGED: None},
        "ownerReferences": marks.without_reference(live, owner)["metadata"]["ownerReferences"],
    }
    await _patch_metadata(client, resource, live, metadata, dry_run=dry_run)
    return key_of(live)


async def _is_listed_elsewhere(client: Client, render: Object, live: Object) -> bool:
    try:
        renders = [other async for other in client.list(RENDERS)]
    except ApiError as error:
        if error.status != 403:
            raise
        return True  # it may be, and a mark left behind does less harm than one taken away
    return any(
        other["metadata"]["uid"] != render["metadata"]["uid"] and lists(other, live) for other in renders
    )


async def _patch_metadata(
    client: Client, resource: Resource, live: Object, metadata: Object, *, dry_run: bool = False
) -> None:
    key = key_of(live)
    patch = {"metadata": {**metadata, "resourceVersion": live["metadata"]["resourceVersion"]}}
    await client.patch(resource, key.namespace, key.name, patch, dry_run=dry_run)


async def _retrying(step: Callable[[], Awaitable[_Result]]) -> _Result:
    """A step reads, then writes what it read. If the object changed or went in between, it starts over."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return await step()
        except ApiError as error:
            if error.status not in (404, 409):
                raise
    return await step()
