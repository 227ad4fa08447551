"""The kinds that admission treats as workloads, and reading their pod templates."""

from typing import Any

from trimtab import names
from trimtab.fields.objects import Object, annotations_of, dig, group_of
from trimtab.kinds import kind_of
from trimtab.kinds.kind import Fields
from trimtab.kinds.stamps import Stamps, StampTable, stamped

# Not ReplicaSets: changing a ReplicaSet's template makes its Deployment create another, for ever.
WORKLOADS = {
    ("apps", "Deployment"): "apps/v1",
    ("apps", "StatefulSet"): "apps/v1",
    ("apps", "DaemonSet"): "apps/v1",
    ("batch", "CronJob"): "batch/v1",
    ("batch", "Job"): "batch/v1",
}
DIGESTS = (names.CONFIG_DIGEST, names.EXTERNAL_CONFIG_DIGEST)


def template_path(obj: Object) -> Fields:
    """Where a workload's pod template is. Empty for any other kind."""
    is_workload = (group_of(obj["apiVersion"]), obj["kind"]) in WORKLOADS
    return (is_workload and kind_of(obj).template) or ()


def template_of(obj: Object | None) -> Object | None:
    path = template_path(obj) if obj else ()
    template: Object | None = dig(obj, *path) if path else None
    return template


def replaced(obj: Object, path: Fields, value: Any) -> Object:
    """`obj` with another value at `path`. It copies only the maps that lead there."""
    field, rest = path[0], path[1:]
    return {**obj, field: replaced(obj.get(field) or {}, rest, value) if rest else value}


def stamps_of(template: Object | None, table: StampTable) -> Stamps:
    """Its restart stamps and its config digests."""
    stamps, annotations = table.on(template), annotations_of(template)
    for name in DIGESTS:
        if name in annotations:
            stamps[name] = annotations[name]
    return stamps


def differs_beyond_stamps(template: Object, other: Object, table: StampTable) -> bool:
    return template != other and _unstamped(template, table) != _unstamped(other, table)


def _unstamped(template: Object, table: StampTable) -> tuple[object, Object]:
    template = stamped(template, dict.fromkeys(stamps_of(template, table)))
    return template.get("spec"), {**(template.get("metadata") or {}), "annotations": annotations_of(template)}
