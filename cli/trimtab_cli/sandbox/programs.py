"""Trimtab's programs as local processes, started as their Deployments would start them."""

import sys
from pathlib import Path

from trimtab.fields.objects import Object
from trimtab_cli.sandbox.control_plane import ControlPlane
from trimtab_cli.sandbox.network import free_port, is_ready
from trimtab_cli.sandbox.processes import Process


class Program:
    """One replica of an installed Deployment, with its arguments and its ServiceAccount.

    Only what a Pod would provide is added: the credentials, and the address to listen on.
    """

    def __init__(self, plane: ControlPlane, deployment: Object, *, name: str, host: str, port: int) -> None:
        self.deployment = deployment
        self.host = host
        self.port = port
        pod = deployment["spec"]["template"]["spec"]
        (self._container,) = pod["containers"]
        self._scheme: str = self._container["readinessProbe"]["httpGet"]["scheme"].lower()
        self.kubeconfig = plane.kubeconfig_for(deployment["metadata"]["namespace"], pod["serviceAccountName"])
        self.process: Process = plane.processes.add(name, self.command())

    @classmethod
    def of(cls, plane: ControlPlane, deployment: Object) -> "Program":
        """The replica that listens where the Service of the same name points, if there is one."""
        name, namespace = deployment["metadata"]["name"], deployment["metadata"]["namespace"]
        query = ["--ignore-not-found", "--output=jsonpath={.spec.clusterIP} {.spec.ports[0].port}"]
        address = plane.kubectl("get", "service", name, f"--namespace={namespace}", *query).split()
        host, port = address or (plane.host, free_port(plane.host))
        return cls(plane, deployment, name=name, host=str(host), port=int(port))

    @property
    def url(self) -> str:
        return f"{self._scheme}://{self.host}:{self.port}"

    def command(self, *args: str, kubeconfig: Path | None = None) -> list[str]:
        """The command line. Of two values for an option the last wins, so `args` can override any."""
        local = [
            f"--kubeconfig={kubeconfig or self.kubeconfig}",
            f"--host={self.host}",
            f"--port={self.port}",
        ]
        return [sys.executable, "-m", "trimtab_cli", *self._container["args"], *local, *args]

    def is_ready(self) -> bool:
        return is_ready(self.host, self.port, tls=self._scheme == "https")

    def wait_until_ready(self) -> None:
        self.process.wait_until(self.is_ready)
