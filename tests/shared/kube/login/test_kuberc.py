import os

import pytest

from trimtab import InvalidInput
from trimtab.kube.login import kuberc

HEAD = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n"
DENY = HEAD + "credentialPluginPolicy: DenyAll\n"
ALLOW = HEAD + "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: "


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Asks whether bin/sign-in may run under this kuberc. link/sign-in is a link to it, and neither is run."""
    for folder in ("bin", "link", ".kube"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/sign-in").touch(0o755)
    (tmp_path / "link/sign-in").symlink_to(tmp_path / "bin/sign-in")
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin")})

    def run(text, **environment):
        (tmp_path / ".kube/kuberc").write_text(text.replace("~", str(tmp_path)))
        os.environ.update(environment)
        try:
            kuberc.check_allowed(str(tmp_path / "bin/sign-in"))
        except InvalidInput as error:
            return str(error)
        return "allowed"

    return run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "allowed"),
        (HEAD + "aliases: [{name: g, command: get}]", "allowed"),
        (HEAD + "credentialPluginPolicy: AllowAll", "allowed"),
        (ALLOW + "[{command: other}, {command: sign-in}]", "allowed"),
        (ALLOW + "[{name: ~/bin/sign-in}]", "allowed"),
        (DENY, "credentialPluginPolicy is DenyAll"),
        (f"kind: Other\n---\n{DENY}", "credentialPluginPolicy is DenyAll"),
        (ALLOW + "[{command: other}]", "does not allow"),
        (ALLOW + "[{command: ~/link/sign-in}]", "does not allow"),
        (ALLOW + "[]", "does not allow"),
        (ALLOW + "[{}]", "must name one command"),
        (ALLOW, "need each other"),
        (HEAD + "credentialPluginAllowlist: [{command: other}]", "need each other"),
        (HEAD + "credentialPluginPolicy: denyall", "credentialPluginPolicy: Input should be"),
        ("credentialPluginPolicy: DenyAll", "no document of kind Preference"),
        (DENY + "[", "not valid YAML"),
    ],
)
def test_the_policy_decides_whether_a_plugin_runs(check, text, expected):
    assert expected in check(text)


@pytest.mark.parametrize(
    "environment", [{"KUBERC": "off"}, {"KUBECTL_KUBERC": "false"}, {"KUBERC": os.devnull}]
)
def test_the_environment_turns_the_usual_file_off(check, environment):
    assert check(DENY, **environment) == "allowed"


def test_a_named_file_must_exist(check, tmp_path):
    assert "cannot read" in check("", KUBERC=str(tmp_path / "absent"))
