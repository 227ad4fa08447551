"""Claims, volumes and the classes and drivers behind them."""

from collections.abc import Sequence

from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.quantity import amount
from trimtab.kinds.fields import (
    LaterDefault,
    annotated_with,
    changed,
    fill,
    fixed,
    inherit,
    inherit_unwritten,
    inherits,
    spec_changed,
)
from trimtab.kinds.kind import Fields, Health, Kind, Stage
from trimtab.kinds.status import READY, failed, progressing
from trimtab.names import State

_SCHEDULES_ANYWAY = LaterDefault(("spec", "preventPodSchedulingIfMissing"), False)  # since 1.37
_GROUP = "storage.k8s.io"
_SIZE = ("spec", "resources", "requests", "storage")
# One of these is set once a provisioner has been asked for the volume.
_PROVISIONING = ("volume.kubernetes.io/storage-provisioner", "volume.kubernetes.io/selected-node")
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BINDING = (
    _BOUND_BY_CONTROLLER,
    "pv.kubernetes.io/bind-completed",
    "volume.beta.kubernetes.io/storage-provisioner",
)


def default_volume_source(source: Object) -> None:
    """The sources that a pod's volume and a PersistentVolume have in common."""
    fill(source.get("hostPath"), type="")
    fill(source.get("iscsi"), iscsiInterface="default")
    fill(source.get("rbd"), pool="rbd", user="admin", keyring="/etc/ceph/keyring")
    fill(source.get("azureDisk"), cachingMode="ReadWrite", kind="Shared", fsType="ext4", readOnly=False)
    fill(source.get("scaleIO"), storageMode="ThinProvisioned", fsType="xfs")


def default_claim_spec(spec: Object) -> None:
    fill(spec, volumeMode="Filesystem")


def _protect(obj: Object, finalizer: str) -> None:
    """What the admission plugin StorageObjectInUseProtection adds."""
    finalizers = obj["metadata"].setdefault("finalizers", [])
    if finalizer not in finalizers:
        finalizers.append(finalizer)


def _default_claim(obj: Object) -> None:
    spec = obj["spec"]
    default_claim_spec(spec)
    _protect(obj, "kubernetes.io/pvc-protection")
    # The two fields mirror each other. Alone, the older one is ignored unless it names one of two kinds.
    if reference := spec.get("dataSourceRef"):
        if not reference.get("namespace"):
            fill(
                spec, dataSource={field: value for field, value in reference.items() if field != "namespace"}
            )
    elif source := spec.pop("dataSource", None):
        group_kind = source.get("apiGroup", ""), source["kind"]
        if group_kind in (("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot")):
            spec.update(dataSource=source, dataSourceRef=dict(source))


def _claim_filled_in(live: Object) -> Sequence[Fields]:
    volume = [("spec", "volumeName")] if _BOUND_BY_CONTROLLER in annotations_of(live) else []
    return [*volume, *annotated_with(*_BINDING, *_PROVISIONING)]


def _claim_immutable(body: Object, live: Object) -> Sequence[Fields]:
    # A class or a volume can be given to a claim that has none.
    unset = [field for field in ("storageClassName", "volumeName") if dig(live, "spec", field) is None]
    fields = spec_changed(body, live, but=("resources", "volumeAttributesClassName", *unset))
    fields += changed(body, live, "spec.resources.limits")
    if changed(body, live, ".".join(_SIZE)):
        asked, had = amount(dig(body, *_SIZE) or "0"), amount(dig(live, *_SIZE) or "0")
        capacity = amount(dig(live, "status", "capacity", "storage") or "0")
        # A bound claim can grow, and can take back a growth that has not happened yet.
        if asked != had and (dig(live, "status", "phase") != "Bound" or asked <= min(had, capacity)):
            fields.append(_SIZE)
    return fields


