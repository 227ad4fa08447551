"""The Helm that runs this process as its post-renderer.

Helm tells a post-renderer nothing, not even which cluster it is about to change. Its command line says so.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

_PROGRAM = re.compile(r"helm([-_]?v?[0-9.]+)?")
# Its value may look like a flag of Helm's own.
_FOR_US = "--post-renderer-args"
_WITH_VALUES = ("--kubeconfig", "--kube-context", "--kube-apiserver", "--namespace", "-n", _FOR_US)


class HelmCommand(NamedTuple):
    is_upgrade: bool
    kubeconfig: Path | None
    context: str | None
    server: str | None
    namespace: str | None


def find() -> HelmCommand:
    """Without a Helm among the ancestors, as under a program that embeds it, only its variables count."""
    return parse(next((line for line in _ancestors() if is_helm(line)), []), os.environ)


def is_helm(line: Sequence[str]) -> bool:
    return bool(line and _PROGRAM.fullmatch(PurePath(line[0]).name))


def parse(line: Sequence[str], environment: Mapping[str, str]) -> HelmCommand:
    flags, others, words = {}, [], iter(line[1:])
    for word in words:
        flag, equals, value = re.sub(r"^-n(?=[^=])", "-n=", word).partition("=")
        if flag in _WITH_VALUES:
            flags["--namespace" if flag == "-n" else flag] = value if equals else next(words, "")
        else:
            others.append(word)
    return HelmCommand(
        "upgrade" in others,
        Path(flags["--kubeconfig"]) if flags.get("--kubeconfig") else None,
        flags.get("--kube-context", environment.get("HELM_KUBECONTEXT")) or None,
        flags.get("--kube-apiserver", environment.get("HELM_KUBEAPISERVER")) or None,
        flags.get("--namespace", environment.get("HELM_NAMESPACE")) or None,
    )


def _ancestors() -> Iterator[list[str]]:
    """Their command lines, the nearest first. A script may stand between Helm and this process."""
    pid = os.getppid()
    while pid:
        try:
            pid, line = _described(pid)
        except (OSError, ValueError, subprocess.CalledProcessError):
            return
        yield line


def _described(pid: int) -> tuple[int, list[str]]:
    """Its parent and its command line."""
    if Path("/proc/self/stat").exists():
        stat, line = (os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()) for name in ("stat", "cmdline"))
        return int(stat.rpartition(")")[2].split()[1]), line.split("\0")[:-1]
    ps = ["ps", "-ww", "-o", "ppid=", "-o", "args=", "-p", str(pid)]
    parent, *words = subprocess.check_output(ps, text=True, stderr=subprocess.DEVNULL).split()
    return int(parent), words
