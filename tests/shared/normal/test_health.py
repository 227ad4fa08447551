import json
import random
from collections import Counter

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


def conditions(**states):
    """Each as `Type="Status"` or `Type="Status Reason"`."""
    entries = [
        dict(zip(("type", "status", "reason"), (name, *state.split()), strict=False))
        for name, state in states.items()
    ]
    return {"conditions": entries}


def widget(status, spec=None):
    live = build.manifest(*WIDGET.split(), "a", spec=spec, status=status)
    live["metadata"]["generation"] = 2
    return live


@pytest.mark.parametrize(
    ("status", "state"),
    [
        ({"observedGeneration": "1", "phase": "Healthy"}, PROGRESSING),
        ({"observedGeneration": "2", "phase": "Healthy"}, READY),
        ({"observedGeneration": "5d8f7c", "phase": "Healthy"}, READY),
        ({"phase": "Degraded"} | conditions(Available="False"), FAILED),
        ({"phase": "ScalingUp"} | conditions(Ready="True"), PROGRESSING),
        ({"phase": "Cloning"}, PROGRESSING),
        ({"phase": "Serving"}, READY),
        ({"phase": "ProvisioningSucceeded"}, READY),
        ({"phase": "Hibernated", "reason": "Night"}, READY),
        ({"state": "NOT_READY"}, PROGRESSING),
        ({"health": {"status": "red"}}, FAILED),
        ({"syncStatus": "SyncFailed"}, FAILED),
        ({"ready": False}, PROGRESSING),
        ({"readyToUse": False}, PROGRESSING),
        ({"errorMessage": "no such bucket"}, FAILED),
        ({"errors": [], "error": ""}, READY),
        ({"state": 2, "reason": "the route has no host"}, PROGRESSING),
        ({"lastBackup": {"phase": "Failed"}, "runs": [{"phase": "Failed"}]}, READY),
        ({"lastOperation": {"state": "Error"}}, FAILED),
        ({"replicas": 3, "readyReplicas": 2}, PROGRESSING),
        ({"replicas": 3}, READY),
        ({"desiredMembers": 3, "readyMembers": 1, "phase": "Running"}, PROGRESSING),
        ({"desiredNumberScheduled": 2, "numberReady": 1}, PROGRESSING),
        ({"nodesDesired": 2, "nodesReady": 2, "availableSlots": 0}, READY),
        ({"unavailableReplicas": 1}, PROGRESSING),
        ({"unavailableReplicas": 0, "maxUnavailable": 1}, READY),
        ({"ready": "False"}, PROGRESSING),
        ({"ready": "1/3"}, PROGRESSING),
        ({"ready": "3/3"}, READY),
        ({"storageReady": False}, PROGRESSING),
        ({"state": "OutOfSync"}, PROGRESSING),
        ({"result": "TIMED_OUT"}, FAILED),
        ({"message": "cannot reach the registry"}, FAILED),
        ({"message": "finished without errors"}, READY),
        ({"reconciledGeneration": 1, "phase": "Ready"}, PROGRESSING),
        ({"conditions": [{"type": "Ready", "state": "False"}]}, PROGRESSING),
        (conditions(Ready="True", ControlPlaneUpdating="True"), PROGRESSING),
        (conditions(Ready="True", Upgrading="False", RestartPending="True"), READY),
        (conditions(Available="True", Progressing="True ReplicaSetUpdated"), PROGRESSING),
        (conditions(Available="True", ConfigApplied="False ParseError"), FAILED),
        (conditions(Ready="True", Accepted="False"), PROGRESSING),
        (conditions(Launched="Unknown"), PROGRESSING),
        (conditions(Launched="True QuotaExceeded"), FAILED),
        (conditions(Launched="False Pending"), PROGRESSING),
        (condition("Running", message="Waiting for its queue"), PROGRESSING),
        (condition("Running", message="It had failed before"), READY),
        ({"conditions": []}, PROGRESSING),
        ({"conditions": [], "phase": "Running"}, READY),
        ({"phase": "Bound", "errorMessage": "the backend is gone"}, FAILED),
        ({"phase": "Bound", "backupState": "Pending"}, READY),
        ({"currentVersion": "1.2", "targetVersion": "1.3"}, PROGRESSING),
        ({"currentRevision": "a", "updateRevision": "a", "updateTime": "now"}, READY),
        ({"members": [{"ready": True}, {"ready": False}]}, PROGRESSING),
        (conditions(Ready="False Creating"), PROGRESSING),
        (conditions(Ready="False BuildFailed"), FAILED),
        (conditions(Ready="False BuildFailed", Reconciling="True"), PROGRESSING),
        (conditions(Ready="True", BackupReady="False", FetchFailed="True"), READY),
        (conditions(Ready="True", Degraded="True"), FAILED),
        (conditions(Ready="True", Synced="False ReconcileError"), FAILED),
        (conditions(Available="True", InvalidSpec="True"), FAILED),
        (conditions(Available="True", Progressing="True NewReplicaSetAvailable", Degraded="False"), READY),
        (conditions(Available="True", Progressing="False ProgressDeadlineExceeded"), FAILED),
        (conditions(NotReady="True"), PROGRESSING),
        (conditions(AllMembersReady="False"), PROGRESSING),
        (conditions(Active="False", Paused="False", NoWarnings="False", Warning="True"), READY),
        ({"phase": "Running"} | conditions(Uploaded="Unknown Pending"), PROGRESSING),
        ({"parents": [conditions(Accepted="True"), conditions(Accepted="False")]}, PROGRESSING),
        ({"parents": [conditions(Accepted="True")]}, READY),
        (condition("Accepted", observedGeneration=1), PROGRESSING),
        (
            {"conditions": [{"type": "Failed", "status": "True"}, {"type": "Failed", "status": "False"}]},
            READY,
        ),
    ],
    ids=str,
)
def test_a_custom_status_is_read_by_convention(status, state):
    found = health(widget(status))
    assert (found.state, bool(found.message)) == (state, state != READY)


