"""Restarts under an operator that insists on its own pod template."""

import json
import subprocess
import sys

import pytest

from tests.support import build, eventually
from tests.support.proxy import FaultyProxy
from tests.support.waiting import consistently
from tests.webhook.restarter.operators import OnDeleteOperator, Operator, RecreatingOperator
from tests.webhook.restarter.workloads import OPTED_IN, env_from
from trimtab import names
from trimtab.fields.objects import annotations_of
from trimtab_cli.sandbox.cluster import wait_for_admission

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
        eventually(lambda operator=operator: len(operator.pods()) == len(operator.first_pods))


def new_pods(operator):
    return len((operator.seen | operator.pods().keys()) - operator.first_pods)


def label_namespace(api, labels):
    api.patch(build.manifest("v1", "Namespace", api.namespace), {"metadata": {"labels": labels}})


def records(api, operator):
    uid = operator.live()["metadata"]["uid"]
    held = api.list("ConfigMap", names.DEFAULT_NAMESPACE, selector=names.RECORD)
    return [record for record in held if uid in record["metadata"]["name"]]


def restart_records(api):
    held = api.list("ConfigMap", names.DEFAULT_NAMESPACE, selector=f"{names.RECORD}=restart")
    return [record for record in held if api.namespace in record["data"]["restart"]]


def wait_until_followed(api, *operators):
    """Config that changes before the restarter has noted a first digest counts as what the pods have."""
    eventually(lambda: all(records(api, operator) for operator in operators))


def test_a_record_that_fails_at_first_loses_no_restart(sandbox, operators):
    with FaultyProxy(sandbox.plane) as proxy:
        sandbox.webhook.restart(kubeconfig=proxy.kubeconfig(sandbox.webhook.kubeconfig))
        wait_for_admission(sandbox.plane, sandbox.webhook.process)
        which = {"method": "POST", "path": "/configmaps", "times": 1}
        faults = proxy.refuse(503, **which), proxy.hang(**which)
        operator = operators(spec={"replicas": 2, "minReadySeconds": 3})
        restart(operator)
        wait_until_finished(operator)
        assert ([fault.hits for fault in faults], operator.told("RestartLost")) == ([1, 1], [])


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

    # One step of a rollout may be wasted: for `large` a surge of 3 and 2 unavailable.
    assert new_pods(large) <= 15
    assert [new_pods(it) - len(it.first_pods) <= 2 for it in all_five[1:]] == [True] * 4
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
    eventually(lambda: len(parted.old_pods()) == 2)
    consistently(lambda: [len(it.old_pods()) for it in held] == [2, 1, 1], seconds=1)
    api.patch(parted.manifest, {"spec": partition(0)})
    api.delete("Pod", "manual-0")
    api.patch(paused.manifest, {"spec": {"paused": False}})
    wait_until_finished(*held)


def test_hung_pods_are_replaced_under_budgets_that_allow_no_eviction(api, operators):
    operator = operators(spec=THREE).start()
    for name in ("one", "two"):
        spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}}
        api.create(build.manifest("policy/v1", "PodDisruptionBudget", name, spec=spec))
    for pod in operator.pods().values():
        api.patch(pod, {"metadata": {"annotations": {"sandbox.trimtab.dev/pod": "Unready"}}})
    eventually(lambda: not operator.is_settled())
    operator.restart()
    wait_until_finished(operator)


def test_an_operator_that_deletes_outdated_pods_finishes_the_restart(operators):
    operator = operators(sort=OnDeleteOperator, spec=THREE)
    restart(operator)
    wait_until_finished(operator)
    assert (new_pods(operator), operator.fewest_ready) == (3, 2)


def test_a_restart_goes_on_after_its_workload_is_recreated(operators):
    operator = operators("StatefulSet", sort=RecreatingOperator, spec=THREE)
    restart(operator)
    wait_until_finished(operator)
    assert "recreates it to drop" in operator.told("GaveWay")[0]
    assert operator.creations == 2


def test_recreating_a_workload_after_its_restart_replaces_no_pod_for_that(api):
    manifest = build.workload("StatefulSet", spec={"updateStrategy": {"type": "OnDelete"}})
    api.create(manifest)
    stamp = {names.KUBECTL_RESTARTED_AT: "2026-01-05T10:00:00Z"}
    api.patch(manifest, {"spec": {"template": {"metadata": {"annotations": stamp}}}})

    def has_restarted():
        pod = api.list("Pod")[0]
        return annotations_of(pod) == stamp or api.delete(pod, missing_ok=True)

    eventually(has_restarted)
    api.delete(manifest, propagation="Orphan")
    eventually(lambda: not api.get(manifest))
    api.create(manifest)

    eventually(lambda: not restart_records(api))
    assert "outdated" not in json.dumps(api.list("Pod"))
    assert api.events(reason="GaveWay") == []


