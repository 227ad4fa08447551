"""Namespaces, and the kinds that share out a cluster: limits, quotas, priorities and devices."""

from collections.abc import Iterator

from trimtab.fields.objects import Object, dig, ensure
from trimtab.kinds.fields import each, fill, fixed, inherit, inherits
from trimtab.kinds.kind import Kind, Stage
from trimtab.kinds.status import at_once

_FLOW_CONTROL = "flowcontrol.apiserver.k8s.io"
_DEVICES = "resource.k8s.io"


def _default_namespace(obj: Object) -> None:
    if name := obj["metadata"].get("name"):
        ensure(obj, "metadata", "labels")["kubernetes.io/metadata.name"] = name
    finalizers = obj["spec"].setdefault("finalizers", [])
    if "kubernetes" not in finalizers:
        finalizers.append("kubernetes")


def _namespace_allocated(body: Object, live: Object) -> None:
    # Only the `finalize` subresource can change them.
    if finalizers := dig(live, "spec", "finalizers"):
        ensure(body, "spec")["finalizers"] = list(finalizers)


def _default_node(obj: Object) -> None:
    spec = obj["spec"]
    if "podCIDR" in spec and spec.get("podCIDRs", [])[:1] != [spec["podCIDR"]]:
        spec["podCIDRs"] = [spec["podCIDR"]]
    elif "podCIDRs" in spec:
        spec["podCIDR"] = spec["podCIDRs"][0]


def _node_allocated(body: Object, live: Object) -> None:
    for field in ("podCIDR", "podCIDRs", "providerID"):
        inherit(body, live, "spec", field)
    for index, taint in enumerate(each(live, "spec", "taints")):
        if taint["key"].startswith("node.kubernetes.io/") and taint not in each(body, "spec", "taints"):
            ensure(body, "spec").setdefault("taints", []).insert(index, dict(taint))


def _default_limit_range(obj: Object) -> None:
    for limit in each(obj, "spec", "limits"):
        if limit["type"] == "Container":
            for field, source in (
                ("default", "max"),
                ("defaultRequest", "default"),
                ("defaultRequest", "min"),
            ):
                if source in limit:
                    limit[field] = limit[source] | limit.get(field, {})


def _default_priority_level(obj: Object) -> None:
    fill(obj["spec"].get("exempt"), nominalConcurrencyShares=0, lendablePercent=0)
    fill(obj["spec"].get("limited"), nominalConcurrencyShares=30, lendablePercent=0)
    for queuing in each(obj, "spec", "limited", "limitResponse", "queuing"):
        fill(queuing, handSize=8, queues=64, queueLengthLimit=50)


def _default_device_requests(spec: Object) -> None:
    for field in ("exactly", "firstAvailable"):
        for request in each(spec, "devices", "requests", field):
            if request.setdefault("allocationMode", "ExactCount") == "ExactCount":
                fill(request, count=1)
            for toleration in each(request, "tolerations"):
                fill(toleration, operator="Equal")


def _keep_taint_times(body: Object, live: Object) -> None:
    def taints(obj: Object) -> Iterator[tuple[object, Object]]:
        for device in each(obj, "spec", "devices"):
            for taint in each(device, "taints"):
                yield (device.get("name"), taint.get("key"), taint.get("effect")), taint

    stored = dict(taints(live))
    for identity, taint in taints(body):
        inherit(taint, stored.get(identity), "timeAdded")


KINDS = (
    Kind(
        group="",
        name="Namespace",
        stage=Stage.DEFINITION,
        defaults=_default_namespace,
        allocated=_namespace_allocated,
        precious=True,
    ),
    Kind(
        group="",
        name="Node",
        stage=Stage.DEFINITION,
        defaults=_default_node,
        allocated=_node_allocated,
    ),
    # These two follow their Namespace, and come before whatever they limit.
    Kind(group="", name="LimitRange", stage=Stage.IDENTITY, defaults=_default_limit_range),
    Kind(group="", name="ResourceQuota", stage=Stage.IDENTITY, immutable=fixed("spec.scopes")),
    # A budget that allows no disruption just now is doing its work.
    Kind(group="policy", name="PodDisruptionBudget", health=at_once),
    Kind(
        group="scheduling.k8s.io",
        name="PriorityClass",
        stage=Stage.DEFINITION,
        defaults=lambda obj: fill(obj, preemptionPolicy="PreemptLowerPriority"),
        immutable=fixed("value", "preemptionPolicy"),
    ),
    Kind(group="node.k8s.io", name="RuntimeClass", stage=Stage.DEFINITION, immutable=fixed("handler")),
    Kind(
        group="coordination.k8s.io",
        name="Lease",
        stage=Stage.CONFIG,
        allocated=inherits(
            "spec.acquireTime",
            "spec.holderIdentity",
            "spec.leaseDurationSeconds",
            "spec.leaseTransitions",
            "spec.renewTime",
        ),
    ),
    Kind(
        group="certificates.k8s.io",
        name="CertificateSigningRequest",
        allocated=inherits("spec.username", "spec.uid", "spec.groups", "spec.extra"),
        immutable=fixed("spec"),
        sticky=[("spec", field) for field in ("request", "signerName", "expirationSeconds", "usages")],
    ),
    Kind(
        group="certificates.k8s.io",
        name="ClusterTrustBundle",
        stage=Stage.CONFIG,
        immutable=fixed("spec.signerName"),
    ),
    Kind(
        group="certificates.k8s.io",
        name="PodCertificateRequest",
        defaults=lambda obj: fill(obj["spec"], maxExpirationSeconds=86400),
        immutable=fixed("spec"),
    ),
    Kind(group="storagemigration.k8s.io", name="StorageVersionMigration", immutable=fixed("spec")),
    Kind(
        group=_FLOW_CONTROL,
        name="FlowSchema",
        defaults=lambda obj: fill(obj["spec"], matchingPrecedence=1000),
    ),
    Kind(
        group=_FLOW_CONTROL,
        name="PriorityLevelConfiguration",
        stage=Stage.DEFINITION,
        defaults=_default_priority_level,
    ),
    Kind(group=_DEVICES, name="DeviceClass", stage=Stage.DEFINITION),
    Kind(group=_DEVICES, name="DeviceTaintRule", allocated=inherits("spec.taint.timeAdded")),
    Kind(group=_DEVICES, name="ResourceSlice", allocated=_keep_taint_times),
    Kind(
        group=_DEVICES,
        name="ResourceClaim",
        stage=Stage.CONFIG,
        defaults=lambda obj: _default_device_requests(obj["spec"]),
        immutable=fixed("spec"),
    ),
    Kind(
        group=_DEVICES,
        name="ResourceClaimTemplate",
        stage=Stage.CONFIG,
        defaults=lambda obj: _default_device_requests(obj["spec"]["spec"]),
        immutable=fixed("spec"),
    ),
)
