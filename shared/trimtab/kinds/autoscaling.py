"""The HorizontalPodAutoscaler, in both its versions."""

from collections.abc import Sequence

from trimtab.fields.objects import Key, Object, annotations_of, dig, group_of
from trimtab.kinds.fields import REPLICAS, each, fill
from trimtab.kinds.kind import Fields, Kind
from trimtab.kinds.status import at_once

_DEFAULT_CPU_PERCENT = 80
# In v1, the fields that only v2 has are annotations with this prefix. Two of them are status.
_FROM_V2 = "autoscaling.alpha.kubernetes.io/"


def _default(obj: Object) -> None:
    spec = obj["spec"]
    fill(spec, minReplicas=1)
    _drop_annotations(obj, "conditions", "current-metrics")
    if obj["apiVersion"] == "autoscaling/v1":
        # It is stored as v2, where it gets the default metric.
        if f"{_FROM_V2}metrics" not in annotations_of(obj):
            fill(spec, targetCPUUtilizationPercentage=_DEFAULT_CPU_PERCENT)
        return
    _drop_annotations(obj, "behavior", "metrics")
    target = {"type": "Utilization", "averageUtilization": _DEFAULT_CPU_PERCENT}
    fill(spec, metrics=[{"type": "Resource", "resource": {"name": "cpu", "target": target}}])
    if (behavior := spec.get("behavior")) is not None:
        up, down = behavior.setdefault("scaleUp", {}), behavior.setdefault("scaleDown", {})
        quickly = [_policy("Pods", 4), _policy("Percent", 100)]
        fill(up, selectPolicy="Max", stabilizationWindowSeconds=0, policies=quickly)
        fill(down, selectPolicy="Max", policies=[_policy("Percent", 100)])


def _drop_annotations(obj: Object, *names: str) -> None:
    for name in names:
        annotations_of(obj).pop(_FROM_V2 + name, None)
    if not annotations_of(obj):
        obj["metadata"].pop("annotations", None)


def _policy(unit: str, value: int) -> Object:
    return {"type": unit, "value": value, "periodSeconds": 15}


def _claims(obj: Object) -> Sequence[tuple[Key, Fields]]:
    target = dig(obj, "spec", "scaleTargetRef") or {}
    kind = target.get("kind", "")
    group = group_of(target.get("apiVersion", ""))
    if group in ("", "extensions") and kind in ("Deployment", "ReplicaSet", "StatefulSet"):
        group = "apps"  # old manifests name no group, or a retired one
    return [
        (
            Key(group, kind, dig(obj, "metadata", "namespace") or "", target.get("name", "")),
            REPLICAS,
        )
    ]


def scaled_field(definition: Object | None, api_version: str) -> Fields:
    """The field that a kind's scale subresource names. `definition` is its CRD, if it has one."""
    for version in each(definition, "spec", "versions"):
        path = dig(version, "subresources", "scale", "specReplicasPath")
        if path and version.get("name") == api_version.rpartition("/")[2]:
            return tuple(path.removeprefix(".").split("."))
    return REPLICAS


# It is Ready without metrics: they come only after its pods have run, and in some clusters never.
AUTOSCALER = Kind(
    group="autoscaling", name="HorizontalPodAutoscaler", defaults=_default, health=at_once, claims=_claims
)

KINDS = (AUTOSCALER,)
