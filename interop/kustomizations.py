"""Reconciling as Flux does, through the program in flux/."""

import json
import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from interop.programs import MODULE, built
from trimtab.fields.objects import Object


class Kustomization(NamedTuple):
    namespace: str
    name: str
    objects: Sequence[Object]
    stale: Sequence[Object] = ()
    """Those to prune."""
    wait: float = 0
    """The health check's time-out in seconds, if there is to be one."""


class Outcome(NamedTuple):
    actions: dict[str, str]
    """By KIND/NAME: created, configured, unchanged, deleted or skipped."""
    error: str = ""


def program() -> Path:
    return built(MODULE / "flux", "flux-ssa")


def encoded(kustomizations: Iterable[Kustomization]) -> str:
    return "\n".join(json.dumps(each._asdict()) for each in kustomizations)


def reconcile(kubeconfig: Path, lines: str, *, concurrent: int = 1) -> list[Outcome]:
    """Of the `encoded` Kustomizations, in the order in which they end."""
    printed = subprocess.check_output(
        [program(), f"-concurrent={concurrent}"],
        input=lines,
        env=os.environ | {"KUBECONFIG": str(kubeconfig)},
        text=True,
    )
    return [Outcome(**json.loads(line)) for line in printed.splitlines()]
