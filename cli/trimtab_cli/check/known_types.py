"""Real values for the Kubernetes types that definitions embed.

A schema allows much that a pod does not, such as the toleration `{}`. It does not name its types either, so a type
is known by its fields, or by the usual name of a field whose schema is left open.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from trimtab.fields.objects import Object


class _Type(NamedTuple):
    fields: str
    """Enough of its fields to tell it from other types."""
    usual_name: str
    values: tuple[Object, ...]


_ZONE = "topology.kubernetes.io/zone"
_SELECTORS = tuple({"matchLabels": {"check": word}} for word in ("selected-one", "selected-two"))
_NODE_TERMS = tuple(
    {"matchExpressions": [{"key": "kubernetes.io/os", "operator": operator, "values": [system]}]}
    for operator, system in (("In", "linux"), ("NotIn", "plan9"))
)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_POD_TERM = {"topologyKey": _ZONE, "labelSelector": _SELECTORS[0]}
_NODE_AFFINITY = {_REQUIRED: {"nodeSelectorTerms": [_NODE_TERMS[0]]}}
_POD_AFFINITY = {_PREFERRED: [{"weight": 7, "podAffinityTerm": _POD_TERM}]}
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "3Gi"}}}
_COMMAND = {"exec": {"command": ["/bin/check-one"]}}
_CONTAINERS = tuple(
    {"name": f"container-{word}", "image": f"registry.invalid/{word}:1"} for word in ("one", "two")
)

_TYPES = (
    _Type(
        "tolerationSeconds effect",
        "tolerations",
        (
            {"key": "toleration-one", "operator": "Equal", "value": "one", "effect": "NoExecute"},
            {"key": "toleration-two", "operator": "Exists", "effect": "NoSchedule"},
        ),
    ),
    _Type(
        "nodeAffinity podAntiAffinity",
        "affinity",
        ({"nodeAffinity": _NODE_AFFINITY}, {"podAntiAffinity": _POD_AFFINITY}),
    ),
    _Type(f"{_REQUIRED} {_PREFERRED}", "nodeaffinity", (_NODE_AFFINITY, _POD_AFFINITY)),
    _Type("nodeSelectorTerms", "", tuple({"nodeSelectorTerms": [term]} for term in _NODE_TERMS)),
    _Type("matchExpressions matchFields", "", _NODE_TERMS),
    _Type("matchExpressions matchLabels", "", _SELECTORS),
    _Type("key operator values", "", ({"key": "key-one", "operator": "In", "values": ["one"]},)),
    _Type(
        "maxSkew topologyKey",
        "topologyspreadconstraints",
        ({"maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway", **_POD_TERM},),
    ),
    _Type("topologyKey namespaces", "", (_POD_TERM,)),
    _Type(
        "limits requests",
        "resources",
        (
            {"requests": {"cpu": "300m", "memory": "3Gi"}, "limits": {"cpu": "3", "memory": "5Gi"}},
            {"requests": {"storage": "3Gi"}},
        ),
    ),
    _Type("name value valueFrom", "env(vars)?", ({"name": "ENV_ONE", "value": "env-one"},)),
    _Type("fieldRef secretKeyRef", "", ({"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}},)),
    _Type(
        "configMapRef secretRef", "envfrom", ({"configMapRef": {"name": "envfrom-one", "optional": True}},)
    ),
    _Type("name emptyDir", "volumes", ({"name": "volume-one", "emptyDir": {}},)),
    _Type("name image command", "(containers|sidecars)", _CONTAINERS),
    _Type("containerPort protocol", "", ({"name": "port-one", "containerPort": 8181},)),
    _Type("port targetPort nodePort", "", ({"name": "port-one", "port": 8181},)),
    _Type(
        "exec httpGet periodSeconds",
        "(liveness|readiness|startup)probe",
        (_COMMAND | {"periodSeconds": 17}, {"periodSeconds": 19}),
    ),
    _Type("postStart preStop", "lifecycle", ({"preStop": _COMMAND},)),
    _Type("exec httpGet", "", (_COMMAND,)),
    _Type("runAsUser runAsNonRoot", "securitycontext", ({"runAsUser": 1234}, {"runAsNonRoot": True})),
    _Type("ip hostnames", "hostaliases", ({"ip": "192.0.2.1", "hostnames": ["alias.invalid"]},)),
    _Type("nameservers searches", "dnsconfig", ({"searches": ["search.invalid"]},)),
    _Type("accessModes resources", "", (_CLAIM,)),
    _Type("maxSurge maxUnavailable", "", ({"maxUnavailable": 2},)),
    _Type("whenDeleted whenScaled", "", ({"whenDeleted": "Delete", "whenScaled": "Retain"},)),
    _Type("", "pullsecrets", ({"name": "pullsecret-one"},)),
    _Type("", "(nodeselector|labels|annotations)", ({"added": "added-one"},)),
    _Type("", "podtemplate(spec)?", ({"spec": {"nodeSelector": {"added": "template-one"}}},)),
)


def real_values(name: str, schema: Object) -> Iterator[Object]:
    """Values for an object of this schema that Kubernetes accepts, if it is one of Kubernetes' types."""
    properties = schema.get("properties")
    for known in _TYPES:
        if properties:
            is_it = bool(known.fields) and set(known.fields.split()) <= properties.keys()
        else:
            is_it = bool(known.usual_name and re.search(f"{known.usual_name}$", name.lower()))
        if is_it:
            yield from (value for value in known.values if _fits(value, schema))
            return


def _fits(value: Any, schema: Object) -> bool:
    if isinstance(value, list):
        return schema.get("type") != "object" and all(
            _fits(item, schema.get("items") or {}) for item in value
        )
    if not isinstance(value, dict):
        return True
    if not (properties := schema.get("properties")):
        return schema.get("type") != "array"
    return all(key in properties and _fits(member, properties[key]) for key, member in value.items())
