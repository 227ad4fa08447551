import pytest

from tests.controller.actions import annotated
from tests.shared.render.kit import live_child, render_of
from tests.support import build
from trimtab import names
from trimtab.child.decide import decide
from trimtab.child.decisions import Delete, DryRun, Nothing, Situation, Update
from trimtab.child.model import Owner
from trimtab.fields.objects import Key, clone
from trimtab.names import UpdatePolicy
from trimtab.render.status import Entry
from trimtab_controller.gate import Evidence, decide_removal, objection

OWNER = Owner("shop", "app", "uid-app")
DROPPED, RECREATED = Evidence(dropped=True), Evidence(update=UpdatePolicy.RECREATE)


def removal(live, listed=None, owner=OWNER, listed_elsewhere=False):
    (item,) = render_of([listed or build.config_map()]).items.values()
    return decide_removal(owner, Entry.of(item), live, listed_elsewhere=listed_elsewhere)


def database(replicas=3, scaled_by=names.FIELD_MANAGER, **retention):
    spec = {
        "replicas": replicas,
        "persistentVolumeClaimRetentionPolicy": retention,
        "volumeClaimTemplates": [build.claim()],
    }
    live = live_child(build.workload("StatefulSet", "db", spec=spec))
    live["metadata"]["managedFields"] = [{"manager": scaled_by, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]
    return live


def claim_of(owner, **options):
    claim = build.claim(namespace="shop", **options)
    claim["metadata"]["ownerReferences"] = [{"uid": owner["metadata"]["uid"]}]
    return claim


def scaled(live, **spec):
    return Update(live | {"spec": live["spec"] | spec}, ())


def test_a_dropped_child_is_deleted():
    assert removal(live_child(build.config_map())) == Delete()


def test_another_renders_child_is_left_alone():
    assert removal(live_child(build.config_map()), owner=Owner("shop", "other")) == Nothing()


@pytest.mark.parametrize(
    ("field", "key", "value"),
    [
        ("annotations", names.PRUNE, "false"),
        ("annotations", names.PRUNE, "False"),
        ("annotations", names.PRUNE, ""),
        ("annotations", "trimtab.dev/prun", "false"),
        ("annotations", "trimtab.io/prune", "false"),
        ("annotations", "trimtab.dev/keep", "true"),
        ("labels", names.PRUNE, "false"),
    ],
)
def test_any_wish_on_the_live_object_keeps_it(field, key, value):
    live = live_child(build.config_map())
    live["metadata"][field][key] = value
    assert not removal(live).body["metadata"]["ownerReferences"]


def test_sharing_that_has_not_reached_the_object_still_saves_it_for_its_heir():
    step = removal(
        live_child(build.config_map()), annotated(build.config_map(), shared="true"), listed_elsewhere=True
    )
    assert step.body["metadata"]["annotations"][names.SHARED] == "true"


def test_a_delete_without_a_reason_is_refused():
    assert "nothing asks" in objection(Delete(), live_child(build.config_map()), Evidence()).message


@pytest.mark.parametrize("evidence", [DROPPED, RECREATED])
@pytest.mark.parametrize("live", [database(whenDeleted="Retain"), live_child(build.config_map())])
def test_a_claim_that_names_it_as_owner_stops_its_delete(live, evidence):
    blocked = objection(Delete(), live, evidence._replace(volume_claims=[claim_of(live)]))
    assert "PersistentVolumeClaim/data" in blocked.message


@pytest.mark.parametrize(
    "live", [database(whenDeleted="Delete"), live_child(annotated(build.config_map(), prune="true"))]
)
def test_claims_go_with_a_dropped_owner_whose_manifest_says_so(live):
    assert objection(Delete(), live, DROPPED._replace(volume_claims=[claim_of(live)])) is None


def test_a_claim_that_is_to_be_kept_outweighs_its_owners_policy():
    live = database(whenDeleted="Delete")
    kept = claim_of(live, annotations={names.PRUNE: "false"})
    assert objection(Delete(), live, DROPPED._replace(volume_claims=[kept]))


@pytest.mark.parametrize(
    ("holder", "held"),
    [
        (build.manifest("v1", "Namespace", "far"), Key("", "ConfigMap", "far", "config")),
        (build.crd(), Key("example.test", "Widget", "shop", "one")),
    ],
)
def test_a_definition_is_not_deleted_from_under_a_listed_child(holder, held):
    assert str(held) in objection(Delete(), live_child(holder), DROPPED._replace(wanted=[held])).message


@pytest.mark.parametrize(
    ("live", "spec", "is_refused"),
    [
        (database(whenScaled="Delete"), {"replicas": 1}, False),
        (database(scaled_by="kubectl", whenScaled="Delete"), {"replicas": 1}, True),
        (database(scaled_by="kubectl", whenScaled="Delete"), {"replicas": 5}, False),
        (database(scaled_by="kubectl", whenScaled="Retain"), {"replicas": 1}, False),
        (
            database(scaled_by="kubectl"),
            {"replicas": 1, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}},
            True,
        ),
    ],
)
def test_a_scale_down_takes_only_the_claims_of_pods_that_the_render_asked_for(live, spec, is_refused):
    assert bool(objection(scaled(clone(live), **spec), live, Evidence())) is is_refused


@pytest.mark.parametrize(
    ("scaled_by", "claimed", "is_refused"),
    [("kubectl", (), True), ("kubectl", [("spec", "replicas")], False), (names.FIELD_MANAGER, (), False)],
)
def test_a_recreate_is_no_way_round_a_refused_scale_down(scaled_by, claimed, is_refused):
    live = database(5, scaled_by, whenScaled="Delete")
    spec = live["spec"] | {"replicas": 3, "minReadySeconds": 1}
    render = render_of([annotated(build.workload("StatefulSet", "db", spec=spec), update="Recreate")])
    child, answers = next(iter(render.items.values())).child(render.owner), {}
    while isinstance(step := decide(child, live, Situation(claimed=claimed, answers=answers)), DryRun):
        answers[step.trial] = step.body
    assert isinstance(step, Delete)
    assert bool(objection(step, live, RECREATED._replace(orphans=True))) is is_refused
