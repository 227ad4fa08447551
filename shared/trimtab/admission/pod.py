"""Admission of a Pod as it is created: site defaults that leave its workload's template alone."""

from dataclasses import replace

from trimtab import names
from trimtab.admission import opt_in
from trimtab.admission.context import OFFLINE, Admission, Admitted, Context
from trimtab.admission.site import templates as site
from trimtab.admission.site.defaults import WorkloadDefaults
from trimtab.admission.workloads import is_workload
from trimtab.fields.objects import Key, Object, annotations_of, controller_of, dig, group_of

_MIRROR = "kubernetes.io/config.mirror"
_LONGEST_CHAIN = 3


def admit_pod(pod: Object, context: Context = OFFLINE) -> Admitted:
    admission = Admission(context)
    if _MIRROR in annotations_of(pod):  # it only shows a pod that a kubelet runs from a file
        return admission.result(pod)
    selected = site.matching([each for each in context.defaults or () if each.for_pods], pod, admission)
    if not all(each.include_owned for each in selected) and _is_an_operators(pod, admission):
        selected = [each for each in selected if each.include_owned]
    selected = [_suited_to(pod, each, admission) for each in selected]
    filled = site.fill(pod, pod, selected, admission, ())
    return admission.observed(pod, filled) if opt_in.is_observed(pod, context) else admission.result(filled)


def _owner_key(obj: Object) -> Key | None:
    owner = controller_of(obj)
    namespace = obj["metadata"].get("namespace") or ""
    return Key(group_of(owner["apiVersion"]), owner["kind"], namespace, owner["name"]) if owner else None


def _makes_pods(owner: Key) -> bool:
    return is_workload(owner.group, owner.kind) or owner[:2] == ("apps", "ReplicaSet")


def _is_an_operators(obj: Object, admission: Admission) -> bool:
    """Whether its workload has a controller other than a Render. One that cannot be read may have."""
    for _ in range(_LONGEST_CHAIN):
        key = _owner_key(obj)
        if key is None or key[:2] == (names.GROUP, names.RENDER_KIND):
            return False
        if not _makes_pods(key) or (owner := admission.read(key)) is None:
            return True
        obj = owner
    return True


def _suited_to(pod: Object, defaults: WorkloadDefaults, admission: Admission) -> WorkloadDefaults:
    """Less what would keep the pod from its node, or from its owner's selector."""
    values, key = dict(defaults.pod), _owner_key(pod)
    if dig(pod, "spec", "nodeName") or (key and key.kind == "DaemonSet"):
        values.pop("nodeSelector", None)
    if "labels" in values and key and _makes_pods(key):
        selected = {
            each["key"] for each in dig(admission.read(key), "spec", "selector", "matchExpressions") or ()
        }
        values["labels"] = {name: value for name, value in values["labels"].items() if name not in selected}
    return replace(defaults, pod=values)
