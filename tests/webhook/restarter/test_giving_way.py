"""Restarts under an operator that insists on its own pod template."""

import json
import subprocess
import sys

import pytest

from tests.support import build, eventually
from tests.support.waiting import consistently
from tests.webhook.restarter.workloads import OPTED_IN, env_from
from trimtab import names
from trimtab.fields.objects import annotations_of

pytestmark = pytest.mark.usefixtures("restarter")

SLOWLY = {"minReadySeconds": 1}
THREE = {"replicas": 3, **SLOWLY}


def partition(ordinal):
    return {"updateStrategy": {"rollingUpdate": {"partition": ordinal}}}


def restart(*operators):
    for operator in operators:
        operator.start().restart()
    for operator in operators:
        operator.wait_to_get_past()


def wait_until_finished(*operators):
    for operator in operators:
        eventually(lambda operator=operator: operator.told("RestartFinished"), interval=0.3)
        assert operator.old_pods() == []


def new_pods(operator):
    return len((operator.seen | operator.pods().keys()) - operator.first_pods)


def label_namespace(api, labels):
    api.patch(build.manifest("v1", "Namespace", api.namespace), {"metadata": {"labels": labels}})


def records(api, operator):
    uid = operator.live()["metadata"]["uid"]
    held = api.list("ConfigMap", names.DEFAULT_NAMESPACE, selector=names.RECORD)
    return [record for record in held if uid in record["metadata"]["name"]]


def wait_until_followed(api, *operators):
    """Config that changes before the restarter has noted a first digest counts as what the pods have."""
    eventually(lambda: all(records(api, operator) for operator in operators))


def test_every_pod_is_replaced_about_once_with_nothing_left_behind(api, sandbox, operators):
    surging = {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    large, single, stateful, daemon, surge = all_five = (
        operators(name="large", spec={"replicas": 10, "minReadySeconds": 2}),
        operators(name="single", spec=SLOWLY),
        operators("StatefulSet", "stateful", spec=THREE),
        operators("DaemonSet", "daemon", spec=SLOWLY),
        operators("DaemonSet", "surge", spec=SLOWLY | surging),
    )
    restart(*all_five)
    wait_until_finished(*all_five)

    assert [new_pods(it) - len(it.first_pods) <= 2 for it in all_five] == [True] * 5
    assert (large.fewest_ready >= 8, single.fewest_ready, stateful.fewest_ready >= 2) == (True, 1, True)
    assert surge.fewest_ready == 1
    eventually(lambda: not any(records(api, it) for it in all_five))
    assert "outdated" not in json.dumps([api.list("ReplicaSet"), daemon.pods(), stateful.pods()])
    sandbox.assert_at_rest(api.namespace, seconds=1)
    command = [
        sys.executable,
        "-m",
        "trimtab_cli",
        "loops",
        "-n",
        api.namespace,
        "--kubeconfig",
        sandbox.kubeconfig,
    ]
    assert (
        subprocess.run(command, capture_output=True, text=True).stdout.count("GaveWay (restart: Done)") == 5
    )


def test_an_operator_that_returns_after_the_rollout_costs_a_deployment_no_second_one(api, operators):
    operator = operators(spec={"replicas": 4, "minReadySeconds": 1})
    eventually(operator.is_settled)
    operator.restart()
    operator.start().wait_to_get_past()

    eventually(lambda: operator.told("RestartFinished"))
    assert new_pods(operator) <= 2


def test_what_holds_a_rollout_holds_the_restart_until_it_is_lifted(api, operators):
    parted = operators("StatefulSet", "parted", spec=THREE | partition(2))
    manual = operators("StatefulSet", "manual", spec={"updateStrategy": {"type": "OnDelete"}})
    paused = operators(name="paused")
    held = parted, manual, paused
    eventually(paused.is_settled)
    api.patch(paused.manifest, {"spec": {"paused": True}})

    restart(*held)

    for operator, cause in zip(held, ("partition", "OnDelete", "paused"), strict=True):
        assert cause in eventually(lambda operator=operator: operator.told("RestartWaiting"))[0]
    consistently(lambda: [len(it.old_pods()) for it in held] == [2, 1, 1], seconds=1)
    api.patch(parted.manifest, {"spec": partition(0)})
    api.delete("Pod", "manual-0")
    api.patch(paused.manifest, {"spec": {"paused": False}})
    wait_until_finished(*held)


def test_a_new_leader_finishes_within_the_budget_what_a_killed_one_began(api, sandbox, operators):
    operator = operators("StatefulSet", spec=THREE | partition(2))
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}}
    restart(operator)
    eventually(lambda: operator.told("RestartWaiting"))
    budget = api.create(build.manifest("policy/v1", "PodDisruptionBudget", "budget", spec=spec))
    api.patch(operator.manifest, {"spec": partition(0)})
    eventually(lambda: any("PodDisruptionBudget/budget" in it for it in operator.told("RestartWaiting")))
    assert operator.old_pods() == ["web-0", "web-1"]

    sandbox.webhook.kill()
    api.patch(budget, {"spec": {"maxUnavailable": 1}})
    api.patch(api.get("Lease", names.RESTARTER, names.DEFAULT_NAMESPACE), {"spec": {"holderIdentity": None}})
    sandbox.webhook.start()

    wait_until_finished(operator)
    assert (new_pods(operator) <= 5, operator.fewest_ready >= 2) == (True, True)


