import json
import os
import signal
import stat
import subprocess
from functools import partial

import pytest

from tests.cli.sandbox.command import TRIMTAB, kubectl_in, processes_in, sandbox_command, stop_controller
from tests.support import build, eventually
from trimtab_cli.sandbox.binaries import DEFAULT_VERSION, FOLDER_VARIABLE, VERSION_VARIABLE, chosen_version
from trimtab_cli.sandbox.errors import SandboxError
from trimtab_cli.sandbox.network import reserve_range

pytestmark = pytest.mark.long


def refusal(directory, *flags, **env):
    clean = {name: value for name, value in os.environ.items() if name != FOLDER_VARIABLE}
    command = [*TRIMTAB, "sandbox", "--dir", directory, *flags]
    done = subprocess.run(
        command, env=clean | env if env else None, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    return done.stderr


def test_it_leaves_no_process_however_it_ends_and_the_same_folder_resumes(tmp_path):
    directory = tmp_path / "my sandbox"
    kubectl = partial(kubectl_in, directory)
    with sandbox_command(directory) as command:
        assert f"export KUBECONFIG='{directory}/kubeconfig'" in command.said()
        assert "simulated node" in command.said()
        assert stat.S_IMODE((directory / "kubeconfig").stat().st_mode) == 0o600
        kubectl("create", "-f-", stdin=json.dumps(build.render("shop", [build.config_map()])))
        kubectl("wait", "--for=condition=Ready", "render/shop", "--timeout=90s")
        uid = kubectl("get", "configmap/config", "-o=jsonpath={.metadata.uid}")
        assert len(processes_in(directory)) == 6
        assert "already running" in refusal(directory)
        command.send_signal(signal.SIGINT)
        assert command.wait(120) == 0
        assert not processes_in(directory)

    with sandbox_command(directory) as command:
        assert kubectl("get", "configmap/config", "-o=jsonpath={.metadata.uid}") == uid
        command.kill()
        eventually(lambda: not processes_in(directory))

    with sandbox_command(directory) as command:
        stop_controller(directory)
        eventually(lambda: "Restarting it" in command.said())
        kubectl("delete", "configmap/config")
        eventually(lambda: kubectl("get", "configmap/config", "--ignore-not-found"))
        command.terminate()
        assert command.wait(120) == 0
        assert not processes_in(directory)


def test_a_server_that_cannot_start_is_reported_with_its_log(tmp_path):
    for name in ("kube-apiserver", "kube-controller-manager", "kubectl", "etcd"):
        (tmp_path / name).write_text("#!/bin/sh\necho no space left; exit 3\n")
        (tmp_path / name).chmod(0o755)
    said = refusal(tmp_path / "sandbox", **{FOLDER_VARIABLE: str(tmp_path)})
    assert "etcd exited with status 3" in said
    assert "no space left" in said


def test_bad_settings_are_named(tmp_path):
    assert "lacks etcd, kube-apiserver" in refusal(tmp_path, **{FOLDER_VARIABLE: str(tmp_path)})
    assert "'../1' is no version" in refusal(tmp_path, **{VERSION_VARIABLE: "../1"})
    assert "--kubernetes-version: 'new' is no" in refusal(tmp_path, "--kubernetes-version=new")
    (tmp_path / "file").touch()
    assert "Name another folder" in refusal(tmp_path / "file")


@pytest.mark.parametrize(
    ("flag", "variables", "earlier", "chosen"),
    [
        (None, {}, None, DEFAULT_VERSION),
        (None, {}, "1.30", "1.30"),
        (None, {VERSION_VARIABLE: "1.31"}, "1.30", "1.31"),
        (None, {VERSION_VARIABLE: "1.31", FOLDER_VARIABLE: "mine"}, "1.30", None),
        ("v1.32.1", {VERSION_VARIABLE: "1.31", FOLDER_VARIABLE: "mine"}, "1.32.4", "1.32.1"),
    ],
)
def test_the_flag_outranks_the_variables_which_outrank_the_last_run(
    monkeypatch, flag, variables, earlier, chosen
):
    for name in (VERSION_VARIABLE, FOLDER_VARIABLE):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert chosen_version(flag, earlier) == chosen


def test_a_version_before_the_oldest_is_refused():
    with pytest.raises(SandboxError, match=r"does not run on 1\.9"):
        chosen_version("1.9")


def test_a_sandbox_does_not_go_back_to_an_older_version(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "cluster.json").write_text('{"version": "1.33"}')
    assert "Name another --dir" in refusal(tmp_path, "--kubernetes-version=1.30")


def test_the_flag_chooses_the_programs_that_run(tmp_path):
    installed = tmp_path / "trimtab" / "kubernetes-1.99"
    (installed / "bin").mkdir(parents=True)
    (installed / ".complete").touch()
    (installed / "bin" / "etcd").write_text("#!/bin/sh\necho this came with 1.99; exit 3\n")
    (installed / "bin" / "etcd").chmod(0o755)
    said = refusal(tmp_path / "sandbox", "--kubernetes-version=1.99", XDG_CACHE_HOME=str(tmp_path))
    assert "this came with 1.99" in said
    assert "this came with 1.99" in refusal(
        tmp_path / "sandbox", XDG_CACHE_HOME=str(tmp_path), **{VERSION_VARIABLE: ""}
    )


def test_two_clusters_never_share_addresses():
    network, reservation = reserve_range(None)
    with reservation, pytest.raises(SandboxError, match="Another sandbox"):
        reserve_range(network)
    assert network.is_loopback
