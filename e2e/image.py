"""Trimtab's image, made without a container engine: the Dockerfile's steps run in a chroot with no network."""

import shutil
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from e2e.cache import cached
from e2e.debian import debian
from e2e.dockerfile import Copy, Run, Stage, parse
from e2e.host import CONTAINED, copy, run
from trimtab_cli.output import Failure

_PYTHON = "3.11"
_BASES = (f"python:{_PYTHON}", f"python:{_PYTHON}-slim")
_BASE_PACKAGES = ("python-is-python3", "python3-pip", "ca-certificates", "netbase", "tzdata", "binutils")
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
_WHEELS = "/mnt"
# Takes the root, the wheels, the working directory and the script.
_IN_CHROOT = f"""
mount --bind -o ro "$2" "$1{_WHEELS}"; mount -t proc proc "$1/proc"; mount --bind /dev "$1/dev"
exec chroot "$1" env --chdir="$3" sh -c "$4"
"""


@dataclass(frozen=True)
class Image:
    name: str
    root: Path
    entrypoint: Sequence[str]
    user: str = ""


def build_image(name: str, context: Path, work: Path) -> Image:
    """From the checkout at `context`. The files are kept in `work`."""
    stages = parse((context / "deploy" / "Dockerfile").read_text())
    wheels = _wheels(context)
    sources: dict[str | None, Path] = {None: context}
    for number, stage in enumerate(stages):
        root = sources[stage.name or str(number)] = work / f"stage-{number}"
        _copy_base(stage, root)
        workdir = _within(root, stage.workdir)
        workdir.mkdir(parents=True, exist_ok=True)
        for step in stage.steps:
            match step:
                case Copy():
                    target = _within(root if step.target.startswith("/") else workdir, step.target)
                    copy_in([_within(sources[step.stage], each) for each in step.sources], target)
                case Run():
                    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": _WHEELS}
                    script = [
                        "sh",
                        "-ec",
                        _IN_CHROOT,
                        "sh",
                        str(root),
                        str(wheels),
                        stage.workdir,
                        step.script,
                    ]
                    run(*CONTAINED, "--net", *script, env=ENVIRONMENT | pip)
    return Image(name, root, stage.entrypoint, stage.user)


def copy_in(sources: Sequence[Path], target: Path) -> None:
    """As COPY does: a file goes into the folder `target`, and so does what a folder holds."""
    for source in sources:
        copy(source, target if source.is_dir() else target / source.name)


def _within(root: Path, path: str) -> Path:
    return root / path.lstrip("/")


def _copy_base(stage: Stage, root: Path) -> None:
    """Debian's own Python stands in for the official images. Like them, it comes with no bytecode."""
    if stage.base not in _BASES:
        raise Failure(f"Dockerfile: {stage.base} has no stand-in. Add one to e2e/image.py.")
    copy(debian("python", _BASE_PACKAGES), root)
    for bytecode in list(root.glob("usr/lib/python3*/**/__pycache__")):
        shutil.rmtree(bytecode)


def _wheels(context: Path) -> Path:
    """All that the build installs, fetched with this machine's pip settings."""
    project = tomllib.loads((context / "pyproject.toml").read_text())
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    constraints = context / "constraints.txt"
    download = [sys.executable, "-m", "pip", "download", f"--python-version={_PYTHON}", "--only-binary=:all:"]
    return cached(
        "wheels",
        (_PYTHON, wanted, constraints.read_text()),
        lambda folder: run(*download, f"--constraint={constraints}", f"--dest={folder}", *wanted),
    )
