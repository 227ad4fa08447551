"""Real etcd, kube-apiserver and kube-controller-manager on loopback, with all their state in one folder."""

import base64
import fcntl
import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from ipaddress import IPv4Network
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from trimtab.fields.objects import Object
from trimtab_cli.sandbox import audit
from trimtab_cli.sandbox.binaries import chosen_version, kubernetes_binaries
from trimtab_cli.sandbox.errors import SandboxError
from trimtab_cli.sandbox.network import free_port, is_ready, reserve_range
from trimtab_cli.sandbox.processes import ProcessGroup

# etcd has no authentication, so it listens on sockets in the private state folder. It demands a port number
# even there, which becomes part of the file's name.
_ETCD_CLIENTS = "unix://etcd.sock:0"
_ETCD_PEERS = "unix://etcd-peer.sock:0"
_RECORD = "state/cluster.json"


class ControlPlane:
    """A running cluster without a node. `run_control_plane` makes one."""

    def __init__(self, directory: Path, binaries: Path, network: IPv4Network, port: int, token: str) -> None:
        self.directory = directory
        self.binaries = binaries
        self.network = network
        self.host = str(network[1])
        self.port = port
        self.token = token
        self.kubeconfig = directory / "kubeconfig"
        self._manager_token = secrets.token_hex(16)
        self._manager_kubeconfig = directory / "state" / "controller-manager.kubeconfig"
        self.logs = directory / "logs"
        self.audit_log = self.logs / "audit.log"
        self.state = directory / "state"
        self.certificate = self.state / "certs" / "apiserver.crt"
        self.processes = ProcessGroup(self.logs, cwd=self.state)

    @property
    def url(self) -> str:
        return f"https://{self.host}:{self.port}"

    def kubectl(self, *args: str, stdin: str = "") -> str:
        """Run kubectl as the admin, and return what it prints."""
        done = subprocess.run([*self.kubectl_command(), *args], input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise SandboxError(f"kubectl {' '.join(args)}: {done.stderr.strip()}")
        return done.stdout

    def kubectl_command(self) -> list[str]:
        cache = self.state / "kubectl-cache"
        return [str(self.binaries / "kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={cache}"]

    def write_kubeconfig(self, path: Path, token: str, namespace: str = "") -> Path:
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        name = "trimtab-sandbox"
        context = {"cluster": name, "user": name} | ({"namespace": namespace} if namespace else {})
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": name, "cluster": {"server": self.url, "certificate-authority-data": authority}}
            ],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": context}],
            "current-context": name,
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        return path

    def kubeconfig_for(self, namespace: str, service_account: str, *, default: str = "") -> Path:
        """A kubeconfig that logs in as an existing ServiceAccount. `default` is its context's namespace."""
        token = self.kubectl(
            "create", "token", service_account, f"--namespace={namespace}", "--duration=8760h"
        )
        return self.write_kubeconfig(
            self.state / f"{namespace}.{service_account}.kubeconfig", token.strip(), default
        )

    def start(self, *, durable: bool) -> None:
        self._write_server_files()
        # An etcd that was killed leaves its sockets, and cannot bind them again.
        for stale in self.state.glob("etcd*.sock*"):
            stale.unlink()
        self.etcd = self.processes.start("etcd", self._etcd_command(durable))
        # An API server that finds no etcd waits a whole second before it tries again.
        self.etcd.wait_until(lambda: any(self.state.glob("etcd.sock*")))
        self.api_server = self.processes.add("kube-apiserver", self._api_server_command())
        # It takes most of a sandbox's CPU time, and by default much of that goes into collecting garbage.
        self.api_server.environment = {"GOGC": "400", "GOMEMLIMIT": "4GiB", **os.environ}
        self.api_server.start()
        self.wait_for_api_server()
        self.write_kubeconfig(self.kubeconfig, self.token)
        self.write_kubeconfig(self._manager_kubeconfig, self._manager_token)
        self.controller_manager = self.processes.start("kube-controller-manager", self._manager_command())

    def wait_for_api_server(self) -> None:
        def ready() -> bool:
            self.etcd.check()
            return is_ready(self.host, self.port, tls=True)

        self.api_server.wait_until(ready)

    def stop(self) -> None:
        self.processes.close()

    def _write_server_files(self) -> None:
        # The controller manager has its usual name, by which webhooks tell its requests from a person's.
        users = {"admin": self.token, "system:kube-controller-manager": self._manager_token}
        (self.state / "tokens.csv").write_text(
            "".join(f"{token},{user},{user},system:masters\n" for user, token in users.items())
        )
        (self.state / "audit-policy.json").write_text(json.dumps(audit.POLICY))
        self.audit_log.touch()
        signing_key = self.state / "service-accounts.key"
        if not signing_key.exists():
            signing_key.write_bytes(
                ec.generate_private_key(ec.SECP256R1()).private_bytes(
                    serialization.Encoding.PEM,
                    serialization.PrivateFormat.TraditionalOpenSSL,
                    serialization.NoEncryption(),
                )
            )

    def _etcd_command(self, durable: bool) -> list[str]:
        return [
            str(self.binaries / "etcd"),
            "--data-dir=etcd",
            f"--listen-client-urls={_ETCD_CLIENTS}",
            f"--advertise-client-urls={_ETCD_CLIENTS}",
            f"--listen-peer-urls={_ETCD_PEERS}",
            f"--initial-advertise-peer-urls={_ETCD_PEERS}",
            f"--initial-cluster=default={_ETCD_PEERS}",
            "--enable-grpc-gateway=false",
            f"--unsafe-no-fsync={not durable}",
        ]

    def _api_server_command(self) -> list[str]:
        return [
            str(self.binaries / "kube-apiserver"),
            f"--etcd-servers={_ETCD_CLIENTS}",
            "--cert-dir=certs",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",  # Endpoints refuse loopback addresses
            f"--service-cluster-ip-range={self.network}",
            "--allow-privileged",
            "--service-account-key-file=service-accounts.key",
            "--service-account-signing-key-file=service-accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--audit-policy-file=audit-policy.json",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=1024",
            "--audit-log-maxbackup=1",
            # Without this, any open watch holds a shutdown up for a minute.
            "--shutdown-watch-termination-grace-period=1s",
        ]

    def _manager_command(self) -> list[str]:
        return [
            str(self.binaries / "kube-controller-manager"),
            f"--kubeconfig={self._manager_kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            # At its default rate it needs 200 s for 1,000 Deployments.
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
            "--service-account-private-key-file=service-accounts.key",
            "--flex-volume-plugin-dir=volume-plugins",  # it would create one under /usr
            "--pvclaimbinder-sync-period=2s",
            # The simulated node sends no heartbeats.
            "--controllers=*,-node-lifecycle-controller",
        ]


def version_for(directory: Path, asked: str | None) -> str | None:
    """The version of Kubernetes with which the cluster in `directory` starts or resumes."""
    return chosen_version(asked, _saved(directory).get("version"))


@contextmanager
def run_control_plane(
    directory: Path, *, durable: bool = True, version: str | None = None
) -> Iterator[ControlPlane]:
    """Start a cluster in `directory`, or resume the one there. Unless `durable`, etcd skips fsync."""
    if sys.platform != "linux":
        raise SandboxError(
            "The sandbox needs Linux, where all of 127.0.0.0/8 is loopback. Use a VM or container."
        )
    version = version_for(directory, version)
    binaries = kubernetes_binaries(version)
    directory = directory.absolute()
    with ExitStack() as stack:
        stack.enter_context(_locked(directory))
        saved = _saved(directory)
        network, reservation = reserve_range(IPv4Network(saved["network"]) if saved else None)
        stack.enter_context(closing(reservation))
        if not saved:
            saved = {
                "network": str(network),
                "port": free_port(str(network[1])),
                "token": secrets.token_hex(16),
            }
        (directory / _RECORD).write_text(json.dumps(saved | {"version": version}))
        plane = ControlPlane(directory, binaries, network, saved["port"], saved["token"])
        stack.callback(plane.stop)
        plane.start(durable=durable)
        yield plane


def _saved(directory: Path) -> Object:
    record = directory / _RECORD
    return json.loads(record.read_text()) if os.access(record, os.R_OK) else {}


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    try:
        (directory / "logs").mkdir(parents=True, exist_ok=True)
        (directory / "state").mkdir(mode=0o700, exist_ok=True)
        lock = (directory / "state" / "lock").open("w")
    except OSError as error:
        raise SandboxError(
            f"Cannot keep a sandbox in {directory}: {error.strerror}. Name another folder."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SandboxError(
                f"A sandbox is already running in {directory}. Stop it, or name another folder."
            ) from None
        yield
