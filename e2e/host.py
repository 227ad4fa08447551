"""What the guest needs of this machine, and how commands are run on it."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from trimtab_cli.output import Failure

# Each file, with the Debian package that holds it.
_NEEDED = {
    "qemu-system-x86_64": "qemu-system-x86",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "ip": "iproute2",
    "unshare": "util-linux",
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
}
_LINES_IN_ERRORS = 30
_OTHERWISE = "Or name a cluster: make e2e CONTEXT=kind-kind IMAGE=trimtab:0.1.0"

# Before a command: its mounts are its own, and all that it starts ends with it.
CONTAINED = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")


def require_tools() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise Failure(f"The guest is built on x86-64 Linux. Use such a machine. {_OTHERWISE}")
    if os.geteuid() or not Path("/dev/net/tun").exists():
        raise Failure(f"The guest needs root and /dev/net/tun. Run this with sudo. {_OTHERWISE}")
    if missing := [
        name for file, name in _NEEDED.items() if not (shutil.which(file) or Path(file).is_file())
    ]:
        install = f"apt-get install --no-install-recommends {' '.join(missing)}"
        raise Failure(f"The guest needs more tools. Run `{install}`. {_OTHERWISE}")


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    """What the command prints. It is shown only if the command fails."""
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        end = "\n".join((done.stdout + done.stderr).splitlines()[-_LINES_IN_ERRORS:])
        raise Failure(f"`{' '.join(map(str, command))}` exited with status {done.returncode}:\n{end}")
    return done.stdout


def copy(source: Path, target: Path, *, link: bool = False) -> None:
    """Copy a tree with its owners and devices. With `link`, the files are shared and must not be changed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--no-target-directory", *(["--link"] if link else []), source, target)
