"""`trimtab follow`, and the other commands on a Render that follows a Helm release."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import build, condition, eventually, wait_ready
from tests.support.helm import Helm, follower, record
from trimtab import names

RENDER, WEB, CONFIG = follower(), build.deployment(), build.config_map()
SECRET = build.secret(data={"password": "hunter2-hunter2"})


def image(api):
    return build.template_of(api.get(WEB))["spec"]["containers"][0]["image"]


def test_it_shows_the_drift_and_asks_first(online, api, tmp_path):
    Helm(api, tmp_path).upgrade([WEB, SECRET, CONFIG])
    api.kubectl("set", "image", "deploy/web", "app=app:9")
    api.patch(SECRET, {"stringData": {"password": "swordfish"}}, manager="kubectl-edit")
    api.delete(CONFIG)

    unanswered = online("follow", "app", code=2)
    assert "--yes" in unanswered.err
    assert "Deployment/web  updated, pods will restart" in unanswered.out
    assert '"app:9"' in unanswered.out and "ConfigMap/config  created" in unanswered.out
    assert "data.password" in unanswered.out and api.get(SECRET)["data"]["password"] not in unanswered.out
    online("follow", "app", stdin="n\n", code=1)
    online("follow", "app", "--dry-run")
    assert (api.get(RENDER), image(api)) == (None, "app:9")

    online("follow", "app", "--mode", "Report", "--ignore", "ConfigMap/config", stdin="y\n")
    eventually(lambda: condition(api.get(RENDER))["reason"] == "Drifted")
    assert online("diff", "-f", RENDER, "-o", "json", code=1).outcomes["Deployment/web"] == "updated restarts"
    online("follow", "app", "--yes")
    wait_ready(api, RENDER)
    assert (image(api), api.get(CONFIG)) == (build.IMAGE, None)

    online("follow", "app", "--yes", "--ignore", "Secret", "--ignore", "ConfigMap/config")
    online("follow", "app", "--yes", "--ignore", "Secret")
    assert [it["kind"] for it in api.get(RENDER)["spec"]["ignore"]] == ["ConfigMap", "Secret"]


def test_all_follows_each_release_that_can_be(online, api):
    for each in (
        record(release="a"),
        record(release="b", status="failed"),
        record(release="c", content=b"?"),
    ):
        api.create(each)
    api.create(record(release="gone", status="uninstalled"))
    done = online("follow", "--all", "--yes")
    assert "c is left out" in done.err and "helm rollback b" in done.err
    assert [it["spec"]["helmRelease"] for it in api.list("Render")] == ["a", "b"]


def test_it_refuses_what_it_cannot_follow(online, api):
    assert "no Helm release app" in online("follow", "app", "--yes", code=2).err
    api.create(record())
    api.create(build.render("app", []))
    assert "does not follow this release" in online("follow", "app", "--yes", code=2).err
    assert "name of a release" in online("follow", "a,b", "--yes", code=2).err


@pytest.mark.parametrize("arguments", [[], ["app", "--all"], ["app", "--ignore", "/web"]])
def test_bad_arguments_need_no_cluster(trimtab, arguments):
    assert "kubeconfig" not in trimtab("follow", *arguments, code=2).err


def test_the_other_commands_know_the_release(online, api, tmp_path):
    Helm(api, tmp_path).upgrade([WEB])
    online("follow", "app", "--yes")
    assert "following Helm release app" in online("status", "app", "--wait").out
    assert "follows Helm release app, and enforces it" in online("explain", "deploy/web").out
    assert f"helm rollback app -n {api.namespace}" in online("rollback", "app", code=2).err

    online("pause", "deploy/web", "--only")
    assert api.kubectl("set", "image", "deploy/web", "app=app:9").stderr == ""
    eventually(lambda: condition(api.get(RENDER))["reason"] == "Drifted")
    online("restart", "app")
    online("resume", "app")
    eventually(lambda: image(api) == build.IMAGE)
    assert names.KUBECTL_RESTARTED_AT in build.template_of(api.get(WEB))["metadata"]["annotations"]
    before = api.get(WEB)["spec"]
    online("release", "app")
    assert api.get(WEB)["spec"] == before


def test_the_rights_of_rbac_outlast_an_upgrade_that_adds_an_object(online, api, tmp_path):
    rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]
    role = build.manifest("rbac.authorization.k8s.io/v1", "ClusterRole", api.namespace, rules=rules)
    helm, added = Helm(api, tmp_path), build.config_map("added")
    helm.upgrade([CONFIG, role])
    assert "trimtab rbac app" in online("follow", "app", "--dry-run").err

    granted = online("rbac", "app", "--service-account", "keeper")
    assert granted.out == online("rbac", "-f", follower(serviceAccountName="keeper")).out
    assert "delete" not in granted.out
    api.kubectl("apply", "-f-", stdin=granted.out)
    eventually(lambda: online("follow", "app", "--service-account", "keeper", "--yes", code=None).code == 0)
    helm.upgrade([CONFIG, role, added])
    api.delete(added)
    api.patch(role, {"rules": [rules[0] | {"verbs": ["list", "delete"]}]}, manager="kubectl-edit")
    eventually(lambda: api.get(added) and api.get(role)["rules"] == rules)
    wait_ready(api, RENDER)


def test_rbac_goes_by_the_render_that_follows_the_release(online, api):
    api.create(record([CONFIG, build.service()]))
    api.create(follower(serviceAccountName="keeper", ignore=[{"kind": "Service"}]))
    granted = online("rbac", "app").out
    assert "name: keeper" in granted and "configmaps" in granted and "services" not in granted


@pytest.mark.parametrize("major", [3, 4])
def test_what_a_hook_wrote_with_kubectl_is_not_drift(online, api, tmp_path, major):
    def next_second():  # the API server's times count whole seconds
        second = int(time.time())
        eventually(lambda: int(time.time()) > second)

    hook = build.bare_pod("hook", pod={"restartPolicy": "Never"})
    hook["metadata"]["annotations"] = {"helm.sh/hook": "post-install", "sandbox.trimtab.dev/pod": "Ready"}
    with ThreadPoolExecutor() as pool:
        install = pool.submit(Helm(api, tmp_path, major).upgrade, [WEB, CONFIG, hook])
        eventually(lambda: (api.get(hook) or {}).get("status", {}).get("phase") == "Running")
        next_second()
        api.patch(CONFIG, {"data": {"key": "drawn by the hook"}}, manager="kubectl-patch")
        api.kubectl("set", "env", "deploy/web", "ID=42")
        next_second()
        api.patch(hook, {"status": {"phase": "Succeeded"}}, subresource="status")
        install.result()
    online("scan", "--watch-for=0")
    before = api.get(WEB)["spec"], api.get(CONFIG)["data"]
    online("follow", "app", "--yes")
    wait_ready(api, RENDER)
    assert (api.get(WEB)["spec"], api.get(CONFIG)["data"]) == before

    api.patch(WEB, {"spec": {"minReadySeconds": 9}}, manager="kubectl-edit")
    eventually(lambda: api.get(WEB)["spec"] == before[0])
