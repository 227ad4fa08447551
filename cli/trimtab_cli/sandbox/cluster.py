"""The whole sandbox: a control plane and the simulated node, with Trimtab installed as `deploy/` ships it."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trimtab import names
from trimtab.fields.objects import Object
from trimtab_cli.sandbox import simulation
from trimtab_cli.sandbox.binaries import kubernetes_binaries
from trimtab_cli.sandbox.control_plane import ControlPlane, run_control_plane, version_for
from trimtab_cli.sandbox.errors import SandboxError
from trimtab_cli.sandbox.processes import Process
from trimtab_cli.sandbox.programs import Program

# A wheel holds deploy/ inside this package's parent. A checkout holds it at the top.
_PACKAGE = Path(__file__).resolve().parents[1]
DEPLOY = _PACKAGE / "deploy" if (_PACKAGE / "deploy").is_dir() else _PACKAGE.parents[1] / "deploy"

_PROBE: Object = {
    "apiVersion": names.API_VERSION,
    "kind": names.RENDER_KIND,
    "metadata": {"generateName": "probe-", "namespace": "default"},
    "spec": {"resources": []},
}


@dataclass(frozen=True)
class Sandbox:
    plane: ControlPlane
    node: Process
    webhook: Program
    controller: Program


@contextmanager
def run_sandbox(
    directory: Path,
    *,
    durable: bool = True,
    version: str | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Iterator[Sandbox]:
    """Start a sandbox in `directory`, or resume the one there. `progress` is told of each step as it begins."""
    progress("Finding Kubernetes (the first run downloads it)")
    kubernetes_binaries(version_for(directory, version))
    progress("Starting etcd, kube-apiserver and kube-controller-manager")
    with run_control_plane(directory, durable=durable, version=version) as plane:
        progress("Adding the simulated node")
        node = start_node(plane)
        progress("Installing Trimtab")
        plane.kubectl(
            "apply",
            "--server-side",
            "--force-conflicts",
            f"--filename={DEPLOY / 'chart' / 'crds'}",
            f"--filename={DEPLOY / 'install.yaml'}",
        )
        progress("Starting the webhook and the controller")
        programs = start_programs(plane)
        yield Sandbox(plane, node, programs["trimtab-webhook"], programs["trimtab-controller"])


def start_node(plane: ControlPlane) -> Process:
    command = [sys.executable, "-m", "trimtab_cli.sandbox.node", str(plane.kubeconfig)]
    node = plane.processes.start("simulated-node", command)
    node.wait_until(
        lambda: _answer(plane, "get", "storageclass", simulation.STORAGE_CLASS["metadata"]["name"])
    )
    return node


def start_programs(plane: ControlPlane, namespace: str = names.DEFAULT_NAMESPACE) -> dict[str, Program]:
    """Run one replica of each of Trimtab's Deployments in a namespace, and wait until they work."""
    listed = plane.kubectl(
        "get",
        "deployments",
        f"--namespace={namespace}",
        "--selector=app.kubernetes.io/name=trimtab",
        "--output=json",
    )
    programs = {each["metadata"]["name"]: Program.of(plane, each) for each in json.loads(listed)["items"]}
    for program in programs.values():
        program.process.start()
    for program in programs.values():
        program.wait_until_ready()
    wait_for_admission(plane, programs["trimtab-webhook"].process)
    return programs


def wait_for_admission(plane: ControlPlane, webhook: Process) -> None:
    """The API server learns of CRDs, CA bundles and aggregated roles a moment after they are written."""
    create = ["create", "--dry-run=server", "--filename=-", "--output=jsonpath={.spec.digest}"]
    webhook.wait_until(lambda: _answer(plane, *create, stdin=json.dumps(_PROBE)))
    webhook.wait_until(lambda: names.GROUP in _answer(plane, "get", "clusterrole", "admin", "--output=json"))


def _answer(plane: ControlPlane, *args: str, stdin: str = "") -> str:
    """What kubectl prints, or nothing if it fails."""
    try:
        return plane.kubectl(*args, stdin=stdin)
    except SandboxError:
        return ""
