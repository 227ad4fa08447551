"""The kinds that admission treats as workloads, and edits to them that copy only what they change."""

from collections.abc import Mapping
from typing import Any

from trimtab.fields.objects import Object, annotations_of, dig, group_of
from trimtab.kinds import kind_of
from trimtab.kinds.kind import Fields

# Not ReplicaSets or Pods: changing a ReplicaSet's template makes its Deployment create another, for ever.
WORKLOADS = {
    ("apps", "Deployment"): "apps/v1",
    ("apps", "StatefulSet"): "apps/v1",
    ("apps", "DaemonSet"): "apps/v1",
    ("batch", "CronJob"): "batch/v1",
    ("batch", "Job"): "batch/v1",
}


def way_to_template(obj: Object) -> Fields:
    """Where a workload's pod template is. Empty for any other kind."""
    is_workload = (group_of(obj["apiVersion"]), obj["kind"]) in WORKLOADS
    return (is_workload and kind_of(obj).template) or ()


def template_of(obj: Object | None) -> Object | None:
    way = way_to_template(obj) if obj else ()
    template: Object | None = dig(obj, *way) if way else None
    return template


def replaced(obj: Object, way: Fields, value: Any) -> Object:
    """`obj` with another value at the end of `way`."""
    field, rest = way[0], way[1:]
    return {**obj, field: replaced(obj.get(field) or {}, rest, value) if rest else value}


def annotated(obj: Object, changes: Mapping[str, str | None]) -> Object:
    """An object or a template with these annotations set, or removed where None. Itself, if it has them."""
    annotations = annotations_of(obj)
    merged = {key: value for key, value in {**annotations, **changes}.items() if value is not None}
    if merged == annotations:
        return obj
    metadata = {**(obj.get("metadata") or {}), "annotations": merged}
    if not merged:
        del metadata["annotations"]
    return {**obj, "metadata": metadata}
