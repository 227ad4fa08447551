"""`trimtab check` as a process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from kubernetes.client import CoreV1Api

from tests.support import eventually
from trimtab_cli.check.files import with_local_webhooks
from trimtab_cli.check.operator import prepared

ROOT = Path(__file__).parents[3]
WIDGETS = Path(__file__).parent / "widgets.yaml"
CHECK = [sys.executable, "-m", "trimtab_cli", "check"]


def processes_within(folder):
    """Those that were started with it as their place for temporary files."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [environment.parent.name] * (f"TMPDIR={folder}".encode() in environment.read_bytes())
        except OSError:
            continue
    return found


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-f", WIDGETS], "after --"),
        (["-f", WIDGETS, "--", "./absent"], "no such program"),
        (["-f", ROOT / "examples/operator/crd.yaml", "--", "true"], "no sample"),
        (["-f", WIDGETS, "--field", "spec.imag", "--", "true"], "Did you mean spec.image?"),
        (["-f", WIDGETS, "--prerequisite", "Model", "--", "true"], "There are: Widget/w"),
        (["-f", WIDGETS, "--pod-label", "primary", "--", "true"], "Write role=replica"),
        (["-f", WIDGETS, "--min-coverage", "0.4", "--", "true"], "Write 40%"),
        (
            ["-f", WIDGETS, "--since", WIDGETS.with_name("model.yaml"), "--", "true"],
            "no definition of Widget",
        ),
        (["-f", WIDGETS, "--junit", WIDGETS / "report.xml", "--", "true"], "--junit: cannot write"),
    ],
)
def test_a_mistake_is_found_before_a_cluster_starts(arguments, expected):
    done = subprocess.run([*CHECK, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), expected in done.stderr) == (2, 1, True)


@pytest.mark.slow
def test_ctrl_c_leaves_nothing_behind(tmp_path):
    folder, started = tmp_path / "tmp", tmp_path / "started"
    folder.mkdir()
    operator = ["sh", "-c", 'trap "" TERM; sleep 600 & touch "$0"; wait', started]
    command = [*CHECK, "-f", WIDGETS, "--", *operator]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(folder)}) as check:
        eventually(lambda: started.exists() or check.poll() is not None, timeout=300)
        assert len(processes_within(folder)) > 5
        check.send_signal(signal.SIGINT)
    assert check.returncode == 130
    eventually(lambda: not processes_within(folder))
    assert list(folder.iterdir()) == []


def test_every_usual_way_to_a_cluster_leads_to_the_sandbox(tmp_path, monkeypatch):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube" / "config").write_text("production ")
    (tmp_path / ".profile").write_text("mine ")
    (tmp_path / "kubeconfig").write_text("sandbox ")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "production")
    script = 'cat "$KUBECONFIG" "$0" ~/.kube/config ~/.profile; printf %s "$KUBERNETES_SERVICE_HOST"'
    with prepared(["sh", "-c", script, "$(KUBECONFIG)"], tmp_path / "kubeconfig", "default") as operator:
        operator.start()
        eventually(lambda: operator.process.exit_code is not None)
        assert operator.process.log() == "sandbox sandbox sandbox mine "


def test_a_conversion_webhook_is_pointed_at_the_operator():
    webhook = {"clientConfig": {"service": {"name": "webhook", "path": "/convert"}}}
    local = with_local_webhooks({"spec": {"conversion": {"webhook": webhook}}}, 9443, b"CA")
    assert local["spec"]["conversion"]["webhook"] == {
        "clientConfig": {"url": "https://localhost:9443/convert", "caBundle": "Q0E="}
    }


@pytest.mark.slow
def test_the_sandbox_fixture_has_a_client_that_is_logged_in(trimtab_sandbox):
    assert [node.metadata.name for node in CoreV1Api(trimtab_sandbox.client).list_node().items] == [
        "simulated"
    ]
