"""What counts as a finding, and what only looks like one."""

import asyncio
import base64
import gzip
from types import SimpleNamespace

import pytest

from trimtab.fields.changes import Change
from trimtab.fields.objects import Key
from trimtab_cli.check.confirm import may_be_immutable
from trimtab_cli.check.control import lag_of
from trimtab_cli.check.coverage import Coverage
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Unanswered
from trimtab_cli.check.observer import Record, Revision
from trimtab_cli.check.probes import at_rest, prune, shared, update
from trimtab_cli.check.snapshot import (
    Noise,
    effects_between,
    is_accepted,
    is_complete,
    noise_between,
    snapshot_of,
)

FAILED = {"conditions": [{"type": "Ready", "status": "False", "reason": "SecretNotFound"}]}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def child(kind="ConfigMap", name="a", annotations=None, **fields):
    version = {"Deployment": "apps/v1", "Job": "batch/v1", "HorizontalPodAutoscaler": "autoscaling/v2"}
    metadata = {"name": name, "annotations": annotations}
    return {"apiVersion": version.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


def snapshot(*children, **options):
    return snapshot_of(children, {}, **options)


def stale(origin, target, found, noise=None, removal=False):
    differences = update.stale(*map(snapshot, (origin, target, found)), noise or Noise(), removal=removal)
    return [str(change) for changes in differences.values() for change in changes or ["missing"]]


def test_a_copys_own_name_is_replaced_by_the_samples():
    copy = snapshot_of([child(name="w-chk12345", data={"peer": "w-chk12345.svc"})], {"w-chk12345": "w"})
    assert copy == snapshot(child(name="w", data={"peer": "w.svc"}))


def test_a_password_in_a_file_hides_only_its_own_line():
    def file(password, mode):
        return child(data={"conf": f"password={password}\nmode={mode}"})

    noise = noise_between(snapshot(file("x", "a")), snapshot(file("y", "a")))
    assert stale(file("x", "a"), file("y", "b"), file("z", "a"), noise) == ["data.conf[1]"]


def test_a_generated_name_is_learnt_without_its_neighbours():
    twins = [snapshot(child(name=f"w-{suffix}"), child(name="w-config")) for suffix in ("x1f", "x9a")]
    assert [key.name for key in noise_between(*twins).keyed(twins[0])] == ["w-*", "w-config"]


def generated(*values):
    metadata = {"name": "w-x", "generateName": "w-"}
    return snapshot(*(child(data={value[0]: value}) | {"metadata": metadata} for value in values))


@pytest.mark.parametrize(
    ("found", "stale_names", "left_names"),
    [(["b", "a2"], [], []), (["a1", "b"], ["w-*"], []), (["a1", "b", "a2"], [], ["w-*"])],
    ids=["replaced", "not replaced", "left beside its successor"],
)
def test_children_of_one_generated_name_are_matched_by_content(found, stale_names, left_names):
    states = generated("a1", "b"), generated("a2", "b"), generated(*found), Noise()
    faults = update.stale(*states, removal=False), prune.leftovers(*states)
    assert [[key.name for key in keys] for keys in faults] == [stale_names, left_names]


def test_a_generated_name_of_a_list_item_hides_no_other_item():
    def pod(suffix, *others):
        return child("Pod", spec={"volumes": [{"name": name} for name in (*others, f"token-{suffix}")]})

    noise = noise_between(snapshot(pod("x1f")), snapshot(pod("b9a")))
    assert stale(pod("c3d"), pod("f4g", "data"), pod("h5j"), noise) == ["spec.volumes[name=data]"]


def test_a_checksum_over_the_generation_is_no_difference():
    def config(generation, checksum, *lines):
        return child(
            annotations={"sum": checksum}, data={"conf": "\n".join([f"gen={generation}", "a", *lines])}
        )

    assert stale(config(1, "0a1b"), config(1, "2c3d", "b"), config(2, "4e5f", "b")) == []


def test_a_checksum_that_never_moved_is_stale():
    old, new = (child(annotations={"sum": checksum}) for checksum in ("0a1b", "2c3d"))
    assert stale(old, new, old) == ["metadata.annotations.sum"]


def test_a_record_of_the_edit_is_no_difference():
    found = child(annotations={"restarted": "1767225600"}, data={"a": "2"})
    assert stale(child(data={"a": "1"}), child(data={"a": "2"}), found) == []


def test_what_an_update_loses_on_the_side_is_a_difference():
    origin, target = (child(data={"a": value, "b": "kept"}) for value in "12")
    assert stale(origin, target, child(data={"a": "2"})) == ["data.b"]


@pytest.mark.parametrize(("removal", "expected"), [(True, []), (False, ["spec.replicas"])])
def test_replicas_may_stay_once_the_resource_names_none(removal, expected):
    three, one = (child("Deployment", spec={"replicas": count}) for count in (3, 1))
    assert stale(three, one, three, removal=removal) == expected


@pytest.mark.parametrize(
    ("kind", "is_left_over"), [("Service", True), ("PersistentVolumeClaim", False), ("Job", False)]
)
def test_only_children_that_hold_no_data_or_history_are_leftovers(kind, is_left_over):
    with_it = snapshot(child(), child(kind))
    assert bool(prune.leftovers(with_it, snapshot(child()), with_it, Noise())) == is_left_over


@pytest.mark.parametrize(
    ("after", "made_up", "accepted", "complete"),
    [
        (snapshot(child("Deployment")), False, True, True),
        (snapshot(child("Deployment")), True, True, False),
        (snapshot(child("Deployment"), status=READY), True, True, True),
        (snapshot(child("Service")), True, False, False),
        (snapshot(child("Deployment"), status=FAILED), False, False, True),
        (snapshot(child("Deployment"), refused=True), False, False, True),
        (snapshot(), False, False, True),
    ],
)
def test_missing_children_are_believed_unless_the_operator_may_be_stuck(after, made_up, accepted, complete):
    before = snapshot(child("Deployment"), child("Service"), status=READY)
    verdicts = is_accepted(before, after, made_up=made_up), is_complete(before, after, made_up=made_up)
    assert verdicts == (accepted, complete)


@pytest.mark.parametrize(
    ("path", "subresource", "changes", "writes", "is_loop"),
    [
        (("spec", "x"), "", 3, 3, True),
        (("spec", "x"), "", 0, 50, False),
        (("spec", "x"), "", 50, 0, False),
        (("status", "time"), "status", 30, 30, True),
        (("status", "time"), "status", 3, 3, False),
        (("status", "replicas"), "", 30, 30, False),
    ],
    ids=["a loop", "no-ops", "another's writes", "a status loop", "a heartbeat", "Kubernetes' status"],
)
def test_a_loop_is_the_operator_changing_one_field_again_and_again(
    path, subresource, changes, writes, is_loop
):
    key = Key("apps", "Deployment", "a", "a")
    revisions = [Revision(30 * turn / changes, key, [Change(path, 1, 2)]) for turn in range(changes)]
    assert any(at_rest.loops(revisions, {(key, subresource): writes}, Key("", "", "", ""))) == is_loop


@pytest.mark.parametrize(("kind", "excused"), [("Pod", False), ("StatefulSet", True), ("ConfigMap", False)])
def test_a_stale_pod_is_not_excused_by_being_immutable(kind, excused):
    assert may_be_immutable(Key("", kind, "a", "a")) == excused


@pytest.mark.parametrize(
    ("gaps", "is_hot"),
    [([0.2] * 25, True), ([1] * 6, True), ([10] * 9, False), ([0.01 * 2**n for n in range(12)], False)],
    ids=["five a second", "one a second", "a resync", "retries with backoff"],
)
def test_updates_that_change_nothing_are_a_loop_only_if_they_keep_coming(gaps, is_hot):
    assert at_rest.is_hot([sum(gaps[:count]) for count in range(len(gaps) + 1)]) == is_hot


def gzipped(text, mark):
    data = {"conf.gz": base64.b64encode(gzip.compress(f"home: {mark}\n{text}".encode())).decode()}
    return snapshot_of([child("Secret", data=data)], {mark: "default"})


def test_a_gzipped_file_is_compared_by_its_lines():
    noise = noise_between(gzipped("a", "chk00001"), gzipped("a", "chk00002"))
    assert effects_between(gzipped("a", "chk00001"), gzipped("b", "chk00003"), noise)


def test_a_change_in_a_value_that_is_never_the_same_is_no_effect():
    first, second, third = (snapshot(child(data={"blob": text})) for text in "abc")
    assert not effects_between(first, third, noise_between(first, second))


def test_a_shared_child_is_one_of_which_the_second_resource_gets_none():
    own, shared_one = Key("", "ConfigMap", "a", "w"), Key("", "ConfigMap", "a", "settings")
    assert shared.in_common([own, shared_one], [own._replace(name="w-second")]) == [shared_one]


def test_a_worker_lags_by_as_long_as_it_was_overtaken():
    assert (lag_of([(0, 5), (1, 6)]), lag_of([(1, 2), (0, 5)])) == (0, 3)


def test_the_servers_defaults_are_told_from_what_the_operator_chose():
    container = {"name": "app", "image": "app:1", "imagePullPolicy": "IfNotPresent"}
    stored = child("Deployment", spec={"template": {"spec": {"containers": [container]}}})
    sent, defaulted = at_rest.sent_and_defaulted(stored)
    assert ([path[-1] for path in sent], [path[-1] for path in defaulted]) == (["image"], ["imagePullPolicy"])


def test_only_a_change_in_the_count_of_pods_is_a_step_of_a_rollout():
    key = Key("apps", "StatefulSet", "a", "a")
    paths = ("status", "readyReplicas"), ("status", "observedGeneration"), ("spec", "replicas")
    revisions = [Revision(moment, key, [Change(path, 1, 2)]) for moment, path in enumerate(paths, start=1)]
    assert Record(revisions=revisions).last_rollout_step == 1


@pytest.mark.parametrize(("observed", "is_unseen"), [(1, True), (2, False)])
def test_a_workload_is_unseen_until_kubernetes_has_observed_its_spec(observed, is_unseen):
    workload = child("Deployment", status={"observedGeneration": observed})
    workload["metadata"]["generation"] = 2
    assert Record({Key("apps", "Deployment", "", "a"): workload}).has_unseen_workload == is_unseen


def test_a_suspected_loop_whose_copy_is_never_served_has_no_verdict():
    class Unserved:
        async def __aenter__(self):
            raise Unanswered

        async def __aexit__(self, *_):
            pass

    lab = SimpleNamespace(resending={"": {}}, resends_at_rest=False, is_parallel=True)
    lab.coverage, lab.copy = Coverage("Widget/a"), lambda manifest: Unserved()
    asyncio.run(at_rest.probe_resending(lab))
    assert [probe for probe, _ in lab.coverage.unfinished] == [Probe.AT_REST]
