"""WorkloadDefaults: reading one, and refusing one whose values the API server would refuse in a workload.

A bad value that got in would fail every write of every workload that it selects, so this is strict.
"""

from dataclasses import dataclass
from typing import Any

from trimtab import names
from trimtab.admission.shapes import (
    BOOLEAN,
    TEXT,
    all_of,
    fields,
    integer,
    list_of,
    map_of,
    must,
    one_of,
    text,
)
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, dig
from trimtab.fields.quantity import amount
from trimtab.normal import canonical_part, normalize

DIVISIBLE_RESOURCES = ("cpu", "memory", "ephemeral-storage")
"""Any other resource is counted in whole units, and its request must equal its limit."""

_SETTLED_IN_A_POD = ("serviceAccountName", "priorityClassName")


@dataclass(frozen=True, kw_only=True)
class WorkloadDefaults:
    """A valid WorkloadDefaults, its values spelt as the API server stores them."""

    name: str
    namespace_selector: Object
    selector: Object
    include_owned: bool
    for_pods: bool = False
    """It fills pods as they are created, and leaves templates alone."""

    pod: Object
    container: Object


def parse_defaults(obj: Object) -> WorkloadDefaults:
    name = dig(obj, "metadata", "name") or dig(obj, "metadata", "generateName")
    TEXT(name, "metadata.name")
    spec = obj.get("spec") or {}
    _SPEC(spec, "spec")
    pod, container = spec.get("pod") or {}, spec.get("container") or {}
    for_pods = spec.get("applyTo") == "Pods"
    for field in _SETTLED_IN_A_POD:
        if for_pods and pod.get(field):
            raise InvalidInput(
                f"spec.pod.{field}: Kubernetes settles it in a pod before any webhook is called. "
                "Move it to a WorkloadDefaults with applyTo: Templates."
            )
    _check_resources(canonical_part("core.v1.Container", container, "spec.container").get("resources") or {})

    # Values are later compared with what the server stored, so they pass through normalize too.
    carrier: Object = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "defaults"}}
    carrier["template"] = {"spec": {**pod, "containers": [container]}}
    stored = normalize(carrier)["template"]["spec"]
    return WorkloadDefaults(
        name=name,
        namespace_selector=spec.get("namespaceSelector") or {},
        selector=spec.get("selector") or {},
        include_owned=bool(spec.get("includeOwned")),
        for_pods=for_pods,
        pod={field: stored[field] for field in pod if stored.get(field)},
        container={field: value for field in container if (value := stored["containers"][0].get(field))},
    )


def _check_resources(resources: Object) -> None:
    limits, requests = resources.get("limits") or {}, resources.get("requests") or {}
    for side, quantities in (("limits", limits), ("requests", requests)):
        for name, quantity in quantities.items():
            where, size = f"spec.container.resources.{side}[{name!r}]", amount(quantity)
            if size < 0:
                raise InvalidInput(f"{where}: must not be negative")
            if name in limits and size > amount(limits[name]):
                raise InvalidInput(f"{where}: is above its limit; lower it, or raise the limit")
            if name in DIVISIBLE_RESOURCES:
                continue
            if size != size.to_integral_value() or name not in limits or size != amount(limits[name]):
                raise InvalidInput(f"{where}: must be a whole number, with a limit that equals the request")


_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"(?=[^/]{1,253}(/|$))[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_KEY = rf"({_DOMAIN}/)?{_WORD}"

_NAME = text(_DOMAIN, "a name of lower-case letters, digits, '-' and '.'")
_LABEL_KEY = text(_KEY, "a label key, such as example.com/team")
_LABEL_VALUE = text(rf"({_WORD})?", "text of at most 63 letters, digits, '-', '_' and '.'")
_LABELS = map_of(_LABEL_KEY, _LABEL_VALUE)
_ID = integer(0, 2**31 - 1)

