"""The `trimtab` command, also installed as `kubectl-trimtab`.

As with `diff`, exit code 0 means yes, 1 means no (it differs, it is not ready), and 2 means an error.
"""

import sys
import traceback
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer
from typer.completion import completion_init  # type: ignore[attr-defined]

from trimtab.errors import InvalidInput
from trimtab_cli.index import COMMANDS, examples_for_help
from trimtab_cli.output import Failure, note

_GLOBAL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"trimtab {version('trimtab')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keep Kubernetes objects as they were rendered, and see what differs and why."""


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        epilog="trimtab COMMAND --help shows a command's flags and examples.",
        add_completion=False,
        pretty_exceptions_enable=False,  # they would print local variables, Secrets among them
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        function = getattr(import_module(f"trimtab_cli.commands.{name}"), name)
        app.command(name, rich_help_panel=COMMANDS[name], epilog=examples_for_help(name))(function)
    return app


def _command_first(arguments: list[str]) -> list[str]:
    """kubectl takes its global flags before the command too: `-n shop status` is `status -n shop`."""
    start = 0
    while start < len(arguments) and arguments[start].startswith(_GLOBAL_FLAGS):
        start += 2 if arguments[start] in _GLOBAL_FLAGS else 1  # `-nshop` and `--context=a` hold their values
    return [*arguments[start : start + 1], *arguments[:start], *arguments[start + 1 :]]


def main() -> None:
    arguments = _command_first(sys.argv[1:])
    # Only the command that runs is loaded: the webhook should not hold the sandbox in memory for months.
    named = [name for name in arguments[:1] if name in COMMANDS]
    completion_init()
    try:
        build_app(named or COMMANDS)(arguments)
    except (InvalidInput, Failure) as error:
        for line in f"error: {error}".split("\n"):
            note(line)
        sys.exit(2)
    except Exception:
        traceback.print_exc()  # a bug. Python's own exit code for it, 1, would read as "it differs"
        sys.exit(2)
