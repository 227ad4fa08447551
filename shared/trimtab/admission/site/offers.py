"""Which values of a WorkloadDefaults a pod template can take.

A field that the template has is passed over in silence. A value is also left out, and then with a reason, where it
would override what the author set in another way, or would make the workload invalid.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from trimtab.admission.site.applied import AppliedDefault, Places
from trimtab.admission.site.defaults import DIVISIBLE_RESOURCES, WorkloadDefaults, escalation_is_contradicted
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.quantity import amount
from trimtab.kinds.kind import Fields
from trimtab.kinds.template import CONTAINER_LISTS


class LeftOut(NamedTuple):
    default: AppliedDefault
    reason: str
    """It follows the word "because"."""


class _Offer(NamedTuple):
    place: Fields
    key: str | None
    value: Any
    obstacle: str | None = None


_Obstacle = Callable[[str], str | None]

_ON_WINDOWS = ("runAsNonRoot", "windowsOptions")
_OLD_NODE_LABELS = {
    "kubernetes.io/os": "beta.kubernetes.io/os",
    "kubernetes.io/arch": "beta.kubernetes.io/arch",
    "node.kubernetes.io/instance-type": "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/region": "failure-domain.beta.kubernetes.io/region",
    "topology.kubernetes.io/zone": "failure-domain.beta.kubernetes.io/zone",
}
"""Nodes have the same value under both names."""
_RUNS_AS_ROOT = "runAsNonRoot and runAsUser: 0 would contradict each other"


def offers(
    defaults: WorkloadDefaults, workload: Object, template: Object, applied: Collection[AppliedDefault]
) -> tuple[list[AppliedDefault], list[LeftOut]]:
    """The values to fill in, and those to leave out. `applied` are in the template and are not its author's."""
    spec, places, unsuited = template["spec"], Places(template), _unsuited(template)
    not_authors = {(each.place, each.key) for each in applied}
    offered = [*_for_pod(defaults.pod, workload, template, unsuited)]
    for kind in CONTAINER_LISTS:
        for container in spec.get(kind) or ():
            place: Fields = ("spec", kind, container.get("name"))
            if places.find(place) is not container or "." in (container.get("name") or "."):
                continue  # no name, a bad one or another's: the API server will refuse the workload
            limits = dig(container, "resources", "limits") or ()
            authors_limits = [it for it in limits if ((*place, "resources", "limits"), it) not in not_authors]
            for offer in (
                *_variables(defaults.container, container),
                *_resources(defaults.container, container, spec, authors_limits),
                *_security(defaults.container, container, spec, unsuited),
            ):
                offered.append(offer._replace(place=(*place, *offer.place)))

    taken, left_out = [], []
    for place, key, value, obstacle in offered:
        if key is None or key not in (places.find(place) or ()):
            default = AppliedDefault(defaults.name, place, key, value)
            if obstacle:
                left_out.append(LeftOut(default, obstacle))
            else:
                taken.append(default)
    return taken, left_out


def _for_pod(pod: Object, workload: Object, template: Object, unsuited: _Obstacle) -> Iterator[_Offer]:
    spec = template["spec"]
    # A selector can require that a label be absent.
    selected = {each.get("key") for each in dig(workload, "spec", "selector", "matchExpressions") or ()}
    for key, value in pod.get("labels", {}).items():
        obstacle = "the workload's selector has an expression for it" if key in selected else None
        yield _Offer(("metadata", "labels"), key, value, obstacle)
    for key, value in pod.get("annotations", {}).items():
        yield _Offer(("metadata", "annotations"), key, value)
    for key, value in pod.get("nodeSelector", {}).items():
        yield _Offer(("spec", "nodeSelector"), key, value, _placement_obstacle(key, value, spec))
    for secret in pod.get("imagePullSecrets", ()):
        if secret not in (spec.get("imagePullSecrets") or ()):
            yield _Offer(("spec", "imagePullSecrets"), None, secret)
    for toleration in pod.get("tolerations", ()):
        if not any(_same_taint(toleration, own) for own in spec.get("tolerations") or ()):
            yield _Offer(("spec", "tolerations"), None, toleration)
    if "serviceAccountName" in pod and not spec.get("serviceAccountName") and not spec.get("serviceAccount"):
        # The server copies each to the other, so both must come and go together.
        yield _Offer(("spec",), "serviceAccountName", pod["serviceAccountName"])
        yield _Offer(("spec",), "serviceAccount", pod["serviceAccountName"])
    if "priorityClassName" in pod:
        is_set = "priority" in spec or "preemptionPolicy" in spec
        obstacle = "the pod sets its priority or preemptionPolicy itself" if is_set else None
        yield _Offer(("spec",), "priorityClassName", pod["priorityClassName"], obstacle)
    for key, value in pod.get("securityContext", {}).items():
        yield _Offer(
            ("spec", "securityContext"), key, value, unsuited(key) or _pod_obstacle(key, value, spec)
        )


