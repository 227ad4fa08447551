import signal

import pytest

from tests.controller.actions import annotated, apply, container_of, settle, uid_of
from tests.support import build, entry, eventually, wait_ready, wait_state
from trimtab_controller.pacing import AFTER_FAILURE

pytestmark = pytest.mark.long

CONFIG = build.config_map()


def assert_repairs(api, config=CONFIG):
    api.patch(config, {"data": {"key": "edited"}})
    eventually(lambda: api.get(config)["data"] == config["data"])


def leads(replica):
    return replica.metric("trimtab_controller_leader") == 1


def lease(api):
    return api.get("Lease", "trimtab-controller", "trimtab-system")


@pytest.mark.parametrize("status", [500, 503, 404])
def test_a_failed_read_is_never_taken_for_absence(sandbox, api, namespace, proxy, status):
    """A proxy's 404 too: only the server's own NotFound for that very object means absent."""
    dropped = build.config_map("dropped")
    render = settle(api, [CONFIG, dropped])
    sandbox.controller.stop()
    fault = proxy.refuse(status, method="GET", path="/configmaps")
    requests = sandbox.requests(namespace)
    apply(api, [CONFIG])
    sandbox.controller.start(kubeconfig=proxy.for_controller)

    eventually(
        lambda: [each["state"] for each in api.get(render)["status"]["resources"]] == ["Progressing"] * 2
    )
    assert [each for each in requests.writes() if each.acting_as] == []

    fault.heal()
    wait_ready(api, render)
    assert api.get(dropped) is None


def test_a_refused_status_is_tried_ever_less_often(api, namespace, proxy):
    """The Render has no child, since news of one brings an attempt ahead of its time."""
    status = f"/namespaces/{namespace}/renders/app/status"
    fault = proxy.refuse(422, method="PATCH", path=status)
    render = apply(api, [])
    eventually(lambda: fault.hits >= 4)
    fault.heal()
    wait_ready(api, render)

    times = [each.time for each in proxy.requests if each.method == "PATCH" and status in each.path]
    assert times[-1] - times[0] >= sum(map(AFTER_FAILURE.pause, range(4))) * 0.9


def test_nothing_is_pruned_while_what_replaces_it_may_be_missing(api, proxy):
    settle(api, [build.config_map("old")])
    fault = proxy.refuse(503, method="POST", path="/configmaps")
    render = apply(api, [build.config_map("new")])
    eventually(lambda: fault.hits >= 3)
    assert api.get("ConfigMap", "old")
    fault.heal()
    wait_ready(api, render)
    assert api.get("ConfigMap", "old") is None


def test_a_workload_does_not_roll_ahead_of_its_config(api, proxy):
    def version(value):
        user = build.deployment(container={"envFrom": [{"configMapRef": {"name": "config"}}]}, image=value)
        return [user, build.deployment("bystander", image=value), build.config_map(data={"key": value})]

    settle(api, version("one"))
    fault = proxy.refuse(503, method="PUT", path="/configmaps")
    render = apply(api, version("two"), atomic=False)

    assert "ConfigMap/config" in wait_state(api, render, "Deployment", "web", "Progressing")["message"]
    assert [container_of(each)["image"] for each in api.list("Deployment")] == ["two", "one"]
    fault.heal()
    wait_ready(api, render)


def test_retry_after_is_honoured(api, namespace, proxy):
    path = f"/namespaces/{namespace}/configmaps"
    proxy.refuse(429, retry_after=2, method="POST", path=path, times=2)
    settle(api, [CONFIG])
    first, second, third = (
        each.time for each in proxy.requests if each.method == "POST" and path in each.path
    )
    assert min(second - first, third - second) >= 2


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "PATCH"])
@pytest.mark.parametrize("delivered", [False, True])
def test_a_write_whose_answer_is_lost_is_made_good(sandbox, api, namespace, proxy, method, delivered):
    fault = proxy.drop(delivered=delivered, method=method, path="/configmaps|/renders/", times=2)
    changed = build.config_map(data={"key": "changed"})
    settle(api, [CONFIG, build.config_map("dropped")])
    settle(api, [changed])
    assert fault.hits
    assert (api.get(CONFIG)["data"], api.get("ConfigMap", "dropped")) == (changed["data"], None)


