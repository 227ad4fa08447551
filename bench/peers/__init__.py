"""What Trimtab is measured beside. Each is a process of its own, as Trimtab's programs are."""

import socket
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from interop.programs import MODULE, built, go_version, version_of
from trimtab_cli.sandbox.binaries import installed
from trimtab_cli.sandbox.control_plane import ControlPlane
from trimtab_cli.sandbox.processes import Process
from trimtab_webhook.certificates import authority

OPA_VERSION = "1.17.0"

_HERE = Path(__file__).resolve().parent
# Trimtab has one thread. With more, Go's idle threads spin, and that would be counted against the peer.
_ONE_THREAD = ["env", "GOMAXPROCS=1"]


def webhook_versions() -> str:
    return (
        f"Go {go_version()}, controller-runtime {version_of('controller-runtime')}, "
        f"OPA {OPA_VERSION}, kopf {version('kopf')}"
    )


def issue_certificate(plane: ControlPlane, host_name: str) -> bytes:
    """Gives the peers a certificate of the same kind as Trimtab's, and returns its CA."""
    files = authority.renewed({}, host_name, datetime.now(UTC), trusted=False)
    for name in (authority.CERTIFICATE, authority.KEY):
        (plane.state / name).write_bytes(files[name])
    return files[authority.BUNDLE]


def start_go(plane: ControlPlane, host: str, port: int) -> Process:
    binary = built(_HERE / "webhook.go", "go-webhook")
    command = [*_ONE_THREAD, str(binary), f"{host}:{port}", authority.CERTIFICATE, authority.KEY]
    return _listening(plane.processes.start("go-webhook", command), host, port)


def start_controller_runtime(plane: ControlPlane, host: str, port: int) -> Process:
    command = [*_ONE_THREAD, str(built(MODULE / "webhook", "runtime-webhook")), host, str(port)]
    return _listening(plane.processes.start("runtime-webhook", command), host, port)


def start_opa(plane: ControlPlane, host: str, port: int) -> Process:
    command = [
        *_ONE_THREAD,
        str(installed(f"opa-{OPA_VERSION}", [f"opa={OPA_VERSION}"]) / "opa"),
        "run",
        "--server",
        "--skip-version-check",  # it would call home
        "--log-level=error",
        f"--addr={host}:{port}",
        f"--tls-cert-file={authority.CERTIFICATE}",
        f"--tls-private-key-file={authority.KEY}",
        str(_HERE / "keep_restart.rego"),
    ]
    return _listening(plane.processes.start("opa", command), host, port)


def start_kopf_webhook(plane: ControlPlane, host: str, port: int) -> Process:
    process = _start_kopf(plane, "kopf_webhook", f"KUBECONFIG={plane.kubeconfig}", f"ADDRESS={host}:{port}")
    return _listening(process, host, port)


def start_kopf_operator(plane: ControlPlane, kubeconfig: Path) -> Process:
    return _start_kopf(plane, "kopf_operator", f"KUBECONFIG={kubeconfig}")


def _start_kopf(plane: ControlPlane, module: str, *environment: str) -> Process:
    kopf = [sys.executable, "-m", "kopf", "run", "--standalone", "--all-namespaces", "--quiet"]
    return plane.processes.start(module, ["env", *environment, *kopf, str(_HERE / f"{module}.py")])


def _listening(process: Process, host: str, port: int) -> Process:
    def accepts() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    process.wait_until(accepts)
    return process
