"""A fresh cluster for each run, so that no contender inherits another's objects or garbage."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import manifests
from bench.usage import cpu_seconds
from trimtab import names
from trimtab.fields.objects import Object
from trimtab_cli.sandbox.cluster import Sandbox, run_sandbox
from trimtab_cli.sandbox.control_plane import ControlPlane, run_control_plane

_QUIET_SECONDS = 0.5
_QUIET_CORES = 0.15


@contextmanager
def with_trimtab() -> Iterator[Sandbox]:
    with TemporaryDirectory(prefix="trimtab-bench-") as folder, run_sandbox(Path(folder)) as sandbox:
        sandbox.node.stop()  # there are no Pods, and it would only watch the Services
        yield sandbox


@contextmanager
def without_trimtab() -> Iterator[tuple[ControlPlane, Path]]:
    """Also a peer's kubeconfig. Like Trimtab's, its account is subject to RBAC, flow control and auditing."""
    with TemporaryDirectory(prefix="trimtab-bench-") as folder, run_control_plane(Path(folder)) as plane:
        home = names.DEFAULT_NAMESPACE
        plane.kubectl("create", "namespace", home)
        plane.kubectl("create", "serviceaccount", "peer", f"--namespace={home}")
        plane.kubectl(
            "create",
            "clusterrolebinding",
            "peer",
            "--clusterrole=cluster-admin",
            f"--serviceaccount={home}:peer",
        )
        yield plane, plane.kubeconfig_for(home, "peer")


def create(plane: ControlPlane, objects: Iterable[Object]) -> None:
    listed = {"apiVersion": "v1", "kind": "List", "items": list(objects)}
    plane.kubectl("create", "--filename=-", stdin=json.dumps(listed))


def prepare_for(plane: ControlPlane, objects: Iterable[Object]) -> None:
    """Makes their namespaces, and waits for the work that this causes to end."""
    create(plane, map(manifests.namespace, {each["metadata"]["namespace"] for each in objects}))
    settle(plane)


def cpu_by_process(plane: ControlPlane) -> dict[str, float]:
    return {process.name: cpu_seconds(process) for process in plane.processes if process.pid}


def settle(plane: ControlPlane) -> None:
    """Returns once all processes together are nearly idle."""

    def is_quiet() -> bool:
        before = sum(cpu_by_process(plane).values())
        time.sleep(_QUIET_SECONDS)
        return sum(cpu_by_process(plane).values()) - before < _QUIET_CORES * _QUIET_SECONDS

    plane.api_server.wait_until(is_quiet)
