"""Warnings of a hand edit, through the chart's own webhook configuration."""

import base64

import pytest

from tests.support import build, eventually, wait_ready
from trimtab import names

VALUE = base64.b64encode(b"hunter2").decode()
HARMLESS = {"metadata": {"labels": {"mine": "x"}}}


def suspended_render(api, resources, **spec):
    """Suspended, so that no repair races with the test's next write."""
    render = wait_ready(api, api.create(build.render("shop", resources, **spec)))
    api.patch(render, {"spec": {"suspend": True}})


def calls(api, entry):
    """How often the API server has called an entry of the webhook configuration."""
    series = f'apiserver_admission_webhook_admission_duration_seconds_count{{name="{entry}.trimtab.dev"'
    lines = api.request("GET", "/metrics").splitlines()
    return sum(int(line.split()[-1]) for line in lines if line.startswith(series))


@pytest.mark.parametrize(
    ("child", "edit", "field"),
    [
        (build.secret(), {"data": {"key": VALUE}}, "data.key"),
        (build.config_map(), {"data": {"key": None}}, "data.key"),
        (build.service(), {"spec": {"selector": {"app": "hunter2"}}}, "spec.selector.app"),
        (build.deployment(), {"spec": {"minReadySeconds": 5}}, "spec.minReadySeconds"),
    ],
    ids=lambda each: each.get("kind", "") if isinstance(each, dict) else "",
)
def test_an_edit_of_any_kind_is_warned_of_with_no_value(sandbox, api, child, edit, field):
    suspended_render(api, [child])
    api.patch(child, HARMLESS, manager="kubectl-label")
    assert api.warnings == []

    api.patch(child, edit, manager="kubectl-patch")
    warning = api.warnings[-1]
    assert f"Render {api.namespace}/shop will revert this edit of {field}" in warning
    assert f"trimtab pause {child['kind'].lower()}/{child['metadata']['name']} -n {api.namespace}" in warning
    assert not [each for each in (VALUE, "hunter2") if each in warning + sandbox.webhook.log()]


def test_an_edit_that_nothing_will_revert_is_not_warned_of(api):
    dropped, skipped = (
        build.config_map(it, annotations={names.PRUNE: "false"}) for it in ("dropped", "skipped")
    )
    hook = build.config_map("hook", annotations={names.RUN_ON: "install"})
    generated = build.manifest("v1", "Secret", "db", annotations={names.GENERATE: "key"})
    wait_ready(api, api.apply(build.render("shop", [dropped, skipped, hook, generated])))
    skipped["metadata"]["annotations"][names.RUN_ON] = ""
    render = wait_ready(api, api.apply(build.render("shop", [skipped, hook, generated])))

    def is_warned(child, value=VALUE):
        api.patch(child, {"data": {"key": value}}, manager="kubectl-patch")
        return bool(api.warnings)

    assert [is_warned(it) for it in (dropped, skipped, hook, generated)] == [False] * 4
    api.delete(render)
    eventually(lambda: api.get(render) is None)
    assert not is_warned(dropped, "other")


def test_a_restart_is_no_hand_edit(api):
    suspended_render(api, [build.deployment()])
    assert api.kubectl("rollout", "restart", "deployment/web").stderr == ""


def test_a_program_that_names_itself_is_not_warned(api):
    suspended_render(api, [build.config_map()])
    api.patch(build.config_map(), {"data": {"key": "other"}}, manager="helm")
    assert api.warnings == []


def test_a_scale_is_warned_of_unless_the_replicas_are_left_to_others(api):
    ignoring = build.deployment("free", spec={"replicas": 1}, annotations={names.IGNORE: "spec.replicas"})
    suspended_render(api, [build.deployment(spec={"replicas": 1}), ignoring])
    api.create(build.deployment("plain"))

    def warning(name):
        return api.kubectl("scale", f"deployment/{name}", "--replicas=0").stderr

    assert f"Render {api.namespace}/shop will revert this change of replicas" in warning("web")
    assert warning("free") == warning("plain") == ""
    api.patch(build.deployment(), {"spec": {"replicas": 2}}, manager="kubectl-edit")
    assert "will revert this change of replicas" in api.warnings[0]


def test_a_custom_resource_is_warned_of_though_the_webhook_may_not_read_it(api):
    definition = build.crd("Pool", "warned.example.test")
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    definition["spec"]["versions"][0]["subresources"] = {"scale": scale}
    api.define(definition)
    api.create(build.binding("all", "cluster-admin", account=(api.namespace, "all"), namespace=api.namespace))
    pool = build.manifest("warned.example.test/v1", "Pool", "one", spec={"size": 1, "zone": "a"})
    suspended_render(api, [pool], serviceAccountName="all")

    assert "will revert this change of replicas" in api.kubectl("scale", "pool/one", "--replicas=3").stderr
    api.patch(pool, {"spec": {"zone": "b"}}, manager="kubectl-edit")
    assert "will revert this edit of spec.zone" in api.warnings[0]


def test_neither_another_object_nor_a_repair_reaches_the_webhook(api):
    wait_ready(api, api.create(build.render("shop", [build.secret()])))
    other, before = api.create(build.secret("other")), calls(api, "children")
    api.patch(other, {"data": {"key": VALUE}}, manager="kubectl-patch")
    api.patch(build.secret(), {"data": {"key": VALUE}}, manager="kubectl-patch")
    eventually(lambda: api.get(build.secret())["data"]["key"] != VALUE)
    assert calls(api, "children") == before + 1


def test_an_edit_and_a_scale_succeed_while_the_webhook_is_down(sandbox, api):
    suspended_render(api, [build.secret(), build.deployment()])
    sandbox.webhook.stop()
    assert api.patch(build.secret(), {"data": {"key": VALUE}})["data"]["key"] == VALUE
    assert "scaled" in api.kubectl("scale", "deployment/web", "--replicas=2").stdout
