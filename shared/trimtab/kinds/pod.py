"""Bare Pods. They get more defaults than a template does, and the default admission plugins add to them."""

from collections.abc import Sequence

from trimtab.fields.objects import Object, annotations_of, dig, ensure
from trimtab.fields.quantity import amount, total
from trimtab.kinds import pod_additions
from trimtab.kinds.fields import changed, each, fill, spec_changed
from trimtab.kinds.kind import Fields, Health, Kind, Stage
from trimtab.kinds.status import READY, condition, explain, failed, progressing
from trimtab.kinds.template import CONTAINER_LISTS, default_pod_spec, drop_retired_annotations

_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
_APPARMOR_TYPES = {"runtime/default": "RuntimeDefault", "unconfined": "Unconfined"}
_EVICTING_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_ORDINARY_WAITS = (None, "ContainerCreating", "PodInitializing")


def _default(obj: Object) -> None:
    spec = obj["spec"]
    drop_retired_annotations(obj)
    default_pod_spec(spec)
    fill(spec, enableServiceLinks=True, serviceAccountName="default", serviceAccount="default")
    if spec["terminationGracePeriodSeconds"] < 0:
        spec["terminationGracePeriodSeconds"] = 1
    if "priorityClassName" not in spec:
        fill(spec, priority=0, preemptionPolicy="PreemptLowerPriority")
    for container in pod_additions.containers_of(spec):
        _request_limits(container["resources"])
        _copy_apparmor_annotation(container, obj)
        if spec.get("hostNetwork"):
            for port in container.get("ports", ()):
                if port["containerPort"]:
                    fill(port, hostPort=port["containerPort"])
    _default_pod_requests(spec)
    _tolerate_brief_outages(spec)


def _request_limits(resources: Object) -> None:
    if "limits" in resources:
        resources["requests"] = resources["limits"] | resources.get("requests", {})


def _default_pod_requests(spec: Object) -> None:
    """With limits on the pod as a whole, it requests what its containers do, or else those limits."""
    if not dig(spec, "resources", "limits"):
        return
    for resource in ("cpu", "memory"):
        if peak := _peak_request(spec, resource):
            ensure(spec, "resources", "requests").setdefault(resource, peak)
    _request_limits(spec["resources"])


def _peak_request(spec: Object, resource: str) -> str | None:
    sidecars: list[str] = []
    phases = []
    for container in spec.get("initContainers", ()):
        if request := dig(container, "resources", "requests", resource):
            phases.append([request, *sidecars])
            if container.get("restartPolicy") == "Always":
                sidecars.append(request)
    running = [
        requests[resource]
        for requests in each(spec, "containers", "resources", "requests")
        if resource in requests
    ]
    return max(
        (total(phase) for phase in ([*running, *sidecars], *phases) if phase), key=amount, default=None
    )


def _copy_apparmor_annotation(container: Object, pod: Object) -> None:
    value = annotations_of(pod).get(_APPARMOR + container["name"], "")
    if value in _APPARMOR_TYPES:
        profile = {"type": _APPARMOR_TYPES[value]}
    elif value.startswith("localhost/"):
        profile = {"type": "Localhost", "localhostProfile": value.removeprefix("localhost/")}
    else:
        return
    if profile != pod["spec"]["securityContext"].get("appArmorProfile"):
        fill(ensure(container, "securityContext"), appArmorProfile=profile)


def _tolerate_brief_outages(spec: Object) -> None:
    """What the admission plugin DefaultTolerationSeconds adds."""
    tolerations = spec.setdefault("tolerations", [])
    for taint in _EVICTING_TAINTS:
        if not any(
            entry.get("key", taint) == taint and entry.get("effect", "NoExecute") == "NoExecute"
            for entry in tolerations
        ):
            tolerations.append(
                {"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            )


def _unasked(manifest: Object) -> Sequence[Fields]:
    """Zero is right only where no PriorityClass is the default, and admission refuses a wrong number."""
    return [
        ("spec", field) for field in ("priority", "preemptionPolicy") if dig(manifest, "spec", field) is None
    ]


def _immutable(body: Object, live: Object) -> Sequence[Fields]:
    mutable = ["activeDeadlineSeconds", "schedulingGates", "tolerations", *CONTAINER_LISTS]
    if dig(live, "spec", "schedulingGates"):
        mutable += ("affinity", "nodeSelector")
    fields = spec_changed(body, live, but=mutable)
    fields += changed(_less_images(body), _less_images(live), "spec.initContainers", "spec.containers")
    # Tolerations can be added, and their seconds changed, but none can be taken away.
    asked = [entry | {"tolerationSeconds": None} for entry in each(body, "spec", "tolerations")]
    if any(entry | {"tolerationSeconds": None} not in asked for entry in each(live, "spec", "tolerations")):
        fields.append(("spec", "tolerations"))
    return fields


def _less_images(pod: Object) -> Object:
    return {
        "spec": {
            name: [entry | {"image": None} for entry in each(pod, "spec", name)] for name in CONTAINER_LISTS
        }
    }


def _health(live: Object) -> Health:
    phase = dig(live, "status", "phase")
    if phase == "Failed":
        return failed(explain(live["status"], "a container failed"))
    if phase == "Succeeded" or condition(live, "Ready", "True"):
        return READY
    for statuses in ("initContainerStatuses", "containerStatuses"):
        for status in each(live, "status", statuses):
            reason = dig(status, "state", "waiting", "reason")
            if reason not in _ORDINARY_WAITS:
                state = failed if reason == "CrashLoopBackOff" else progressing
                return state(f"container {status.get('name')} is in {reason}")
    return progressing(explain(condition(live, "PodScheduled", "False"), "it is not ready yet"))


KINDS = (
    Kind(
        group="",
        name="Pod",
        stage=Stage.WORKLOAD,
        defaults=_default,
        allocated=pod_additions.keep,
        unasked=_unasked,
        health=_health,
        immutable=_immutable,
    ),
)
