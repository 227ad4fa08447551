"""What a release does with no option set, where only a real API server can show it."""

import time

import pytest

from tests.controller.actions import annotated, apply, container_of, settle
from tests.support import build, entry, eventually, observed, wait_ready, wait_state
from trimtab import names

WEB, NEW_WEB = build.deployment(), build.deployment(image="app:2")


def node_port(port=None, **annotations):
    ports = [{"port": 80} | ({"nodePort": port} if port else {})]
    return annotated(build.service(spec={"type": "NodePort", "ports": ports}), **annotations)


def test_a_write_that_is_refused_after_its_dry_run_stops_the_release(api):
    settle(api, [node_port(), WEB])
    render = apply(api, [node_port(8080), NEW_WEB])
    assert "valid range" in wait_state(api, render, "Service", "web", "Blocked")["message"]
    assert "the release is stopped" in entry(observed(api, render), "Deployment", "web")["message"]
    assert container_of(api.get(WEB))["image"] == build.IMAGE


def test_a_service_outlives_a_replacement_that_would_be_refused(api):
    settle(api, [node_port()])
    render = apply(api, [node_port(8080, update="Recreate")])
    assert "valid range" in wait_state(api, render, "Service", "web", "Blocked")["message"]
    assert eventually(lambda: api.get(node_port()))["spec"]["ports"][0]["nodePort"] != 8080


def test_a_claim_template_that_grows_grows_its_claims(api):
    def database(size):
        spec = {"volumeClaimTemplates": [build.claim(size=size)]}
        return annotated(build.workload("StatefulSet", "db", spec=spec), update="RecreateIfImmutable")

    for size in ("1Gi", "2Gi"):
        settle(api, [database(size)])
    assert api.get(build.claim("data-db-0"))["spec"]["resources"]["requests"] == {"storage": "2Gi"}


def test_a_later_wave_waits_for_a_new_resources_first_status(api, deployer):
    api.define(build.crd("Database"))
    database = annotated(build.manifest("example.test/v1", "Database", "db", spec={}), wave="-1")
    render = apply(api, [database, WEB], serviceAccountName=deployer)
    eventually(lambda: "first status" in entry(observed(api, render), "Database", "db")["message"])
    assert api.get(WEB) is None
    api.patch(database, {"status": {"phase": "Ready"}}, subresource="status")
    wait_ready(api, render)


def test_a_job_that_someone_else_suspended_holds_the_next_wave(api, mutators):
    mutators.add(lambda job, request: job["spec"].update(suspend=True), ["jobs"], operations=["CREATE"])
    render = apply(api, [annotated(build.workload("Job", "migrate"), wave="-1"), WEB])
    eventually(lambda: "has not run" in entry(observed(api, render), "Job", "migrate")["message"])
    assert api.get(WEB) is None


@pytest.mark.parametrize(("value", "restarts"), [("value", False), ("changed", True)])
def test_adopted_config_restarts_its_pods_only_if_it_changes(api, value, restarts):
    web = build.deployment(container={"envFrom": [{"configMapRef": {"name": "config"}}]})
    api.create(build.config_map())
    before = api.create(web)["spec"]["template"]
    follows = {names.RESTART_ON_CHANGE: "true"}
    settle(api, [build.config_map(data={"key": value}), web], adopt=True, annotations=follows)
    assert (api.get(web)["spec"]["template"] != before) is restarts


def test_adoption_keeps_what_unknown_writers_added(api):
    """The API server tracks no writer of an object that was created with nothing but a name."""
    state = build.manifest("v1", "ConfigMap", "state")
    api.create(state)
    assert "managedFields" not in api.patch(state, {"data": {"id": "42"}})["metadata"]
    settle(api, [state], adopt=True)
    assert api.get(state)["data"] == {"id": "42"}


