"""`trimtab sandbox`."""

import shlex
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from trimtab_cli.output import Failure, note, say

if TYPE_CHECKING:
    from trimtab_cli.sandbox.cluster import Sandbox

KubernetesVersion = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help="The version of Kubernetes to install and run, such as 1.30."),
]


def sandbox(
    directory: Annotated[
        Path, typer.Option("--dir", help="Where the cluster keeps its state. The same folder resumes it.")
    ] = Path(".sandbox"),
    kubernetes_version: KubernetesVersion = None,
) -> None:
    """Run a local cluster with Trimtab in it: a real control plane and a simulated node."""
    from trimtab_cli.sandbox.cluster import run_sandbox
    from trimtab_cli.sandbox.errors import SandboxError
    from trimtab_cli.sandbox.progress import progress_display

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            with progress_display() as progress:
                running = stack.enter_context(
                    run_sandbox(directory, version=kubernetes_version, progress=progress)
                )
            stack.callback(note, "Stopping")
            _announce(running)
            _supervise(running)
    except SandboxError as error:
        raise Failure(str(error)) from None


def _announce(running: "Sandbox") -> None:
    plane = running.plane
    say(f"ready: {plane.url}, with Trimtab and a simulated node. In another terminal:")
    say("")
    say(f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
    say(f'  export PATH={shlex.quote(str(plane.binaries))}:"$PATH"  # if you have no kubectl')
    say("  kubectl get renders --all-namespaces")
    say("")
    say(f"Logs are in {plane.logs}. Ctrl-C stops the cluster and keeps its state.")


def _supervise(running: "Sandbox") -> NoReturn:
    """Restart Trimtab's programs when they end, as a kubelet would. The end of anything else is an error."""
    programs = [running.webhook.process, running.controller.process]
    while True:
        time.sleep(1)
        for process in running.plane.processes:
            if process not in programs:
                process.check()
            elif process.exit_code is not None:
                note(
                    f"{process.name} exited with status {process.exit_code}. Restarting it; see {process.log_file}"
                )
                process.start()
