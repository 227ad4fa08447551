"""Other parties change what a Render's children look like. None of them causes a loop."""

import time

import pytest

from tests.controller.actions import (
    annotated,
    apply,
    container_of,
    event_about,
    rollouts,
    settle,
    uid_of,
    wait_rolled_out,
)
from tests.support import build, entry, eventually, wait_ready, wait_state
from tests.support.build import template_of

pytestmark = pytest.mark.long

WEB = build.deployment()


def inject(obj, request):
    spec = (obj if obj["kind"] == "Pod" else template_of(obj))["spec"]
    for container in spec["containers"]:
        container["image"] = "mirror.test/" + container["image"].removeprefix("mirror.test/")
    if all(container["name"] != "proxy" for container in spec["containers"]):
        spec["containers"].append({"name": "proxy", "image": "mirror.test/proxy"})


def assert_a_restart_asks_nothing(sandbox, namespace):
    sandbox.assert_at_rest(namespace, seconds=1)
    requests = sandbox.requests(namespace)
    sandbox.controller.restart()
    eventually(requests.reads)
    sandbox.settle(namespace)
    assert requests.writes() == requests.dry_runs() == []


def forget_status(sandbox, api, render):
    sandbox.controller.stop()
    api.patch(render, [{"op": "remove", "path": "/status"}], subresource="status")
    sandbox.controller.restart()


def test_an_autoscaler_outside_the_render_keeps_the_count_it_chose(sandbox, api, namespace):
    web = build.deployment(spec={"replicas": 1})
    render = settle(api, [web])
    api.kubectl("autoscale", "deployment/web", "--min=2", "--max=4")
    eventually(lambda: api.get(web)["spec"]["replicas"] == 2)
    wait_rolled_out(api, web)
    wait_ready(api, render)
    sandbox.assert_at_rest(namespace, seconds=1)
    assert api.get(web)["spec"]["replicas"] == 2

    api.delete("HorizontalPodAutoscaler", "web")
    eventually(lambda: api.get(web)["spec"]["replicas"] == 1)


def test_what_a_webhook_changes_is_in_sync(sandbox, api, namespace, mutators):
    mutators.add(inject)
    render = settle(api, [WEB])
    assert "containers[name=proxy]" in entry(render, "Deployment", "web")["message"]
    assert_a_restart_asks_nothing(sandbox, namespace)

    api.patch(WEB, {"spec": {"minReadySeconds": 5}}, manager="kubectl-edit")
    repair = eventually(lambda: entry(api.get(render), "Deployment", "web")["lastRepair"])
    assert repair["drift"] == [{"path": "spec.minReadySeconds", "manager": "kubectl-edit"}]

    wait_ready(api, render)
    requests = sandbox.requests(namespace)
    forget_status(sandbox, api, render)
    wait_ready(api, render)
    assert sum(each.code != 409 for each in requests.dry_runs()) == 1
    assert [each for each in requests.writes() if each.acting_as and each.code < 300] == []
    assert rollouts(api, WEB) == 1


def test_a_pod_that_was_changed_at_creation_is_never_deleted_for_it(sandbox, api, namespace, mutators):
    mutators.add(inject, ["pods"], operations=["CREATE"])
    always, relabelled = annotated(build.bare_pod("always"), update="Recreate"), build.bare_pod("relabelled")
    render = settle(api, [always, relabelled])
    uids = [uid_of(api, always), uid_of(api, relabelled)]

    forget_status(sandbox, api, render)
    wait_ready(api, render)
    relabelled["metadata"]["labels"] = {"new": "label"}
    settle(api, [always, annotated(relabelled, update="RecreateIfImmutable")])

    assert [uid_of(api, always), uid_of(api, relabelled)] == uids
    assert api.get(relabelled)["metadata"]["labels"]["new"] == "label"
    sandbox.assert_at_rest(namespace, seconds=1)


def test_a_webhook_that_stamps_the_time_on_every_write(sandbox, api, namespace, mutators):
    def stamp(obj, request):
        now = str(time.time_ns())
        container_of(obj)["env"] = [{"name": "ADMITTED_AT", "value": now}]
        obj["metadata"].setdefault("annotations", {})["example.test/admitted-at"] = now

    mutators.add(stamp)
    render = settle(api, [WEB])
    assert_a_restart_asks_nothing(sandbox, namespace)

    requests = sandbox.requests(namespace)
    api.patch(WEB, {"metadata": {"labels": {"touched": "yes"}}})
    eventually(lambda: any(each.acting_as and each.code == 200 for each in requests.writes()))
    wait_rolled_out(api, WEB)
    wait_ready(api, render)
    sandbox.assert_at_rest(namespace, seconds=1)
    assert [each.verb for each in requests.writes() if each.acting_as and each.code == 200] == ["patch"]


def test_a_field_that_a_controller_keeps_changing_is_contested(sandbox, api, namespace):
    config = build.config_map()
    render = settle(api, [config])
    requests, fights = sandbox.requests(namespace), sandbox.controller.metric("trimtab_fights_total")

    def meddle():
        api.patch(config, {"data": {"key": "theirs"}}, manager="rival")
        found = entry(api.get(render), "ConfigMap", "config")
        return found["state"] == "Contested" and found

    contested = eventually(meddle, interval=0.02)

    assert contested["drift"] == [{"path": "data.key", "manager": "rival"}]
    event_about(api, "Contested", "data.key (by rival)")
    assert sum(each.verb == "update" and each.code == 200 for each in requests.writes()) == 5
    assert sandbox.controller.metric("trimtab_fights_total") == fights + 1

    settle(api, [build.config_map(data={"key": "changed"})])
    assert api.get(config)["data"] == {"key": "changed"}


