"""Admission of the workloads that CRDs define, with no cluster."""

import pytest

from tests.shared.admission.kit import (
    EARLY,
    LATE,
    OPTED_IN,
    USES_CONFIG,
    container,
    context,
    cpu,
    stamped,
    stamps,
)
from tests.support import build
from trimtab import names
from trimtab.admission import admit_pod, admit_render, admit_workload
from trimtab.child.drift import compare, new_body
from trimtab.child.model import Owner, child_of
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, clone, key_of
from trimtab.kinds.custom_workloads import KINDS, parse_workload_kind

KNOWN = {Key("", "Namespace", "", "shop"): None}
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)


def custom(kind=KINDS[0], **options):
    return build.deployment(namespace="shop", **options) | {
        "apiVersion": f"{kind.group}/v1",
        "kind": kind.name,
    }


@each_kind
def test_a_stamp_is_kept(kind):
    restart = {names.KUBECTL_RESTARTED_AT: EARLY}
    assert stamps(admit_workload(custom(kind), stamped(custom(kind), restart)).object) == restart


@each_kind
def test_site_defaults_are_filled_in(kind):
    admitted = admit_workload(custom(kind), None, context(cpu("50m"), objects=KNOWN)).object
    assert container(admitted)["resources"] == {"requests": {"cpu": "50m"}}


def test_a_template_that_its_controller_respells_gets_no_new_site_defaults():
    old = custom(container={"resources": {"limits": {"memory": "1024Mi"}}})
    new = custom(container={"resources": {"limits": {"memory": "1Gi"}, "requests": {}}})
    build.template_of(new)["metadata"]["creationTimestamp"] = None
    assert admit_workload(clone(new), old, context(cpu("50m"), objects=KNOWN)).object == new


def as_child(workload, known):
    render = admit_render(build.render("shop", [workload], namespace="shop"), None, known).object
    return child_of(Owner("shop", "shop", "uid"), workload, render["spec"]["normalized"][0])


@each_kind
def test_a_child_is_created_with_its_site_defaults(kind):
    created = new_body(as_child(custom(kind), context(cpu("50m"), objects=KNOWN)))
    assert container(created)["resources"] == {"requests": {"cpu": "50m"}}


@pytest.mark.parametrize(("memory", "has_drifted"), [("1Gi", False), ("2Gi", True)])
def test_a_child_that_its_controller_only_respells_has_not_drifted(memory, has_drifted):
    child = as_child(custom(container={"resources": {"limits": {"memory": "1024Mi"}}}), context())
    live = clone(new_body(child))
    container(live)["resources"] = {"limits": {"memory": memory}, "requests": {}}
    assert bool(compare(child, live).changes) is has_drifted


def test_the_pods_of_a_rollout_are_not_an_operators():
    rollout, replica_set = custom(), build.manifest("apps/v1", "ReplicaSet", "web-1", namespace="shop")
    pod = build.bare_pod(namespace="shop")
    for owned, owner in ((pod, replica_set), (replica_set, rollout)):
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
        owned["metadata"]["ownerReferences"] = [reference | {"name": owner["metadata"]["name"]}]
    known = context(
        cpu("50m") | {"applyTo": "Pods"}, objects={key_of(it): it for it in (rollout, replica_set)}
    )
    assert admit_pod(pod, known).object["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "50m"}}


@pytest.mark.parametrize(
    ("manager", "offered", "expected"),
    [
        ("operator", None, LATE),
        ("operator", EARLY, LATE),
        ("kubectl-edit", None, None),
        (names.RESTARTER, EARLY, EARLY),
    ],
)
def test_only_a_person_or_a_restart_that_is_due_sets_restart_at_back(manager, offered, expected):
    new, old = custom(spec=offered and {"restartAt": offered}), custom(spec={"restartAt": LATE})
    assert admit_workload(new, old, field_manager=manager).object["spec"].get("restartAt") == expected


def test_the_annotation_restarts_a_rollout_without_a_new_revision():
    admitted = admit_workload(custom(annotations={names.RESTARTED_AT: LATE}), custom()).object
    assert (admitted["spec"]["restartAt"], stamps(admitted)) == (LATE, {})


def test_a_rollout_that_refers_to_a_deployment_gets_no_template():
    rollout = custom() | {"spec": {"workloadRef": {"kind": "Deployment", "name": "web"}}}
    assert admit_workload(clone(rollout), None, context(cpu("50m"), objects=KNOWN)).object == rollout


@pytest.mark.parametrize("text", ["Game", "Game:games.example.com", "Game:games.example.com:status.template"])
def test_a_bad_description_of_a_kind_is_refused_with_an_example(text):
    with pytest.raises(InvalidInput, match=r"like Game:games\.example\.com:spec\.template"):
        parse_workload_kind(text)


@pytest.mark.parametrize(
    ("value", "stamp", "restarts"), [("1", None, False), ("2", None, True), ("1", LATE, True)]
)
def test_an_edit_that_is_made_in_place_swallows_no_restart(value, stamp, restarts):
    """A chart's new version changes a label of the pods, which alone restarts no container."""

    def admitted(version, value, old=None, stamp=None):
        in_place = {"updateStrategy": {"type": "InPlaceIfPossible"}}
        clones = custom(KINDS[1], annotations=OPTED_IN, container=USES_CONFIG, spec=in_place)
        build.template_of(clones)["metadata"]["labels"] = {"app": "web", "version": version}
        clones = stamped(clones, {names.KUBECTL_RESTARTED_AT: stamp} if stamp else {})
        return admit_workload(clones, old, context(config=[build.config_map(data={"key": value})])).object

    assert ("env" in container(admitted("2", value, admitted("1", "1"), stamp))) is restarts
