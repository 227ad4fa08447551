"""Why pods fail, in states that the simulated node does not produce."""

import pytest

from tests.support import build
from trimtab_cli.pods import troubles

CRASHING = {"waiting": {"reason": "CrashLoopBackOff"}}


def pod(name="db-1", *, state=None, last=None, revision="old", init=False, **status):
    made = build.bare_pod(name, namespace="shop", labels={"controller-revision-hash": revision})
    made["metadata"]["uid"] = name
    containers = [{"name": "app", "state": state, "lastState": last or {}}] if state else []
    return made | {"status": {"initContainerStatuses" if init else "containerStatuses": containers, **status}}


def stateful_set(**spec):
    made = build.workload("StatefulSet", "db", spec=spec)
    made["metadata"]["generation"] = 2
    return made | {"status": {"observedGeneration": 2, "updateRevision": "new"}}


def causes(*pods, warnings=()):
    return [trouble.cause for trouble in troubles(build.deployment(), pods, warnings)]


@pytest.mark.parametrize(
    ("failing", "cause"),
    [
        (
            pod(state=CRASHING, last={"terminated": {"reason": "OOMKilled", "exitCode": 137}}),
            "container app: CrashLoopBackOff (last ended with OOMKilled, exit code 137)",
        ),
        (
            pod(state={"waiting": {"reason": "ErrImagePull", "message": "not found"}}, init=True),
            "container app: ErrImagePull: not found",
        ),
        (
            pod(conditions=[{"type": "PodScheduled", "status": "False", "message": "0/3 nodes."}]),
            "Unschedulable: 0/3 nodes",
        ),
        (pod(phase="Failed", reason="Evicted", message="low on memory"), "Evicted: low on memory"),
        (pod(state={"running": {}}), "container app runs, but is not ready"),
    ],
)
def test_the_cause_is_named(failing, cause):
    assert causes(failing) == [cause]


def test_a_pod_that_is_only_starting_does_not_fail():
    assert causes(pod(state={"waiting": {"reason": "ContainerCreating"}}), pod(phase="Succeeded")) == []


def test_a_volume_that_cannot_be_mounted_is_read_from_events():
    event = {"involvedObject": {"uid": "db-1"}, "reason": "FailedMount", "message": 'secret "tls" not found'}
    waiting = pod(state={"waiting": {"reason": "ContainerCreating"}})
    assert causes(waiting, warnings=[event]) == ['FailedMount: secret "tls" not found']


def test_what_a_container_printed_is_never_quoted():
    ended = {"terminated": {"exitCode": 1, "message": "hunter2"}}
    unstarted = {"waiting": {"reason": "RunContainerError", "message": "bad variable hunter2"}}
    probe = {"involvedObject": {"uid": "c"}, "reason": "Unhealthy", "message": "hunter2"}
    pods = pod("a", state=ended), pod("b", state=unstarted, last=ended), pod("c", state={"running": {}})
    found = causes(*pods, warnings=[probe])
    assert len(found) == 3
    assert "hunter2" not in str(found)


@pytest.mark.parametrize(
    ("spec", "revisions", "deleted"),
    [
        ({}, {"db-1": "old"}, ["db-1"]),
        ({}, {"db-1": "new"}, []),
        ({}, {"db-0": "old", "db-1": "new"}, []),
        ({"podManagementPolicy": "Parallel"}, {"db-1": "old"}, []),
        ({"updateStrategy": {"rollingUpdate": {"partition": 1}}}, {"db-0": "old", "db-1": "old"}, ["db-1"]),
    ],
)
def test_deleting_a_pod_is_advised_only_where_that_mends_it(spec, revisions, deleted):
    pods = [pod(name, state=CRASHING, revision=revision) for name, revision in revisions.items()]
    assert [trouble.pod for trouble in troubles(stateful_set(**spec), pods) if trouble.remedy] == deleted
