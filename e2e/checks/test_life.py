"""An installation from its start to its removal. The checks run in this order, and any can be left out."""

import json

import pytest

from e2e.checks import tokens
from e2e.checks.cluster import NAMESPACE, PATIENCE, PROGRAMS, containers, is_ready, until
from tests.support import build, consistently, wait_ready
from tests.webhook.restarter.operators import Operator
from trimtab import names
from trimtab.fields.objects import annotations_of


def running(api, name):
    """The containers of a Deployment with one replica, once no other is coming or going."""

    def settled():
        pods = api.list("Pod", selector=f"app={name}")
        return len(pods) == 1 and is_ready(pods[0]) and containers(pods)

    return until(settled)


def assert_restores_a_deleted_child(api):
    deleted = api.get("ConfigMap", "settings")
    api.delete(deleted)
    restored = until(lambda: api.get(deleted))
    assert restored["metadata"]["uid"] != deleted["metadata"]["uid"]
    assert restored["data"] == deleted["data"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_program_is_ready_at_its_first_start(release, program):
    (status,) = release.pod(program)["status"]["containerStatuses"]
    assert (status["ready"], status["restartCount"]) == (True, 0)


def test_the_api_server_reaches_the_webhook_through_its_service(api):
    webhooks = api.get("MutatingWebhookConfiguration", "trimtab")["webhooks"]
    assert {each["clientConfig"]["service"]["namespace"] for each in webhooks} == {NAMESPACE}

    admitted = api.create(build.render("tried", [build.deployment()]), dry_run=True)
    assert admitted["spec"]["normalized"][0]["spec"]["strategy"]["type"] == "RollingUpdate"


def test_doctor_finds_no_fault(release, api):
    done = release.trimtab("doctor", f"--namespace={api.namespace}", "--output=json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ok" in {check["verdict"] for check in json.loads(done.stdout)["checks"]}


def test_a_ready_render_has_a_container_that_reads_its_config(api, shop):
    assert api.kubectl("exec", "deployment/shop", "--", "printenv", "key").stdout == "value\n"


def test_a_deleted_child_is_restored(api, shop):
    assert_restores_a_deleted_child(api)


def test_a_renders_workload_restarts_once(api, shop):
    before, replica_sets = running(api, "shop"), len(api.list("ReplicaSet", selector="app=shop"))
    api.kubectl("rollout", "restart", "deployment/shop")
    until(lambda: running(api, "shop") != before)

    assert names.KUBECTL_RESTARTED_AT in annotations_of(build.template_of(api.get("Deployment", "shop")))
    assert len(api.list("ReplicaSet", selector="app=shop")) == replica_sets + 1


def test_a_restart_happens_under_an_operator_that_compares_templates(api, idle):
    operator = Operator(api, name="operated", **idle)
    try:
        before = running(api, "operated")
        operator.start()
        api.kubectl("rollout", "restart", "deployment/operated")
        until(lambda: operator.told("RestartFinished"))
        operator.wait_to_get_past()
    finally:
        operator.stop()

    assert running(api, "operated") != before
    assert operator.fewest_ready == 1


def test_both_programs_work_on_after_their_tokens_expire(release, api, shop, idle):
    """Open watches outlast a token, so each program is then made to write."""
    programs = containers(map(release.pod, PROGRAMS))
    held = [release.run_in(program, "cat", f"{tokens.FOLDER}/token") for program in PROGRAMS]
    assert all(tokens.is_accepted(api, token) for token in held)
    config = api.create(build.config_map("followed"))
    container = idle["container"] | {"envFrom": [{"configMapRef": {"name": "followed"}}]}
    opted_in = {names.RESTART_ON_CHANGE: "true"}
    api.create(build.deployment("follower", annotations=opted_in, **idle | {"container": container}))
    follower = running(api, "follower")

    until(lambda: not any(tokens.is_accepted(api, token) for token in held))

    assert_restores_a_deleted_child(api)
    api.patch(config, {"data": {"key": "changed"}})
    until(lambda: running(api, "follower") != follower)
    assert containers(map(release.pod, PROGRAMS)) == programs


def workloads(api):
    """What any restart would change, even one that has only been asked for."""
    generations = {each["metadata"]["uid"]: each["metadata"]["generation"] for each in api.list("Deployment")}
    return generations, containers(api.list("Pod"))


def test_an_upgrade_restarts_no_workload(release, api, shop):
    before, old = workloads(api), containers(map(release.pod, PROGRAMS))
    release.apply(logLevel="debug")
    assert not containers(map(release.pod, PROGRAMS)) & old

    # Both new programs have then been over the Render.
    api.edit(shop, lambda live: live["spec"]["resources"].append(build.config_map("added")))
    wait_ready(api, shop, timeout=PATIENCE, interval=2)
    assert api.get("ConfigMap", "added")
    consistently(lambda: workloads(api) == before, seconds=15, interval=2)


def test_uninstalling_leaves_workloads_running(release, api, shop):
    before = workloads(api)
    release.helm("uninstall", "trimtab")
    until(lambda: not release.api.list("Pod"))

    assert api.get("MutatingWebhookConfiguration", "trimtab") is None
    assert workloads(api) == before
    assert all(map(is_ready, api.list("Pod")))
