import pytest

from tests.support import build, condition, consistently, eventually
from trimtab_cli.sandbox.simulation import BEHAVIOUR, Behaviour, awaits_last_delete

SIDECAR_AND_SETUP = {
    "initContainers": [
        {"name": "setup", "image": build.IMAGE},
        {"name": "proxy", "image": build.IMAGE, "restartPolicy": "Always"},
    ]
}


def job(behaviour=None):
    made = build.workload("Job", spec={"backoffLimit": 0}, pod=SIDECAR_AND_SETUP)
    if behaviour:
        build.template_of(made)["metadata"]["annotations"] = {BEHAVIOUR: behaviour}
    return made


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_workload_rolls_out_and_its_old_pod_goes(api, kind):
    pod = SIDECAR_AND_SETUP | {"nodeSelector": {"kubernetes.io/os": "linux"}}
    for image in ("example.test/app:1", "example.test/app:2"):
        api.apply(build.workload(kind, image=image, pod=pod))
        api.kubectl("rollout", "status", f"{kind}/web", "--timeout=90s")
    eventually(lambda: [each["spec"]["containers"][0]["image"] for each in api.list("Pod")] == [image])


@pytest.mark.parametrize(("behaviour", "outcome"), [(None, "Complete"), (Behaviour.FAILED, "Failed")])
def test_a_job_ends_as_its_annotation_says(api, behaviour, outcome):
    created = api.create(job(behaviour))
    eventually(lambda: condition(api.get(created), outcome)["status"] == "True")


def test_a_job_can_be_kept_running(api):
    created = api.create(job(Behaviour.READY))
    eventually(lambda: api.get(created)["status"]["ready"] == 1)


@pytest.mark.parametrize("behaviour", [Behaviour.UNREADY, Behaviour.FAILED])
def test_a_pod_is_unready_while_it_is_annotated(api, behaviour):
    pod = api.create(build.bare_pod(annotations={BEHAVIOUR: behaviour}))
    eventually(lambda: condition(api.get(pod))["status"] == "False")
    api.patch(pod, {"metadata": {"annotations": {BEHAVIOUR: None}}})
    eventually(lambda: condition(api.get(pod))["status"] == "True")


def test_a_running_pod_has_no_address_and_is_left_alone(api):
    pod = api.create(build.bare_pod(pod=SIDECAR_AND_SETUP))
    eventually(lambda: condition(api.get(pod))["status"] == "True")
    running = api.get(pod)
    assert "podIP" not in running["status"]
    consistently(lambda: api.get(pod) == running, seconds=1.5)


def test_a_claim_is_bound_grows_and_takes_its_volume_with_it(api):
    claim = api.create(build.claim())
    eventually(lambda: api.get(claim)["status"]["phase"] == "Bound")
    volume = api.patch(claim, {"spec": {"resources": {"requests": {"storage": "2Gi"}}}})["spec"]["volumeName"]
    eventually(lambda: api.get(claim)["status"]["capacity"] == {"storage": "2Gi"})
    api.delete(claim)
    eventually(lambda: api.get("PersistentVolume", volume) is None)


def test_a_load_balancer_and_an_ingress_get_an_address(api):
    backend = {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}
    service = api.create(build.service(spec={"type": "LoadBalancer"}))
    ingress = api.create(build.manifest("networking.k8s.io/v1", "Ingress", "web", spec=backend))
    eventually(lambda: all(api.get(each)["status"]["loadBalancer"]["ingress"] for each in (service, ingress)))


@pytest.mark.parametrize(
    ("seconds", "finalizers", "expected"), [(30, ["a.test/b"], True), (0, [], True), (0, ["a.test/b"], False)]
)
def test_a_pod_is_deleted_until_only_finalizers_hold_it(seconds, finalizers, expected):
    deletion = {"deletionTimestamp": "2026-01-05T10:00:00Z", "deletionGracePeriodSeconds": seconds}
    assert awaits_last_delete({"metadata": deletion | {"finalizers": finalizers}}) == expected
