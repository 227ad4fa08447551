"""Random manifests, made from the table of types. The same seed gives the same ones."""

import json

from trimtab.fields.objects import clone
from trimtab.normal.schema import TABLE, built_ins, fields_of

SCALARS = {
    "string": [
        "",
        "",
        "a",
        "a:1",
        "None",
        "Always",
        "Local",
        "ClientIP",
        "NodePort",
        "RollingUpdate",
        "OnDelete",
    ],
    "bool": [False, True],
    "int": [0, 0, 1, 7, 3600],
    "number": [0, 0.0, 1.5, 2],
    "intstr": [0, 1, "", "a", "10%"],
    "quantity": [0, "0", 0.5, 1000, "1024Mi", "1.5Gi", "100u", "1e3"],
    "bytes": ["", "YQ==", "YWJj\nZA=="],
    "time": ["2026-01-05T11:00:00.5+01:00"],
    "microtime": ["2026-01-05T11:00:00.500000+01:00"],
    "any": [{"a": [0, ""]}, {}],
}
SCALARS["milli"] = SCALARS["quantity"]
# Off by default in the pinned server, which drops them. The normal form keeps them for servers that do not.
GATED = {
    "coordination.v1.LeaseSpec": {"preferredHolder", "strategy"},
    "core.v1.Container": {"restartPolicy", "restartPolicyRules"},
    "core.v1.EnvVarSource": {"fileKeyRef"},
    "core.v1.Lifecycle": {"stopSignal"},
    "core.v1.PodSpec": {"hostnameOverride"},
    "core.v1.TypedObjectReference": {"namespace"},
    "core.v1.Volume": {"image"},
    "core.v1.VolumeProjection": {"clusterTrustBundle", "podCertificate"},
    "apps.v1.RollingUpdateStatefulSetStrategy": {"maxUnavailable"},
    "autoscaling.v2.HPAScalingRules": {"tolerance"},
    "resource.v1.Device": {"taints"},
    "storage.v1.CSIDriverSpec": {"nodeAllocatableUpdatePeriodSeconds"},
}
PINNED = json.loads(TABLE.read_text())
"""The kinds and types that the pinned server has."""
_KEYS = {"quantity": ["cpu", "memory"], "milli": ["cpu", "memory"]}


def value_of(shape, random, depth):
    """Any value of the shape, often a zero or an empty one. It is well typed, but seldom valid."""
    shape = shape.lstrip("*!?")
    if shape in SCALARS:
        return clone(random.choice(SCALARS[shape]))
    count = random.choice((0, 1, 1, 2)) if depth > 0 else 0
    if shape.startswith("[]"):
        return [value_of(shape[2:], random, depth) for _ in range(count)]
    if shape.startswith("{}"):
        return {key: value_of(shape[2:], random, depth) for key in _KEYS.get(shape[2:], "ab")[:count]}
    fields = _settable(shape)
    most = min(len(fields), 6) if depth > 0 else 0
    return {
        field: None if random.random() < 0.05 else value_of(fields[field], random, depth - 1)
        for field in random.sample(sorted(fields), random.randint(most // 2, most))
    }


def skeleton(shape, within=()):
    """Every struct that the shape can hold, with nothing in them but a quantity that needs rounding."""
    shape = shape.lstrip("*!?")
    if shape in SCALARS or shape in within:
        return "100u" if shape in _KEYS else None
    if shape[:2] in ("[]", "{}"):
        item = skeleton(shape[2:], within)
        return None if item is None else [item] if shape[:2] == "[]" else {"cpu": item}
    return {field: skeleton(inner, (*within, shape)) for field, inner in _settable(shape).items()}


def type_of(manifest):
    return built_ins()[manifest["apiVersion"], manifest["kind"]].type


def structs(value, shape):
    """Every `(map, its type)` in a value."""
    shape = shape.lstrip("*!?")
    if shape in SCALARS or not isinstance(value, dict | list):
        return
    if shape[:2] in ("[]", "{}"):
        for item in value.values() if isinstance(value, dict) else value:
            yield from structs(item, shape[2:])
    elif isinstance(value, dict):
        yield value, shape
        for field, inner in fields_of(shape).items():
            yield from structs(value.get(field), inner)


def mutant(manifest, random, depth=2):
    """A copy with one field dropped, nulled or set to a random value."""
    changed = clone(manifest)
    target, name = random.choice([pair for pair in structs(changed, type_of(changed)) if _settable(pair[1])])
    fields = _settable(name)
    present = sorted(fields.keys() & target.keys())
    chance = random.random()
    if present and chance < 0.1:
        del target[random.choice(present)]
    elif present and chance < 0.15:
        target[random.choice(present)] = None
    else:
        field = random.choice(sorted(fields))
        target[field] = value_of(fields[field], random, depth)
    return changed


def _settable(name):
    fields = PINNED["types"].get(name) or fields_of(name)
    if name == "meta.v1.ObjectMeta":
        return {field: fields[field] for field in ("labels", "annotations")}
    identity = ("apiVersion", "kind", "metadata") if "metadata" in fields and "kind" in fields else ()
    return {field: shape for field, shape in fields.items() if field not in (*identity, *GATED.get(name, ()))}
