"""Restart stamps and counters, with no cluster."""

import pytest

from tests.shared.admission.kit import (
    EARLY,
    INTERCEPTED,
    LATE,
    UPDATABLE,
    container,
    context,
    cpu,
    pod,
    stamped,
    stamps,
    stored,
)
from tests.support import build
from trimtab import names
from trimtab.admission import admit_workload
from trimtab.fields.objects import annotations_of, clone

KUBECTL = names.KUBECTL_RESTARTED_AT


@pytest.mark.parametrize("kind", UPDATABLE)
@pytest.mark.parametrize("name", [KUBECTL, names.RESTARTED_AT, "cattle.io/timestamp"])
@pytest.mark.parametrize("offered", [None, "", EARLY, "2026-01-05T12:00:00+01:00"])
def test_a_dropped_older_or_respelt_restart_stamp_is_kept_with_a_warning(kind, name, offered):
    old = stamped(stored(kind), {name: LATE})
    new = stored(kind) if offered is None else stamped(old, {name: offered})

    admitted = admit_workload(new, old)

    assert admitted.object == old
    assert admitted.kept_restart
    assert name in admitted.warnings[0]


@pytest.mark.parametrize(("before", "after"), [(EARLY, LATE), ("41", "42"), (LATE, "1767607200")])
def test_a_newer_stamp_or_one_that_is_no_time_restarts(before, after):
    new = stamped(stored(), {KUBECTL: after})
    assert admit_workload(new, stamped(stored(), {KUBECTL: before})).object is new


def test_rollout_restart_wins_over_a_stamp_from_the_future():
    old, new = stamped(stored(), {KUBECTL: "2099-01-01T00:00:00Z"}), stamped(stored(), {KUBECTL: EARLY})
    assert admit_workload(new, old, field_manager="kubectl-rollout").object == new


def _owned_by_kubectl(workload, annotations):
    fields = {"f:spec": {"f:template": {"f:metadata": {"f:annotations": annotations}}}}
    entry = {"manager": "kubectl", "operation": "Update", "time": EARLY, "fieldsV1": fields}
    return {**workload, "metadata": {**workload["metadata"], "managedFields": [entry]}}


def test_a_second_undo_within_one_second_is_recognised():
    old, new = (
        _owned_by_kubectl(stamped(stored(), {KUBECTL: at}), {f"f:{KUBECTL}": {}}) for at in (LATE, EARLY)
    )
    assert stamps(admit_workload(new, old).object) == {KUBECTL: EARLY}


def test_what_an_earlier_undo_still_owns_does_not_make_an_operator_an_undo():
    old, new = (_owned_by_kubectl(stamped(stored(), {KUBECTL: at}), {}) for at in (LATE, EARLY))
    assert stamps(admit_workload(new, old).object) == {KUBECTL: LATE}


@pytest.mark.parametrize("kind", INTERCEPTED)
def test_the_restart_annotation_is_copied_to_the_template(kind):
    admitted = admit_workload(stored(kind, annotations={names.RESTARTED_AT: EARLY}))
    assert stamps(admitted.object) == {names.RESTARTED_AT: EARLY}


def test_an_operator_that_asks_by_annotation_gets_no_warning_for_lacking_the_stamp():
    new = stored(annotations={names.RESTARTED_AT: EARLY})
    old = admit_workload(new).object
    assert admit_workload(new, old)[:2] == (old, [])


def test_an_old_request_that_the_template_lacks_waits_for_the_next_rollout():
    asking = {names.RESTARTED_AT: EARLY}
    old = stored(annotations=asking)

    assert stamps(admit_workload(stored(annotations=asking, labels={"a": "b"}), old).object) == {}
    assert stamps(admit_workload(stored(annotations=asking, image="other:2"), old).object) == asking


def test_a_restart_annotation_that_is_no_time_is_ignored_with_a_warning():
    admitted = admit_workload(stored(annotations={names.RESTARTED_AT: "now"}), stored())
    assert stamps(admitted.object) == {}
    assert "RFC 3339" in admitted.warnings[0]


@pytest.mark.parametrize(("offered", "kept"), [(None, "10"), ("9", "10"), ("x", "10"), ("11", "11")])
def test_the_revision_never_goes_back(offered, kept):
    new = stored(annotations=offered and {names.REVISION: offered})
    admitted = admit_workload(new, stored(annotations={names.REVISION: "10"}))
    assert annotations_of(admitted.object) == {names.REVISION: kept}


def test_a_bare_manifest_gets_the_api_defaults():
    assert admit_workload(build.deployment(namespace="shop")).object == stored()


def test_what_a_server_of_another_version_defaulted_gets_no_default_of_ours():
    theirs = stored(container={"ports": [{"containerPort": 80}]})
    del theirs["spec"]["revisionHistoryLimit"], container(theirs)["ports"][0]["protocol"]
    pod(theirs)["fieldOfANewerServer"] = False

    assert admit_workload(theirs).object is theirs
    assert admit_workload(theirs, clone(theirs)).object is theirs


@pytest.mark.parametrize(
    "metadata",
    [
        {"namespace": "kube-system"},
        {"namespace": names.DEFAULT_NAMESPACE},
        {"labels": {names.ADMISSION: "disabled"}},
        {"deletionTimestamp": EARLY},
    ],
)
def test_exempt_and_terminating_workloads_are_left_alone(metadata):
    new = stored(image="other:2")
    new["metadata"] |= metadata
    old = {**stamped(stored(), {KUBECTL: LATE}), "metadata": new["metadata"]}
    assert admit_workload(new, old, context(cpu("1"))).object is new


def test_a_job_is_admitted_only_when_it_is_created():
    job = stored("Job", annotations={names.RESTARTED_AT: LATE})
    assert admit_workload(job, stored("Job"), context(cpu("1"))).object is job


@pytest.mark.parametrize("kind", ["ReplicaSet", "ReplicationController"])
def test_kinds_that_a_controller_stamps_out_are_not_touched(kind):
    obj = {**stored(), "kind": kind}
    assert admit_workload(obj, None, context(cpu("1"))).object is obj
