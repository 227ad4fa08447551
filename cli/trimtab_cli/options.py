"""The flags that commands share, spelt as kubectl spells them."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from trimtab.errors import InvalidInput

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


def namespace_option(meaning: str) -> Any:
    return typer.Option("--namespace", "-n", metavar="NAME", callback=_checked_namespace, help=meaning)


def _checked_namespace(name: str | None) -> str | None:
    """An empty one is none, as in kubectl."""
    if name and not _NAMESPACE.fullmatch(name):
        raise InvalidInput(
            f"--namespace: {name!r} is not a valid name. Use lower-case letters, digits and -."
        )
    return name or None


_FILENAMES = typer.Option(
    "--filename", "-f", metavar="PATH", help="A file, a folder, or - for standard input. Repeatable."
)
Filenames = Annotated[list[str], _FILENAMES]
OptionalFilenames = Annotated[list[str] | None, _FILENAMES]
WorkloadKinds = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND",
        help="One more kind of workload, like Game:games.example.com:spec.template. Repeatable.",
    ),
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Also read the folders inside a folder.")]
Namespace = Annotated[str | None, namespace_option("The namespace, if not the context's.")]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
Kubeconfig = Annotated[
    Path | None, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig, if not the usual one.")
]
Context = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", help="The kubeconfig's context, if not the current one."),
]
Output = Annotated[Format | None, typer.Option("--output", "-o", help="Print data for programs to read.")]
ManifestOutput = Annotated[Format, typer.Option("--output", "-o", help="The format to print.")]
TargetName = Annotated[
    str,
    typer.Argument(metavar="NAME", help="A Render, or one of its children as KIND/NAME, such as deploy/web."),
]
