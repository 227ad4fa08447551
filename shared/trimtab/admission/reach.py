"""How far Trimtab goes with one workload, by its labels, its namespace's and its owner."""

from collections.abc import Mapping

from trimtab import names
from trimtab.admission.config import Digests, digest_name
from trimtab.admission.context import Context
from trimtab.child.marks import is_child
from trimtab.fields.objects import Object, controller_of, labels_of

_KEEP_THEIR_PODS = ("Deployment", "StatefulSet", "DaemonSet")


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
    """Whether its namespace opts it in to restarts on a change of config."""
    return _namespace(workload, context).get(names.RESTART_ON_CHANGE) == "true"


def can_restart_apart(workload: Object, context: Context) -> bool:
    """Whether its pods are replaced without a word on the workload, which its operator might fight over."""
    return context.replaces_pods and gives_way(workload, context)


def is_digested_apart(workload: Object, context: Context) -> bool:
    """Whether the restarter holds its config digest, and not the workload itself."""
    is_untouched = can_restart_apart(workload, context) or is_observed(workload, context)
    return is_untouched and not Digests.of(workload, digest_name(workload)).running


def keeps_its_pods(workload: Object) -> bool:
    """A Job's pods end by themselves, and the next ones read the config anew."""
    return workload["kind"] in _KEEP_THEIR_PODS


def _admission_labels(workload: Object, context: Context) -> tuple[str | None, str | None]:
    return labels_of(workload).get(names.ADMISSION), _namespace(workload, context).get(names.ADMISSION)


def _namespace(workload: Object, context: Context) -> Mapping[str, str]:
    return context.namespaces.get(workload["metadata"].get("namespace")) or {}
