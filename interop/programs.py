"""Building the Go programs. All but argocd/ share one module, and its versions with examples/go-operator."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from trimtab_cli.sandbox.binaries import installed

MODULE = Path(__file__).resolve().parent
_FALLBACK = "1.26.3"


@cache
def built(source: Path, name: str, module: Path = MODULE) -> Path:
    """The program of a package or of a single file. The first build of client-go takes some minutes."""
    binary = MODULE.parent / "build" / name
    _go("build", "-trimpath", "-o", str(binary), str(source), module=module)
    return binary


def go_version() -> str:
    return _go("env", "GOVERSION").strip().removeprefix("go")


def version_of(library: str) -> str:
    (version,) = re.findall(rf"/{re.escape(library)} v(\S+)", (MODULE / "go.mod").read_text())
    return str(version)


def _go(*arguments: str, module: Path = MODULE) -> str:
    """The machine's own Go, or else conda-forge's."""
    go, environment = shutil.which("go"), dict(os.environ)
    if go is None:
        go = str(installed(f"go-{_FALLBACK}", [f"go-nocgo={_FALLBACK}"]) / "go")
        environment["CGO_ENABLED"] = "0"
    return subprocess.check_output([go, *arguments], cwd=module, env=environment, text=True)
