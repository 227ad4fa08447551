"""Saves the operator's log and its writes, for `--keep`."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from trimtab.errors import InvalidInput
from trimtab_cli.check.edits import compact
from trimtab_cli.check.observer import WRITERS
from trimtab_cli.check.snapshot import hiding
from trimtab_cli.sandbox.audit import Request

_FIELDS = ("account", "verb", "group", "resource", "namespace", "name", "code", "message")


def prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "operator.log").touch()
    except OSError as error:
        raise InvalidInput(f"--keep: cannot write in {folder}: {error.strerror}.") from None


def save(folder: Path, log: str, requests: Iterable[Request], secrets: set[str]) -> None:
    """Such folders are uploaded by CI, so the values of known Secrets are hidden."""
    (folder / "operator.log").write_text(hiding(log, secrets), encoding="utf-8")
    with (folder / "writes.jsonl").open("w", encoding="utf-8") as file:
        for request in requests:
            if request.account in WRITERS and request.is_write and request.resource != "leases":
                entry = {"time": datetime.fromtimestamp(request.time, UTC).isoformat()}
                entry |= {name: getattr(request, name) for name in _FIELDS}
                print(compact(entry | {"message": hiding(request.message, secrets)}), file=file)
