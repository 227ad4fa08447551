"""Reads the few instructions that deploy/Dockerfile uses, and refuses any other."""

import json
from dataclasses import dataclass, field

from trimtab_cli.output import Failure


@dataclass(frozen=True)
class Copy:
    sources: list[str]
    target: str
    stage: str | None
    """None for the build context."""


@dataclass(frozen=True)
class Run:
    script: str


@dataclass
class Stage:
    base: str
    name: str | None
    steps: list[Copy | Run] = field(default_factory=list)
    workdir: str = "/"
    user: str = ""
    entrypoint: list[str] = field(default_factory=list)


def parse(text: str) -> list[Stage]:
    stages: list[Stage] = []
    code = "\n".join(line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#"))
    for line in code.replace("\\\n", "").splitlines():
        match line.split():
            case ["FROM", base]:
                stages.append(Stage(base, None))
            case ["FROM", base, "AS", name]:
                stages.append(Stage(base, name))
            case ["WORKDIR", folder] if not stages[-1].steps:
                stages[-1].workdir = folder
            case ["COPY", flag, *sources, target] if flag.startswith("--from="):
                stages[-1].steps.append(Copy(sources, target, flag.removeprefix("--from=")))
            case ["COPY", *sources, target] if "--" not in line:
                stages[-1].steps.append(Copy(sources, target, None))
            case ["RUN", first, *_] if not first.startswith(("--", "[")) and not stages[-1].user:
                stages[-1].steps.append(Run(line.removeprefix("RUN ")))
            case ["USER", user]:
                stages[-1].user = user
            case ["ENTRYPOINT", *_]:
                stages[-1].entrypoint = json.loads(line.removeprefix("ENTRYPOINT "))
            case _:
                raise Failure(
                    f"Dockerfile: `{line}` cannot be carried out here. Add it to e2e/dockerfile.py."
                )
    return stages
