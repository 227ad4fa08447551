"""When a repair is Helm's own apply, and how the fields of any other go back to Helm."""

import pytest

from trimtab import names
from trimtab.fields.objects import clone
from trimtab_controller.following.writes import apply_gives, awaits_status, handing_over

SPEC = {"size": 1, "zone": {"a": "1"}, "ports": [{"name": "http", "port": 80, "target": 1}]}
MANIFEST = {"metadata": {"name": "one", "annotations": {names.HELM_RELEASE: "app"}}, "spec": SPEC}
MARK = {"f:metadata": {"f:annotations": {f"f:{names.HELM_RELEASE}": {}}}}
PORTS = {"f:ports": {'k:{"port":80}': {".": {}, "f:name": {}, "f:port": {}}}}


def entry(manager, fields, operation="Update", **more):
    return {"manager": manager, "operation": operation, "fieldsV1": fields, **more}


def port(**fields):
    return {"ports": [SPEC["ports"][0] | fields]}


@pytest.mark.parametrize(
    ("edited", "kept", "helms", "is_enough"),
    [
        ({"size": 2}, {}, {}, True),
        (port(target=2), {}, {}, True),
        ({"size": 2}, {"added": "by a program"}, {}, True),
        ({"added": "by hand"}, {}, {}, False),
        (port(port=81), {}, {}, False),
        (port(target=2), {"size": 3}, {}, False),
        ({"size": 2}, {"zone": {"a": "1", "b": "a site default"}}, {}, False),
        ({"size": 2}, {"left": "by an earlier revision"}, {"f:left": {}}, False),
    ],
)
def test_an_apply_is_used_only_where_it_changes_just_what_the_repair_does(edited, kept, helms, is_enough):
    body = clone(MANIFEST) | {"spec": SPEC | kept}
    live = clone(body) | {"spec": body["spec"] | edited}
    live["metadata"]["managedFields"] = [
        entry("helm", MARK | {"f:spec": {"f:zone": {}} | PORTS | helms}, "Apply")
    ]
    assert apply_gives(body, live, MANIFEST, MANIFEST) == is_enough


def patch_for(*entries):
    return [it for it in handing_over({"metadata": {"managedFields": entries}}, "helm") if it["op"] != "test"]


def test_repaired_fields_join_those_that_helm_holds():
    helms, ours = entry("helm", {"f:a": {}, "f:b": {}}, "Apply"), entry(names.REPAIRER, {"f:b": {"f:c": {}}})
    replacement, removal = patch_for(
        helms, entry("helm", {"f:status": {}}, "Apply", subresource="status"), ours
    )
    assert replacement["path"] == "/metadata/managedFields/0/fieldsV1"
    assert replacement["value"] == {"f:a": {}, "f:b": {".": {}, "f:c": {}}}
    assert removal == {"op": "remove", "path": "/metadata/managedFields/2"}


def test_they_become_helms_entry_if_it_has_none():
    addition, removal = patch_for(entry(names.REPAIRER, {"f:a": {}}))
    assert addition["value"] == entry("helm", {"f:a": {}}, "Apply")
    assert removal == {"op": "remove", "path": "/metadata/managedFields/0"}


def test_an_editor_keeps_only_what_is_not_as_the_release_has_it():
    own = {"f:size": {}, "f:added": {}}
    entries = [entry("kubectl", {"f:spec": own | PORTS}), entry("other", {"f:spec": PORTS})]
    live = {"metadata": {"managedFields": entries}, "spec": SPEC | {"size": 2, "added": 1}}
    _, addition, replacement = handing_over(live, "helm", {"kubectl"}, MANIFEST)
    assert addition["value"] == entry("helm", {"f:spec": PORTS}, "Apply")
    assert replacement["value"] == {"f:spec": own}


def test_a_repair_that_only_removed_has_nothing_to_hand_over():
    assert not patch_for(entry("helm", {"f:a": {}}, "Apply"), entry(names.FIELD_MANAGER, {"f:b": {}}))


@pytest.mark.parametrize(
    ("status", "awaits"), [({"observedGeneration": 1}, True), ({"observedGeneration": 2}, False), ({}, False)]
)
def test_a_status_is_awaited_only_while_it_trails_the_spec(status, awaits):
    assert awaits_status({"metadata": {"generation": 2}, "status": status}) == awaits
