"""What is known of each kind. To add one, write its `Kind` in the file of its API group and list it there."""

from collections.abc import Iterable
from functools import lru_cache

from trimtab.fields.changes import diff
from trimtab.fields.objects import Object, dig, group_of
from trimtab.kinds import (
    admission,
    apps,
    autoscaling,
    batch,
    cluster,
    config,
    custom_workloads,
    extension,
    identity,
    networking,
    pod,
    service,
    storage,
)
from trimtab.kinds.fields import unasked_replicas
from trimtab.kinds.kind import Kind
from trimtab.kinds.rollout import why_held

__all__ = [
    "CLAIMANTS",
    "Kind",
    "add_workload_kinds",
    "custom_workload_kinds",
    "kind_for",
    "kind_of",
    "replaces_pods",
]

_TABLES = (
    admission,
    apps,
    autoscaling,
    batch,
    cluster,
    config,
    custom_workloads,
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


def custom_workload_kinds() -> list[Kind]:
    """The kinds of workload that CRDs define. A cluster may lack any of them."""
    return [kind for kind in _KINDS.values() if kind.custom_plural]


def add_workload_kinds(descriptions: Iterable[str]) -> None:
    """Adds the values of `--workload-kind` to the table, for the whole process. Call it before any other work."""
    for kind in map(custom_workloads.parse_workload_kind, descriptions):
        _KINDS[kind.group, kind.name] = kind


def replaces_pods(before: Object | None, after: Object, *, restart: bool = False) -> bool:
    """Whether a workload's own controller replaces running pods when `before` is updated to `after`.

    Both must be in normal form, or a default that only one of them spells out counts as a change.
    `restart`: a restart is asked for as well, as for config that has changed.
    """
    kind = kind_of(after)
    if before is None or not kind.rolls or kind.template is None:
        return False
    if 0 in (dig(before, "spec", "replicas"), dig(after, "spec", "replicas")):
        return False
    if (field := kind.restart_field) and (restart or dig(after, *field) not in (None, dig(before, *field))):
        return True  # it starts no rollout, so nothing that holds one counts
    if why_held(after):
        return False
    return restart or bool(diff(dig(before, *kind.template) or {}, dig(after, *kind.template) or {}))
