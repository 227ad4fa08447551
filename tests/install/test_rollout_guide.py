"""docs/rollout.md, run from top to bottom on a cluster that already has applications."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.generate import helm_binary
from tests.support import build, eventually
from trimtab import names
from trimtab_cli.sandbox.cluster import start_programs

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
STEPS = [
    re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    for section in (ROOT / "docs/rollout.md").read_text().split("\n## ")[1:]
]
RESTART = {
    "spec": {"template": {"metadata": {"annotations": {names.KUBECTL_RESTARTED_AT: "2026-01-05T10:00:00Z"}}}}
}


def run(plane, script, code=0):
    folders = (Path(sys.executable).parent, plane.binaries, helm_binary().parent, os.defpath)
    env = {"PATH": os.pathsep.join(map(str, folders)), "KUBECONFIG": plane.kubeconfig, "HOME": plane.state}
    done = subprocess.run(["sh", "-ec", script], cwd=ROOT, env=env, input="", capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def keeps_restarts(api):
    """Whether a restart survives a write that drops its stamp."""
    idle = build.deployment("idle", spec={"replicas": 0})
    api.patch(api.apply(idle), RESTART)
    stored = build.template_of(api.replace(idle))
    api.delete(idle)
    return names.KUBECTL_RESTARTED_AT in stored["metadata"].get("annotations", {})


def names_both_edits(output):
    return all(word in output for word in ("index.html", "kubectl-edit", "sessionAffinity", "k9s"))


def pods(api):
    return {pod["metadata"]["uid"] for pod in api.list("Pod")}


def stop(programs):
    for program in programs.values():
        program.process.stop()


def test_the_guide_leads_in_and_out_with_no_pod_replaced(empty_cluster, tmp_path):
    plane, other = empty_cluster.plane, empty_cluster.within(empty_cluster.new_namespace())
    empty_cluster.create(build.manifest("v1", "Namespace", "shop"))
    shop = empty_cluster.within("shop")
    shop.kubectl("apply", f"--filename={ROOT / 'examples/shop'}")
    run(plane, f"helm create {tmp_path}/blog; helm install blog {tmp_path}/blog --namespace shop --wait")
    for workload in ("deployment/web", "statefulset/cart", "daemonset/probe"):
        shop.kubectl("rollout", "status", workload, "--timeout=120s")
    page, before = shop.get("ConfigMap", "web"), pods(shop)
    shop.patch(page, {"data": {"index.html": "edited"}}, manager="kubectl-edit")
    shop.patch(blog := shop.get("Service", "blog"), {"spec": {"sessionAffinity": "ClientIP"}}, manager="k9s")
    (scan,), (install, look), (enable, report, enforce), (everywhere,), (leave,) = STEPS

    assert names_both_edits(run(plane, f"{scan.strip()} --watch-for 0", code=1))

    run(plane, install)
    programs = start_programs(plane)  # the node is simulated, so these stand in for the pods
    eventually(lambda: empty_cluster.get("ValidatingAdmissionPolicyBinding", names.CRD_POLICY))
    eventually(lambda: empty_cluster.get("Lease", "trimtab-controller", names.DEFAULT_NAMESPACE))
    assert not keeps_restarts(shop)
    eventually(lambda: "Deployment/idle" in run(plane, look))

    run(plane, enable)
    eventually(lambda: keeps_restarts(shop))
    assert not keeps_restarts(other)
    eventually(lambda: names_both_edits(run(plane, report).rpartition("serverside-applied")[2]))
    assert shop.get(page)["data"] != page["data"]
    run(plane, enforce)
    assert shop.get(page)["data"] == page["data"]
    assert shop.get(blog)["spec"] == blog["spec"]

    run(plane, everywhere)
    stop(programs)
    programs = start_programs(plane)
    assert keeps_restarts(other)

    run(plane, leave)
    stop(programs)
    assert empty_cluster.get("CustomResourceDefinition", "renders.trimtab.dev") is None
    assert names.RENDER not in shop.get("Deployment", "web")["metadata"]["annotations"]
    run(plane, f"helm upgrade blog {tmp_path}/blog --namespace shop --wait")
    assert pods(shop) == before