# Keys that Trimtab or Kubernetes writes, or that the server checks against the rest of each pod.
_RESERVED = (
    f"{names.GROUP}/",
    names.KUBECTL_RESTARTED_AT,
    "batch.kubernetes.io/",
    "container.apparmor.security.beta.kubernetes.io/",
    "container.seccomp.security.alpha.kubernetes.io/",
    "controller.kubernetes.io/",
    "kubernetes.io/config.",
    "scheduler.alpha.kubernetes.io/",
    "seccomp.security.alpha.kubernetes.io/",
)
_GENERATED_LABELS = ("controller-revision-hash", "controller-uid", "job-name", "pod-template-hash")
_FREE_KEY = all_of(
    _LABEL_KEY,
    must(
        lambda key: not key.startswith(_RESERVED) and key not in _GENERATED_LABELS,
        "not be one that Kubernetes or Trimtab manages",
    ),
)

_EXPRESSION = all_of(
    fields(
        ("key", "operator"),
        key=_LABEL_KEY,
        operator=one_of("In", "NotIn", "Exists", "DoesNotExist"),
        values=list_of(_LABEL_VALUE),
    ),
    must(
        lambda it: bool(it.get("values")) == (it["operator"] in ("In", "NotIn")),
        "have values with In and NotIn, and none with Exists and DoesNotExist",
    ),
)
_SELECTOR = fields(matchLabels=_LABELS, matchExpressions=list_of(_EXPRESSION))

_TOLERATION = all_of(
    fields(
        key=text(rf"({_KEY})?", "a taint's key"),
        operator=one_of("", "Equal", "Exists"),
        value=_LABEL_VALUE,
        effect=one_of("", "NoSchedule", "PreferNoSchedule", "NoExecute"),
        tolerationSeconds=integer(0, 2**63 - 1),
    ),
    must(lambda it: it.get("key") or it.get("operator") == "Exists", "have a key, or the operator Exists"),
    must(lambda it: not (it.get("value") and it.get("operator") == "Exists"), "have no value with Exists"),
    must(
        lambda it: it.get("tolerationSeconds") is None or it.get("effect") == "NoExecute",
        "have the effect NoExecute to use tolerationSeconds",
    ),
)

_PROFILE = all_of(
    fields(
        ("type",),
        type=one_of("RuntimeDefault", "Unconfined", "Localhost"),
        localhostProfile=text(r"(?!.*\.\.)[^/\s]\S*", "a relative path without '..'"),
    ),
    must(
        lambda it: (it.get("localhostProfile") is not None) == (it["type"] == "Localhost"),
        "have a localhostProfile if, and only if, its type is Localhost",
    ),
)
_SECURITY = {
    "runAsUser": _ID,
    "runAsGroup": _ID,
    "runAsNonRoot": BOOLEAN,
    "seccompProfile": _PROFILE,
    "appArmorProfile": _PROFILE,
    "seLinuxOptions": fields(user=TEXT, role=TEXT, type=TEXT, level=TEXT),
    "windowsOptions": fields(gmsaCredentialSpecName=_NAME, runAsUserName=text(r"[\w .\\-]{1,104}", "a user")),
}


def _named_once(items: list[Any]) -> bool:
    return len({item["name"] for item in items}) == len(items)


_UNIQUE = must(_named_once, "name each item once")
_SYSCTL = fields(
    ("name", "value"),
    name=text(r"[a-z0-9]([-_a-z0-9]*[a-z0-9])?([./][a-z0-9]([-_a-z0-9]*[a-z0-9])?)*", "a sysctl's name"),
    value=TEXT,
)

_POD = fields(
    labels=map_of(_FREE_KEY, _LABEL_VALUE),
    annotations=map_of(_FREE_KEY, text(r".{0,16384}", "text of at most 16,384 characters")),
    imagePullSecrets=all_of(list_of(fields(("name",), name=_NAME)), _UNIQUE),
    tolerations=list_of(_TOLERATION),
    nodeSelector=_LABELS,
    serviceAccountName=_NAME,
    priorityClassName=_NAME,
    securityContext=fields(
        **_SECURITY,
        fsGroup=_ID,
        fsGroupChangePolicy=one_of("OnRootMismatch", "Always"),
        seLinuxChangePolicy=one_of("Recursive"),
        supplementalGroups=list_of(_ID),
        supplementalGroupsPolicy=one_of("Merge", "Strict"),
        sysctls=all_of(list_of(_SYSCTL), _UNIQUE),
    ),
)

