"""What the simulated node reports of Pods, claims and load balancers. Nothing really runs.

Pods get no IP address, so the API server never has one to dial.
"""

from enum import StrEnum

from trimtab.fields.objects import Object, annotations_of, dig, is_terminating
from trimtab.names import GROUP

NODE_NAME = "simulated"
PROVISIONER = f"sandbox.{GROUP}/simulated"
BEHAVIOUR = f"sandbox.{GROUP}/pod"
"""The annotation, on a Pod or a pod template, that chooses a `Behaviour`."""

_FINISHED = ("Succeeded", "Failed")


class Behaviour(StrEnum):
    """Without one, a Pod that restarts always is ready, and any other succeeds at once."""

    READY = "Ready"  # for ever, even in a Job
    UNREADY = "Unready"
    FAILED = "Failed"


_CAPACITY = {"cpu": "1k", "memory": "1Ti", "pods": "1M"}
NODE: Object = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {
        "name": NODE_NAME,
        "labels": {
            "kubernetes.io/hostname": NODE_NAME,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
        },
    },
    "status": {
        "capacity": _CAPACITY,
        "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        "nodeInfo": {"kubeletVersion": "simulated"},
    },
}

STORAGE_CLASS: Object = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "simulated", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": PROVISIONER,
    "allowVolumeExpansion": True,
}


def binding_for(pod: Object) -> Object | None:
    """What a scheduler would send. Selectors, taints and requests are not looked at."""
    if pod["spec"].get("nodeName") or pod["spec"].get("schedulingGates") or is_terminating(pod):
        return None
    metadata = {field: pod["metadata"][field] for field in ("namespace", "name", "uid")}
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": metadata,
        "target": {"kind": "Node", "name": NODE_NAME},
    }


def pod_status(pod: Object, now: str) -> Object:
    """The status that a Pod should have. It equals the present one when there is nothing to report."""
    status: Object = pod["status"]
    if status.get("phase") in _FINISHED or not pod["spec"].get("nodeName"):
        return status
    since = status.get("startTime", now)
    phase, ready, state = _course(pod, since, now)
    done = {"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": since, "finishedAt": since}}
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    gates = [gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())]
    wanted = {"Initialized": True} | dict.fromkeys(["ContainersReady", *gates, "Ready"], ready)
    for name, holds in wanted.items():
        if dig(conditions, name, "status") != str(holds):
            conditions[name] = {"type": name, "status": str(holds), "lastTransitionTime": now}
    status = status | {
        "phase": phase,
        "startTime": since,
        "conditions": list(conditions.values()),
        "containerStatuses": [_container_status(each, ready, state) for each in pod["spec"]["containers"]],
    }
    if init_containers := pod["spec"].get("initContainers"):
        status["initContainerStatuses"] = [
            _container_status(each, ready, state)
            if each.get("restartPolicy") == "Always"
            else _container_status(each, True, done)
            for each in init_containers
        ]
    return status


def awaits_last_delete(pod: Object) -> bool:
    """Whether a kubelet would now delete the Pod with no grace period.

    That takes the API server two writes. If it ends between them, the Pod stays with a period of 0.
    """
    metadata = pod["metadata"]
    return is_terminating(pod) and bool(
        metadata.get("deletionGracePeriodSeconds") or not metadata.get("finalizers")
    )


def _course(pod: Object, since: str, now: str) -> tuple[str, bool, Object]:
    """A Pod's phase, whether it is ready, and the state of its containers."""
    behaviour = annotations_of(pod).get(BEHAVIOUR)
    restarts = pod["spec"]["restartPolicy"] == "Always"
    if behaviour == Behaviour.FAILED and restarts and not is_terminating(pod):
        return "Running", False, {"waiting": {"reason": "CrashLoopBackOff", "message": "a simulated crash"}}
    times = {"startedAt": since, "finishedAt": now}
    # A Job's Pod that is deleted before its end has not done its work.
    if behaviour == Behaviour.FAILED or (is_terminating(pod) and not restarts):
        return "Failed", False, {"terminated": {"exitCode": 1, "reason": "Error", **times}}
    if is_terminating(pod) or not (restarts or behaviour in (Behaviour.READY, Behaviour.UNREADY)):
        return "Succeeded", False, {"terminated": {"exitCode": 0, "reason": "Completed", **times}}
    return "Running", behaviour != Behaviour.UNREADY, {"running": {"startedAt": since}}


def _container_status(container: Object, ready: bool, state: Object) -> Object:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": ready,
        "started": "running" in state,
        "restartCount": 0,
        "state": state,
        "lastState": {},
    }


def volume_for(claim: Object) -> Object | None:
    """A volume for a claim that waits for one, whatever class it names. The real controller then binds them."""
    spec, metadata = claim["spec"], claim["metadata"]
    if spec.get("volumeName") or is_terminating(claim):
        return None
    name = f"pvc-{metadata['uid']}"
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            **{
                field: spec[field]
                for field in ("accessModes", "storageClassName", "volumeMode")
                if field in spec
            },
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "claimRef": {"apiVersion": "v1", "kind": claim["kind"]}
            | {field: metadata[field] for field in ("namespace", "name", "uid")},
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": {"driver": f"sandbox.{GROUP}", "volumeHandle": name},
        },
    }


def claim_status(claim: Object) -> Object:
    """A bound claim has grown to whatever size it asks for."""
    status: Object = claim["status"]
    if status.get("phase") != "Bound" or claim["spec"]["volumeName"] != f"pvc-{claim['metadata']['uid']}":
        return status
    return status | {"capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]}}


def is_spent(volume: Object) -> bool:
    """Whether a simulated volume's claim has gone, and the volume should follow."""
    return (
        annotations_of(volume).get("pv.kubernetes.io/provisioned-by") == PROVISIONER
        and dig(volume, "status", "phase") == "Released"
        and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        and not is_terminating(volume)
    )


def balancer_status(obj: Object) -> Object:
    """An Ingress, or a Service of type LoadBalancer, has an address."""
    status: Object = obj["status"]
    wants_address = obj["kind"] == "Ingress" or obj["spec"]["type"] == "LoadBalancer"
    if not wants_address or dig(status, "loadBalancer", "ingress"):
        return status
    return status | {"loadBalancer": {"ingress": [{"hostname": "localhost"}]}}
