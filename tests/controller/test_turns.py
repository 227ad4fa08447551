"""The unit of work is a child: a stop stops, and one tenant's trouble stays its own."""

import threading

import pytest

from tests.controller.actions import annotated, apply, settle
from tests.support import build, eventually, observed, wait_ready, wait_state
from trimtab import names
from trimtab_controller.plan import BATCH

CONFIG = build.config_map()
PAUSE = {"metadata": {"annotations": {names.PAUSE_UNTIL: "2099-01-01T00:00:00Z"}}}


def many(count, prefix="c"):
    return [build.config_map(f"{prefix}{n}") for n in range(count)]


def assert_repairs(api, **options):
    api.patch(CONFIG, {"data": {"key": "edited"}})
    eventually(lambda: api.get(CONFIG)["data"] == CONFIG["data"], **options)


@pytest.mark.parametrize("stop", [PAUSE, {"spec": {"suspend": True}}])
def test_a_stop_ends_the_pruning_under_way(sandbox, api, namespace, proxy, stop):
    """The deletes under way are throttled until the stop has reached the controller, so it lands in mid-pass."""
    settle(api, many(3 * BATCH))
    fault = proxy.refuse(429, retry_after=1, method="DELETE", path=f"/namespaces/{namespace}/configmaps")
    render = apply(api, [], pruneLimit=3 * BATCH)
    eventually(lambda: fault.hits >= 8, interval=0.01)
    api.patch(render, stop)
    settle(api, [], "later")  # one watch brings both, in order
    fault.heal()
    eventually(lambda: observed(api, render))
    sandbox.settle(namespace)
    assert len(api.list("ConfigMap", selector=names.MANAGED)) >= 3 * BATCH - 8


def test_stuck_renders_hold_up_no_other_namespace(api, namespace, proxy):
    other = api.within(api.new_namespace())
    settle(other, [CONFIG])
    fault = proxy.hang(method="POST", path=f"/namespaces/{namespace}/configmaps")
    for n in range(12):
        apply(api, many(8, f"r{n}-"), f"r{n}")
    eventually(lambda: fault.hits >= 15)
    assert_repairs(other, timeout=20)  # a request that hangs is given up after 30 s
    settle(other, [CONFIG, *many(8)])
    assert fault.hits < 24, "those would fill the API server's priority level, which people share"
    other.delete("Render", "app")


def test_a_render_that_goes_in_mid_step_leaves_no_watcher_behind(sandbox, api, mutators):
    job = annotated(build.workload("Job", "once", spec={"ttlSecondsAfterFinished": 0}), prune="false")
    arrived, forgotten = threading.Event(), threading.Event()
    mutators.add(lambda obj, request: arrived.set() or forgotten.wait(25), ["jobs"], operations=["CREATE"])
    render = apply(api, [job])
    eventually(arrived.is_set)
    api.delete(render)
    settle(api, [CONFIG], "later")
    forgotten.set()
    eventually(lambda: api.events(reason="Completed") and api.get(job) is None)
    assert_repairs(api)
    assert "Traceback" not in sandbox.controller.log()


def test_a_child_is_blocked_while_it_is_too_deep(sandbox, api, deployer):
    api.define(build.crd("Deep"))
    thing, deep = build.manifest("example.test/v1", "Deep", "one", spec={"a": 1}), 1
    render = settle(api, [thing], serviceAccountName=deployer)
    for _ in range(300):
        deep = {"n": deep}
    api.patch(thing, {"spec": {"a": deep}})
    assert "deep" in wait_state(api, render, "Deep", "one", "Blocked")["message"]
    api.patch(thing, {"spec": {"a": 2}})
    eventually(lambda: api.get(thing)["spec"] == {"a": 1})
    wait_ready(api, render)
    assert "Traceback" not in sandbox.controller.log()


def test_a_repair_sends_no_request_about_any_other_child(sandbox, api, namespace):
    settle(api, [*many(40), CONFIG])
    sandbox.settle(namespace)
    requests = sandbox.requests(namespace)
    assert_repairs(api)
    sandbox.settle(namespace)
    assert [(it.verb, it.name) for it in requests.all() if it.resource == "configmaps"] == [
        ("update", "config")
    ]


def test_adopting_and_pruning_ask_about_the_render_once_a_batch(sandbox, api, namespace):
    for manifest in (children := many(2 * BATCH)):
        api.create(manifest)
    requests = sandbox.requests(namespace)
    settle(api, children, adopt=True)
    settle(api, [], pruneLimit=2 * BATCH)
    assert len([it for it in requests.reads() if it.resource == "renders"]) <= 6


def test_a_deployments_repair_runs_into_no_conflict(sandbox, api, namespace):
    web = build.deployment(spec={"replicas": 0})
    settle(api, [web])
    requests = sandbox.requests(namespace)
    api.patch(web, [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "edited"}])
    eventually(lambda: build.template_of(api.get(web))["spec"]["containers"][0]["image"] == build.IMAGE)
    assert eventually(lambda: [it.code for it in requests.writes() if it.resource == "deployments"]) == [200]
