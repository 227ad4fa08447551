import pytest

from tests.support import build
from trimtab.kinds.health import health

READY, PROGRESSING, FAILED = "Ready", "Progressing", "Failed"
SEEN = {"observedGeneration": 2}
WIDGET, RENDER = "example.test/v1 Widget", "trimtab.dev/v1 Render"


def pods(total, updated, available):
    return SEEN | {"replicas": total, "updatedReplicas": updated, "availableReplicas": available}


def nodes(wanted, updated, available):
    return SEEN | {
        "desiredNumberScheduled": wanted,
        "updatedNumberScheduled": updated,
        "numberAvailable": available,
    }


def condition(name, status="True", **rest):
    return {"conditions": [{"type": name, "status": status, **rest}]}


def waiting(reason):
    return {
        "phase": "Running",
        "containerStatuses": [{"name": "app", "state": {"waiting": {"reason": reason}}}],
    }


TWO = {"replicas": 2}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
PARTITIONED = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}}
TIMED_OUT = condition("Progressing", "False", reason="ProgressDeadlineExceeded")
NO_QUOTA = condition("ReplicaFailure", message="exceeded quota")

CASES = [
    ("apps/v1 Deployment", TWO, pods(2, 2, 2), READY, ""),
    ("apps/v1 Deployment", {"replicas": 0}, SEEN, READY, ""),
    ("apps/v1 Deployment", {"replicas": 0}, {}, PROGRESSING, "has not seen"),
    ("apps/v1 Deployment", TWO, pods(2, 2, 2) | {"observedGeneration": 1}, PROGRESSING, "has not seen"),
    ("apps/v1 Deployment", TWO, pods(2, 1, 2), PROGRESSING, "1 of 2 pods are up to date"),
    ("apps/v1 Deployment", TWO, pods(3, 2, 2), PROGRESSING, "1 of 3 pods have yet to stop"),
    ("apps/v1 Deployment", TWO, pods(2, 2, 1), PROGRESSING, "1 of 2 pods are available"),
    ("apps/v1 Deployment", TWO, pods(0, 0, 0) | NO_QUOTA, PROGRESSING, "exceeded quota"),
    ("apps/v1 Deployment", TWO, pods(3, 1, 2) | TIMED_OUT, FAILED, "ProgressDeadlineExceeded"),
    ("apps/v1 Deployment", TWO | {"paused": True}, pods(2, 0, 2), READY, "paused"),
    ("apps/v1 Deployment", TWO | {"paused": True}, pods(2, 0, 1), PROGRESSING, "available"),
    ("apps/v1 Deployment", TWO | {"paused": True}, SEEN, READY, "paused"),
    ("apps/v1 StatefulSet", TWO, pods(2, 2, 2), READY, ""),
    ("apps/v1 StatefulSet", TWO, pods(2, 1, 2), PROGRESSING, "up to date"),
    ("apps/v1 StatefulSet", TWO | PARTITIONED, pods(2, 1, 2), READY, ""),
    ("apps/v1 StatefulSet", TWO | PARTITIONED, pods(2, 0, 2), PROGRESSING, "0 of 1"),
    ("apps/v1 StatefulSet", TWO | ON_DELETE, pods(2, 0, 2), READY, ""),
    ("apps/v1 StatefulSet", TWO | ON_DELETE, pods(2, 0, 1), PROGRESSING, "available"),
    ("apps/v1 DaemonSet", {}, nodes(0, 0, 0), READY, ""),
    ("apps/v1 DaemonSet", {}, {}, PROGRESSING, "has not seen"),
    ("apps/v1 DaemonSet", {}, nodes(2, 1, 2), PROGRESSING, "up to date"),
    ("apps/v1 DaemonSet", {}, nodes(2, 2, 1), PROGRESSING, "available"),
    ("apps/v1 DaemonSet", ON_DELETE, nodes(2, 0, 2), READY, ""),
    ("apps/v1 ReplicaSet", TWO, pods(2, 0, 2), READY, ""),
    ("v1 ReplicationController", TWO, pods(2, 0, 1), PROGRESSING, "available"),
    ("batch/v1 Job", {}, {"active": 1}, PROGRESSING, "running"),
    ("batch/v1 Job", {}, condition("Complete"), READY, ""),
    ("batch/v1 Job", {}, condition("Failed", reason="BackoffLimitExceeded"), FAILED, "BackoffLimitExceeded"),
    ("batch/v1 Job", {"suspend": True}, {}, READY, "suspended"),
    ("batch/v1 CronJob", {}, {}, READY, ""),
    ("v1 Pod", {}, {"phase": "Running"} | condition("Ready"), READY, ""),
    ("v1 Pod", {}, {"phase": "Succeeded"}, READY, ""),
    ("v1 Pod", {}, {"phase": "Failed", "reason": "Evicted"}, FAILED, "Evicted"),
    ("v1 Pod", {}, condition("PodScheduled", "False", message="no node fits"), PROGRESSING, "no node fits"),
    ("v1 Pod", {}, waiting("ImagePullBackOff"), PROGRESSING, "ImagePullBackOff"),
    ("v1 Pod", {}, waiting("CrashLoopBackOff"), FAILED, "CrashLoopBackOff"),
    ("v1 Service", {"type": "LoadBalancer"}, {}, READY, "no address"),
    ("v1 PersistentVolumeClaim", {}, {"phase": "Bound"}, READY, ""),
    ("v1 PersistentVolumeClaim", {}, {"phase": "Pending"}, READY, "not bound"),
    ("v1 PersistentVolumeClaim", {"volumeName": "disk"}, {"phase": "Pending"}, PROGRESSING, "its volume"),
    ("v1 PersistentVolumeClaim", {}, {"phase": "Lost"}, FAILED, "lost"),
    ("v1 PersistentVolume", {}, {"phase": "Failed"}, FAILED, "reclaimed"),
    ("autoscaling/v2 HorizontalPodAutoscaler", {}, condition("ScalingActive", "False"), READY, ""),
    ("policy/v1 PodDisruptionBudget", {}, condition("DisruptionAllowed", "False"), READY, ""),
    ("apiextensions.k8s.io/v1 CustomResourceDefinition", {}, {}, PROGRESSING, "Established"),
    ("apiextensions.k8s.io/v1 CustomResourceDefinition", {}, condition("Established"), READY, ""),
    (
        "apiextensions.k8s.io/v1 CustomResourceDefinition",
        {},
        condition("NamesAccepted", "False"),
        FAILED,
        "names",
    ),
    ("apiregistration.k8s.io/v1 APIService", {}, condition("Available", "False"), PROGRESSING, "Available"),
    (WIDGET, {}, None, READY, ""),
    (WIDGET, {}, "a status of any shape", READY, ""),
    (WIDGET, {}, {"observedGeneration": "abc", "conditions": [None, "Ready"]}, READY, ""),
    (WIDGET, {}, {"observedGeneration": 1} | condition("Ready"), PROGRESSING, "has not seen"),
    (WIDGET, {}, condition("Ready", observedGeneration=1), PROGRESSING, "has not seen"),
    (WIDGET, {}, condition("Ready", "Unknown", message="issuing"), PROGRESSING, "issuing"),
    (WIDGET, {}, condition("Reconciling"), PROGRESSING, "reconciling"),
    (WIDGET, {}, condition("Stalled", message="bad chart"), FAILED, "bad chart"),
    (RENDER, {}, None, PROGRESSING, "has not seen"),
    (RENDER, {}, SEEN | condition("Ready"), READY, ""),
]


@pytest.mark.parametrize(("kind", "spec", "status", "state", "words"), CASES)
def test_a_status_is_read_as_its_kind_means_it(kind, spec, status, state, words):
    live = build.manifest(*kind.split(), "a", spec=spec, status=status)
    live["metadata"]["generation"] = 2
    found = health(live)
    assert found.state == state
    assert words in found.message if words else not found.message


def test_a_claim_that_a_provisioner_is_working_on_is_not_ready():
    claim = build.claim(annotations={"volume.kubernetes.io/storage-provisioner": "example.test/disks"})
    assert health(claim).state == PROGRESSING


def test_nothing_is_ready_while_it_is_being_deleted():
    live = build.config_map()
    live["metadata"]["deletionTimestamp"] = "2026-01-05T10:00:00Z"
    assert health(live) == (PROGRESSING, "it is being deleted")