def test_going_back_from_a_release_that_never_ran_restarts_nothing(api):
    """Adopted pods carry no config digest, so judging by the held release would add one."""

    def release(image):
        web = build.deployment(image=image, container={"envFrom": [{"configMapRef": {"name": "config"}}]})
        return [build.config_map(), web]

    options = {"adopt": True, "annotations": {names.RESTART_ON_CHANGE: "true"}}
    before = [api.create(each) for each in release("app:1")][1]["spec"]["template"]
    settle(api, release("app:1"), **options)
    bad = build.service(spec={"ports": [{"port": 0}]})
    wait_state(api, apply(api, [*release("app:2"), bad], **options), "Service", "web", "Blocked")
    settle(api, release("app:1"), **options)
    assert api.get(WEB)["spec"]["template"] == before


def test_status_goes_on_after_a_write_that_crossed_it(api, mutators):
    """The note's watch event arrives while status is being written, and is older than the answer."""
    crossed = []

    def cross(render, request):
        if not crossed:  # the other calls are the server's retries
            crossed.append(True)
            api.patch(render, {"metadata": {"annotations": {"example.test/note": str(time.time())}}})
            time.sleep(0.3)

    settle(api, [build.config_map()])
    render = settle(api, [build.config_map()], mode="Report")
    mutators.add(cross, ["renders/status"], operations=["UPDATE"])
    for value, state in (("edited", "Drifted"), ("value", "Ready"), ("edited", "Drifted")):
        crossed.clear()
        api.patch(build.config_map(), {"data": {"key": value}})
        wait_state(api, render, "ConfigMap", "config", state)
        assert crossed


def test_adopting_a_workload_that_admission_may_not_read_restarts_nothing(sandbox, api, namespace, deployer):
    """It is in another namespace, and older than the site default that its form gets."""
    far = api.within(api.new_namespace())
    web = build.deployment(namespace=far.namespace, spec={"replicas": 0})
    before = far.create(web)["spec"]["template"]
    selector = {"matchLabels": {"kubernetes.io/metadata.name": far.namespace}}
    site = api.create(
        build.workload_defaults(namespace, namespaceSelector=selector, pod={"nodeSelector": {"a": "b"}})
    )
    try:
        eventually(lambda: "nodeSelector" in str(far.create(build.deployment("probe"), dry_run=True)))
        for seconds in (0, 5):
            web["spec"]["minReadySeconds"] = seconds
            settle(api, [web], adopt=True, serviceAccountName=deployer)
            assert far.get(web)["spec"]["template"] == before
        build.template_of(web)["spec"]["containers"][0]["image"] = "app:2"
        settle(api, [web], adopt=True, serviceAccountName=deployer)
        assert build.template_of(far.get(web))["spec"]["nodeSelector"] == {"a": "b"}
    finally:
        api.delete(site)


def test_a_claim_template_that_grows_on_adoption_grows_its_claims(api):
    small, large = (
        build.workload("StatefulSet", "db", spec={"volumeClaimTemplates": [build.claim(size=size)]})
        for size in ("1Gi", "2Gi")
    )
    api.create(small)
    eventually(lambda: [it["status"]["phase"] for it in api.list("PersistentVolumeClaim")] == ["Bound"])
    settle(api, [annotated(large, update="RecreateIfImmutable")], adopt=True)
    assert api.get(build.claim("data-db-0"))["spec"]["resources"]["requests"] == {"storage": "2Gi"}


def test_an_object_whose_replacement_is_refused_on_adoption_is_created_again(api):
    before = api.create(build.service())
    out_of_range = build.service(spec={"type": "NodePort", "ports": [{"port": 80, "nodePort": 8080}]})
    render = apply(api, [annotated(out_of_range, update="Recreate")], adopt=True)
    eventually(lambda: "created again" in entry(observed(api, render), "Service", "web").get("message", ""))
    assert api.get(before)["spec"] == before["spec"]


def test_a_claim_that_a_scale_down_left_grows_with_its_template(api):
    for size, replicas in (("1Gi", 2), ("1Gi", 1), ("2Gi", 1)):
        spec = {"replicas": replicas, "volumeClaimTemplates": [build.claim(size=size)]}
        settle(api, [annotated(build.workload("StatefulSet", "db", spec=spec), update="RecreateIfImmutable")])
    assert api.get(build.claim("data-db-1"))["spec"]["resources"]["requests"] == {"storage": "2Gi"}
