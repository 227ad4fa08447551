"""The operator under test, as a process that finds the sandbox where it would look for a cluster."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

from trimtab.errors import InvalidInput
from trimtab_cli.check.findings import CheckError
from trimtab_cli.sandbox.processes import Process, ProcessGroup
from trimtab_webhook.certificates import authority

_ADVICE = {
    "leader election namespace": "Outside a Pod it cannot elect a leader: pass it --leader-elect=false.",
    "address already in use": "One of its ports is taken: pass it --metrics-bind-address=0, or the like.",
}


@dataclass(frozen=True)
class Operator:
    process: Process
    authority: bytes
    """The CA of the certificate that it was given for its webhooks."""

    def start(self) -> None:
        try:
            self.process.start()
        except OSError as error:
            raise CheckError(
                f"cannot run {shlex.quote(self.process.command[0])}: {error.strerror}."
            ) from None

    def check(self) -> None:
        if self.process.exit_code is not None:
            raise self.failure(f"exited with status {self.process.exit_code}")

    def failure(self, what: str) -> CheckError:
        tail = self.process.log_tail()
        advice = "".join(f" {words}" for sign, words in _ADVICE.items() if sign in tail)
        log = f"The end of its log:\n{tail}" if tail else "Its log is empty."
        return CheckError(f"the operator {what}.{advice} {log}")


def require_program(command: Sequence[str]) -> None:
    if not command:
        raise InvalidInput("name the operator's command after --, as in: -- ./bin/manager")
    if not which(command[0]):
        raise InvalidInput(f"{command[0]}: no such program, or it may not be run. Build the operator first.")


@contextmanager
def prepared(command: Sequence[str], kubeconfig: Path, namespace: str) -> Iterator[Operator]:
    """The operator, not started yet. On leaving, it is killed with all that it has started."""
    with TemporaryDirectory(prefix="trimtab-operator-") as name:
        folder = Path(name)
        certificates = folder / "k8s-webhook-server" / "serving-certs"  # where controller-runtime looks
        certificates.mkdir(parents=True)
        issued = authority.renewed({}, "localhost", datetime.now(UTC), trusted=False)
        for file in (authority.BUNDLE, authority.CERTIFICATE, authority.KEY):
            (certificates / file).write_bytes(issued[file])
        given = {
            "KUBECONFIG": str(kubeconfig),
            "HOME": str(_home(folder / "home", kubeconfig)),
            "TMPDIR": name,
            "WEBHOOK_CERT_DIR": str(certificates),
        }
        with closing(ProcessGroup(folder, cwd=Path.cwd())) as group:
            process = group.add("operator", [_expanded(word, given) for word in command])
            process.environment = _as_in_a_pod(namespace) | _inherited() | given
            try:
                yield Operator(process, issued[authority.BUNDLE])
            finally:
                process.kill()


def _as_in_a_pod(namespace: str) -> dict[str, str]:
    return {
        "POD_NAME": "operator",
        "POD_NAMESPACE": namespace,
        "OPERATOR_NAMESPACE": namespace,
        "WATCH_NAMESPACE": "",
        "PYTHONUNBUFFERED": "1",
    }


def _inherited() -> dict[str, str]:
    """In a CI job that runs in a Pod, these would lead the operator to that Pod's cluster."""
    leads = ("KUBERNETES_SERVICE_", "KUBERNETES_MASTER")
    return {name: value for name, value in os.environ.items() if not name.startswith(leads)}


def _home(home: Path, kubeconfig: Path) -> Path:
    """The user's home but for `.kube`: an operator that ignores KUBECONFIG must not find a real cluster."""
    (home / ".kube").mkdir(parents=True)
    (home / ".kube" / "config").symlink_to(kubeconfig)
    for entry in Path.home().glob("*"):
        if entry.name != ".kube":
            (home / entry.name).symlink_to(entry)
    return home


def _expanded(word: str, variables: dict[str, str]) -> str:
    for name, value in variables.items():
        word = word.replace(f"$({name})", value)
    return word