def test_an_object_that_keeps_being_deleted_returns_after_a_pause(api):
    config = build.config_map()
    render = settle(api, [config])
    for _ in range(6):
        api.delete(eventually(lambda: api.get(config), interval=0.02))
    assert "keeps deleting" in wait_state(api, render, "ConfigMap", "config", "Contested")["message"]
    wait_ready(api, render)


def test_a_job_that_its_ttl_removed_is_done_until_its_manifest_changes(sandbox, api, namespace):
    def job(image):
        return build.workload("Job", image=image, spec={"ttlSecondsAfterFinished": 0})

    def runs():
        return sum(each.verb == "create" and each.resource == "jobs" for each in requests.writes())

    requests = sandbox.requests(namespace)
    render = settle(api, [job("one")])
    eventually(lambda: "removed" in entry(api.get(render), "Job", "web")["message"])
    assert_a_restart_asks_nothing(sandbox, namespace)
    assert runs() == 1

    settle(api, [job("two")])
    eventually(lambda: "removed" in entry(api.get(render), "Job", "web")["message"])
    eventually(lambda: api.get(job("two")) is None)
    sandbox.assert_at_rest(namespace, seconds=1)
    assert runs() == 2


def test_a_failed_job_stays_failed_after_its_ttl(sandbox, api, namespace):
    job = build.workload("Job", spec={"ttlSecondsAfterFinished": 0, "backoffLimit": 0})
    template_of(job)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": "Failed"}
    render = apply(api, [job])
    eventually(lambda: "removed" in wait_state(api, render, "Job", "web", "Failed")["message"])
    sandbox.assert_at_rest(namespace, seconds=1)


def test_a_job_that_was_deleted_while_running_returns(api):
    job = build.workload("Job", spec={"ttlSecondsAfterFinished": 0})
    template_of(job)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": "Ready"}
    uid = wait_state(api, apply(api, [job]), "Job", "web", "Progressing")["uid"]
    api.delete(job)
    eventually(lambda: uid_of(api, job) not in (None, uid))


def test_status_says_what_is_kept_for_whom(sandbox, api, namespace):
    secret = build.secret(data={})
    render = settle(api, [secret])

    api.patch(secret, {"stringData": {"session": "made-at-start"}}, manager="server")

    kept = eventually(lambda: entry(api.get(render), "Secret", "secret").get("kept"))
    assert kept == [{"path": "data.session", "manager": "server"}]
    assert_a_restart_asks_nothing(sandbox, namespace)
    assert "session" in api.get(secret)["data"]


def test_the_wish_to_keep_a_child_feeds_no_rewriter(api, mutators):
    mutators.add(
        lambda obj, request: container_of(obj).update(image="mirror.test/" + container_of(obj)["image"])
    )
    settle(api, [WEB])
    settle(api, [annotated(WEB, prune="false")])
    assert rollouts(api, WEB) == 1


def test_the_author_can_take_an_autoscaled_workload_through_zero(api):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"minReplicas": 2, "maxReplicas": 4, "scaleTargetRef": target}
    autoscaler = build.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)
    for count in (2, 0, 3):
        settle(api, [build.deployment(spec={"replicas": count}), autoscaler])
        assert api.get(WEB)["spec"]["replicas"] == count


def test_an_autoscaler_that_goes_to_zero_is_not_fought(api):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"maxReplicas": 4, "scaleTargetRef": target}
    api.create(build.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec))
    settle(api, [build.deployment(spec={"replicas": 2})])
    api.patch(WEB, {"spec": {"replicas": 0}}, subresource="scale", manager="keda")
    settle(api, [build.deployment(spec={"replicas": 2}, image="example.test/app:2")])
    assert api.get(WEB)["spec"]["replicas"] == 0


@pytest.mark.pinned  # older servers emulate no other version
def test_a_dropped_field_is_sent_again_to_another_server_version(sandbox, api, mutators):
    dropped = ["hostUsers"]
    mutators.add(lambda obj, request: [template_of(obj)["spec"].pop(name, None) for name in dropped])
    settle(api, [build.deployment(pod={"hostUsers": False})])
    dropped.clear()

    server = sandbox.plane.api_server
    shipped = server.command
    minor = int(api.request("GET", "/version")["minor"])
    server.command = [*shipped, f"--emulated-version=1.{minor - 1}"]
    try:
        server.kill()
        time.sleep(11)  # longer than between two renewals of its Lease, as any upgrade takes
        sandbox.restart_api_server()
        eventually(lambda: template_of(api.get(WEB))["spec"].get("hostUsers") is False)
    finally:
        server.command = shipped
        sandbox.restart_api_server()


def test_a_child_that_comes_to_be_kept_is_shielded_from_argo_cd(sandbox, api, namespace):
    labels, options = {"app.kubernetes.io/instance": "shop"}, "argocd.argoproj.io/sync-options"
    config = build.config_map(labels=labels)

    def sync(child):
        wait_ready(api, api.apply(build.render("shop", [child], labels=labels), manager="argocd-controller"))
        return api.get(config)["metadata"]["annotations"].get(options)

    assert sync(config) is None
    assert sync(annotated(config, prune="false")) == "Prune=false,Delete=false"
    assert_a_restart_asks_nothing(sandbox, namespace)
