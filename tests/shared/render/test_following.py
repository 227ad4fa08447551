"""A Helm release as a Render's items, and what counts as their drift."""

import json

import pytest

from tests.support import build
from tests.support.helm import follower, record
from trimtab import helm, names
from trimtab.admission import admit_render
from trimtab.child.decide import decide
from trimtab.child.decisions import Blocked, Nothing, Situation
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key
from trimtab.render.following import StandBack, check_deployed, check_not_corrected_by_flux, with_release
from trimtab.render.model import parse_render

BEFORE, FINISHED, AFTER = (f"2026-01-05T10:00:0{second}Z" for second in (1, 2, 3))


def following(manifests=(), *, stored=None, scopes=None, **spec):
    render = follower(**spec)
    render["metadata"]["namespace"] = "shop"
    stored = stored or record(manifests, namespace="shop")
    stored["metadata"]["managedFields"] = [
        held("Helm", FINISHED, {"f:data": {"f:release": {}}}),
        held("a-backup", AFTER, {"f:metadata": {"f:labels": {}}}),
    ]
    return with_release(parse_render(admit_render(render).object), helm.unpack(stored), scopes or {})


def held(manager, time, fields):
    return {"manager": manager, "operation": "Update", "time": time, "fieldsV1": fields}


def decision(value, *writers, **annotations):
    """About a ConfigMap of the release whose live value is this."""
    render = following([build.config_map()])
    (item,) = render.items.values()
    live = item.manifest | {"data": {"key": value}}
    annotations = live["metadata"]["annotations"] | annotations
    live["metadata"]["annotations"] = {name: it for name, it in annotations.items() if it is not None}
    live["metadata"] |= {"uid": "1", "managedFields": list(writers)}
    return decide(item.child(render.owner), live, Situation())


MARK, VALUE = {"f:metadata": {"f:annotations": {f"f:{names.HELM_RELEASE}": {}}}}, {"f:data": {"f:key": {}}}


def test_an_object_in_sync_gets_no_mark():
    assert isinstance(decision("value", held("helm", BEFORE, MARK | VALUE)), Nothing)


@pytest.mark.parametrize(
    ("writers", "is_drift"),
    [
        ([held("helm", AFTER, MARK | VALUE)], False),
        ([held("terraform-provider-helm", AFTER, MARK | VALUE)], False),
        ([held("helm", BEFORE, MARK), held("a-hook", BEFORE, VALUE)], False),
        ([held("helm", BEFORE, MARK), held("a-program", FINISHED, VALUE)], True),
        ([held("helm", BEFORE, MARK), held("kubectl-edit", BEFORE, VALUE)], True),
        ([held("kubectl-create", BEFORE, MARK | VALUE)], True),
        ([held("helm", BEFORE, MARK)], True),
        ([], True),
    ],
)
def test_only_what_helms_run_left_is_no_drift(writers, is_drift):
    assert isinstance(decision("other", *writers), Nothing) != is_drift


def test_an_object_that_another_release_has_taken_is_blocked():
    found = decision("other", held("helm", AFTER, MARK | VALUE), **{names.HELM_RELEASE: "other"})
    assert isinstance(found, Blocked) and "Helm release shop/other" in found.message


def test_a_hand_edit_of_helms_own_annotation_is_drift():
    found = decision("value", held("kubectl-annotate", AFTER, MARK), **{names.HELM_RELEASE: "other"})
    assert not isinstance(found, Nothing | Blocked)


@pytest.mark.parametrize(
    ("writer", "namespace", "is_taken"),
    [("helm", "other", True), ("kubectl-annotate", "other", False), (None, None, False)],
)
def test_only_a_program_can_give_an_object_to_a_release_in_another_namespace(writer, namespace, is_taken):
    place = {"f:metadata": {"f:annotations": {f"f:{helm.RELEASE_NAMESPACE}": {}}}}
    writers = [held("helm", BEFORE, MARK | VALUE), *([held(writer, AFTER, place)] if writer else [])]
    found = decision("value", *writers, **{helm.RELEASE_NAMESPACE: namespace})
    assert not isinstance(found, Nothing)
    assert isinstance(found, Blocked) == is_taken


def test_tasks_ignored_objects_and_the_render_itself_are_never_written():
    alone = [
        build.workload("Job"),
        build.bare_pod(pod={"restartPolicy": "Never"}),
        build.service(),
        follower(),
    ]
    render = following([*alone, build.bare_pod("daemon"), build.config_map()], ignore=[{"kind": "service"}])
    assert [str(key) for key, it in render.items.items() if not it.is_never_run] == [
        "ConfigMap/config",
        "Pod/daemon",
    ]


def test_a_chart_cannot_ask_for_a_recreate_a_wave_or_a_run():
    asked = {names.UPDATE: "Recreate", names.WAVE: "3", names.RUN_ON: "upgrade", names.SHARED: "true"}
    render = following([build.config_map(annotations=asked)])
    (item,) = render.items.values()
    assert (item.rank.wave, item.run_on, item.shared) == (0, None, False)
    assert item.child(render.owner).policy.update == "InPlace"


def test_objects_go_where_helm_put_them():
    """Flux can keep the record in another namespace than the release's."""
    objects = [
        build.config_map(),
        build.secret(namespace="far"),
        build.manifest("a.test/v1", "Realm", "one", namespace="x"),
    ]
    content = {"name": "app", "namespace": "target", "manifest": "\n---\n".join(map(json.dumps, objects))}
    stored = record(namespace="shop", content=json.dumps(content).encode())
    render = following(stored=stored, scopes={("a.test", "Realm"): False})
    assert {key.kind: key.namespace for key in render.items} == {
        "ConfigMap": "target",
        "Secret": "far",
        "Realm": "",
    }


def test_a_bad_manifest_blocks_only_itself():
    render = following([build.deployment(spec={"replicas": "many"}), build.config_map()])
    assert [bool(item.problem) for item in render.items.values()] == [False, True]


@pytest.mark.parametrize("status", ["pending-rollback", "superseded", "unknown", "failed", "uninstalled", ""])
def test_only_a_deployed_release_is_followed(status):
    with pytest.raises(StandBack, match=status or "without a status"):
        check_deployed(following(), helm.Record.of(record(status=status)))


def test_a_helm_release_that_cannot_be_seen_may_correct_drift():
    with pytest.raises(StandBack, match="not in this cluster"):
        check_not_corrected_by_flux(Key("helm.toolkit.fluxcd.io", "HelmRelease", "flux", "app"), None)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"helmRelease": "Shop"}, "name of a release"),
        ({"resources": [build.config_map()]}, "both helmRelease and resources"),
        ({"ignore": [{"name": "web"}]}, r"spec.ignore\[0\].kind"),
        ({"ignore": [{"kind": "Pod", "fields": "spec"}]}, r"spec.ignore\[0\].fields"),
        ({"ignore": [{"kind": "Pod", "fields": ["metadata.name"]}]}, "identifies the object"),
    ],
)
def test_admission_refuses_a_bad_follower(spec, words):
    with pytest.raises(InvalidInput, match=words):
        admit_render(follower() | {"spec": {"helmRelease": "app"} | spec})


def test_admission_warns_of_settings_that_are_helms_business():
    assert admit_render(follower(adopt=False)).warnings == admit_render(follower()).warnings
    assert len(admit_render(follower(adopt=True, pruneLimit=0)).warnings) == 2
