"""Which values of a WorkloadDefaults a pod template can take.

A value is offered only where the author left room for it, and where it leaves the workload valid.
"""

from collections.abc import Callable, Iterator
from typing import Any

from trimtab.admission.site.defaults import DIVISIBLE_RESOURCES, WorkloadDefaults, escalation_is_contradicted
from trimtab.admission.site.fillings import Filling, Places
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.quantity import amount
from trimtab.kinds.kind import Fields
from trimtab.kinds.template import CONTAINER_LISTS

_Offer = tuple[Fields, str | None, Any]
_Unsuited = Callable[[str], bool]

_ON_WINDOWS = ("runAsNonRoot", "windowsOptions")


def offers(defaults: WorkloadDefaults, workload: Object, template: Object) -> list[Filling]:
    spec, places, unsuited = template["spec"], Places(template), _unsuited(template)
    offered = [*_for_pod(defaults.pod, workload, template, unsuited)]
    for kind in CONTAINER_LISTS:
        for container in spec.get(kind) or ():
            place = ("spec", kind, container.get("name"))
            if places.find(place) is not container or "." in (container.get("name") or "."):
                continue  # no name, a bad one or another's: the API server will refuse the workload
            for below, key, value in _for_container(defaults.container, container, template, unsuited):
                offered.append(((*place, *below), key, value))
    return [
        Filling(defaults.name, place, key, value)
        for place, key, value in offered
        if key is None or key not in (places.find(place) or ())
    ]


def _for_pod(pod: Object, workload: Object, template: Object, unsuited: _Unsuited) -> Iterator[_Offer]:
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
        if not unsuited(key) and _suits_pod(key, value, template):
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
    return not any(_bars_root({key: value, **own}, key) for own in contexts)


def _unsuited(template: Object) -> _Unsuited:
    """Tells the security settings that cannot stand beside the pod's operating system or old-style annotations."""
    system = dig(template, "spec", "os", "name")
    if system == "windows":
        return lambda key: key not in _ON_WINDOWS
    words = {"appArmorProfile": "apparmor.security.", "seccompProfile": "seccomp.security."}
    barred = {key for key, word in words.items() if any(word in each for each in annotations_of(template))}
    return lambda key: key in barred or (key, system) == ("windowsOptions", "linux")


def _bars_root(security: Object, key: str) -> bool:
    """Valid to the API server, but the kubelet would start no such container."""
    is_concerned = key in ("runAsUser", "runAsNonRoot")
    return is_concerned and security.get("runAsUser") == 0 and security.get("runAsNonRoot") is True


def _for_container(
    defaults: Object, container: Object, template: Object, unsuited: _Unsuited
) -> Iterator[_Offer]:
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
        and not unsuited(key)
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