def test_without_rights_over_pods_the_restart_is_reported_as_lost(api, sandbox, operators):
    sandbox.webhook.restart("--no-replace-pods")
    operator = operators("StatefulSet", spec={"replicas": 2} | partition(1))
    restart(operator)
    assert "webhook.replacePods" in eventually(lambda: operator.told("RestartLost"))[0]


def test_a_namespace_can_ask_for_it_for_workloads_without_an_owner(api):
    workload = api.create(build.deployment())
    stamp = {names.KUBECTL_RESTARTED_AT: "2026-01-05T10:00:00Z"}
    api.patch(workload, {"spec": {"template": {"metadata": {"annotations": stamp}}}})

    def overwrite():
        return annotations_of(build.template_of(api.replace(build.deployment())))

    assert [overwrite() for _ in range(10)] == [stamp] * 10
    label_namespace(api, {names.RESTARTS: "give-way"})
    eventually(lambda: not overwrite())


def test_site_defaults_give_way_too(api, operators):
    here = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    values = {"includeOwned": True, "namespaceSelector": here, "pod": {"annotations": {"site": "x"}}}
    defaults = api.create(build.workload_defaults(api.namespace, **values))
    eventually(lambda: annotations_of(build.template_of(api.create(build.deployment(), dry_run=True))))

    operator = operators().start()
    operator.wait_to_get_past()

    api.delete(defaults)
    assert "applyTo: Pods" in eventually(lambda: operator.told("GaveWay"))[0]


def test_a_change_of_config_replaces_an_operators_pods_without_a_write_to_its_workload(
    api, sandbox, operators
):
    label_namespace(api, OPTED_IN)
    config = api.create(build.config_map())
    following = operators(container=env_from()), operators("StatefulSet", "db", container=env_from())
    opted_out = operators(
        name="out", container=env_from(), annotations={names.RESTART_ON_CHANGE: "false"}
    ).start()
    edited = operators(name="edited", container=env_from()).start()
    requests = sandbox.requests(api.namespace)
    for operator in following:
        operator.start()
    wait_until_followed(api, *following, edited)

    api.patch(config, {"data": {"key": "changed"}})
    api.patch(edited.manifest, {"spec": {"template": {"spec": {"hostname": "new"}}}})

    wait_until_finished(*following)
    assert not [each for each in requests.writes() if each.resource in ("deployments", "statefulsets")]
    assert (new_pods(opted_out), new_pods(edited), edited.told("ConfigChanged")) == (0, 1, [])
    label_namespace(api, {names.RESTART_ON_CHANGE: None})
    eventually(lambda: not any(records(api, it) for it in following))


def test_an_observed_namespace_is_only_told_what_would_have_happened(api, sandbox, operators):
    label_namespace(api, OPTED_IN | {names.ADMISSION: "observe"})
    config = api.create(build.config_map())
    bystander = operators(name="bystander", container=env_from()).start()
    wait_until_followed(api, bystander)
    api.patch(config, {"data": {"key": "changed"}})
    operator = operators()
    restart(operator)

    assert names.KUBECTL_RESTARTED_AT in eventually(lambda: operator.told("Observed"))[0]
    assert sandbox.webhook.metric("trimtab_admission_restarts_reverted_total") >= 1
    assert "would have restarted" in eventually(lambda: bystander.told("Observed"))[0]
    assert (new_pods(bystander), operator.told("GaveWay")) == (0, [])
