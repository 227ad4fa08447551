"""Small Debian systems, as folders, from the mirror and the proxy that this machine's apt uses."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from e2e.cache import cached
from e2e.host import CONTAINED, run

_SUITE = "bookworm"  # its Python is the Dockerfile's, 3.11
_LEFT_OUT = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/locale/*")


def debian(name: str, packages: Sequence[str]) -> Path:
    def build(root: Path) -> None:
        options = [
            "--variant=essential",
            f"--include={','.join(packages)}",
            *(f"--dpkgopt=path-exclude={pattern}" for pattern in _LEFT_OUT),
            *(f"--aptopt={setting}" for setting in _download_settings()),
        ]
        run(*CONTAINED, "mmdebstrap", *options, _SUITE, root, *_mirrors()[:1])

    return cached(name, (_SUITE, packages, _LEFT_OUT), build)


def _mirrors() -> list[str]:
    """None on a machine that is not Debian, where mmdebstrap's own default serves."""
    if not shutil.which("apt-get"):
        return []
    return run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()


def _download_settings() -> list[str]:
    if not shutil.which("apt-config"):
        return []
    return run("apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https").splitlines()
