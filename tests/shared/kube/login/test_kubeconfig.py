import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.support import eventually
from trimtab.errors import InvalidInput
from trimtab.kube.login import credentials, kubeconfig


def listed(monkeypatch, *files):
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))


def test_the_first_file_names_the_context(desk, monkeypatch):
    files = [desk.write(name=name, namespace=name, file=name) for name in ("staging", "prod")]
    listed(monkeypatch, desk.folder / "absent", "", *files)
    theirs = desk.kubectl("config", "view", "--minify", "-ojsonpath={..namespace}").stdout
    assert desk.connect().namespace == theirs == "staging"


def test_the_first_file_to_define_a_user_defines_all_of_it(desk, tokens, monkeypatch):
    first = desk.folder / "first"
    first.write_text(json.dumps({"users": [{"name": "u", "user": {"token": tokens["ann"]}}]}))
    listed(monkeypatch, first, desk.write({"token": desk.plane.token, "as": "other"}))
    assert desk.agreed() == "ann"


def test_a_broken_file_in_the_list_is_not_passed_over(desk, monkeypatch):
    (desk.folder / "broken").write_text("token: MARKER: [")
    listed(monkeypatch, desk.folder / "broken", desk.write())
    assert "broken: line 1" in desk.both_refuse()


def test_a_tilde_in_the_list_is_not_expanded(desk, tokens, monkeypatch):
    desk.write({"token": tokens["ann"]}, file="tilde")
    listed(monkeypatch, "~/tilde", desk.write())
    assert desk.agreed() == "admin"


def test_a_relative_path_starts_at_the_file_that_holds_it(desk, tokens, monkeypatch):
    (desk.folder / "sub").mkdir()
    (desk.folder / "sub/token").write_text(tokens["ann"] + "\n")
    (desk.folder / "sub/users").write_text("users: [{name: u, user: {tokenFile: token}}]")
    listed(monkeypatch, desk.folder / "sub/users", desk.write())
    assert desk.agreed() == "ann"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(desk, encoding):
    desk.file.write_text(yaml.safe_dump(desk.config()), encoding=encoding, newline="\r\n")
    assert desk.agreed() == "admin"


def test_the_default_file_is_in_the_home_folder(desk, monkeypatch):
    (desk.folder / ".kube").mkdir()
    desk.write(file=".kube/config")
    monkeypatch.delenv("KUBECONFIG")
    assert desk.agreed() == "admin"


def test_no_home_is_only_a_missing_kubeconfig(desk, monkeypatch):
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.chdir(desk.folder)
    assert "no such kubeconfig" in desk.refusal()


def test_a_token_file_outranks_a_token(desk, tokens):
    (desk.folder / "token").write_text(tokens["ann"])
    desk.write({"token": tokens["bob"], "tokenFile": "token"})
    assert desk.agreed() == "ann"


def test_a_token_stands_in_for_a_missing_token_file(desk, tokens):
    desk.write({"token": tokens["bob"], "tokenFile": "absent"})
    assert desk.agreed() == "bob"


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({}, "has no token"),
        ({"token": "MARKER"}, "401"),
        ({"token": ["MARKER"]}, "token: Input should be a valid string"),
        ({"token": "MARKER\nX: y"}, "on one line"),
        ({"tokenFile": "absent"}, "cannot read"),
        ({"token": "MARKER", "username": "ann"}, "exclude each other"),
        ({"token": "MARKER", "as-groups": ["g"]}, "need `as`"),
        ({"client-certificate-data": "MARKER!"}, "must be base64"),
        ({"client-certificate-data": "AAAA"}, "needs its client-key"),
        ({"client-certificate-data": "AAAA", "client-key-data": "AAAA"}, "not a pair"),
        ({"auth-provider": {"name": "gcp"}}, "exec plugin to replace it"),
    ],
)
def test_a_user_that_kubectl_refuses_is_refused_with_the_cause(desk, user, cause):
    desk.write(user)
    assert cause in desk.both_refuse()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"current-context": "staging"}, "no context is named 'staging'"),
        ({"users": []}, "no user is named 'u'"),
        ({"users": [{"name": "u"}, {"name": "u"}]}, "two users are named 'u'"),
        ({"kind": "Secret"}, "kind"),
    ],
)
def test_a_file_that_kubectl_refuses_is_refused_with_the_cause(desk, change, cause):
    desk.file.write_text(json.dumps(desk.config() | change))
    assert cause in desk.both_refuse()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"current-context": ""}, "no current-context"),
        ({"clusters": None}, "no cluster is named 'c'"),
        ({"clusters": [{"name": "c", "cluster": {"server": "no url"}}]}, "https://"),
    ],
)
def test_no_server_is_guessed(desk, change, cause):
    desk.file.write_text(json.dumps(desk.config() | change))
    assert cause in desk.refusal()