def test_a_held_workload_has_one_restart_which_ends_with_it(api, operators):
    operator = operators("StatefulSet", spec={"updateStrategy": {"type": "OnDelete"}}).start()
    for second in range(3):
        operator.restart(f"2026-01-05T10:00:0{second}Z")
        operator.wait_to_get_past()
    eventually(lambda: ["10:00:02" in it["data"]["restart"] for it in restart_records(api)] == [True])

    operator.stop()
    api.delete(operator.manifest)
    assert "the workload was deleted" in eventually(lambda: operator.told("RestartFinished"))[0]
    eventually(lambda: not restart_records(api))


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


@pytest.mark.parametrize("sort", [Operator, RecreatingOperator])
def test_site_defaults_give_way_too(api, operators, sort):
    here = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    values = {"includeOwned": True, "namespaceSelector": here, "pod": {"annotations": {"site": "x"}}}
    defaults = api.create(build.workload_defaults(api.namespace, **values))
    eventually(lambda: annotations_of(build.template_of(api.create(build.deployment(), dry_run=True))))

    operator = operators(sort=sort).start()
    operator.wait_to_get_past()

    api.delete(defaults)
    assert operator.creations <= 3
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
    wait_until_finished(edited)
    assert (new_pods(opted_out), new_pods(edited)) == (0, 1)
    label_namespace(api, {names.RESTART_ON_CHANGE: None})
    eventually(lambda: not any(records(api, it) for it in following))


def test_a_namespaces_opt_in_restarts_what_operators_would_fight_over(api, operators):
    label_namespace(api, OPTED_IN)
    config, generated = api.create(build.config_map()), api.create(build.config_map("generated"))
    recreating = operators("StatefulSet", "db", sort=RecreatingOperator, container=env_from())
    wavering = operators(name="wavering", container=env_from())
    reloading = operators(name="reloading", container=env_from("generated"))
    api.patch(generated, {"metadata": {"ownerReferences": reloading.owners}})
    for operator in (recreating, reloading):
        operator.start()
    eventually(wavering.is_settled)
    wavering.first_pods = wavering.pods().keys()
    wait_until_followed(api, recreating, wavering, reloading)
    consistently(
        lambda: recreating.creations == 1, seconds=4
    )  # by when the pods are plainly older than the change

    api.patch(generated, {"data": {"key": "changed"}})
    api.patch(config, {"data": {"key": "changed"}})
    for course in ("Unready", None):  # a template that never gets ready, and is taken back
        annotations = {"sandbox.trimtab.dev/pod": course}
        api.patch(wavering.manifest, {"spec": {"template": {"metadata": {"annotations": annotations}}}})
        eventually(lambda: wavering.told("ConfigChanged"))

    wait_until_finished(recreating, wavering)
    assert (recreating.creations, new_pods(recreating)) == (1, 1)
    assert (new_pods(reloading), reloading.told("ConfigChanged")) == (0, [])


def test_config_that_its_operator_recreates_is_not_named_as_the_cause_of_a_restart(api, operators):
    """As prometheus-operator does with its rule files."""
    label_namespace(api, OPTED_IN)
    config, rules = api.create(build.config_map()), build.config_map("rules")
    operator = operators(
        container=env_from(), pod={"volumes": [{"name": "v", "configMap": {"name": "rules"}}]}
    )
    rules["metadata"]["ownerReferences"] = operator.owners
    api.create(rules)
    wait_until_followed(api, operator.start())

    api.patch(config, {"data": {"key": "changed"}})
    api.delete(rules)
    api.create(rules | {"data": {"key": "changed"}})

    assert eventually(lambda: operator.told("ConfigChanged"))[0].startswith("ConfigMap/config changed")


def test_naming_more_config_keeps_an_operators_restart_that_is_due(api, operators):
    label_namespace(api, OPTED_IN)
    config, operator = api.create(build.config_map()), operators(container=env_from())
    wait_until_followed(api, operator)

    api.patch(config, {"data": {"key": "changed"}})
    api.create(build.config_map("more"))
    api.patch(operator.manifest, {"metadata": {"annotations": {names.RESTART_ON: "configmap/more"}}})

    assert eventually(lambda: operator.told("ConfigChanged"))[0].startswith("ConfigMap/config changed")


def test_a_workload_that_goes_with_a_restarted_pod_is_not_restarted_itself(api, operators):
    """As the workers of a LeaderWorkerSet go with their leader."""
    label_namespace(api, OPTED_IN)
    config = api.create(build.config_map())
    leader = operators("StatefulSet", "leader", container=env_from(), spec=partition(1)).start()
    (uid,) = leader.first_pods
    workers = operators("StatefulSet", "workers", container=env_from())
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "leader-0", "uid": uid, "controller": True}
    api.patch(workers.manifest, {"metadata": {"ownerReferences": [owner]}})
    eventually(workers.is_settled)
    before = workers.pods().keys()
    wait_until_followed(api, leader, workers)

    api.patch(config, {"data": {"key": "changed"}})
    eventually(lambda: workers.told("ReplacingPods"))
    consistently(lambda: workers.pods().keys() == before, seconds=1)
    api.patch(leader.manifest, {"spec": partition(0)})

    assert "the workload was deleted" in eventually(lambda: workers.told("RestartFinished"))[0]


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