def _claim_health(live: Object) -> Health:
    phase = dig(live, "status", "phase")
    if phase == "Bound":
        return READY
    if phase == "Lost":
        return failed("its volume is lost")
    if dig(live, "spec", "volumeName") or any(key in annotations_of(live) for key in _PROVISIONING):
        return progressing("waiting for its volume")
    # It may be waiting for its first pod, which for a CronJob's claim comes much later. A pod that does
    # need it holds up its own workload.
    return Health(State.READY, "it is not bound yet")


def _default_volume(obj: Object) -> None:
    fill(obj["spec"], persistentVolumeReclaimPolicy="Retain", volumeMode="Filesystem")
    default_volume_source(obj["spec"])
    _protect(obj, "kubernetes.io/pv-protection")


def _volume_allocated(body: Object, live: Object) -> None:
    asked, bound = dig(body, "spec", "claimRef"), dig(live, "spec", "claimRef") or {}
    if asked is None or all(asked.get(field) == bound.get(field) for field in ("namespace", "name")):
        for field in bound:
            inherit(body, live, "spec", "claimRef", field)
    inherit_unwritten(body, live, "spec", "nodeAffinity")  # a cloud's admission pins it to its zone


def _volume_immutable(body: Object, live: Object) -> Sequence[Fields]:
    mutable = (
        "accessModes",
        "capacity",
        "claimRef",
        "mountOptions",
        "persistentVolumeReclaimPolicy",
        "storageClassName",
        "volumeAttributesClassName",
        *(() if dig(live, "spec", "nodeAffinity") else ("nodeAffinity",)),
    )
    return spec_changed(body, live, but=mutable)


def _volume_health(live: Object) -> Health:
    if dig(live, "status", "phase") == "Failed":
        return failed(dig(live, "status", "message") or "it could not be reclaimed")
    return READY


def _default_driver(obj: Object) -> None:
    fill(
        obj["spec"],
        attachRequired=True,
        fsGroupPolicy="ReadWriteOnceWithFSType",
        podInfoOnMount=False,
        requiresRepublish=False,
        seLinuxMount=False,
        storageCapacity=False,
        volumeLifecycleModes=["Persistent"],
    )


def _default_attachment(obj: Object) -> None:
    if (spec := obj["spec"]["source"].get("inlineVolumeSpec")) is not None:
        default_volume_source(spec)


KINDS = (
    Kind(
        group="",
        name="PersistentVolumeClaim",
        stage=Stage.CONFIG,
        defaults=_default_claim,
        allocated=inherits("spec.volumeName", "spec.storageClassName"),
        filled_in=_claim_filled_in,
        health=_claim_health,
        immutable=_claim_immutable,
        precious=True,
    ),
    Kind(
        group="",
        name="PersistentVolume",
        stage=Stage.CONFIG,
        defaults=_default_volume,
        allocated=_volume_allocated,
        filled_in=lambda live: annotated_with(_BOUND_BY_CONTROLLER),
        health=_volume_health,
        immutable=_volume_immutable,
        precious=True,
    ),
    Kind(
        group=_GROUP,
        name="StorageClass",
        stage=Stage.DEFINITION,
        defaults=lambda obj: fill(obj, reclaimPolicy="Delete", volumeBindingMode="Immediate"),
        immutable=fixed("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"),
    ),
    Kind(
        group=_GROUP,
        name="VolumeAttributesClass",
        stage=Stage.DEFINITION,
        defaults=lambda obj: _protect(obj, "kubernetes.io/vac-protection"),
        immutable=fixed("driverName", "parameters"),
    ),
    Kind(
        group=_GROUP,
        name="CSIDriver",
        stage=Stage.DEFINITION,
        defaults=_default_driver,
        allocated=_SCHEDULES_ANYWAY.allocated,
        filled_in=_SCHEDULES_ANYWAY.filled_in,
        immutable=fixed("spec.attachRequired", "spec.volumeLifecycleModes"),
    ),
    Kind(group=_GROUP, name="CSIStorageCapacity", immutable=fixed("nodeTopology", "storageClassName")),
    Kind(group=_GROUP, name="VolumeAttachment", defaults=_default_attachment, immutable=fixed("spec")),
)
