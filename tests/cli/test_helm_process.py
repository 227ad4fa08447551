from pathlib import Path

import pytest

from trimtab_cli.helm_process import HelmCommand, is_helm, parse


@pytest.mark.parametrize(
    "flag", ["-n shop", "-nshop", "-n=shop", "--namespace shop", "-n a --namespace=shop"]
)
def test_every_spelling_of_a_flag_is_read(flag):
    assert parse(f"helm {flag} upgrade web ./chart".split(), {}).namespace == "shop"


def test_a_flag_wins_over_its_variable():
    line = ["helm", "upgrade", "--kube-context", "prod", "--kubeconfig=a b"]
    variables = {"HELM_KUBECONTEXT": "test", "HELM_NAMESPACE": "shop"}
    assert parse(line, variables) == HelmCommand(True, Path("a b"), "prod", None, "shop")


def test_arguments_for_the_post_renderer_are_not_helms():
    line = ["helm", "template", "--post-renderer-args", "--kubeconfig=x", "--post-renderer-args", "upgrade"]
    assert parse(line, {}) == HelmCommand(False, None, None, None, None)


@pytest.mark.parametrize(
    ("line", "expected"),
    [(["/bin/helm"], True), (["helm3"], True), (["helm-v4.2.0"], True), (["helmfile"], False), ([], False)],
)
def test_helm_is_known_by_its_name(line, expected):
    assert is_helm(line) is expected
