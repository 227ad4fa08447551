"""The Argo CD recipe of docs/recipes.md, with Argo CD's own library syncing, pruning and comparing."""

import base64
import json
import os
import re
import subprocess

import pytest

from interop.programs import MODULE, built
from tests.support import build, eventually, wait_ready

SHOP = build.render("shop", [])
WEB = build.deployment()


def settings_of_the_recipe():
    page = (MODULE.parent / "docs/recipes.md").read_text()
    settings = re.search(r"## Argo CD\n.*?```yaml\n(.*?)```", page, re.DOTALL)[1]
    return {option: f"{option}=true" in settings for option in ("ServerSideApply", "ServerSideDiff")}


class ArgoCD:
    """One Application that prunes."""

    def __init__(self, kubeconfig, namespace):
        self.kubeconfig, self.namespace, self.git = kubeconfig, namespace, []

    def sync(self, *objects, **settings):
        self.git = objects
        outcome = self._run(Sync=True, **settings)
        assert "SyncFailed" not in outcome["results"].values(), outcome["messages"]
        return outcome["results"]

    def out_of_sync(self, **settings):
        """The live and the predicted form of each object that differs."""
        return self._run(**settings)["differences"]

    def _run(self, **settings):
        application = {"Namespace": self.namespace, "Name": "apps", "Objects": self.git}
        printed = subprocess.check_output(
            [built(MODULE / "argocd", "argocd-engine", MODULE / "argocd")],
            input=json.dumps(application | settings_of_the_recipe() | settings),
            env=os.environ | {"KUBECONFIG": str(self.kubeconfig)},
            text=True,
        )
        return json.loads(printed)


@pytest.fixture
def argo(sandbox, namespace):
    return ArgoCD(sandbox.kubeconfig, namespace)


@pytest.fixture
def wrap(online):
    return lambda resources, *flags: online("wrap", "shop", "-f", resources, *flags).manifests[0]


def secret(password):
    return build.manifest("v1", "Secret", "db", stringData={"password": password})


def assert_stays_in_sync(argo, api, sandbox):
    wait_ready(api, SHOP)
    sandbox.settle(api.namespace)
    assert argo.out_of_sync() == {}


def packed():
    return [build.config_map(f"config-{number}", {"key": "x" * 300_000}) for number in range(3)]


@pytest.mark.parametrize("others", [list, packed], ids=["plain", "packed"])
def test_a_render_with_a_secret_stays_in_sync(argo, wrap, api, sandbox, others):
    for password in ("first", "second"):
        argo.git = [wrap([WEB, build.service(), secret(password), *others()], "--restart-on-change")]
        assert "Render/shop" in argo.out_of_sync()
        assert argo.sync(*argo.git) == {"Render/shop": "Synced"}
        assert_stays_in_sync(argo, api, sandbox)
        assert base64.b64decode(api.get("Secret", "db")["data"]["password"]).decode() == password


def test_a_second_sync_changes_nothing(argo, wrap, api, sandbox):
    argo.sync(wrap([WEB, secret("first")]))
    assert_stays_in_sync(argo, api, sandbox)
    before = api.get(SHOP)["metadata"]["generation"]
    argo.sync(*argo.git)
    assert api.get(SHOP)["metadata"]["generation"] == before


@pytest.mark.parametrize("server_side_apply", [True, False])
def test_a_render_with_no_secret_is_in_sync_by_the_default_diff_too(argo, wrap, api, server_side_apply):
    argo.sync(wrap([WEB]), ServerSideApply=server_side_apply)
    wait_ready(api, SHOP)
    assert argo.out_of_sync(ServerSideApply=server_side_apply, ServerSideDiff=False) == {}


@pytest.mark.parametrize("verb", ["pause", "restart"])
def test_trimtabs_own_verbs_leave_it_in_sync(argo, wrap, api, sandbox, online, verb):
    argo.sync(wrap([WEB, secret("first")]))
    wait_ready(api, SHOP)
    online(verb, "shop")
    assert_stays_in_sync(argo, api, sandbox)


def test_a_render_that_leaves_git_takes_its_children_along(argo, wrap, api):
    argo.sync(wrap([WEB]))
    wait_ready(api, SHOP)
    assert argo.sync() == {"Render/shop": "Pruned"}
    eventually(lambda: not (api.get(SHOP) or api.get(WEB)))


def test_an_applications_objects_move_into_a_render_untouched(argo, wrap, api, sandbox):
    def application(**options):
        return [build.deployment(**options), build.service(**options)]

    def identities():
        return [(live["metadata"]["uid"], live["spec"]) for live in map(api.get, application())]

    argo.sync(*application(annotations={"argocd.argoproj.io/sync-options": "Prune=false"}))
    before = identities()
    argo.sync(wrap(application(), "--adopt"))
    assert_stays_in_sync(argo, api, sandbox)
    assert argo.sync(*argo.git) == {"Render/shop": "Synced"}
    assert identities() == before


def test_label_tracking_prunes_no_kept_child(argo, wrap, api, sandbox):
    claim = build.claim(labels={"app.kubernetes.io/instance": "apps"})
    argo.sync(wrap([claim]), TrackByLabel=True)
    wait_ready(api, SHOP)
    results = argo.sync(*argo.git, TrackByLabel=True)
    assert results == {"Render/shop": "Synced", "PersistentVolumeClaim/data": "PruneSkipped"}
    assert "deletionTimestamp" not in api.get(claim)["metadata"]
    sandbox.assert_at_rest(api.namespace, seconds=1)
