"""The kinds that admission treats as workloads, and reading their pod templates."""

from typing import Any, NamedTuple

from trimtab import names
from trimtab.fields.objects import Object, dig, group_of
from trimtab.kinds import kind_for, kind_of
from trimtab.kinds.kind import Fields
from trimtab.kinds.stamps import Stamps, StampTable, stamped
from trimtab.normal.form import respelt_template

# Not ReplicaSets: changing a ReplicaSet's template makes its Deployment create another, for ever.
WORKLOADS = {
    ("apps", "Deployment"): "apps/v1",
    ("apps", "StatefulSet"): "apps/v1",
    ("apps", "DaemonSet"): "apps/v1",
    ("batch", "CronJob"): "batch/v1",
    ("batch", "Job"): "batch/v1",
}
"""The built-in kinds, each with its apiVersion. For the others, see `kinds.custom_workload_kinds`."""

_PATHS = {kind: kind_for(*kind).template or () for kind in WORKLOADS}
DIGESTS = (names.CONFIG_DIGEST, names.EXTERNAL_CONFIG_DIGEST)


def template_path(obj: Object) -> Fields:
    """Where a workload's pod template is. Empty for any other kind."""
    return _template_path(group_of(obj["apiVersion"]), obj["kind"])


def is_workload(group: str, kind: str) -> bool:
    """Whether admission treats this kind as a workload: one of `WORKLOADS`, or a custom kind of the table."""
    return bool(_template_path(group, kind))


def _template_path(group: str, name: str) -> Fields:
    if path := _PATHS.get((group, name)):
        return path
    kind = kind_for(group, name)
    return kind.template if kind.template and kind.custom_plural else ()


def template_of(obj: Object | None) -> Object | None:
    path = template_path(obj) if obj else ()
    template: Object | None = dig(obj, *path) if path else None
    return template


def comparable_template(workload: Object | None) -> Object:
    """Its pod template, spelt so that two which mean the same are equal."""
    template = template_of(workload) or {}
    return respelt_template(template) if workload and kind_of(workload).custom_plural else template


def replaced(obj: Object, path: Fields, value: Any) -> Object:
    """`obj` with another value at `path`. It copies only the maps that lead there."""
    field, rest = path[0], path[1:]
    return {**obj, field: replaced(obj.get(field) or {}, rest, value) if rest else value}


def stamps_of(template: Object | None, table: StampTable) -> Stamps:
    """Its restart stamps and its config digests."""
    return _split(template or {}, table)[0] | table.in_variables(dig(template, "spec"))


class Likeness(NamedTuple):
    stamps: Stamps
    other_stamps: Stamps
    is_alike: bool
    """They differ in nothing but stamps."""

    has_same_spec: bool
    """Stamps that are variables are then left out: they are the same on both sides."""


def compare(template: Object, other: Object, table: StampTable) -> Likeness:
    """It is on the path of every review, so it passes over each part of the two once."""
    spec, other_spec = template.get("spec"), other.get("spec")
    (stamps, rest), (other_stamps, other_rest) = _split(template, table), _split(other, table)
    is_alike = rest == other_rest
    if spec == other_spec:
        return Likeness(stamps, other_stamps, is_alike, True)
    variables, other_variables = table.in_variables(spec), table.in_variables(other_spec)
    if not (variables or other_variables):
        return Likeness(stamps, other_stamps, False, False)
    if is_alike:
        gone = dict.fromkeys(variables | other_variables)
        is_alike = stamped(template, gone).get("spec") == stamped(other, gone).get("spec")
    return Likeness(stamps | variables, other_stamps | other_variables, is_alike, False)


def differs_beyond_stamps(template: Object, other: Object, table: StampTable) -> bool:
    return not compare(template, other, table).is_alike


def _split(template: Object, table: StampTable) -> tuple[Stamps, Object]:
    """The stamps among its annotations, and the rest of its metadata."""
    metadata = template.get("metadata") or {}
    if not (rest := dict(metadata.get("annotations") or ())):
        return {}, {**metadata, "annotations": rest}
    stamps = table.in_annotations(rest)
    for name in DIGESTS:
        if name in rest:
            stamps[name] = rest[name]
    for name in stamps:
        del rest[name]
    return stamps, {**metadata, "annotations": rest}
