"""Trimtab installed outside the checkout, in each way that it is shipped."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from tests.cli.sandbox.command import kubectl_in, sandbox_command, stop_controller
from tests.support import eventually
from tests.support.api import without_null_time
from trimtab_cli.sandbox.audit import Requests

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, venv):
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(
        *pip,
        "install",
        "--no-compile",
        "--constraint",
        ROOT / "constraints.txt",
        f"trimtab[sandbox] @ {requirement}",
    )
    return venv / "bin/trimtab"


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)  # by way of the sdist
    (wheel,) = folder.glob("*.whl")
    return install(wheel.as_uri(), folder / "venv")


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    # With a host name, which older versions of pip demand.
    return install(f"git+file://localhost{ROOT}", tmp_path_factory.mktemp("git") / "venv")


def assert_keeps(trimtab, application, directory):
    """The application becomes Ready as predicted, and then nothing is written, not after a restart either."""

    kubectl = partial(kubectl_in, directory)

    def writes_while_waiting(requests=None):
        requests = requests or Requests(directory / "logs/audit.log", "default")
        time.sleep(3)
        return requests.writes()

    def leader():
        return kubectl(
            "get", "lease/trimtab-controller", "-n=trimtab-system", "-o=jsonpath={.spec.holderIdentity}"
        )

    with sandbox_command(directory, [trimtab]):
        kubectl("apply", "-f-", stdin=run(trimtab, "wrap", "app", "-f", application, cwd=directory))
        kubectl("wait", "--for=condition=Ready", "render/app", "--timeout=180s")
        forms = json.loads(kubectl("get", "render/app", "-o=json"))["spec"]["normalized"]
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": forms})
        stored = json.loads(kubectl("get", "-f-", "-o=json", stdin=listed), object_hook=without_null_time)[
            "items"
        ]
        assert len(forms) > 5
        assert list(map(content, stored)) == list(map(content, forms))

        eventually(lambda: not writes_while_waiting())
        requests, first = Requests(directory / "logs/audit.log", "default"), leader()
        stop_controller(directory)
        eventually(lambda: leader() not in ("", first))
        assert writes_while_waiting(requests) == []


def content(obj):
    """An object less its metadata, its status, and the addresses and ports that a Service is allocated."""
    obj = {field: value for field, value in obj.items() if field not in ("metadata", "status")}
    if obj["kind"] == "Service":
        for field in ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"):
            obj["spec"].pop(field, None)
        for port in obj["spec"]["ports"]:
            port.pop("nodePort", None)
    return obj


def test_a_wheel_runs_the_sandbox(from_wheel, tmp_path):
    assert_keeps(from_wheel, ROOT / "examples/shop", tmp_path / "sandbox")


def test_a_sandbox_installed_from_git_keeps_online_boutique(from_git, corpus, tmp_path):
    assert_keeps(from_git, corpus / "online-boutique", tmp_path / "sandbox")
