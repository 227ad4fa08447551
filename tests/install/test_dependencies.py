"""One short use of each dependency. `make lowest` runs this at the lowest versions that pyproject.toml allows."""

import pytest
from kubernetes import client

from tests.cli.conftest import online, trimtab
from tests.support import build, eventually
from trimtab import build_render
from trimtab.kube.login import kubeconfig
from trimtab_cli.index import COMMANDS

__all__ = ["online", "trimtab"]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_is_printed(trimtab, command):
    assert "Usage: " in trimtab(*command.split(), "--help").out


def test_a_wrong_flag_is_named(trimtab):
    assert "--mode" in trimtab("wrap", "shop", "-f", build.service(), "--mode", "Other", code=2).err


def test_a_model_becomes_a_manifest():
    model = client.V1ConfigMap(api_version="v1", kind="ConfigMap", metadata=client.V1ObjectMeta(name="a"))
    assert build_render("shop", [model])["spec"]["resources"] == [build.manifest("v1", "ConfigMap", "a")]


def test_a_pod_finds_its_api_server(tmp_path, monkeypatch):
    for name in ("token", "ca.crt"):
        (tmp_path / name).write_text(name)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    assert kubeconfig.find(None, None).cluster.server == "https://[::1]:6443"


def test_both_programs_keep_a_render_true(online, api, sandbox):
    (render,) = online(
        "wrap", "shop", "-f", [build.deployment(), build.secret(), build.config_map()]
    ).manifests
    api.create(render)
    online("status", "shop", "--wait")
    api.patch(build.config_map(), {"data": {"key": "edited"}})
    eventually(lambda: api.get(build.config_map())["data"] == build.config_map()["data"])
    assert sandbox.controller.metric("trimtab_renders", reason="Ready") >= 1
