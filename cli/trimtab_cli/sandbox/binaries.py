"""Where etcd, Kubernetes and their tools come from: a folder that the user names, or conda-forge."""

import asyncio
import fcntl
import os
import re
from collections.abc import Sequence
from pathlib import Path

from trimtab_cli.sandbox.errors import SandboxError

OLDEST_VERSION = "1.30.3"
DEFAULT_VERSION = "1.34.3"  # the newest that conda-forge has
FOLDER_VARIABLE = "TRIMTAB_K8S_BIN"
VERSION_VARIABLE = "TRIMTAB_K8S_VERSION"

_REQUIRED = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")


def chosen_version(asked: str | None = None, earlier: str | None = None) -> str | None:
    """The flag's, the variable's, the one that a cluster last ran, or the default. None for the user's folder."""
    source = "--kubernetes-version"
    if asked is None:
        if os.environ.get(FOLDER_VARIABLE):
            return None
        source, asked = VERSION_VARIABLE, os.environ.get(VERSION_VARIABLE) or earlier or DEFAULT_VERSION
    if not re.fullmatch(r"v?\d{1,4}\.\d{1,4}(\.\d{1,4})?", asked, re.ASCII):
        raise SandboxError(f"{source}: {asked!r} is no version. Write it like {DEFAULT_VERSION}.")
    if _minor(asked) < _minor(OLDEST_VERSION):
        raise SandboxError(f"{source}: Trimtab does not run on {asked}. Choose {OLDEST_VERSION} or newer.")
    if earlier and _minor(asked) < _minor(earlier):
        raise SandboxError(
            f"{source}: this sandbox has run {earlier}, and cannot go back to {asked}. Name another --dir."
        )
    return asked.removeprefix("v")


def kubernetes_binaries(version: str | None = None) -> Path:
    """The folder that holds etcd, kube-apiserver, kube-controller-manager and kubectl."""
    if (version := chosen_version(version)) is None:
        folder = Path(os.environ[FOLDER_VARIABLE]).absolute()
        if missing := [name for name in _REQUIRED if not os.access(folder / name, os.X_OK)]:
            raise SandboxError(
                f"{FOLDER_VARIABLE}: {folder} lacks {', '.join(missing)}. "
                "Put them there, or unset the variable to have them installed."
            )
        return folder
    packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd>=3.4.16"]
    return installed(f"kubernetes-{version}", packages)


def _minor(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def installed(name: str, packages: Sequence[str]) -> Path:
    """The `bin` folder of some conda-forge packages, which are installed into the user's cache once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "trimtab"
    prefix = cache / name
    complete = prefix / ".complete"  # an interrupted install leaves the folder, but not this
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                asyncio.run(_install(packages, prefix, cache))
                complete.touch()
    return prefix / "bin"


async def _install(packages: Sequence[str], prefix: Path, cache: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise SandboxError(
            "The sandbox needs Trimtab's `sandbox` extra to fetch Kubernetes. In a checkout, run "
            "`pip install '.[sandbox]'`; anywhere else, `pip install py-rattler`. "
            f"Or set {FOLDER_VARIABLE} to a folder with {', '.join(_REQUIRED)}."
        ) from None
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=cache / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(
            f"Cannot install {', '.join(packages)} from conda-forge: {str(error).strip()}\n"
            f"Check the network and the version (--kubernetes-version or {VERSION_VARIABLE}; {OLDEST_VERSION} and "
            f"{DEFAULT_VERSION} are known to exist), or set {FOLDER_VARIABLE} to a folder of binaries."
        ) from error
