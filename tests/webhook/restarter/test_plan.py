"""When a writer insists, and which pod may be evicted. With no cluster."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.shared.admission.kit import EARLY, LATE, stored
from tests.support import build
from trimtab import names
from trimtab.admission.context import PutBack
from trimtab.fields.objects import key_of
from trimtab.kinds.stamps import RESTART_STAMPS
from trimtab_webhook.insistence import Insistence
from trimtab_webhook.restarter.plan import Evict, Relabel, Resume, Snapshot, plan, survey, with_new_budgets
from trimtab_webhook.restarter.records import Restart

A_STAMP, SITE_DEFAULTS = PutBack({"stamp": None}, False), PutBack({}, True)
NOW = datetime(2026, 1, 5, 11, 0, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("kept", "gap", "is_stored", "insists_at"),
    [
        (A_STAMP, 0.01, False, 3),
        (A_STAMP, 1000, False, 3),
        (A_STAMP, 3600, False, None),
        (A_STAMP, 2, True, 3),
        (A_STAMP, 0.01, True, None),
        (SITE_DEFAULTS, 1, False, 8),
        (SITE_DEFAULTS, 15, False, None),
        (SITE_DEFAULTS, 2, True, None),
    ],
)
def test_a_writer_insists_when_it_comes_back(kept, gap, is_stored, insists_at):
    """`is_stored`: the workload has another version at each write, as in the retries of one overwrite."""
    insistence = Insistence()

    def insists(number):
        workload = {"metadata": {"uid": "u", "resourceVersion": str(number if is_stored else 1)}}
        return insistence.count(workload, workload, "same", kept, number * gap)

    assert next(filter(insists, range(1, 20)), None) == insists_at


def test_one_overwrite_of_each_restart_is_not_insisting():
    insistence, workload = Insistence(), {"metadata": {"uid": "u", "resourceVersion": "1"}}
    assert not any(insistence.count(workload, workload, restart, A_STAMP, restart) for restart in range(10))


def snapshot(states, allowed=1, **spec):
    """A StatefulSet's pods by letter: o is old, n new, y new and not yet available; a capital is not ready."""
    workload = stored("StatefulSet", spec={"replicas": len(states), "minReadySeconds": 10, **spec})
    workload["metadata"] |= {"uid": "w", "generation": 1}
    available = sum(state in "on" for state in states)
    workload["status"] = {
        "observedGeneration": 1,
        "updatedReplicas": len(states),
        "availableReplicas": available,
    }
    pods = []
    for ordinal, state in enumerate(states):
        pod = build.bare_pod(f"web-{ordinal}", labels={"app": "web"})
        pod["metadata"] |= {
            "uid": str(ordinal),
            "creationTimestamp": EARLY if state in "oO" else LATE,
            "ownerReferences": [{"uid": "w", "controller": True}],
        }
        ready = {
            "type": "Ready",
            "status": str(state.islower()),
            "lastTransitionTime": LATE if state == "y" else EARLY,
        }
        pods.append(pod | {"status": {"conditions": [ready]}})
    budget = build.manifest("policy/v1", "PodDisruptionBudget", "b", spec={"selector": {}})
    return Snapshot(workload, pods, [], [budget | {"status": {"disruptionsAllowed": allowed}}])


@pytest.mark.parametrize(
    ("found", "evicted"),
    [
        (snapshot("ooo"), ["web-2"]),
        (snapshot("oon"), ["web-1"]),
        (snapshot("ooy"), []),
        (snapshot("ooN"), []),
        (snapshot("ooo", allowed=0), []),
        (snapshot("Ooo", allowed=0), ["web-0"]),
        (snapshot("OON"), []),
        (snapshot("oon", updateStrategy={"rollingUpdate": {"partition": 2}}), []),
        (snapshot("ooo", updateStrategy={"type": "OnDelete"}), []),
    ],
)
def test_a_pod_is_evicted_only_when_its_own_rollout_would_take_it(found, evicted):
    restart = Restart(key_of(found.workload), "w")
    planned = plan(restart, survey(restart, EARLY, found, RESTART_STAMPS), found, NOW)
    assert [(type(it), it.target["metadata"]["name"]) for it in planned.actions] == [
        (Evict, it) for it in evicted
    ]
    assert not planned.is_done


def test_a_budget_that_comes_later_takes_the_old_pods_back_from_their_controller():
    found = snapshot("oon", allowed=0)
    found.workload["status"]["updateRevision"] = "present"
    restart = Restart(key_of(found.workload), "w")
    first = survey(restart, EARLY, replace(found, budgets=[]), RESTART_STAMPS)
    for pod, labels in plan(restart, first, found, NOW).actions:
        pod["metadata"]["labels"] |= labels
    assert plan(restart, with_new_budgets(first, found), found, NOW).actions == [
        Relabel(pod, {"controller-revision-hash": "present"}) for pod in found.pods[:2]
    ]


@pytest.mark.parametrize(("annotations", "evicts"), [({}, True), ({names.OUTDATED: "true"}, False)])
def test_a_budget_that_comes_later_counts_unless_the_deployment_is_rolling(annotations, evicts):
    pods, workload = snapshot("oooo"), stored(spec={"replicas": 4})
    workload["metadata"]["uid"] = "d"
    replica_set = {
        "metadata": {"uid": "w", "ownerReferences": [{"uid": "d", "controller": True}]},
        "spec": {"template": {"metadata": {"annotations": annotations}}},
    }
    found = Snapshot(workload, pods.pods, [replica_set], pods.budgets)
    first = survey(Restart(key_of(workload), "d"), EARLY, replace(found, budgets=[]), RESTART_STAMPS)
    assert with_new_budgets(first, found).evicts is evicts


@pytest.mark.parametrize(("states", "is_done"), [("nnn", True), ("ynn", False), ("Nnn", False)])
def test_a_restart_is_done_when_the_new_pods_are_available(states, is_done):
    found = snapshot(states)
    restart = Restart(key_of(found.workload), "w")
    assert plan(restart, survey(restart, EARLY, found, RESTART_STAMPS), found, NOW).is_done == is_done


@pytest.mark.parametrize(("manager", "actions"), [(names.GIVE_WAY, [Resume]), ("kubectl-rollout", [])])
def test_a_new_leader_lifts_only_the_restarters_own_pause(manager, actions):
    workload = stored(spec={"paused": True})
    entry = {"manager": manager, "fieldsV1": {"f:spec": {"f:paused": {}}}}
    workload["metadata"] |= {"uid": "w", "managedFields": [entry]}
    found, restart = Snapshot(workload, []), Restart(key_of(workload), "w")
    planned = plan(restart, survey(restart, EARLY, found, RESTART_STAMPS), found, NOW)
    assert list(map(type, planned.actions)) == actions
