"""Which values of a WorkloadDefaults a pod template can take.

A value is offered only where the author left room for it, and where it leaves the workload valid.
"""

from collections.abc import Iterator
from typing import Any

from trimtab.admission.defaults import DIVISIBLE_RESOURCES, WorkloadDefaults, escalation_is_contradicted
from trimtab.admission.fillings import Filling, find
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.quantity import amount
from trimtab.kinds.kind import Fields
from trimtab.kinds.template import CONTAINER_LISTS

_Offer = tuple[Fields, str | None, Any]

_ON_ANY_SYSTEM = ("runAsNonRoot",)


def offers(defaults: WorkloadDefaults, workload: Object, template: Object) -> list[Filling]:
    spec = template["spec"]
    offered = [*_for_pod(defaults.pod, workload, template)]
    for kind in CONTAINER_LISTS:
        for container in spec.get(kind) or ():
            place = ("spec", kind, container.get("name"))
            if find(template, place) is not container or "." in (container.get("name") or "."):
                continue  # no name, a bad one or another's: the API server will refuse the workload
            for way, key, value in _for_container(defaults.container, container, template):
                offered.append(((*place, *way), key, value))
    return [
        Filling(defaults.name, place, key, value)
        for place, key, value in offered
        if key is None or key not in (find(template, place) or ())
    ]


def _for_pod(pod: Object, workload: Object, template: Object) -> Iterator[_Offer]:
    spec = template["spec"]
    # A selector can require that a label be absent.
    selected = {each.get("key") for each in dig(workload, "spec", "selector", "matchExpressions") or ()}
    for key, value in pod.get("labels", {}).items():
        if key not in selected:
            yield ("metadata", "labels"), key, value
    for key, value in pod.get("annotations", {}).items():
        yield ("metadata", "annotations"), key, value
    for key, value in pod.get("nodeSelector", {}).items():
        yield ("spec", "nodeSelector"), key, value
    for secret in pod.get("imagePullSecrets", ()):
        if secret not in (spec.get("imagePullSecrets") or ()):
            yield ("spec", "imagePullSecrets"), None, secret
    for toleration in pod.get("tolerations", ()):
        if not any(_same_taint(toleration, own) for own in spec.get("tolerations") or ()):
            yield ("spec", "tolerations"), None, toleration
    if "serviceAccountName" in pod and not spec.get("serviceAccountName") and not spec.get("serviceAccount"):
        # The server copies each to the other, so both must come and go together.
        yield ("spec",), "serviceAccountName", pod["serviceAccountName"]
        yield ("spec",), "serviceAccount", pod["serviceAccountName"]
    if "priorityClassName" in pod and "priority" not in spec:
        yield ("spec",), "priorityClassName", pod["priorityClassName"]
    for key, value in pod.get("securityContext", {}).items():
        if _suits_pod(key, value, template):
            yield ("spec", "securityContext"), key, value


def _same_taint(first: Object, second: Object) -> bool:
    effects = {first.get("effect"), second.get("effect")}
    return first.get("key") == second.get("key") and (len(effects) == 1 or None in effects)


def _suits_pod(key: str, value: Any, template: Object) -> bool:
    spec = template["spec"]
    if key == "sysctls" and (spec.get("hostNetwork") or spec.get("hostIPC")):
        return False
    contexts = [spec.get("securityContext") or {}]
    contexts += [
        each.get("securityContext") or {} for kind in CONTAINER_LISTS for each in spec.get(kind) or ()
    ]
    return _suits_system(key, template) and not any(_bars_root({key: value, **own}, key) for own in contexts)


def _suits_system(key: str, template: Object) -> bool:
    """Whether a security setting can stand beside the pod's operating system and old-style annotations."""
    system = dig(template, "spec", "os", "name")
    if key == "windowsOptions":
        return bool(system != "linux")
    if system == "windows":
        return key in _ON_ANY_SYSTEM
    word = {"appArmorProfile": "apparmor.security.", "seccompProfile": "seccomp.security."}.get(key)
    return word is None or not any(word in annotation for annotation in annotations_of(template))


def _bars_root(security: Object, key: str) -> bool:
    """Valid to the API server, but the kubelet would start no such container."""
    is_concerned = key in ("runAsUser", "runAsNonRoot")
    return is_concerned and security.get("runAsUser") == 0 and security.get("runAsNonRoot") is True


def _for_container(defaults: Object, container: Object, template: Object) -> Iterator[_Offer]:
    named = {variable.get("name") for variable in container.get("env") or ()}
    for variable in defaults.get("env", ()):
        if variable["name"] not in named:
            yield ("env",), None, variable

    # Resources of the pod as a whole bound the sum over its containers: its author has made a budget.
    if not template["spec"].get("resources"):
        yield from _resources(defaults.get("resources", {}), container.get("resources") or {})

    own, inherited = container.get("securityContext") or {}, template["spec"].get("securityContext") or {}
    security = {
        key: value
        for key, value in defaults.get("securityContext", {}).items()
        if key not in inherited  # it would override the pod's setting
        and _suits_system(key, template)
        and not escalation_is_contradicted({key: value, **own})
        and not _bars_root({key: value, **inherited, **own}, key)
    }
    if security:
        yield (), "securityContext", {}
    for key, value in security.items():
        yield ("securityContext",), key, value


def _resources(defaults: Object, own: Object) -> Iterator[_Offer]:
    own_limits, own_requests = own.get("limits") or {}, own.get("requests") or {}
    for side in ("limits", "requests"):
        for name, quantity in defaults.get(side, {}).items():
            limit = own_limits.get(name, quantity if side == "limits" else None)
            request = own_requests.get(name, quantity if side == "requests" else None)
            if name not in DIVISIBLE_RESOURCES and (name in own_limits or name in own_requests):
                continue
            if limit is None or request is None or amount(request) <= amount(limit):
                yield ("resources", side), name, quantity
