"""From what a person types, `shop`, `deploy/web` or the resource that owns it, to a Render."""

from typing import NamedTuple

from trimtab import helm, names
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, controller_of, dig, key_of
from trimtab.kube import RENDERS, Client, Resource
from trimtab.render.model import Render, marked_render, parse_render
from trimtab_cli.output import Failure, note

_MOST_OWNERS = 3  # a Pod has two in Kubernetes itself, a Job and its CronJob; references can form a ring


class Target(NamedTuple):
    render: Object
    child: Object | None = None
    """The child through which the Render was named."""


async def find_target(client: Client, namespace: str, text: str) -> Target:
    first, *others = targets = await find_targets(client, namespace, text)
    if others:
        owned = name_fields(
            [f"{key.name} -n {key.namespace}" for key in (key_of(it.render) for it in targets)]
        )
        raise Failure(f"{text} owns {len(targets)} Renders. Name one of them: {owned}")
    return first


async def find_targets(client: Client, namespace: str, text: str) -> list[Target]:
    """At least one. Only a resource that owns Renders can lead to more."""
    found = await find_object(client, namespace, text)
    if key_of(found)[:2] == (names.GROUP, names.RENDER_KIND):
        return [Target(found)]
    if render := await _holder(client, found):
        return [Target(render, found)]
    if owned := await _owned_by(client, found):
        return [Target(render) for render in owned]
    if target := await _through_owners(client, found):
        return [target]
    raise Failure(
        f"{key_of(found)} is not a child of any Render, and owns none. See them all with: trimtab status -A"
    )


async def find_object(client: Client, namespace: str, text: str) -> Object:
    """KIND/NAME, or a Render by its bare name."""
    word, slash, name = text.rpartition("/")
    if name in ("", ".", "..") or "%" in name:
        raise Failure(
            f"{text!r} names no object. Name a Render, or a child as KIND/NAME, such as deploy/web."
        )
    resource = await _resource_called(client, word) if slash else RENDERS
    found = await client.get(resource, namespace, name)
    if found is None:
        where = f" in namespace {namespace}" if resource.namespaced else ""
        hint = "" if slash else " Name a child as KIND/NAME, or see them all with: trimtab status -A"
        raise Failure(f"there is no {resource.kind}/{name}{where}.{hint}")
    return found


def has_child(render: Render, key: Key) -> bool:
    """A child that a release drops is still the Render's until it is pruned, which can wait for long."""
    return render.lists(key) or key in render.status.entries


def owner_of(render: Object) -> str | None:
    """The resource that a Render was made for, as KIND/NAME."""
    owner = controller_of(render) or next(iter(dig(render, "metadata", "ownerReferences") or ()), None)
    return f"{owner['kind']}/{owner['name']}" if owner else None


def warn_of_owner(render: Object) -> None:
    """After a command has changed a Render that was made for another resource."""
    if owner := owner_of(render):
        note(f"warning: {key_of(render)} belongs to {owner}. Make lasting changes in {owner}.")


async def _owned_by(client: Client, owner: Object) -> list[Object]:
    """An owner without a namespace may have Renders in any."""
    uid, renders = owner["metadata"]["uid"], []
    async for listed in client.list(RENDERS, key_of(owner).namespace, metadata_only=True):
        is_owned = any(it["uid"] == uid for it in listed["metadata"].get("ownerReferences") or ())
        if is_owned and (render := await client.get(RENDERS, *key_of(listed)[2:])):
            renders.append(render)
    return renders


async def followers_of(client: Client, namespace: str, release: str) -> list[Object]:
    """The Renders that follow a Helm release. The one that enforces it comes first."""
    listing = client.list(RENDERS, namespace, selector=names.FOLLOWS)
    renders = [it async for it in listing if dig(it, "spec", "helmRelease") == release]
    return sorted(
        renders, key=lambda it: (not parse_render(it).is_active, it["metadata"]["creationTimestamp"])
    )


async def follower_of(client: Client, live: Object) -> Object | None:
    """The Render that follows the Helm release of an object."""
    release = helm.release_of(live)
    renders = await followers_of(client, *release) if release and release[0] else []
    return next((it for it in renders if parse_render(it).lists(key_of(live))), None)


async def _holder(client: Client, live: Object) -> Object | None:
    if (key := marked_render(live)) is None:
        return await follower_of(client, live)
    render = await client.get(RENDERS, key.namespace, key.name)
    return render if render is not None and has_child(parse_render(render), key_of(live)) else None


async def _through_owners(client: Client, live: Object) -> Target | None:
    """The Render of whatever made the object: a Pod leads to its Deployment."""
    for _ in range(_MOST_OWNERS):
        if (reference := controller_of(live)) is None:
            break
        resource = await client.resource(reference["apiVersion"], reference["kind"])
        owner = await client.get(resource, dig(live, "metadata", "namespace") or "", reference["name"])
        if owner is None:
            break
        if render := await _holder(client, live := owner):
            return Target(render, live)
    return None


async def _resource_called(client: Client, word: str) -> Resource:
    """As kubectl reads it: a kind, its plural or a short name, and perhaps `.GROUP`. Built-in kinds come first."""
    name, _, group = word.lower().partition(".")
    for resource in await client.resources():
        spellings = (resource.kind.lower(), resource.plural, *resource.short_names)
        if name in spellings and group in ("", resource.group, f"{resource.version}.{resource.group}"):
            return resource
    raise Failure(f"the cluster has no kind called {word!r}. See them with: kubectl api-resources")
