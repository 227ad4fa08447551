"""Scans of a cluster that has Trimtab."""

import pytest

from tests.support import build, eventually
from tests.support.build import config_map, deployment, secret, service
from tests.support.helm import Helm
from tests.support.renders import observed, wait_ready, wait_state
from trimtab import names

IMAGE = "spec.template.spec.containers[name=app].image"


@pytest.fixture
def api(sandbox, namespace):
    return sandbox.api.within(namespace)


@pytest.fixture
def mirror(mutators):
    def rewrite(obj, request):
        container = obj["spec"]["template"]["spec"]["containers"][0]
        container["image"] = "mirror.test/" + container["image"].removeprefix("mirror.test/")

    mutators.add(rewrite)


def test_children_are_compared_with_their_forms_in_force(sandbox, api, found, scan, mirror):
    generated = secret("generated", {}, annotations={names.GENERATE: "password"})
    first = [deployment(), config_map(data={"a": "1", "b": "1"}), secret(), generated, service()]
    api.kubectl("apply", "-f-", stdin=build.render("app", first))
    render = wait_ready(api, build.render("app", first))
    assert found() == {}

    waiting = build.render("app", [deployment(image="app:2"), config_map("new")])
    waiting["spec"]["suspend"] = True
    api.kubectl("apply", "-f-", stdin=waiting)
    eventually(lambda: observed(api, render))
    assert found() == {}

    api.kubectl("set", "image", "deployment/web", "app=hotfix:1")
    api.patch(config_map(), {"data": {"b": None}}, manager="script")
    api.patch(secret(), {"stringData": {"key": "hunter2"}}, manager="script")
    api.delete(service())
    sandbox.settle(api.namespace)
    assert found() == {
        "missing Service/web": {},
        "drift Deployment/web": {IMAGE: "kubectl-set"},
        "drift ConfigMap/config": {"data.b": None},
        "drift Secret/secret": {"data.key": "script"},
    }
    assert {each["source"] for each in scan().json["findings"]} == {"Render app"}


def test_sealed_values_are_unread_without_the_key(api, scan):
    wait_ready(api, api.create(build.render("app", [secret()])))
    api.patch(secret(), {"metadata": {"labels": {"team": "a"}}}, manager="kubectl-label")
    account = (api.namespace, "default")
    api.create(build.binding("scan", "cluster-admin", account=account, namespace=api.namespace))
    kubeconfig = api.plane.kubeconfig_for(*account)

    report = eventually(lambda: scan(kubeconfig=kubeconfig, code=0).json)

    [reason] = [each["reason"] for each in report["unread"] if each["what"].startswith("Secret/secret")]
    assert "sealed" in reason


def test_a_render_that_only_reports_needs_the_controllers_word(sandbox, api, found, mirror):
    for obj in (deployment(), config_map(data={"a": "2"})):
        api.create(obj, manager="pipeline")
    render = build.render("app", [deployment(), config_map(data={"a": "1"})])
    render["spec"]["mode"] = "Report"
    wait_state(api, api.create(render), "ConfigMap", "config", "Drifted")
    sandbox.settle(api.namespace)

    assert found() == {"drift ConfigMap/config": {"data.a": "pipeline"}}


def test_a_followed_release_keeps_its_ignored_fields_and_its_repairs(sandbox, api, tmp_path, found, mirror):
    config = config_map(data={"a": "1", "b": "1"})
    Helm(api, tmp_path).upgrade([deployment(), config, service(), secret()])
    ignore = [{"kind": "ConfigMap", "fields": ["data.a"]}, {"kind": "Service"}, {"kind": "Secret"}]
    spec = {"helmRelease": "app", "ignore": ignore}
    render = wait_ready(api, api.create(build.manifest(names.API_VERSION, "Render", "app", spec=spec)))
    api.kubectl("set", "image", "deployment/web", "app=hotfix:1")
    eventually(lambda: "hotfix" not in str(api.get(deployment())["spec"]))
    api.patch(render, {"spec": {"suspend": True}})
    eventually(lambda: observed(api, render))

    api.patch(config, {"data": {"a": "2", "b": "2"}}, manager="kubectl-edit")
    api.patch(secret(), {"stringData": {"key": "other"}}, manager="kubectl-edit")
    api.delete(service())

    assert found() == {"drift ConfigMap/config": {"data.b": "kubectl-edit"}}
