"""What a process has used, as Linux counts it."""

import os
import resource
from pathlib import Path
from typing import NamedTuple

from trimtab_cli.sandbox.processes import Process


class Memory(NamedTuple):
    """In MiB."""

    resident: float
    peak: float
    files: float
    """The part of `resident` that is the interpreter and shared libraries."""


def cpu_seconds(process: Process) -> float:
    """User and system time of all its threads."""
    fields = _read(process, "stat").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_of_ended_processes() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def memory(process: Process) -> Memory:
    status = dict(line.split(":", 1) for line in _read(process, "status").splitlines())
    return Memory(*(int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM", "RssFile")))


def _read(process: Process, name: str) -> str:
    process.check()
    return Path(f"/proc/{process.pid}/{name}").read_text()
