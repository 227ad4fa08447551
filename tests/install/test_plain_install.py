"""install.yaml with kubectl alone, by the manual's own commands, and the ways out again."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import Refused, build, consistently, eventually, wait_ready
from trimtab import names
from trimtab_cli.sandbox.cluster import DEPLOY, start_programs

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
HOME = names.DEFAULT_NAMESPACE
POLICY = ("ValidatingAdmissionPolicy", names.CRD_POLICY)
RENDER_CRD = ("CustomResourceDefinition", "renders.trimtab.dev")


def shell(plane, script, check=True):
    path = f"{plane.binaries}:{Path(sys.executable).parent}:{os.defpath}"
    env = {"PATH": path, "KUBECONFIG": plane.kubeconfig, "HOME": plane.state}
    done = subprocess.run(["sh", "-ec", script], cwd=ROOT, env=env, input="", capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def follow(plane, heading):
    """Run the first shell block under a heading of docs/install.md."""
    manual = (ROOT / "docs/install.md").read_text()
    return shell(
        plane, re.search(rf"^#+ {heading}\n.*?^```sh\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)[1]
    )


def is_protected(api):
    try:
        api.request("DELETE", api.path(*RENDER_CRD), {"dryRun": ["All"]})
    except Refused as refusal:
        return "trimtab uninstall" in refusal.message
    return False


@pytest.fixture
def installed(empty_cluster):
    """A client in a fresh namespace, and the running programs."""
    api = empty_cluster.within(empty_cluster.new_namespace())
    follow(api.plane, "With kubectl")
    programs = start_programs(api.plane)
    eventually(lambda: is_protected(api))
    yield api, programs
    for program in programs.values():
        program.process.stop()


def run_applications(api):
    """A dependent, a child that two Renders share, and the child of a Render in a Render."""
    shared = build.config_map(annotations={names.SHARED: "true"})
    inner = build.render("inner", [build.secret()])
    render = wait_ready(api, api.create(build.render("shop", [build.deployment(), shared, inner])))
    wait_ready(api, api.create(build.render("other", [shared])))
    assert names.FINALIZER in render["metadata"]["finalizers"]
    return [api.get(each) for each in (build.deployment(), shared, build.secret())]


def assert_released(api, children):
    for before in children:
        metadata = api.get(before)["metadata"]
        assert metadata["uid"] == before["metadata"]["uid"]
        assert "ownerReferences" not in metadata
        assert names.RENDER not in metadata.get("annotations", {})
    assert api.get(children[0])["spec"] == children[0]["spec"]


def what_is_left(api):
    kinds = "crd,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingadmissionpolicies"
    listed = api.kubectl("get", f"{kinds},validatingadmissionpolicybindings", "--output=name").stdout
    return [name for name in listed.split() if "trimtab" in name]


def test_uninstall_removes_trimtab_and_nothing_else(installed):
    api, _ = installed
    children = run_applications(api)
    note = api.create(build.secret("trimtab-registry"), HOME)
    key = api.get("Secret", names.KEY_SECRET, HOME)
    api.delete(key)
    api.create(build.manifest("v1", "Secret", names.KEY_SECRET, data=key["data"]), HOME)  # from a backup

    unasked = shell(api.plane, "trimtab uninstall", check=False)
    assert unasked.returncode == 2
    assert "--yes" in unasked.stderr
    for line in (f"  {api.namespace}/shop", "  Secret/trimtab-digest-key", "such as Secret/trimtab-registry"):
        assert line in unasked.stdout
    assert not api.get("Render", "shop")["spec"].get("suspend")

    follow(api.plane, "Uninstall")
    assert_released(api, children)
    assert what_is_left(api) == []
    assert [each["metadata"]["name"] for each in api.list("Secret", HOME)] == ["trimtab-registry"]

    api.delete(note)
    assert f"Namespace/{HOME} deleted" in follow(api.plane, "Uninstall").stdout
    eventually(lambda: api.get("Namespace", HOME) is None)


def test_applying_again_leaves_what_the_webhook_injected(installed):
    api, programs = installed
    programs["trimtab-webhook"].process.stop()  # so that nothing could put a lost path back
    before = api.get("MutatingWebhookConfiguration", "trimtab")["webhooks"]
    follow(api.plane, "Upgrade without Helm")
    for mode in ("--server-side", "--server-side=false", "--server-side=false"):
        api.plane.kubectl("apply", mode, f"--filename={DEPLOY / 'install.yaml'}")
        assert api.get("MutatingWebhookConfiguration", "trimtab")["webhooks"] == before


def test_a_deleted_policy_is_put_back(installed):
    api, _ = installed
    deleted = api.get(*POLICY)
    api.delete(deleted)
    assert eventually(lambda: api.get(*POLICY))["metadata"]["uid"] != deleted["metadata"]["uid"]


def test_deleting_every_manifest_deletes_no_application(installed):
    """As a GitOps tool does, with the CRDs last: by then nothing of Trimtab runs."""
    api, programs = installed
    children = run_applications(api)
    for program in programs.values():
        program.process.stop()
    shell(api.plane, "kubectl delete -f deploy/install.yaml")
    refused = shell(api.plane, "kubectl delete -f deploy/chart/crds", check=False)
    assert refused.stderr.count("Run `trimtab uninstall`") == 3
    consistently(lambda: all(api.get(each) for each in children))

    follow(api.plane, "Uninstall")
    assert_released(api, children)
    assert what_is_left(api) == []
    assert "Nothing of Trimtab" in shell(api.plane, "trimtab uninstall").stdout
