"""Which pods a restart counts as old, and what is written to have them replaced. With no cluster."""

from dataclasses import replace

import pytest

from tests.shared.admission.kit import EARLY, LATE, stamped, stored
from tests.support import build
from trimtab import names
from trimtab.kinds.stamps import RESTART_STAMPS
from trimtab_webhook.restarter.plan import Snapshot, plan, survey
from trimtab_webhook.restarter.records import Restart

STAMP = {names.KUBECTL_RESTARTED_AT: EARLY}


def pod(name, created=EARLY, owner="w", **metadata):
    made = build.bare_pod(name, **metadata)
    owners = [{"uid": owner, "controller": True}]
    made["metadata"] |= {"uid": name, "creationTimestamp": created, "ownerReferences": owners}
    return made


def snapshot(pods, kind="StatefulSet", replica_sets=(), **spec):
    workload = stored(kind, spec=spec)
    workload["metadata"]["uid"] = "w"
    return Snapshot(workload, pods, list(replica_sets))


def replica_set(name, workload, replicas):
    metadata = {
        "name": name,
        "uid": name,
        "generation": 7,
        "ownerReferences": [{"uid": "w", "controller": True}],
    }
    return {"metadata": metadata, "spec": {"template": workload["spec"]["template"], "replicas": replicas}}


def planned(found, recorded_at=EARLY, **details):
    restart = Restart.of_workload(found.workload, **details)
    restart = replace(restart, survey=survey(restart, recorded_at, found, RESTART_STAMPS))
    return plan(restart, restart.survey, found)


def targets(result):
    return [patch.target["metadata"]["name"] for patch in result.patches]


@pytest.mark.parametrize("strategy", [{}, {"type": "OnDelete"}, {"rollingUpdate": {"partition": 5}}])
def test_old_pods_look_outdated_whatever_holds_the_rollout(strategy):
    assert targets(planned(snapshot([pod("old"), pod("new", LATE)], updateStrategy=strategy))) == ["old"]


def test_a_pod_that_has_the_stamp_is_not_old():
    found = snapshot([pod("old"), pod("restarted", annotations=STAMP)])
    assert targets(planned(found, stamps=STAMP)) == ["old"]


def test_a_pod_that_was_created_since_the_config_changed_is_not_old():
    found = snapshot([pod("before", "2026-01-05T10:59:50Z"), pod("since", "2026-01-05T10:59:57Z")])
    assert targets(planned(found, LATE, seconds_ago=5)) == ["before"]


def test_the_old_pods_of_an_earlier_restart_stay_old():
    assert targets(planned(snapshot([pod("left", LATE)]), inherited_pods=["left"])) == ["left"]


def test_another_workloads_pod_is_left_alone():
    assert planned(snapshot([pod("theirs", owner="other")])).is_done


def test_a_restart_is_not_over_while_an_old_pod_is_stopping():
    stopping = pod("old", labels={"controller-revision-hash": "outdated"})
    stopping["metadata"]["deletionTimestamp"] = LATE
    result = planned(snapshot([stopping]))
    assert (result.patches, result.old_pods, result.is_done) == ([], 1, False)


def test_giving_way_on_a_deployment_writes_nothing_but_templates():
    plain = snapshot([], "Deployment").workload
    workload = stamped(plain, STAMP)
    replica_sets = [replica_set("first", plain, 5), replica_set("second", workload, 5)]
    found = Snapshot(workload, [pod("old", owner="first")], replica_sets)

    result = planned(found, stamps=STAMP)

    assert targets(result) == ["first", "web", "second"]
    written = {step["path"] for patch in result.patches for step in patch.body if step["op"] != "test"}
    assert written == {"/spec/template"}


def test_a_deployment_that_was_rolled_back_to_an_outdated_template_can_still_be_restarted():
    undone = stamped(snapshot([], "Deployment").workload, {names.OUTDATED: "6"})
    (patch,) = planned(
        Snapshot(undone, [pod("old", owner="first")], [replica_set("first", undone, 1)])
    ).patches
    assert patch.body[-1]["value"] != undone["spec"]["template"]
    assert planned(Snapshot(undone, [], [replica_set("second", undone, 1)])).is_done