def _placement_obstacle(label: str, value: str, spec: Object) -> str | None:
    """A node selector holds together with the author's other ways to choose nodes, and could leave none."""
    if spec.get("nodeName"):
        return "the pod names its node"
    if label == "kubernetes.io/os" and dig(spec, "os", "name") not in (None, value):
        return "the pod is for another operating system"
    spellings = {label, _OLD_NODE_LABELS.get(label, label)}
    if not spellings.isdisjoint(spec.get("nodeSelector") or ()):
        return "the pod selects by the earlier name of that label"
    affinity = dig(spec, "affinity", "nodeAffinity")
    terms = [
        *(dig(affinity, "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms") or ()),
        *(
            dig(it, "preference")
            for it in dig(affinity, "preferredDuringSchedulingIgnoredDuringExecution") or ()
        ),
    ]
    if any(dig(each, "key") in spellings for term in terms for each in dig(term, "matchExpressions") or ()):
        return "the pod's node affinity has a rule for that label"
    return None


def _same_taint(first: Object, second: Object) -> bool:
    effects = {first.get("effect"), second.get("effect")}
    return first.get("key") == second.get("key") and (len(effects) == 1 or None in effects)


def _pod_obstacle(key: str, value: Any, spec: Object) -> str | None:
    if key == "sysctls" and (spec.get("hostNetwork") or spec.get("hostIPC")):
        return "the pod uses the host's network or IPC"
    contexts = [spec.get("securityContext") or {}]
    contexts += [
        each.get("securityContext") or {} for kind in CONTAINER_LISTS for each in spec.get(kind) or ()
    ]
    return _RUNS_AS_ROOT if any(_bars_root({key: value, **own}, key) for own in contexts) else None


def _unsuited(template: Object) -> _Obstacle:
    """Tells the security settings that cannot stand beside the pod's operating system or old-style annotations."""
    system = dig(template, "spec", "os", "name")
    words = {"appArmorProfile": "apparmor.security.", "seccompProfile": "seccomp.security."}
    annotated = {key for key, word in words.items() if any(word in each for each in annotations_of(template))}

    def obstacle(key: str) -> str | None:
        if (system == "windows" and key not in _ON_WINDOWS) or (system, key) == ("linux", "windowsOptions"):
            return "the pod is for another operating system"
        return "an annotation of the pod sets it" if key in annotated else None

    return obstacle


def _bars_root(security: Object, key: str) -> bool:
    """Valid to the API server, but the kubelet would start no such container."""
    is_concerned = key in ("runAsUser", "runAsNonRoot")
    return is_concerned and security.get("runAsUser") == 0 and security.get("runAsNonRoot") is True


def _variables(defaults: Object, container: Object) -> Iterator[_Offer]:
    """`env` outranks `envFrom`. The sources are not read, since they can gain the key at any time."""
    named = {variable.get("name") for variable in container.get("env") or ()}
    prefixes = tuple(source.get("prefix") or "" for source in container.get("envFrom") or ())
    for variable in defaults.get("env", ()):
        if variable["name"] not in named:
            obstacle = "it may come through envFrom" if variable["name"].startswith(prefixes) else None
            yield _Offer(("env",), None, variable, obstacle)


def _resources(
    defaults: Object, container: Object, spec: Object, authors_limits: Collection[str]
) -> Iterator[_Offer]:
    limits, requests = (dig(container, "resources", side) or {} for side in ("limits", "requests"))
    for side in ("limits", "requests"):
        for name, quantity in (dig(defaults, "resources", side) or {}).items():
            limit = limits.get(name, quantity if side == "limits" else None)
            request = requests.get(name, quantity if side == "requests" else None)
            obstacle = None
            if spec.get("resources"):
                obstacle = "the pod as a whole has resources"
            elif side == "requests" and name in authors_limits:
                obstacle = "the container's limit implies a request of the same size"
            elif name not in DIVISIBLE_RESOURCES and (name in limits or name in requests):
                obstacle = "its request and its limit must be equal"
            elif limit is not None and request is not None and amount(request) > amount(limit):
                obstacle = "the request would be above the limit"
            yield _Offer(("resources", side), name, quantity, obstacle)


def _security(defaults: Object, container: Object, spec: Object, unsuited: _Obstacle) -> list[_Offer]:
    own, inherited = container.get("securityContext") or {}, spec.get("securityContext") or {}
    offered = []
    for key, value in defaults.get("securityContext", {}).items():
        if key in inherited:  # it would override the pod's setting
            continue
        obstacle = unsuited(key)
        if escalation_is_contradicted({key: value, **own}):
            obstacle = "a privileged container must allow privilege escalation"
        elif _bars_root({key: value, **inherited, **own}, key):
            obstacle = _RUNS_AS_ROOT
        offered.append(_Offer(("securityContext",), key, value, obstacle))
    needs_holder = any(not each.obstacle for each in offered)
    return [_Offer((), "securityContext", {}), *offered] if needs_holder else offered
