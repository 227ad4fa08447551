"""Which of the Renders that list a shared object enforces it."""

from collections.abc import Iterable
from typing import NamedTuple

from trimtab.child.policy import is_shared
from trimtab.fields.objects import Key, Object, dig, group_of, is_terminating
from trimtab.names import Reason
from trimtab.render.model import is_active, is_identified


class Listing(NamedTuple):
    """One Render's interest in one shared object. Listings sort oldest first."""

    created: str
    render: str
    key: Key
    """With the Render's namespace where the manifest has none, even if the kind is cluster-scoped."""
    active: bool
    permitted: bool
    """False once its identity was refused: listing an object must not be enough to hold it hostage."""

    def is_for(self, key: Key) -> bool:
        return key in (self.key, self.key._replace(namespace=""))


def listings_of(render: Object) -> list[Listing]:
    metadata = render["metadata"]
    shared = _shared_items(render)
    if not shared or is_terminating(render):
        return []
    refused = {(entry.get("kind"), entry.get("name")) for entry in _refused(render)}
    return [
        Listing(
            created=metadata["creationTimestamp"],
            render=f"{metadata['namespace']}/{metadata['name']}",
            key=Key(
                group_of(item["apiVersion"]),
                item["kind"],
                item["metadata"].get("namespace") or metadata["namespace"],
                item["metadata"]["name"],
            ),
            active=is_active(render),
            permitted=(item["kind"], item["metadata"]["name"]) not in refused,
        )
        for item in shared
    ]


def enforcer(listings: Iterable[Listing], asking: str) -> str:
    """The oldest active Render. A paused one counts, or the next would undo the hot fix that it protects."""
    contenders = (
        listing for listing in listings if listing.render == asking or (listing.active and listing.permitted)
    )
    oldest = min(contenders, default=None)
    return oldest.render if oldest else asking


def sharing_only(render: Object) -> Object:
    """As little of a Render as has the same listings, for a shard to keep of the Renders of all the others."""
    spec = render.get("spec") or {}
    shared = [
        {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": item["metadata"]}
        for item in _shared_items(render)
    ]
    kept = ("namespace", "name", "creationTimestamp", "deletionTimestamp")
    return {
        "metadata": {name: render["metadata"].get(name) for name in kept},
        "spec": {"mode": spec.get("mode"), "suspend": spec.get("suspend"), "resources": shared},
        "status": {"resources": _refused(render) if shared else None},
    }


def _shared_items(render: Object) -> list[Object]:
    return [
        item for item in dig(render, "spec", "resources") or () if is_shared(item) and is_identified(item)
    ]


def _refused(render: Object) -> list[Object]:
    return [
        entry for entry in dig(render, "status", "resources") or () if entry.get("reason") == Reason.FORBIDDEN
    ]
