"""Plain output: results on stdout, everything else on stderr."""

import sys
from collections.abc import Sequence

from trimtab.fields.objects import Object
from trimtab.manifests import to_json, to_yaml
from trimtab_cli.options import Format


class Failure(Exception):
    """A command cannot go on. `main` prints the message, with no traceback, and exits with 2."""


def printable(text: str) -> str:
    """Text from a file or a cluster, with whatever a terminal would act on spelt out, line breaks too."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def say(line: str) -> None:
    print(printable(line), flush=True)


def note(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def emit(value: Object, output: Format) -> None:
    """One object, for `-o`."""
    _write(to_json(value) if output is Format.JSON else to_yaml([value]))


def emit_manifests(manifests: Sequence[Object], output: Format) -> None:
    """YAML documents, or one JSON `List`."""
    if output is Format.JSON:
        emit({"apiVersion": "v1", "kind": "List", "items": manifests}, output)
    else:
        _write(to_yaml(manifests))


def _write(text: str) -> None:
    # Manifests are UTF-8 whatever the locale says.
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
