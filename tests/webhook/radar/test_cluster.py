"""The radar in the running webhook, against clients that misbehave and clients that do not."""

import json
import subprocess
import sys

import pytest

from tests.support import build, eventually
from trimtab.admission.loops import REASON, Loop, LoopType

KINDS = ["Deployment", "StatefulSet", "DaemonSet", "CronJob"]
MODE = "template.spec.containers[name=app].env[name=MODE].value"


def reported(api, name="web"):
    return [Loop.from_event(event) for event in api.events(reason=REASON, name=name)]


def misbehave(api, write, name="web"):
    """Writes until the radar objects, and gives its finding."""

    def caught():
        write()
        return reported(api, name)

    (loop,) = eventually(caught, interval=0.01)
    return loop


def run_loops(sandbox, *args):
    command = [sys.executable, "-m", "trimtab_cli", "loops", "--kubeconfig", sandbox.kubeconfig, *args]
    return subprocess.run(command, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("kind", KINDS)
def test_an_operator_that_applies_the_same_manifest_for_ever_is_reported(api, kind):
    loop = misbehave(api, lambda: api.apply(build.workload(kind), manager="eager-operator"))
    assert (loop.type, loop.writers, loop.fields) == (LoopType.NO_OP, ("eager-operator (admin)",), ())
    assert api.get(kind, "web")["metadata"]["generation"] == 1


@pytest.mark.parametrize("kind", KINDS)
def test_two_operators_that_fight_over_a_field_are_reported_without_its_values(api, sandbox, kind):
    def fight():
        for manager in ("left", "right"):
            env = [{"name": "MODE", "value": f"MARKER-{manager}"}]
            api.apply(build.workload(kind, container={"env": env}), manager=manager)

    loop = misbehave(api, fight)
    assert (loop.type, loop.writers) == (LoopType.FLIP, ("left (admin)", "right (admin)"))
    assert [field.endswith(MODE) for field in loop.fields] == [True]
    assert (
        "MARKER"
        not in json.dumps(api.events(reason=REASON)) + sandbox.webhook.log() + sandbox.webhook.metrics()
    )


def test_an_operator_that_keeps_stripping_a_restart_is_reported_with_the_field(api):
    api.create(build.workload("StatefulSet"))
    api.kubectl("rollout", "restart", "statefulset/web")
    loop = misbehave(api, lambda: api.replace(build.workload("StatefulSet")))
    assert (loop.type, loop.writers) == (LoopType.NO_OP, ("admin",))
    assert loop.fields == ('spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]',)


def test_an_operator_that_fights_an_autoscaler_is_reported_with_it(api):
    def fight():
        web = api.apply(build.deployment(spec={"replicas": 1}), manager="operator")
        api.patch(web, {"spec": {"replicas": 2}}, subresource="scale", manager="autoscaler")

    loop = misbehave(api, fight)
    assert (loop.writers, loop.fields) == (("autoscaler", "operator (admin)"), ("spec.replicas",))


def test_rollouts_autoscaling_and_dry_runs_raise_no_alarm(api):
    web = api.create(build.deployment())
    api.create(build.workload("StatefulSet"))
    api.create(build.workload("DaemonSet"))
    for kind in ("deployment", "statefulset", "daemonset"):
        api.kubectl("rollout", "status", f"{kind}/web")  # or there may be no first revision to undo to
        api.kubectl("set", "image", f"{kind}/web", "app=example.test/app:2")
        api.kubectl("rollout", "status", f"{kind}/web")
        api.kubectl("rollout", "undo", f"{kind}/web")
        api.kubectl("rollout", "restart", f"{kind}/web")
    for subresource in ("scale", ""):
        for turn in range(12):
            api.patch(
                web, {"spec": {"replicas": 1 + turn % 2}}, subresource=subresource, manager="autoscaler"
            )
    dry = api.create(build.workload("CronJob"))
    for _ in range(30):
        api.patch(dry, {}, dry_run=True)

    # Events are sent in order, so any false alarm would have come before this true one.
    misbehave(api, lambda: api.apply(build.workload("CronJob", "last")), "last")
    assert reported(api) == []


def test_a_loop_shows_in_the_metrics_and_in_trimtab_loops(api, sandbox):
    assert "No write loop was reported" in run_loops(sandbox, "-n", api.namespace).stderr
    before = sandbox.webhook.metric("trimtab_loops_detected_total", type="NoOp")
    loop = misbehave(api, lambda: api.apply(build.workload("CronJob"), manager="eager-operator"))

    assert sandbox.webhook.metric("trimtab_loops_detected_total", type="NoOp") == before + 1
    gauge, workload = "trimtab_loop_writes_per_minute", f"{api.namespace}/web"
    eventually(lambda: sandbox.webhook.metric(gauge, workload=workload) == loop.rate)
    assert sandbox.webhook.metric("trimtab_loops", type="NoOp") >= 1

    _, row = run_loops(sandbox, "-n", api.namespace).stdout.splitlines()
    assert row.split()[:3] == ["CronJob/web", "NoOp", f"{loop.rate}/min"]
    assert "eager-operator (admin)" in row
    everywhere = json.loads(run_loops(sandbox, "-A", "-o", "json").stdout)["loops"]
    assert [it["writers"] for it in everywhere if it["namespace"] == api.namespace] == [list(loop.writers)]


def test_a_workload_that_is_deleted_and_created_over_and_over_is_reported(api):
    loop = misbehave(api, lambda: api.delete(api.create(build.workload("CronJob"))))
    assert (loop.type, loop.writers) == (LoopType.RECREATE, ("admin",))
