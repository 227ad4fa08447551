"""The file of accepted findings: a YAML list, in which each entry describes findings that are known and wanted.

    - {type: drift, object: Deployment/web, field: spec.replicas, reason: scaled by hand at night}

Each command names its own keys. The first is required, and a key that an entry leaves out matches anything.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from trimtab.errors import InvalidInput

_REASON = "reason"  # for the file's readers
_FIELD = "field"


@dataclass(frozen=True)
class Accepted:
    entries: Sequence[Mapping[str, str]] = ()

    @classmethod
    def read(cls, path: Path, keys: Sequence[str], choices: Collection[str]) -> "Accepted":
        """Every entry needs `keys[0]`, with one of `choices` as its value."""
        try:
            entries = yaml.safe_load(path.read_bytes()) or []
        except OSError as error:
            raise InvalidInput(f"{path}: {error.strerror}.") from None
        except yaml.YAMLError as error:
            raise InvalidInput(f"{path} is not YAML: {' '.join(str(error).split())}") from None
        if not isinstance(entries, list):
            example = f"- {{{keys[0]}: {next(iter(choices))}, field: spec.x}}"
            raise InvalidInput(f"{path} must hold a list, with entries like `{example}`.")
        for number, entry in enumerate(entries, start=1):
            _check(entry, keys, choices, f"{path}: entry {number}")
        return cls(entries)

    def covers(self, **finding: str) -> bool:
        """Whether an entry matches a finding, given by its value for each key."""
        return any(
            all(_matches(key, wanted, finding.get(key, "")) for key, wanted in entry.items())
            for entry in self.entries
        )


def write_accepted(path: Path, entries: Iterable[Mapping[str, str]]) -> None:
    """Writes a file that `Accepted.read` reads back. Empty values and repeated entries are left out."""
    distinct = {tuple((key, str(value)) for key, value in each.items() if value): None for each in entries}
    try:
        path.write_bytes(yaml.safe_dump(list(map(dict, distinct)), sort_keys=False, encoding="utf-8"))
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}.") from None


def is_within(path: str, outer: str) -> bool:
    """Whether a field is `outer` or lies inside it. `[*]` may be left out of either."""
    path, outer = path.replace("[*]", ""), outer.replace("[*]", "")
    return not outer or path == outer or path.startswith((f"{outer}.", f"{outer}["))


def _matches(key: str, wanted: str, found: str) -> bool:
    return key == _REASON or (is_within(found, wanted) if key == _FIELD else wanted in ("", found))


def _check(entry: object, keys: Sequence[str], choices: Collection[str], place: str) -> None:
    if not isinstance(entry, dict) or entry.get(keys[0]) not in list(choices):
        raise InvalidInput(f"{place} needs a `{keys[0]}`: one of {', '.join(choices)}.")
    for key, value in entry.items():
        if key not in (*keys, _REASON):
            raise InvalidInput(f"{place} has `{key}`. An entry takes {', '.join(keys)} and {_REASON}.")
        if not isinstance(value, str):
            raise InvalidInput(f"{place}: `{key}` must be text.")
