"""Each login is tried by Trimtab and by kubectl, on a cluster that also takes client certificates."""

import json
import os
import subprocess
from contextlib import closing

import pytest
import yaml

from tests.shared.kube.login.certificates import INTERMEDIATE, ROOT, Certificate
from tests.support import Api
from tests.support.background import Background
from trimtab.errors import InvalidInput
from trimtab.kube import ApiError, Resource
from trimtab_cli.sandbox.control_plane import ControlPlane, run_control_plane

REVIEWS = Resource("authentication.k8s.io", "v1", "SelfSubjectReview", "selfsubjectreviews", False)


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    folder, usual = tmp_path_factory.mktemp("logins"), ControlPlane._api_server_command
    flags = [f"--client-ca-file={ROOT.save(folder / 'root')[0]}"]
    for name, issuer in (("old.test", ROOT), ("below.test", INTERMEDIATE)):
        flags.append(f"--tls-sni-cert-key={','.join(Certificate(name, issuer).save(folder / name))}:{name}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ControlPlane, "_api_server_command", lambda self: [*usual(self), *flags])
        with run_control_plane(folder / "plane", durable=False) as running:
            patch.undo()
            yield running


@pytest.fixture(scope="session")
def tokens(plane):
    """Of the ServiceAccounts `ann` and `bob`. They are JWTs that the server accepts, so they pass for ID tokens."""
    for name in ("ann", "bob"):
        plane.kubectl("create", "serviceaccount", name)
    return {name: plane.kubectl("create", "token", name).strip() for name in ("ann", "bob")}


@pytest.fixture
def admin(plane):
    with closing(Api(plane)) as api:
        yield api


@pytest.fixture
def loop():
    with Background() as running:
        yield running


@pytest.fixture
def desk(plane, loop, tmp_path, monkeypatch):
    for variable in list(os.environ):
        if variable.upper().endswith("_PROXY") or variable.startswith(("KUBERNETES_", "KUBERC")):
            monkeypatch.delenv(variable)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    return Desk(plane, loop, tmp_path)


class Desk:
    """A person's machine. Both tools find its kubeconfig through the environment."""

    def __init__(self, plane, loop, folder):
        self.plane, self.loop, self.folder = plane, loop, folder
        self.file = folder / "kubeconfig"

    def config(self, user=None, cluster=None, name="here", **context):
        """The admin's, with `user` replaced and `cluster` amended."""
        usual = yaml.safe_load(self.plane.kubeconfig.read_text())
        return {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u", **context}}],
            "clusters": [{"name": "c", "cluster": usual["clusters"][0]["cluster"] | (cluster or {})}],
            "users": [{"name": "u", "user": usual["users"][0]["user"] if user is None else user}],
        }

    def write(self, *args, file="kubeconfig", **options):
        (self.folder / file).write_text(json.dumps(self.config(*args, **options)))
        return self.folder / file

    def connect(self):
        return self.loop.connect(None)

    def user_of(self, client):
        return self.loop.run(client.create(REVIEWS, {"metadata": {}}))["status"]["userInfo"]

    def name_of(self, client):
        return self.user_of(client)["username"].removeprefix("system:serviceaccount:default:")

    def kubectl(self, *args):
        command = [self.plane.binaries / "kubectl", *(args or ("auth", "whoami", "-ojson"))]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)

    def agreed(self):
        """The name of the user that both tools are, in every detail."""
        client, theirs = self.connect(), self.kubectl()
        assert theirs.returncode == 0, theirs.stderr
        assert self.user_of(client) == json.loads(theirs.stdout)["status"]["userInfo"]
        return self.name_of(client)

    def refusal(self):
        """What Trimtab says of a login that it cannot use."""
        with pytest.raises((InvalidInput, ApiError)) as caught:
            self.user_of(self.connect())
        assert "MARKER" not in str(caught.value)
        return str(caught.value)

    def both_refuse(self):
        assert self.kubectl().returncode
        return self.refusal()
