"""What WorkloadDefaults would give a workload today, by admission's own rules. It names fields, never values."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from trimtab import names
from trimtab.admission import Context, WorkloadDefaults, admit_pod, parse_defaults, reach
from trimtab.admission.context import Admission
from trimtab.admission.site import templates as site
from trimtab.admission.site.authorship import applied_by_author
from trimtab.admission.site.fillings import Filling, Places, less, recorded
from trimtab.admission.workloads import template_of, template_path
from trimtab.child.marks import is_child
from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Object, dig, key_of

_NAMED = 8


class Pending(NamedTuple):
    gained: list[Filling]
    lost: list[Filling]

    @classmethod
    def between(cls, present: Sequence[Filling], coming: Sequence[Filling]) -> "Pending":
        """A field whose value changes is gained, and not lost as well."""
        gained = [it for it in less(coming, present) if not it.is_holder]
        replaced = set(map(str, gained))
        return cls(gained, [it for it in less(present, coming) if not (it.is_holder or str(it) in replaced)])

    def in_words(self) -> list[str]:
        return [
            *(f"{source} sets {fields}" for source, fields in by_source(self.gained)),
            *(f"{source} stops setting {fields}" for source, fields in by_source(self.lost)),
        ]


def valid(stored: Iterable[Object]) -> list[WorkloadDefaults]:
    """The webhook passes over one that it cannot read."""
    parsed = []
    for obj in stored:
        with suppress(InvalidInput):
            parsed.append(parse_defaults(obj))
    return parsed


def in_effect(template: Object | None) -> list[Filling]:
    """Of a template or a pod."""
    return list(filter(Places(template).holds, recorded(template)))


def at_next_rollout(workload: Object, context: Context) -> Pending:
    template = template_of(workload)
    if template is None or workload["kind"] == "Job" or reach.is_exempt(workload, context):
        return Pending([], [])
    if reach.is_observed(workload, context) and not is_child(workload):  # a Render is admitted either way
        return Pending([], [])
    authors = applied_by_author(workload, workload, template_path(workload), "").named
    # A child gets its defaults inside its Render, where it has no owner yet.
    owners = [
        it
        for it in dig(workload, "metadata", "ownerReferences") or ()
        if it["apiVersion"] != names.API_VERSION
    ]
    as_written = {**workload, "metadata": {**workload["metadata"], "ownerReferences": owners}}
    admission = Admission(context)
    selected = site.selecting(as_written, admission)
    filled = site.fill(site.unfill(template, keep=authors), workload, selected, admission, ())
    return Pending.between(less(in_effect(template), authors), in_effect(filled))


def for_next_pod(workload: Object, context: Context) -> list[Filling]:
    """What its next pod would get beyond the template."""
    key, template = key_of(workload), template_of(workload)
    is_enabled = context.namespaces[key.namespace].get(names.POD_DEFAULTS) == "enabled"
    if template is None or not is_enabled:
        return []
    owner = {"apiVersion": workload["apiVersion"], "kind": key.kind, "name": key.name, "controller": True}
    metadata = {**(template.get("metadata") or {}), "namespace": key.namespace, "ownerReferences": [owner]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.get("spec")}
    if reach.is_exempt(pod, context) or reach.is_observed(pod, context):
        return []
    return less(in_effect(admit_pod(pod, context).object), in_effect(template))


def by_source(fillings: Iterable[Filling]) -> list[tuple[str, str]]:
    fields: dict[str, list[Filling]] = {}
    for filling in fillings:
        if not filling.is_holder:
            fields.setdefault(filling.source, []).append(filling)
    return [
        (f"{names.WORKLOAD_DEFAULTS_KIND}/{name}", name_fields(it, _NAMED))
        for name, it in sorted(fields.items())
    ]