def test_a_custom_resource_scaled_to_zero_need_not_be_available():
    assert health(widget(conditions(Available="False"), {"replicas": 0})).state == READY


def test_a_status_of_any_shape_gets_a_verdict():
    rng = random.Random(1)
    fields = "conditions type status reason message phase state ready error replicas readyReplicas observedGeneration é"
    scalars = [
        None,
        True,
        False,
        0,
        1.5,
        "",
        "Ready",
        "True",
        "Failed",
        "Reconciling",
        "Progressing",
        "9" * 5000,
    ]

    def value(depth):
        shape = rng.randrange(4) if depth else 0
        if shape < 2:
            return rng.choice(scalars)
        return [value(depth - 1) for _ in range(2)] if shape == 2 else mapping(depth - 1)

    def mapping(depth):
        return {field: value(depth) for field in rng.sample(fields.split(), 5)}

    found = [health(widget(mapping(3) | {"conditions": [mapping(1), mapping(0)]})) for _ in range(2000)]
    assert {each.state for each in found} == {READY, PROGRESSING, FAILED}
    assert all(isinstance(each.message, str) for each in found)


def test_labelled_custom_resources_are_mostly_read_as_labelled(labelled, record_property):
    rows = [json.loads(line) for file in labelled.glob("*.jsonl") for line in file.read_text().splitlines()]
    total = Counter(row["label"] == "Healthy" for row in rows)
    ready = Counter(row["label"] == "Healthy" for row in rows if health(row["object"]).state == READY)
    record_property(
        "summary",
        f"Ready: {ready[True]} of {total[True]} healthy, {ready[False]} of {total[False]} unhealthy",
    )
    assert ready[True] / total[True] >= 0.92
    assert ready[False] / total[False] <= 0.15
