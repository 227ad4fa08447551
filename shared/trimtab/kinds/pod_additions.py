"""What the cluster adds to a Pod that cannot be foreseen. An update that lacks any of it is refused."""

import re

from trimtab.fields.objects import Object, annotations_of, clone, dig, ensure
from trimtab.kinds.fields import each, inherit, inherit_unwritten
from trimtab.names import FIELD_MANAGER

_TOKEN_VOLUME = re.compile(r"kube-api-access-[a-z0-9]{5}")
# "LimitRanger plugin set: cpu, memory request for container app; cpu limit for init container setup"
_LIMIT_RANGER = re.compile(r"[:;] ([^:;]+) (request|limit) for (?:init )?container ([^;]+)")


def containers_of(spec: Object) -> list[Object]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def keep(body: Object, live: Object) -> None:
    spec, live_spec = ensure(body, "spec"), live.get("spec") or {}
    for field in ("ephemeralContainers", "overhead", "priority", "preemptionPolicy"):
        inherit(spec, live_spec, field)
    # A restore writes back the node that the scheduler chose. Only an earlier manifest's choice is drift.
    inherit_unwritten(body, live, "spec", "nodeName", by=FIELD_MANAGER)
    for field in ("imagePullSecrets", "priorityClassName"):  # from the ServiceAccount and the default class
        inherit_unwritten(body, live, "spec", field)
    if "runtimeClassName" in spec:
        inherit_unwritten(body, live, "spec", "nodeSelector")
    if spec.get("resources"):  # since 1.37, completed from all its containers once admission is over
        for bound in ("requests", "limits"):
            for resource in dig(live_spec, "resources", bound) or ():
                inherit_unwritten(body, live, "spec", "resources", bound, resource)
    _keep_token_volume(spec, live_spec)
    _keep_limit_range_defaults(spec, live)
    _keep_tolerations(spec, live_spec)
    _keep_merged_label_keys(spec, live_spec)
    _keep_gates_open(spec, live_spec)


def _keep_token_volume(spec: Object, live_spec: Object) -> None:
    if spec.get("automountServiceAccountToken") is False:
        return
    _keep_token_entries(spec, live_spec, "volumes")
    live_containers = {container["name"]: container for container in containers_of(live_spec)}
    for container in containers_of(spec):
        _keep_token_entries(container, live_containers.get(container["name"], {}), "volumeMounts")


def _keep_token_entries(owner: Object, live_owner: Object, field: str) -> None:
    names = {entry["name"] for entry in each(owner, field)}
    for index, entry in enumerate(each(live_owner, field)):
        if _TOKEN_VOLUME.fullmatch(entry["name"]) and entry["name"] not in names:
            owner.setdefault(field, []).insert(index, clone(entry))


def _keep_limit_range_defaults(spec: Object, live: Object) -> None:
    containers = {container["name"]: container for container in containers_of(spec)}
    live_containers = {container["name"]: container for container in containers_of(live.get("spec") or {})}
    for resources, bound, name in _LIMIT_RANGER.findall(
        annotations_of(live).get("kubernetes.io/limit-ranger", "")
    ):
        if name in containers:
            for resource in resources.split(", "):
                inherit(containers[name], live_containers.get(name), "resources", f"{bound}s", resource)


def _keep_tolerations(spec: Object, live_spec: Object) -> None:
    """Optional admission plugins tolerate memory pressure, and the taint named after a device that is used."""
    keys = {"node.kubernetes.io/memory-pressure"}
    for requests in each(containers_of(spec), "resources", "requests"):
        keys.update(resource for resource in requests if "/" in resource)
    for index, toleration in enumerate(each(live_spec, "tolerations")):
        added = {"key": toleration.get("key"), "operator": "Exists", "effect": "NoSchedule"}
        if toleration == added and added["key"] in keys and added not in spec.get("tolerations", ()):
            spec.setdefault("tolerations", []).insert(index, added)


def _keep_merged_label_keys(spec: Object, live_spec: Object) -> None:
    """On create, the server turns `matchLabelKeys` into expressions. It refuses a Pod that already has them."""
    for term, live_term in zip(_selecting_terms(spec), _selecting_terms(live_spec), strict=False):
        keys = {*term.get("matchLabelKeys", ()), *term.get("mismatchLabelKeys", ())}
        for expression in each(live_term, "labelSelector", "matchExpressions"):
            if expression["key"] in keys and expression not in each(
                term, "labelSelector", "matchExpressions"
            ):
                ensure(term, "labelSelector").setdefault("matchExpressions", []).append(clone(expression))


def _selecting_terms(spec: Object) -> list[Object]:
    affinities = [dig(spec, "affinity", "podAffinity"), dig(spec, "affinity", "podAntiAffinity")]
    return [
        *each(affinities, "requiredDuringSchedulingIgnoredDuringExecution"),
        *each(affinities, "preferredDuringSchedulingIgnoredDuringExecution", "podAffinityTerm"),
        *each(spec, "topologySpreadConstraints"),
    ]


def _keep_gates_open(spec: Object, live_spec: Object) -> None:
    """A scheduling gate is there to be removed by someone else, and cannot be put back."""
    gates = spec.pop("schedulingGates", ())
    if closed := [gate for gate in gates if gate in live_spec.get("schedulingGates", ())]:
        spec["schedulingGates"] = closed
