"""The sandbox's control plane, with what a real node needs of it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Network
from pathlib import Path

from yarl import URL

from e2e.network import Network
from trimtab_cli.sandbox.binaries import kubernetes_binaries
from trimtab_cli.sandbox.control_plane import ControlPlane

_PORT = 6443


class _ForGuest(ControlPlane):
    """Of two values for an option, the last wins."""

    def __init__(self, directory: Path, network: Network) -> None:
        super().__init__(
            directory, kubernetes_binaries(), IPv4Network("127.0.0.0/8"), _PORT, secrets.token_hex(16)
        )
        self.host = network.host
        self._services = network.services

    @property
    def url(self) -> str:
        return str(URL.build(scheme="https", host=self.host, port=self.port))

    def _api_server_command(self) -> list[str]:
        return [
            *super()._api_server_command(),
            f"--service-cluster-ip-range={self._services}",
            "--endpoint-reconciler-type=lease",  # pods reach it through the Service `kubernetes`
            "--kubelet-preferred-address-types=InternalIP",
            # No controller would lift the taint. None judges the node, whose heartbeats a busy host delays.
            "--disable-admission-plugins=TaintNodesByCondition",
        ]

    def _manager_command(self) -> list[str]:
        return [*super()._manager_command(), f"--root-ca-file={self.certificate}"]


@contextmanager
def run_control_plane(directory: Path, logs: Path, network: Network) -> Iterator[ControlPlane]:
    logs.mkdir(parents=True)
    (directory / "logs").symlink_to(logs)
    (directory / "state").mkdir()
    plane = _ForGuest(directory, network)
    try:
        plane.start(durable=False)
        options = [f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        plane.processes.start("kube-scheduler", [str(plane.binaries / "kube-scheduler"), *options])
        yield plane
    finally:
        plane.stop()