@pytest.mark.parametrize("text", ["", "[1]", "MARKER", "token: MARKER: [", "users: MARKER"])
def test_a_broken_kubeconfig_is_named_without_its_secrets(desk, text):
    desk.file.write_text(text)
    assert str(desk.file) in desk.refusal()


def test_a_refused_token_is_replaced_with_no_failed_request(desk, tokens):
    desk.write({"token": "expired"})
    client = desk.connect()
    desk.write({"token": tokens["ann"]})
    assert desk.name_of(client) == "ann"


def test_a_rewritten_kubeconfig_never_changes_who_a_running_program_is(desk):
    desk.write({"token": "expired"})
    client = desk.connect()
    desk.file.write_text(desk.write().read_text().replace('"u"', '"someone-else"'))
    with pytest.raises(Exception, match="401"):
        desk.user_of(client)


def test_logging_in_loads_no_library_that_it_does_not_need(desk):
    program = """
import asyncio, sys, trimtab.kube.login
asyncio.run(trimtab.kube.login.Login.find(None, None))
assert not {"kubernetes", "aiohttp_socks"} & sys.modules.keys()
"""
    desk.write()
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture
def pod(desk, tokens, monkeypatch):
    (desk.folder / "token").write_text(tokens["ann"])
    (desk.folder / "namespace").write_text("shop")
    (desk.folder / "ca.crt").write_bytes(desk.plane.certificate.read_bytes())
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", desk.folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", desk.plane.host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(desk.plane.port))


def test_a_pod_uses_its_service_account(desk, pod, monkeypatch):
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.delenv("HOME")
    monkeypatch.chdir(desk.folder)
    client = desk.connect()
    assert (client.namespace, desk.name_of(client)) == ("shop", "ann")


def test_a_pod_follows_its_tokens_rotation_before_any_refusal(desk, pod, tokens, monkeypatch):
    monkeypatch.setattr(credentials, "FILE_SECONDS", 0)
    client = desk.connect()
    (desk.folder / "token").write_text(tokens["bob"])
    eventually(lambda: desk.name_of(client) == "bob")


def test_a_pod_keeps_its_token_while_the_file_is_away(desk, pod, monkeypatch):
    monkeypatch.setattr(credentials, "FILE_SECONDS", 0)
    client = desk.connect()
    (desk.folder / "token").unlink()
    assert desk.name_of(client) == "ann"


def test_a_pod_reaches_a_server_at_an_ipv6_address(desk, pod, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    assert kubeconfig.find(None, None).cluster.server == f"https://[::1]:{desk.plane.port}"


def test_a_pod_lends_its_namespace_to_a_context_without_one(desk, pod):
    desk.write()
    client = desk.connect()
    assert (client.namespace, desk.name_of(client)) == ("shop", "admin")


def test_a_pod_does_not_stand_in_for_what_was_asked_for_by_name(desk, pod):
    for asked in ((desk.folder / "absent", None), (None, "staging")):
        with pytest.raises(InvalidInput, match="no such kubeconfig"):
            desk.loop.connect(*asked)
