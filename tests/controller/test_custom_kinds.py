import pytest

from tests.controller.actions import annotated, apply, settle, uid_of
from tests.support import build, entry, eventually, wait_ready, wait_state

SCHEMA = {
    "type": "object",
    "properties": {
        "size": {"type": "integer", "default": 3},
        "colour": {"type": "string"},
        "serial": {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]},
    },
}


@pytest.fixture
def definition(api, namespace):
    crd = build.crd("Widget", f"{namespace}.test", spec_schema=SCHEMA)
    yield crd
    api.delete(crd, missing_ok=True)


@pytest.fixture
def widget(namespace):
    return build.manifest(f"{namespace}.test/v1", "Widget", "one", spec={"colour": "red", "serial": "a"})


def test_a_definition_in_the_same_render_gives_its_defaults(
    sandbox, api, namespace, deployer, definition, widget
):
    render = settle(api, [widget, definition], serviceAccountName=deployer)

    assert render["spec"]["normalized"][0]["spec"] == api.get(widget)["spec"] == widget["spec"] | {"size": 3}
    api.patch(widget, {"spec": {"size": 4}}, manager="kubectl-patch")
    eventually(lambda: api.get(widget)["spec"]["size"] == 3)
    sandbox.assert_at_rest(namespace, seconds=1)


def test_a_child_is_kept_whenever_its_definition_is_there(
    sandbox, api, namespace, deployer, definition, widget
):
    render = apply(api, [widget, build.config_map()], serviceAccountName=deployer)
    for _ in range(2):
        eventually(lambda: entry(api.get(render), "Widget", "one")["reason"] == "UnknownKind")
        api.define(definition)
        wait_ready(api, render)
        assert api.get(widget)["spec"]["size"] == 3
        api.patch(widget, {"spec": {"size": 4}}, manager="kubectl-patch")
        eventually(lambda: api.get(widget)["spec"]["size"] == 3)
        sandbox.assert_at_rest(namespace, seconds=1)
        api.kubectl("delete", "crd", definition["metadata"]["name"])

    assert len(settle(api, [build.config_map()], serviceAccountName=deployer)["status"]["resources"]) == 1


def test_an_immutable_field_of_a_custom_kind_is_found_by_asking(api, deployer, definition, widget):
    api.define(definition)
    settle(api, [widget], serviceAccountName=deployer)
    uid, widget["spec"]["serial"] = uid_of(api, widget), "b"

    render = apply(api, [widget], serviceAccountName=deployer)
    assert (
        "spec.serial cannot change in place" in wait_state(api, render, "Widget", "one", "Blocked")["message"]
    )

    settle(api, [annotated(widget, update="RecreateIfImmutable")], serviceAccountName=deployer)
    assert uid_of(api, widget) != uid


def test_readiness_of_a_custom_kind_follows_its_conditions(api, deployer, definition, widget):
    api.define(definition)
    render = settle(api, [widget], serviceAccountName=deployer)
    api.patch(
        widget, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, subresource="status"
    )
    wait_state(api, render, "Widget", "one", "Progressing")


def test_an_autoscaler_owns_the_field_that_the_scale_subresource_names(api, deployer, definition, widget):
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    definition["spec"]["versions"][0]["subresources"]["scale"] = scale
    api.define(definition)
    spec = {
        "maxReplicas": 9,
        "scaleTargetRef": {key: widget[key] for key in ("apiVersion", "kind")} | {"name": "one"},
    }
    autoscaler = build.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "one", spec=spec)
    settle(api, [widget, autoscaler], serviceAccountName=deployer)

    api.patch(widget, {"spec": {"replicas": 7}}, subresource="scale")
    api.patch(widget, {"spec": {"colour": "blue"}})

    eventually(lambda: api.get(widget)["spec"]["colour"] == "red")
    assert api.get(widget)["spec"]["size"] == 7


def test_a_dropped_field_is_sent_again_when_the_definition_changes(
    api, deployer, definition, widget, mutators
):
    api.define(definition)
    dropped = ["colour"]
    mutators.add(lambda obj, request: [obj["spec"].pop(name, None) for name in dropped], ["widgets"])
    settle(api, [widget], serviceAccountName=deployer)
    assert "colour" not in api.get(widget)["spec"]

    dropped.clear()
    api.patch(definition, {"spec": {"names": {"categories": ["newer"]}}})

    eventually(lambda: api.get(widget)["spec"].get("colour") == "red")
