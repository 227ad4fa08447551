"""The commands of docs/recipes.md, run as they stand there."""

import re
import subprocess
from pathlib import Path

import pytest

from deploy.generate import helm_binary
from tests.support import build, eventually
from trimtab import names
from trimtab.manifests import parse, to_yaml

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()


@pytest.fixture
def follow(shell, api):
    def run(heading, check=True):
        script = re.search(rf"# {heading}\n.*?```sh\n(.*?)```", RECIPES, re.DOTALL)[1]
        return shell(f"NAMESPACE={api.namespace}\n{script}", succeeds=check)

    return run


@pytest.fixture
def chart(follow, tmp_path):
    """Writes ./chart: a Deployment of this image, and any other manifests."""
    follow("The plugin for Helm 4")

    def write(image, *others):
        (tmp_path / "chart/templates").mkdir(parents=True, exist_ok=True)
        (tmp_path / "chart/Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
        (tmp_path / "chart/templates/all.yaml").write_text(to_yaml([build.deployment(image=image), *others]))

    return write


def hook(name, events):
    return build.workload("Job", name, annotations={"helm.sh/hook": events})


def image_of(api):
    return build.template_of(api.get("Deployment", "web"))["spec"]["containers"][0]["image"]


def identity_of(api):
    """The generation moves with annotations too, so the spec is what shows a restart."""
    live = api.get("Deployment", "web")
    return live["metadata"]["uid"], live["spec"], live["metadata"].get("deletionTimestamp")


def test_helm_changes_a_release_from_its_install_to_its_end(api, follow, chart, shell):
    chart("app:1", hook("seed", "post-install"), hook("farewell", "pre-delete"))
    follow("Helm")
    assert [entry["kind"] for entry in api.get("Render", "shop")["status"]["resources"]] == ["Deployment"]
    assert api.get("Job", "seed") and not api.get("Job", "farewell")

    chart("app:2", hook("farewell", "pre-delete"))
    assert "cannot be imported" in shell("helm upgrade shop ./chart", succeeds=False).stderr
    follow("Helm")
    assert image_of(api) == "app:2"
    shell("helm rollback shop 1 --wait")
    assert image_of(api) == "app:1"

    shell("helm uninstall shop")
    eventually(lambda: not api.get("Deployment", "web"))
    assert api.get("Job", "farewell")


def test_a_release_moves_in_untouched_only_once_it_is_handed_over(api, follow, chart, shell):
    chart("app:1")
    shell("helm install shop ./chart")
    before = identity_of(api)
    assert "kubectl annotate --overwrite" in follow("Helm", check=False).stderr
    follow("Moving a release in")
    assert identity_of(api) == before

    shell("helm uninstall shop")
    eventually(lambda: not api.get("Deployment", "web"))


def test_a_move_is_refused_in_helms_own_cluster_whatever_wrap_is_told(api, chart, shell, tmp_path):
    chart("app:1")
    shell("helm install shop ./chart")
    (config,) = parse((tmp_path / "kubeconfig").read_text())
    (tmp_path / "other").write_text(to_yaml([config | {"current-context": "none"}]))
    upgrade = (
        "KUBECONFIG= helm upgrade shop ./chart --post-renderer trimtab --post-renderer-args={wrap,shop,-f,-}"
    )
    refused = shell(
        f"{upgrade} --kubeconfig other --kube-context {config['current-context']}", succeeds=False
    )
    assert "kubectl annotate --overwrite" in refused.stderr
    assert api.get("Deployment", "web") and not api.get("Render", "shop")


def test_a_rollback_to_before_the_move_deletes_only_the_render(api, follow, chart, shell):
    chart("app:1")
    shell("helm install shop ./chart")
    uid = identity_of(api)[0]
    chart("app:2")
    follow("Moving a release in")
    shell("helm rollback shop 1 --force-conflicts")
    eventually(lambda: not api.get("Render", "shop"))
    live = api.get("Deployment", "web")["metadata"]
    assert (live["uid"], live.get("ownerReferences"), image_of(api)) == (uid, None, "app:1")


def test_a_hook_in_helms_output_runs_once_for_each_release(api, follow, chart):
    runs = []
    for image in ("app:1", "app:1", "app:2"):
        chart(image, hook("seed", "post-install"), hook("migrate", "pre-install,pre-upgrade"))
        follow("Helm's output alone")
        runs.append({job["metadata"]["name"]: job["metadata"]["uid"] for job in api.list("Job")})
    assert runs[0] == runs[1]
    assert [name for name in runs[2] if runs[2][name] != runs[1][name]] == ["migrate"]


def test_a_chart_that_fails_to_render_prunes_nothing(api, follow, sandbox, tmp_path):
    subprocess.run([helm_binary(), "create", "chart"], cwd=tmp_path, check=True, capture_output=True)
    follow("Helm's output alone")
    render = api.get("Render", "shop")
    assert {entry["kind"] for entry in render["status"]["resources"]} == {
        "Deployment",
        "Service",
        "ServiceAccount",
    }
    sandbox.assert_at_rest(api.namespace)

    (tmp_path / "chart/templates/broken.yaml").write_text("{{ fail }}")
    follow("Helm's output alone", check=False)
    assert api.get(render)["spec"] == render["spec"]


def test_a_generated_config_map_replaces_its_predecessor(api, follow, tmp_path):
    (overlay := tmp_path / "overlay").mkdir()
    (overlay / "web.yaml").write_text(
        to_yaml([build.deployment(container={"envFrom": [{"configMapRef": {"name": "web"}}]})])
    )
    for mode in ("slow", "fast"):
        generator = {"name": "web", "literals": [f"MODE={mode}"]}
        (overlay / "kustomization.yaml").write_text(
            to_yaml([{"resources": ["web.yaml"], "configMapGenerator": [generator]}])
        )
        follow("Kustomize")
    eventually(
        lambda: (
            [config["data"] for config in api.list("ConfigMap", selector=names.MANAGED)] == [{"MODE": "fast"}]
        )
    )


def test_live_objects_move_into_a_render_with_their_template_unchanged(api, follow):
    before = api.create(build.deployment(labels={"app": "web"}))
    api.create(build.service(labels={"app": "web"}))
    follow("Moving live objects into a Render")
    after = api.get(before)
    assert after["metadata"]["annotations"][names.RENDER] == f"{api.namespace}/shop"
    assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
