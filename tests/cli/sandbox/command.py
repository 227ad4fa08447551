"""`trimtab sandbox` as a user runs it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import eventually
from trimtab_cli.sandbox.binaries import kubernetes_binaries

TRIMTAB = (sys.executable, "-m", "trimtab_cli")


def processes_in(directory):
    """The command lines, by process id, of whatever runs in a sandbox's folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is someone else's
            if (process / "cwd").readlink() == directory / "state":
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
    return found


def stop_controller(directory):
    (pid,) = (pid for pid, line in processes_in(directory).items() if "trimtab_cli controller" in line)
    os.kill(pid, signal.SIGTERM)


def kubectl_in(directory, *args, stdin=""):
    access = [f"--kubeconfig={directory}/kubeconfig", f"--cache-dir={directory}/cache"]
    command = [kubernetes_binaries() / "kubectl", *access, *args]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def sandbox_command(directory, trimtab=TRIMTAB):
    """The running command, once it has said all about being ready. `.said()` is its output so far."""
    output = directory.with_suffix(".out")
    command = [*trimtab, "sandbox", "--dir", directory.name]
    with (
        output.open("w") as sink,
        subprocess.Popen(command, stdout=sink, stderr=sink, cwd=directory.parent) as process,
    ):
        process.said = output.read_text
        try:
            eventually(lambda: "Ctrl-C stops" in process.said() or process.poll() is not None, timeout=600)
            assert process.poll() is None and "\nready" in process.said(), process.said()
            yield process
        finally:
            process.terminate()
