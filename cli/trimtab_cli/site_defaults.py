"""What WorkloadDefaults would give a workload today, by admission's own rules. It names fields, never values."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from trimtab import names
from trimtab.admission import Context, WorkloadDefaults, admit_pod, opt_in, parse_defaults
from trimtab.admission.context import Admission
from trimtab.admission.site import templates as site
from trimtab.admission.site.applied import FROM_SERVICE_ACCOUNT, AppliedDefault, Places, less, recorded
from trimtab.admission.site.authorship import applied_by_author
from trimtab.admission.site.offers import LeftOut
from trimtab.admission.workloads import template_of, template_path
from trimtab.child.marks import is_child
from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Object, dig, key_of

_NAMED = 8


class Pending(NamedTuple):
    gained: list[AppliedDefault]
    lost: list[AppliedDefault]
    left_out: Sequence[LeftOut] = ()

    @classmethod
    def between(cls, present: Sequence[AppliedDefault], coming: Sequence[AppliedDefault]) -> "Pending":
        """A field whose value changes is gained, and not lost as well."""
        gained = [it for it in less(coming, present) if not it.is_holder]
        replaced = set(map(str, gained))
        return cls(gained, [it for it in less(present, coming) if not (it.is_holder or str(it) in replaced)])

    def of(self, sources: Container[str]) -> "Pending":
        """The part that concerns these WorkloadDefaults."""
        gained, lost = ([it for it in side if it.source in sources] for side in (self.gained, self.lost))
        return Pending(gained, lost, [it for it in self.left_out if it.default.source in sources])

    def in_words(self) -> list[str]:
        return [
            *(f"{source} sets {fields}" for source, fields in by_source(self.gained)),
            *(f"{source} stops setting {fields}" for source, fields in by_source(self.lost)),
            *site.in_words(self.left_out),
        ]


def valid(stored: Iterable[Object]) -> list[WorkloadDefaults]:
    """The webhook passes over one that it cannot read."""
    parsed = []
    for obj in stored:
        with suppress(InvalidInput):
            parsed.append(parse_defaults(obj))
    return parsed


def in_effect(template: Object | None) -> list[AppliedDefault]:
    """Of a template or a pod."""
    held = filter(Places(template).holds, recorded(template))
    return [each for each in held if each.source != FROM_SERVICE_ACCOUNT]


def is_withheld(workload: Object, context: Context) -> bool:
    """Whether its template gets nothing because Trimtab only observes. A Render is admitted either way."""
    return opt_in.is_observed(workload, context) and not is_child(workload)


def at_next_rollout(workload: Object, context: Context, *, even_if_observed: bool = False) -> Pending:
    template = template_of(workload)
    if (
        template is None
        or not template.get("spec")
        or workload["kind"] == "Job"
        or opt_in.is_exempt(workload, context)
    ):
        return Pending([], [])
    if is_withheld(workload, context) and not even_if_observed:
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
    filled, left_out = site.filled_in(site.unfill(template, keep=authors), workload, selected, admission)
    return Pending.between(less(in_effect(template), authors), in_effect(filled))._replace(left_out=left_out)


def for_next_pod(
    workload: Object, context: Context, *, even_if_observed: bool = False
) -> list[AppliedDefault]:
    """What its next pod would get beyond the template."""
    key, template = key_of(workload), template_of(workload)
    is_enabled = context.namespaces[key.namespace].get(names.POD_DEFAULTS) == "enabled"
    if template is None or not is_enabled:
        return []
    owner = {"apiVersion": workload["apiVersion"], "kind": key.kind, "name": key.name, "controller": True}
    metadata = {**(template.get("metadata") or {}), "namespace": key.namespace, "ownerReferences": [owner]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.get("spec")}
    if opt_in.is_exempt(pod, context):
        return []
    admitted = admit_pod(pod, context)
    filled = admitted.withheld if even_if_observed and admitted.withheld else admitted.object
    return less(in_effect(filled), in_effect(template))


def by_source(values: Iterable[AppliedDefault]) -> list[tuple[str, str]]:
    fields: dict[str, list[AppliedDefault]] = {}
    for default in values:
        if not default.is_holder:
            fields.setdefault(default.source, []).append(default)
    return [
        (f"{names.WORKLOAD_DEFAULTS_KIND}/{name}", name_fields(it, _NAMED))
        for name, it in sorted(fields.items())
    ]