_KEY_REFERENCE = fields(
    ("name", "key"),
    name=_NAME,
    key=text(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}", "a key of letters, digits, '-', '_' and '.'"),
    optional=BOOLEAN,
)
_POD_FIELD = text(
    rf"metadata\.(name|namespace|uid|(labels|annotations)\['{_KEY}'\])"
    r"|spec\.(nodeName|serviceAccountName)|status\.(host|pod)IPs?",
    "a field that a variable can read, such as metadata.name",
)
_VALUE_FROM = all_of(
    fields(
        configMapKeyRef=_KEY_REFERENCE,
        secretKeyRef=_KEY_REFERENCE,
        fieldRef=fields(("fieldPath",), fieldPath=_POD_FIELD, apiVersion=one_of("v1")),
        resourceFieldRef=fields(
            ("resource",),
            resource=text(r"(limits|requests)\.(cpu|memory|ephemeral-storage)", "like limits.cpu"),
            divisor=text(r"[01]|1m|1[kMGTPE]|1[KMGTPE]i", "a unit in quotes, such as '1', 1m or 1Mi"),
        ),
    ),
    must(lambda it: sum(source is not None for source in it.values()) == 1, "have exactly one source"),
)


def _unit_suits(variable: Object) -> bool:
    divisor = dig(variable, "valueFrom", "resourceFieldRef", "divisor")
    if divisor in (None, "0", "1"):
        return True
    return bool((divisor == "1m") == variable["valueFrom"]["resourceFieldRef"]["resource"].endswith("cpu"))


_VARIABLE = all_of(
    fields(
        ("name",),
        name=text(r"(?!\.$|\.\.)[-._a-zA-Z][-._a-zA-Z0-9]*", "a variable's name"),
        value=TEXT,
        valueFrom=_VALUE_FROM,
    ),
    must(lambda it: not (it.get("value") and it.get("valueFrom")), "have value or valueFrom, not both"),
    must(_unit_suits, "have a divisor that suits its resource"),
)
_QUANTITIES = map_of(
    text(
        rf"{'|'.join(DIVISIBLE_RESOURCES)}|{_DOMAIN}/{_WORD}", "cpu, memory, ephemeral-storage or DOMAIN/NAME"
    ),
    must(lambda value: type(value) in (str, int, float), "be a quantity, such as 50m or 1Gi"),
)

_CONTAINER = fields(
    resources=fields(limits=_QUANTITIES, requests=_QUANTITIES),
    env=all_of(list_of(_VARIABLE), _UNIQUE),
    securityContext=all_of(
        fields(
            **_SECURITY,
            allowPrivilegeEscalation=BOOLEAN,
            capabilities=fields(add=list_of(TEXT), drop=list_of(TEXT)),
            privileged=BOOLEAN,
            procMount=one_of("Default"),
            readOnlyRootFilesystem=BOOLEAN,
        ),
        must(lambda it: not escalation_is_contradicted(it), "allow privilege escalation to be privileged"),
    ),
)

_SPEC = fields(
    applyTo=one_of("Templates", "Pods"),
    namespaceSelector=_SELECTOR,
    selector=_SELECTOR,
    includeOwned=BOOLEAN,
    pod=_POD,
    container=_CONTAINER,
)


def escalation_is_contradicted(security: Object) -> bool:
    """Whether a container's security context both forbids privilege escalation and implies it."""
    added = dig(security, "capabilities", "add") or ()
    implied = security.get("privileged") or "CAP_SYS_ADMIN" in added or "SYS_ADMIN" in added
    return bool(implied) and security.get("allowPrivilegeEscalation") is False
