"""Child processes that cannot outlive their parent.

A parent that is killed cleans nothing up. So every child joins the process group of a small watchdog, which
waits for its pipe from the parent to close and then kills the group. A group of their own also keeps Ctrl-C
from the children, so the parent can stop them in order.
"""

import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from trimtab_cli.sandbox.errors import SandboxError

_WATCHDOG = "trap '' HUP INT TERM; read -r _; kill -s KILL 0"
_START_SECONDS = 180
_STOP_SECONDS = 30
_LOG_LINES_IN_ERRORS = 15


class Process:
    """One program, which can be started, stopped and started again. Its output is appended to `log_file`."""

    def __init__(self, name: str, command: Sequence[str], log_file: Path, cwd: Path, group: int) -> None:
        self.name = name
        self.command = list(command)
        self.log_file = log_file
        self.environment: Mapping[str, str] | None = None  # this process's own, unless it is set
        self._cwd = cwd
        self._group = group
        self._child: subprocess.Popen[bytes] | None = None
        log_file.touch()

    @property
    def pid(self) -> int | None:
        """None unless it runs."""
        return self._child.pid if self._child and self.exit_code is None else None

    @property
    def exit_code(self) -> int | None:
        """None until it has ended."""
        return self._child.poll() if self._child else None

    def start(self) -> None:
        if self.pid:
            raise SandboxError(f"{self.name} is already running.")
        with self.log_file.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._cwd,
                env=self.environment,
                process_group=self._group,
            )

    def send(self, number: signal.Signals) -> None:
        if self._child:
            self._child.send_signal(number)

    def stop(self) -> None:
        """Ask it to end, and insist if it does not."""
        if self._child:
            self._child.terminate()
            try:
                self._child.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def check(self) -> None:
        """Raise if it has ended."""
        if self.exit_code is not None:
            raise self._failure(f"exited with status {self.exit_code}")

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {_START_SECONDS} s")
            time.sleep(0.1)

    def log_tail(self) -> str:
        return "\n".join(self.log().splitlines()[-_LOG_LINES_IN_ERRORS:])

    def _failure(self, what: str) -> SandboxError:
        return SandboxError(f"{self.name} {what}. The end of {self.log_file}:\n{self.log_tail()}")


class ProcessGroup:
    def __init__(self, logs: Path, cwd: Path) -> None:
        self._logs = logs
        self._cwd = cwd
        self._processes: list[Process] = []
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, process_group=0
        )

    def __iter__(self) -> Iterator[Process]:
        return iter(self._processes)

    def add(self, name: str, command: Sequence[str]) -> Process:
        """A process that is not started yet."""
        process = Process(name, command, self._logs / f"{name}.log", self._cwd, self._watchdog.pid)
        self._processes.append(process)
        return process

    def start(self, name: str, command: Sequence[str]) -> Process:
        process = self.add(name, command)
        process.start()
        return process

    def close(self) -> None:
        """Stop every process, each before those that it depends on."""
        try:
            for process in reversed(self._processes):
                process.stop()
        finally:
            self._watchdog.communicate()
