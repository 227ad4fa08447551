"""Decisions as values. The server's answers are given here; tests/controller gets them from a real one."""

import pytest

from tests.support import build
from trimtab import names
from trimtab.child.decide import decide
from trimtab.child.decisions import Blocked, Delete, DryRun, Nothing, Situation, Trial, Update, Wait
from trimtab.child.drift import Comparison, compare, hand_edits, read_answer, remember
from trimtab.child.last_sync import LastSync
from trimtab.child.model import Owner, child_of
from trimtab.child.policy import policy_of
from trimtab.child.refusals import Refusal
from trimtab.errors import InvalidInput
from trimtab.fields.objects import clone
from trimtab.normal import normalize

OWNER = Owner("shop", "app", "render-uid")
INVALID = Refusal(422, "Invalid", "no", [{"field": "data", "message": "Forbidden: immutable"}])
EXISTS = Refusal(409, "AlreadyExists", "exists")


def child(manifest, key=b"key", **annotations):
    manifest["metadata"]["annotations"] = {
        f"trimtab.dev/{name}": value for name, value in annotations.items()
    }
    return child_of(OWNER, manifest, normalize(manifest), key=key)


def created(wanted, **fields):
    live = clone(decide(wanted, None, Situation()).body) | fields
    live["metadata"] |= {"uid": "child-uid", "resourceVersion": "7"}
    written = {
        "manager": names.FIELD_MANAGER,
        "operation": "Update",
        "fieldsV1": {"f:metadata": {"f:labels": {}}},
    }
    live["metadata"]["managedFields"] = [written]
    return live


def test_what_was_just_created_needs_nothing():
    wanted = child(build.deployment(spec={"replicas": 2}))
    assert decide(wanted, created(wanted), Situation()) == Nothing(admitted=[])


def test_only_drift_on_an_unknown_object_needs_a_dry_run():
    wanted = child(build.config_map())
    live = created(wanted, data={"key": "edited"})
    step = decide(wanted, live, Situation(last_sync=remember(wanted, Comparison(live, []))))
    assert isinstance(step, Update)
    assert (step.body["data"], step.body["metadata"]["resourceVersion"]) == ({"key": "value"}, "7")
    assert decide(wanted, live, Situation()) == DryRun(Trial.UPDATE, step.body)


def test_what_create_only_lets_stand_is_not_put_down_to_the_server():
    enforced, left = child(build.config_map()), child(build.config_map(), update="CreateOnly")
    answer = created(left, data={"key": "other"})
    assert [str(change) for change in read_answer(enforced, answer).changes] == ["data.key"]
    assert read_answer(left, answer).changes == []


def test_an_object_that_leaves_create_only_is_asked_about_whatever_is_remembered():
    enforced, left = child(build.config_map()), child(build.config_map(), update="CreateOnly")
    live = created(left, data={"key": "other"})
    body, changes, _ = compare(enforced, live)
    for admitted in ([], changes):
        step = decide(enforced, live, Situation(last_sync=remember(left, Comparison(live, admitted))))
        assert (type(step), step.body["data"]) == (DryRun, body["data"])


def test_a_delete_comes_only_after_the_server_has_passed_the_replacement():
    wanted = child(build.config_map(), update="RecreateIfImmutable")
    live, answers, asked = created(wanted, data={"key": "old"}), {}, []
    replies = {Trial.UPDATE: INVALID, Trial.TWIN: created(wanted), Trial.REPLACEMENT: EXISTS}
    while isinstance(step := decide(wanted, live, Situation(answers=answers)), DryRun):
        asked.append(step.trial)
        answers[step.trial] = replies[step.trial]
    assert (asked, type(step)) == (list(replies), Delete)

    answers[Trial.REPLACEMENT] = Refusal(403, "Forbidden", "exceeded quota")
    assert isinstance(decide(wanted, live, Situation(answers=answers)), Blocked)


@pytest.mark.parametrize("count", [1, 40])
def test_what_the_server_changed_excuses_no_other_difference(count):
    wanted = child(build.config_map())
    live = created(wanted, data={"key": "value"} | {f"added-{n}": "1" for n in range(count)})
    situation = Situation(last_sync=remember(wanted, Comparison(live, compare(wanted, live)[1])))
    assert isinstance(decide(wanted, live, situation), Nothing)
    assert len(situation.last_sync.admitted) < 250

    edited = live | {"data": live["data"] | {"added-0": "2"}}
    assert isinstance(decide(wanted, edited, situation), Update if count == 1 else DryRun)
    assert isinstance(decide(child(build.config_map(data={"key": "new"})), live, situation), DryRun | Update)
    live["metadata"]["uid"] = "another"
    assert isinstance(decide(wanted, live, situation), DryRun)


def test_digests_over_a_secret_depend_on_the_key():
    assert child(build.secret(), b"one").digest != child(build.secret(), b"two").digest
    assert child(build.config_map(), b"one").digest == child(build.config_map(), b"two").digest


def test_a_terminating_object_is_waited_for():
    wanted = child(build.config_map())
    live = created(wanted)
    live["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert isinstance(decide(wanted, live, Situation(last_sync=LastSync())), Wait)


@pytest.mark.parametrize(
    "annotations",
    [
        {"update": "recreate"},
        {"prune": "no"},
        {"shared": True},
        {"added-fields": "keep"},
        {"ignore": "spec..x"},
        {"ignore": "manager:"},
        {"ignore": "metadata"},
    ],
)
def test_a_bad_annotation_is_refused_by_name(annotations):
    ((name, value),) = annotations.items()
    with pytest.raises(InvalidInput, match=f"trimtab.dev/{name}"):
        policy_of(build.config_map(annotations={f"trimtab.dev/{name}": value}))


def test_a_hand_edit_is_what_the_controller_would_revert():
    old = created(child(build.deployment(labels={"ours": "1"}, spec={"replicas": 1})))
    new = clone(old)
    new["metadata"]["labels"] |= {"ours": "2", "theirs": "1"}
    new["spec"]["template"]["metadata"]["annotations"] = {names.KUBECTL_RESTARTED_AT: "2026-01-01T00:00:00Z"}
    new["spec"]["paused"] = True
    assert sorted(map(str, hand_edits(old, new))) == ["metadata.labels.ours", "spec.paused"]
