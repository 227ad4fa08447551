from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.controller.actions import (
    annotated,
    apply,
    container_of,
    reselected,
    rollouts,
    settle,
    uid_of,
    wait_rolled_out,
)
from tests.support import build, eventually, wait_ready, wait_state
from tests.support.build import template_of
from trimtab import names

KINDS = ["Deployment", "StatefulSet", "DaemonSet"]


def stamps(api, workload):
    return template_of(api.get(workload))["metadata"].get("annotations", {})


@pytest.mark.parametrize("kind", KINDS)
def test_rollout_restart_sticks_with_no_write_in_answer(sandbox, api, namespace, kind):
    web = build.workload(kind)
    render = settle(api, [web])
    requests = sandbox.requests(namespace)

    api.kubectl("rollout", "restart", f"{kind}/web")

    assert rollouts(api, web) == 2
    wait_ready(api, render)
    sandbox.settle(namespace)
    assert [each for each in requests.writes() if each.acting_as] == []
    stamp = stamps(api, web)[names.KUBECTL_RESTARTED_AT]
    settle(api, [build.workload(kind, image="example.test/app:2")])
    assert stamps(api, web)[names.KUBECTL_RESTARTED_AT] == stamp


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("admission", ["enabled", "disabled"])
def test_a_restart_survives_a_race_with_updates_of_the_render(api, kind, admission):
    """Also with admission off, when the controller's own care is all that keeps it."""

    def version(number):
        labels = {names.ADMISSION: admission}
        return build.workload(kind, image=f"example.test/app:{number}", labels=labels)

    web = version(0)
    settle(api, [web])
    with ThreadPoolExecutor(1) as pool:
        restart = pool.submit(api.kubectl, "rollout", "restart", f"{kind}/web", "-o", "json")
        number = 0
        while not restart.done() or number < 3:
            number += 1
            apply(api, [version(number)])
        settle(api, [version(number + 1)])

    assert stamps(api, web)[names.KUBECTL_RESTARTED_AT] in restart.result().stdout
    assert container_of(api.get(web))["image"] == f"example.test/app:{number + 1}"


def test_a_restart_between_the_controllers_read_and_its_write_is_kept(api, mutators):
    web = build.deployment(labels={names.ADMISSION: "disabled"})
    settle(api, [web])
    raced = []

    def restart_meanwhile(obj, request):
        if request["userInfo"]["username"] == names.BUILT_IN_IDENTITY and not raced:
            raced.append(True)
            api.kubectl("rollout", "restart", "deployment/web")

    mutators.add(restart_meanwhile)
    container_of(web)["image"] = "example.test/app:2"
    settle(api, [web])

    assert raced and names.KUBECTL_RESTARTED_AT in stamps(api, web)
    assert container_of(api.get(web))["image"] == "example.test/app:2"


def test_the_renders_annotation_restarts_each_workload_exactly_once(sandbox, api, namespace):
    workloads = [build.workload(kind, kind.lower()) for kind in KINDS]
    job = build.workload("Job", "job")
    settle(api, [*workloads, job])

    def counts_after(annotations):
        settle(api, [*workloads, job], annotations=annotations)
        sandbox.settle(namespace, seconds=0.5)
        return [rollouts(api, each) for each in workloads]

    assert counts_after({names.RESTARTED_AT: "2026-01-05T10:00:00Z"}) == [2, 2, 2]
    assert counts_after({names.RESTARTED_AT: "2026-01-05T10:00:00Z", "unrelated": "x"}) == [2, 2, 2]
    assert counts_after({names.RESTARTED_AT: "2025-01-01T00:00:00Z"}) == [2, 2, 2]
    assert counts_after(None) == [2, 2, 2]
    assert {stamps(api, each)[names.RESTARTED_AT] for each in workloads} == {"2026-01-05T10:00:00Z"}


def test_a_newer_restart_of_one_child_outranks_the_renders(sandbox, api, namespace):
    web = build.deployment()
    render = settle(api, [web], annotations={names.RESTARTED_AT: "2026-01-05T10:00:00Z"})

    api.patch(web, {"metadata": {"annotations": {names.RESTARTED_AT: "2026-02-01T00:00:00Z"}}})

    wait_rolled_out(api, web)
    wait_ready(api, render)
    sandbox.assert_at_rest(namespace, seconds=1)
    assert (stamps(api, web)[names.RESTARTED_AT], rollouts(api, web)) == ("2026-02-01T00:00:00Z", 2)


def test_a_restart_rolls_the_workload_under_every_policy(api):
    policies = [{"update": "CreateOnly"}, {"update": "Recreate"}, {"ignore": "spec.template"}]
    workloads = [annotated(build.deployment(f"web{n}"), **policy) for n, policy in enumerate(policies)]
    settle(api, workloads)
    uids = [uid_of(api, each) for each in workloads]

    settle(api, workloads, annotations={names.RESTARTED_AT: "2026-01-05T10:00:00Z"})

    assert [(uid_of(api, each), rollouts(api, each)) for each in workloads] == [(uid, 2) for uid in uids]


def test_a_restart_waits_for_no_blocked_change(sandbox, api, namespace):
    web, blocked = build.deployment(), reselected(image="example.test/app:2")
    settle(api, [web])
    wait_state(api, apply(api, [blocked]), "Deployment", "web", "Blocked")

    render = apply(api, [blocked], annotations={names.RESTARTED_AT: "2026-01-05T10:00:00Z"})

    eventually(lambda: stamps(api, web))
    wait_rolled_out(api, web)
    wait_state(api, render, "Deployment", "web", "Blocked")
    sandbox.assert_at_rest(namespace, seconds=1)
    assert (rollouts(api, web), container_of(api.get(web))["image"]) == (2, build.IMAGE)