@pytest.mark.parametrize("ending", ["expire_watches", "cut_watches", None])
def test_changes_that_a_watch_missed_are_caught_up(api, proxy, ending):
    """With no ending, the watch stays open and silent, and the controller has to notice."""
    gone = build.config_map("gone")
    render = settle(api, [CONFIG, gone])
    eventually(lambda: proxy.watching("/configmaps"))
    assert proxy.stall_watches() >= 2
    api.patch(CONFIG, {"data": {"key": "edited"}})
    api.delete(gone)
    apply(api, [CONFIG, gone, build.config_map("new")])

    if ending:
        getattr(proxy, ending)()

    wait_ready(api, render)
    eventually(
        lambda: api.get(CONFIG)["data"] == CONFIG["data"] and api.get(gone) and api.get("ConfigMap", "new")
    )


def test_it_outlives_a_restart_of_the_api_server(sandbox, api):
    render = settle(api, [CONFIG])
    pid = sandbox.controller.process.pid
    sandbox.restart_api_server()
    assert_repairs(api)
    wait_ready(api, render)
    assert sandbox.controller.process.pid == pid


def test_it_repairs_while_the_webhook_is_down(sandbox, api):
    web = build.deployment()
    render = settle(api, [CONFIG, web])
    sandbox.webhook.stop()
    api.kubectl("rollout", "restart", "deployment/web")
    api.patch(web, {"spec": {"minReadySeconds": 5}}, manager="kubectl-patch")
    eventually(lambda: "minReadySeconds" not in api.get(web)["spec"])
    wait_ready(api, render)
    assert build.template_of(api.get(web))["metadata"]["annotations"]


@pytest.mark.parametrize(
    "hung", [("DELETE", "/configmaps"), ("POST", r"/configmaps\?[^D]*Strict$"), ("PATCH", "/status")]
)
def test_a_kill_in_mid_recreate_is_finished_by_the_successor(sandbox, api, namespace, proxy, hung):
    config = annotated(CONFIG, update="Recreate")
    settle(api, [config])
    requests = sandbox.requests(namespace)
    fault = proxy.hang(method=hung[0], path=hung[1])
    render = apply(api, [config | {"data": {"key": "new"}}])
    eventually(lambda: fault.hits)

    sandbox.controller.kill()
    sandbox.expire_leases()
    sandbox.controller.start()

    wait_ready(api, render)
    assert api.get(config)["data"] == {"key": "new"}
    assert [each.verb for each in requests.writes() if each.acting_as] == ["delete", "create"]


def test_a_child_created_just_before_a_kill_is_not_leaked(sandbox, api, proxy):
    forgotten = build.manifest("v1", "PodTemplate", "forgotten", template={"spec": build.pod_spec()})
    api.create(build.binding("all", "cluster-admin", account=(api.namespace, "all"), namespace=api.namespace))
    proxy.hang(method="PATCH", path="/status")
    apply(api, [forgotten], serviceAccountName="all")
    eventually(lambda: api.get(forgotten))
    sandbox.controller.kill()
    assert "resources" not in apply(api, [], serviceAccountName="all")["status"]

    sandbox.expire_leases()
    sandbox.controller.start()

    eventually(lambda: api.get(forgotten) is None)


def test_sigterm_releases_the_lease_to_the_standby(sandbox, api):
    settle(api, [CONFIG])
    standby = sandbox.another(sandbox.controller)
    holder = lease(api)["spec"]["holderIdentity"]
    assert leads(sandbox.controller) and not leads(standby)

    sandbox.controller.stop()

    assert sandbox.controller.process.exit_code == 0
    assert lease(api)["spec"].get("holderIdentity") != holder
    assert_repairs(api)


def test_a_leader_that_lost_its_lease_while_frozen_writes_nothing_on_waking(sandbox, api, proxy):
    render = settle(api, [CONFIG])
    standby = sandbox.another(sandbox.controller)
    sandbox.controller.process.send(signal.SIGSTOP)
    uid = uid_of(api, CONFIG)
    api.delete(CONFIG)
    eventually(lambda: leads(standby) and uid_of(api, CONFIG) not in (None, uid))
    asleep = len(proxy.requests)

    sandbox.controller.process.send(signal.SIGCONT)

    eventually(lambda: not leads(sandbox.controller))
    assert_repairs(api)
    assert [each for each in proxy.requests[asleep:] if each.method != "GET"] == []
    assert entry(wait_ready(api, render), "ConfigMap", "config")["lastRepair"]
