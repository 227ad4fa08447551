"""The check's file of accepted findings."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import yaml

from trimtab_cli.check.findings import Finding, Probe
from trimtab_cli.report.accepted import Accepted, write_accepted


def read_accepted(*paths: Path) -> Accepted:
    files = (Accepted.read(path, ("probe", "object", "field"), list(Probe)) for path in paths)
    return Accepted([entry for file in files for entry in file.entries])


def add_accepted(path: Path, findings: Iterable[Finding]) -> int:
    """Adds an entry for each finding that the file does not accept yet, and returns how many there were."""
    known = read_accepted(path)
    keys = (each.keys for first in findings for each in (first, *first.also))
    new = list({str(each): each for each in keys if not known.covers(**each)}.values())
    if new:
        entries = [{key: value for key, value in each.items() if value} for each in new]
        # Appending keeps the comments. It works unless the list is indented or in brackets.
        with suppress(yaml.YAMLError):
            text = path.read_bytes().rstrip() + b"\n" + yaml.safe_dump(entries, sort_keys=False).encode()
            if yaml.safe_load(text) == [*known.entries, *entries]:
                path.write_bytes(text.lstrip())
                return len(new)
        write_accepted(path, [*known.entries, *entries])
    return len(new)
