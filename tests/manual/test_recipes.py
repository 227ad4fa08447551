"""The commands of docs/recipes.md, run as they stand there."""

import re
import subprocess
from pathlib import Path

import pytest

from deploy.generate import helm_binary
from tests.support import build, eventually
from trimtab import names
from trimtab.manifests import to_yaml

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()


@pytest.fixture
def follow(shell, api):
    def run(heading, check=True):
        script = re.search(rf"# {heading}\n.*?```sh\n(.*?)```", RECIPES, re.DOTALL)[1]
        return shell(f"NAMESPACE={api.namespace}\n{script}", succeeds=check)

    return run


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
