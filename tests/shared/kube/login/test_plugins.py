import json
import os
import pty
import subprocess
import sys

import pytest

from tests.shared.kube.login.certificates import ROOT, Certificate, encoded
from trimtab.kube import ApiError, transport

VERSION = "client.authentication.k8s.io/v1"
SCRIPT = """#!/bin/sh
cd "$(dirname "$0")"
echo "$KUBERNETES_EXEC_INFO" >>runs
{}
cat answer
"""


def plugin(desk, script="", **fields):
    (desk.folder / "sign-in").write_text(SCRIPT.format(script))
    (desk.folder / "sign-in").chmod(0o755)
    return {"exec": {"apiVersion": VERSION, "command": "./sign-in", "interactiveMode": "Never", **fields}}


def answer(desk, version=VERSION, **status):
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
    (desk.folder / "answer").write_text(json.dumps(credential))


def runs(desk):
    return [json.loads(line) for line in (desk.folder / "runs").read_text().splitlines() if line]


def certified(name):
    certificate = Certificate(name, ROOT)
    return {"clientCertificateData": certificate.pem, "clientKeyData": certificate.key}


@pytest.mark.parametrize("told", [True, False])
def test_a_plugin_is_told_what_kubectl_tells_it(desk, tokens, told):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "shop"}}
    desk.write(plugin(desk, provideClusterInfo=told), {"extensions": [extension]})
    answer(desk, token=tokens["ann"])
    assert desk.agreed() == "ann"
    ours, theirs = runs(desk)
    assert ours == theirs
    assert ("cluster" in ours["spec"]) == told


def test_a_plugin_gets_its_arguments_with_its_environment(desk, tokens):
    script = '[ "$1,$TEAM" = "a b,shop" ] || exit 1'
    desk.write(plugin(desk, script, args=["a b"], env=[{"name": "TEAM", "value": "shop"}]))
    answer(desk, token=tokens["ann"])
    assert desk.agreed() == "ann"


def test_a_plugins_prompt_is_shown(desk, tokens, capfd):
    desk.write(plugin(desk, "echo 'enter ABCD' >&2"))
    answer(desk, token=tokens["ann"])
    desk.connect()
    assert capfd.readouterr().err == desk.kubectl().stderr == "enter ABCD\n"


def test_a_plugin_can_read_from_the_terminal(desk, tokens):
    desk.write(plugin(desk, 'read code; [ "$code" = ABCD ] || exit 1', interactiveMode="Always"))
    answer(desk, token=tokens["ann"])
    ours = "import asyncio, trimtab.kube.login as it; asyncio.run(it.Login.find(None, None))"
    keyboard, terminal = pty.openpty()
    try:
        for command in ([sys.executable, "-c", ours], [desk.plane.binaries / "kubectl", "auth", "whoami"]):
            os.write(keyboard, b"ABCD\n")
            subprocess.run(command, stdin=terminal, check=True, timeout=60)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert [run["spec"]["interactive"] for run in runs(desk)] == [True, True]


def test_a_plugin_is_not_run_for_a_user_with_a_token(desk, tokens):
    desk.write({"token": tokens["bob"], **plugin(desk)})
    answer(desk, token=tokens["ann"])
    assert desk.agreed() == "bob"


def test_a_plugin_is_not_run_for_a_user_with_a_certificate(desk, tokens):
    own = Certificate("cleo", ROOT)
    desk.write(
        {"client-certificate-data": encoded(own.pem), "client-key-data": encoded(own.key), **plugin(desk)}
    )
    assert desk.agreed() == "cleo"


def test_a_plugin_can_give_a_certificate(desk):
    desk.write(plugin(desk))
    answer(desk, **certified("cleo"))
    assert desk.agreed() == "cleo"


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"script": "exit 3"}, {}, "exit code 3"),
        ({"script": "echo MARKER"}, {}, "printed no ExecCredential"),
        ({"command": "./absent", "installHint": "Get it\nfrom IT."}, {}, "Get it from IT."),
        ({"interactiveMode": "Always"}, {"token": "MARKER"}, "not a terminal"),
        ({"apiVersion": "client.authentication.k8s.io/v1alpha1"}, {}, "apiVersion"),
        ({}, {"token": "MARKER", "version": f"{VERSION}beta1"}, "another apiVersion"),
        ({}, {"clientKeyData": "MARKER"}, "certificate with its key"),
        ({}, {}, "must give a token"),
    ],
)
def test_a_plugin_that_fails_is_no_anonymous_login(desk, fields, status, cause):
    desk.write(plugin(desk, **fields))
    answer(desk, **status)
    assert cause in desk.both_refuse()


def test_a_plugin_runs_again_when_its_token_is_refused(desk, tokens):
    desk.write(plugin(desk))
    answer(desk, token="revoked")
    client = desk.connect()
    answer(desk, token=tokens["ann"])
    assert [desk.name_of(client) for _ in range(3)] == ["ann"] * 3
    assert len(runs(desk)) == 2


def test_an_expired_certificate_is_replaced(desk):
    desk.write(plugin(desk))
    answer(desk, **certified("old"), expirationTimestamp="2020-01-01T00:00:00Z")
    client = desk.connect()
    answer(desk, **certified("new"))
    assert desk.name_of(client) == "new"


def test_a_slow_login_outlasts_the_request_that_began_it(desk, tokens, monkeypatch):
    desk.write(plugin(desk, "while [ -e busy ]; do sleep 0.05; done"))
    answer(desk, token="old", expirationTimestamp="2020-01-01T00:00:00Z")
    client = desk.connect()
    (desk.folder / "busy").touch()
    with monkeypatch.context() as patch, pytest.raises(ApiError, match="timed out"):
        patch.setattr(transport, "REQUEST_SECONDS", 0.3)
        desk.user_of(client)
    answer(desk, token=tokens["ann"])
    (desk.folder / "busy").unlink()
    assert (desk.name_of(client), len(runs(desk))) == ("ann", 2)


def test_a_plugin_that_kuberc_forbids_is_not_started(desk, tokens):
    desk.write(plugin(desk))
    answer(desk, token=tokens["ann"])
    (desk.folder / ".kube").mkdir()
    (desk.folder / ".kube/kuberc").write_text("{kind: Preference, credentialPluginPolicy: DenyAll}")
    assert "kuberc does not allow the credential plugin" in desk.refusal()
    assert not (desk.folder / "runs").exists()
