"""`trimtab wrap` on Helm's output, and as its post-renderer. tests/manual runs it under Helm itself."""

import subprocess

import pytest

from tests.support import build
from trimtab import names
from trimtab.manifests import to_yaml

FILENAME = {"postrenderer.helm.sh/postrender-filename": "shop/templates/all.yaml"}


def test_a_hook_that_is_left_out_is_named(trimtab):
    done = trimtab(
        "wrap",
        "shop",
        "-f",
        [build.service(), build.workload("Job", "bye", annotations={"helm.sh/hook": "pre-delete"})],
    )
    assert done.manifests == [build.render("shop", [build.service()])]
    assert "left out Job/bye" in done.err


def test_hooks_that_are_all_left_out_make_no_empty_render(trimtab):
    assert (
        "nothing is left"
        in trimtab(
            "wrap", "shop", "-f", build.workload("Job", annotations={"helm.sh/hook": "test"}), code=2
        ).err
    )


def test_helm_4_gets_its_hooks_back_beside_the_render(trimtab):
    hook = build.workload("Job", annotations={"helm.sh/hook": "pre-delete", **FILENAME})
    done = trimtab("wrap", "shop", "-f", [build.service(annotations=FILENAME), hook])
    assert done.manifests == [build.render("shop", [build.service()]), hook]


@pytest.mark.parametrize(
    "marks",
    [{"annotations": {names.HELM_RELEASE: "shop"}}, {"labels": {"app.kubernetes.io/managed-by": "Helm"}}],
)
def test_adopting_the_objects_of_a_release_is_warned_of(trimtab, marks):
    exported = build.service(**marks)
    exported["metadata"]["uid"] = "1"
    assert "helm upgrade --post-renderer" in trimtab("wrap", "shop", "--adopt", "-f", exported).err
    assert not trimtab("wrap", "shop", "-f", exported).err


@pytest.mark.parametrize(
    ("flags", "remedy"), [([], "--namespace=NAME"), (["-n", "shop"], "needs --service-account")]
)
def test_a_post_renderer_refuses_what_helm_would_hide(trimtab, flags, remedy):
    done = trimtab("wrap", "shop", "--post-renderer", *flags, stdin=to_yaml([build.crd()]), code=2)
    assert remedy in done.err


def test_the_refusal_of_a_move_gives_the_command_that_allows_it(online, api, sandbox, tmp_path):
    manifests = [build.deployment(), build.config_map()]
    for manifest in manifests:
        api.create(
            {**manifest, "metadata": {**manifest["metadata"], "annotations": {names.HELM_RELEASE: "shop"}}}
        )

    def wrap(*flags, code):
        return online("wrap", "shop", "--post-renderer", *flags, stdin=to_yaml(manifests), code=code)

    command = wrap("--adopt", code=2).err.partition("--adopt: ")[2]
    environment = {
        "PATH": str(sandbox.plane.binaries),
        "KUBECONFIG": str(sandbox.kubeconfig),
        "HOME": str(tmp_path),
    }
    subprocess.run(command, shell=True, env=environment, check=True, capture_output=True)
    assert api.get("ConfigMap", "config")["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert "add --post-renderer-args=--adopt" in wrap(code=2).err
    assert wrap("--adopt", code=0).manifests[0]["spec"]["adopt"]


def test_adopting_warns_of_an_install_hook_that_would_run_again(trimtab):
    manifests = [build.service(), build.workload("Job", "seed", annotations={"helm.sh/hook": "post-install"})]
    assert "Job/seed will run" in trimtab("wrap", "shop", "--adopt", "-f", manifests).err
    done = trimtab("wrap", "shop", "--adopt", "--hooks", "upgrade", "-f", manifests)
    assert (done.manifests[0]["spec"]["resources"], done.err) == ([build.service()], "")
