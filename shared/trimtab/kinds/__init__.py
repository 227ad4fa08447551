"""What is known of each kind. To add one, write its `Kind` in the file of its API group and list it there."""

from functools import lru_cache

from trimtab.fields.objects import Object, group_of
from trimtab.kinds import (
    admission,
    apps,
    autoscaling,
    batch,
    cluster,
    config,
    extension,
    identity,
    networking,
    pod,
    service,
    storage,
)
from trimtab.kinds.fields import unasked_replicas
from trimtab.kinds.kind import Kind

__all__ = ["CLAIMANTS", "Kind", "kind_for", "kind_of"]

_TABLES = (
    admission,
    apps,
    autoscaling,
    batch,
    cluster,
    config,
    extension,
    identity,
    networking,
    pod,
    service,
    storage,
)
_KINDS: dict[tuple[str, str], Kind] = {
    (kind.group, kind.name): kind for table in _TABLES for kind in table.KINDS
}
# How network plugins, meshes and gateways name their own kinds of policy.
_ACCESS = ("NetworkPolicy", "AuthorizationPolicy", "ReferenceGrant")

CLAIMANTS: tuple[tuple[str, Kind], ...] = (("autoscaling/v2", autoscaling.AUTOSCALER),)
"""The kinds that have `claims`, each with the apiVersion to watch it in."""


def kind_for(group: str, name: str) -> Kind:
    """What is known of a kind. For one that is not listed, that is what holds for any custom kind."""
    return _KINDS.get((group, name)) or _custom(group, name)


@lru_cache(maxsize=256)
def _custom(group: str, name: str) -> Kind:
    return Kind(group=group, name=name, unasked=unasked_replicas, grants_access=name.endswith(_ACCESS))


def kind_of(obj: Object) -> Kind:
    return kind_for(group_of(obj["apiVersion"]), obj["kind"])
