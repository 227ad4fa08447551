"""`trimtab restart`, of workloads outside a Render and with --wait."""

from tests.support import build, eventually
from tests.webhook.restarter.operators import Operator
from trimtab import names
from trimtab.fields.objects import annotations_of


def pods(api):
    return {pod["metadata"]["uid"] for pod in api.list("Pod")}


def test_it_waits_until_no_old_pod_is_left_under_an_operator(api, online):
    operator = Operator(api, spec={"replicas": 2, "minReadySeconds": 1}).start()
    try:
        done = online("restart", "deploy/web", "--wait", "--timeout=3m")
    finally:
        operator.stop()
    assert done.out.endswith("Deployment/web: no old pod is left\n")
    assert not pods(api) & operator.first_pods


def test_it_waits_for_every_workload_of_a_render(api, online):
    api.apply(build.render("shop", [build.deployment(), build.workload("StatefulSet", "db")]))
    before = eventually(lambda: len(found := pods(api)) == 2 and found)
    assert online("restart", "shop", "--wait", "--timeout=3m").out.count("no old pod is left\n") == 2
    assert not pods(api) & before


def test_it_says_what_holds_the_restart(api, online):
    api.create(build.workload("StatefulSet", spec={"updateStrategy": {"type": "OnDelete"}}))
    eventually(lambda: pods(api))
    done = online("restart", "sts/web", "--wait", "--timeout=1s", code=1)
    assert "1 of 1 old pods are left; under OnDelete" in done.err


def test_it_does_not_say_that_a_reverted_restart_goes_on(api, online, mutators):
    api.create(build.deployment(labels={names.ADMISSION: "disabled"}))
    eventually(lambda: pods(api))
    mutators.add(lambda obj, _: build.template_of(obj)["metadata"].pop("annotations", None))
    done = online("restart", "deploy/web", "--wait", "--timeout=1s", code=1)
    assert "has taken the restart's stamp off" in done.err and "goes on" not in done.err


def test_a_rollout_is_restarted_by_its_own_field(api, online):
    crd = api.define(build.crd("Rollout", "argoproj.io"))
    rollout = api.create(build.deployment() | {"apiVersion": "argoproj.io/v1", "kind": "Rollout"})
    try:
        online("restart", "rollout/web")
        live, explained = api.get(rollout), online("explain", "rollout/web").out
    finally:
        api.delete(crd)
        eventually(lambda: not api.get(crd))
    assert annotations_of(build.template_of(live)) == {}
    assert f"A restart was asked for at {live['spec']['restartAt']}" in explained
