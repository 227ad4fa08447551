"""examples/operator, run by kopf as a process of its own and with only the RBAC that it ships."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import build, eventually
from tests.support.renders import condition
from trimtab import names
from trimtab.fields.objects import annotations_of
from trimtab.manifests import parse

EXAMPLE = Path(__file__).parents[2] / "examples" / "operator"
CHILDREN = ("Deployment", "Service", "ConfigMap")
OWN_ACCOUNT = ("ServiceAccount", "Role", "RoleBinding")


def manifest(name):
    (only,) = parse((EXAMPLE / name).read_bytes())
    return only


@pytest.fixture(scope="module", autouse=True)
def operator(sandbox, tmp_path_factory):
    api = sandbox.api.within(sandbox.api.new_namespace())
    api.define(manifest("crd.yaml"))
    api.apply(manifest("rbac.yaml"))
    api.apply(build.binding("server-operator", "server-operator", account=(api.namespace, "default")))
    environment = {"KUBECONFIG": str(sandbox.plane.kubeconfig_for(api.namespace, "default"))}
    command = [
        sys.executable,
        "-m",
        "kopf",
        "run",
        "--standalone",
        "--all-namespaces",
        EXAMPLE / "server_operator.py",
    ]
    with subprocess.Popen(command, env=environment) as process:
        yield
        process.kill()


@pytest.fixture(autouse=True)
def _remove_servers(api):
    """Or the operator would put back each Render that the namespace is cleared of."""
    yield
    api.delete(manifest("server.yaml"), missing_ok=True)


def wait_ready(api, server, status="True"):
    def mirrored():
        live = api.get(server)
        ready = condition(live)
        return (ready["status"], ready["observedGeneration"]) == (
            status,
            live["metadata"]["generation"],
        ) and ready

    return eventually(mirrored)


def pods(api):
    return [pod for pod in api.list("Pod") if "deletionTimestamp" not in pod["metadata"]]


@pytest.mark.parametrize("account", [None, "mine"], ids=["its account", "the user's account"])
def test_editing_the_pull_secrets_rolls_the_pods(api, account):
    api.create(build.service_account("mine"))
    server = manifest("server.yaml")
    server["spec"]["serviceAccountName"] = account
    wait_ready(api, api.create(server))
    assert all(api.get(kind, "hello") for kind in CHILDREN)
    assert [api.get(kind, "hello") is not None for kind in OWN_ACCOUNT] == [account is None] * 3

    for secrets in ([{"name": "registry"}, {"name": "mirror"}], None):
        api.patch(server, {"spec": {"imagePullSecrets": secrets}})
        wait_ready(api, server)
        (pod,) = pods(api)
        assert (pod["spec"].get("imagePullSecrets"), pod["spec"]["serviceAccountName"]) == (
            secrets,
            account or "hello",
        )


@pytest.fixture
def server(api):
    created = api.create(manifest("server.yaml"))
    wait_ready(api, created)
    return created


def test_a_refused_render_shows_in_the_servers_status(api, server):
    api.kubectl("annotate", "server/hello", f"{names.RESTARTED_AT}=now")
    ready = wait_ready(api, server, "False")
    assert (ready["reason"], "RFC 3339" in ready["message"]) == ("RenderRefused", True)


def test_a_server_restarts_on_request(api, server):
    api.kubectl("annotate", "server/hello", f"{names.RESTARTED_AT}=2026-01-05T10:00:00Z")
    eventually(
        lambda: [annotations_of(pod).get(names.RESTARTED_AT) for pod in pods(api)] == ["2026-01-05T10:00:00Z"]
    )


def test_a_server_names_the_child_that_is_not_ready(api, server):
    api.patch(server, {"spec": {"serviceAccountName": "missing"}})
    eventually(lambda: "Deployment/hello" in wait_ready(api, server, "False")["message"])


def test_a_server_prunes_what_it_drops(api, server):
    api.create(build.service_account("mine"))
    api.patch(server, {"spec": {"serviceAccountName": "mine"}})
    eventually(lambda: not any(api.get(kind, "hello") for kind in OWN_ACCOUNT))


def test_a_deleted_render_comes_back_to_its_orphans(api, server):
    first = api.get("Render", "hello")
    api.delete(first, propagation="Orphan")
    eventually(lambda: (api.get(first) or first)["metadata"]["uid"] != first["metadata"]["uid"])
    eventually(lambda: all(api.get(kind, "hello")["metadata"].get("ownerReferences") for kind in CHILDREN))


def test_a_server_takes_its_children_along(api, server):
    api.delete(server)
    eventually(lambda: not any(api.get(kind, "hello") for kind in ("Render", *CHILDREN)))
