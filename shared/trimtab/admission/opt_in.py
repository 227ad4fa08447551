"""Which workloads have opted in to what, or out of it, by their labels, their namespace's and their writers."""

from collections.abc import Mapping

from trimtab import names
from trimtab.admission.config_digest import Digests, digest_name
from trimtab.admission.context import Context
from trimtab.admission.writers import is_written_from_manifests
from trimtab.child.marks import is_child
from trimtab.fields.objects import Object, annotations_of, controller_of, labels_of
from trimtab.kinds import kind_of
from trimtab.kinds.restarting import rollout_deletes_claims


def is_exempt(workload: Object, context: Context) -> bool:
    """Whether the workload opts out, or lives where nothing may depend on this webhook."""
    namespace = workload["metadata"].get("namespace")
    if namespace in ("kube-system", context.own_namespace) or namespace in context.excluded_namespaces:
        return True
    return "disabled" in _admission_labels(workload, context)


def is_observed(workload: Object, context: Context) -> bool:
    """Whether to leave its writes as sent, and only tell what would have been done."""
    labels = _admission_labels(workload, context)
    return "observe" in labels or (context.observes and "enabled" not in labels)


def gives_way(workload: Object, context: Context) -> bool:
    """Whether a writer that insists on its own template gets it. Trimtab's controller never insists."""
    has_owner = "ownerReferences" in workload["metadata"] and controller_of(workload) is not None
    is_asked_for = has_owner or _namespace(workload, context).get(names.RESTARTS) == "give-way"
    return is_asked_for and not is_child(workload)


def follows_by_default(workload: Object, context: Context) -> bool:
    """Whether its namespace opts it in to restarts on a change of config. That is no consent to lose data."""
    is_labelled = _namespace(workload, context).get(names.RESTART_ON_CHANGE) == "true"
    return is_labelled and not rollout_deletes_claims(workload)


def has_digest_in_record(workload: Object, context: Context) -> bool:
    """Whether the restarter keeps the workload's config digest in a record, so that the workload is not written.

    An operator may fight over any annotation, and not every operator sets an owner reference. So a namespace's
    opt-in writes only to workloads whose writers are known to leave annotations alone.
    """
    if Digests.of(workload, digest_name(workload)).running:
        return False  # to take a digest off the template would restart the pods
    if is_observed(workload, context) or gives_way(workload, context):
        return True
    if kind_of(workload).restart_field:
        return True  # a digest on its template would be a new release, and no mere restart
    if is_child(workload):
        return False
    annotations = annotations_of(workload)
    has_opted_in = annotations.get(names.RESTART_ON_CHANGE) == "true" or names.RESTART_ON in annotations
    return not (has_opted_in or is_written_from_manifests(workload))


def can_replace_pods(workload: Object, context: Context) -> bool:
    """Whether the restarter can have its pods replaced with no change to its template."""
    kind = kind_of(workload)
    return context.replaces_pods and kind.rolls and not kind.custom_plural


def _admission_labels(workload: Object, context: Context) -> tuple[str | None, str | None]:
    return labels_of(workload).get(names.ADMISSION), _namespace(workload, context).get(names.ADMISSION)


def _namespace(workload: Object, context: Context) -> Mapping[str, str]:
    return context.namespaces.get(workload["metadata"].get("namespace")) or {}
