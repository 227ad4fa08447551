"""One field that differs, as the lines of a diff."""

import difflib
import json
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

_MOST_LINES = 40
_LONGEST_LINE = 300
_MOST_COMPARED = 500  # lines; difflib's time grows faster than their square


@dataclass(frozen=True, slots=True)
class Difference:
    """The values are shown as they are, so hide a Secret's first. None stands for absent."""

    path: str
    expected: Any = field(default=None, repr=False)
    found: Any = field(default=None, repr=False)
    writer: str = ""
    """The field manager that holds it."""
    time: str = ""
    """Of that manager's latest write to the object."""

    @property
    def attribution(self) -> str:
        return " ".join(filter(None, (self.writer and f"by {self.writer}", self.time and f"at {self.time}")))

    def lines(self) -> list[str]:
        """Each starts with `-` for what was expected, `+` for what was found, or a space."""
        expected, found = self.expected, self.found
        if isinstance(expected, str) and isinstance(found, str) and "\n" in expected + found:
            lines = _changed_lines(expected.split("\n"), found.split("\n"))
        elif None in (expected, found) and isinstance(text := expected or found, str) and "\n" in text:
            lines = [f"{'-' if found is None else '+'} {line}" for line in text.splitlines()]
        elif isinstance(expected, list) and isinstance(found, list) and len(expected + found) > 2:
            lines = _changed_lines(list(map(_spelt, expected)), list(map(_spelt, found)))
        else:
            sides = (("-", expected), ("+", found))
            lines = [f"{sign} {_spelt(value)}" for sign, value in sides if value is not None]
        shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in lines]
        if len(shown) > _MOST_LINES:
            shown[_MOST_LINES:] = [f"  and {len(shown) - _MOST_LINES} more lines, which -o json has"]
        return shown


def _spelt(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _changed_lines(old: list[str], new: list[str]) -> list[str]:
    start = max(_alike(old, new) - 1, 0)
    end = max(_alike(old[start:][::-1], new[start:][::-1]) - 1, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) + len(new) > _MOST_COMPARED:
        in_old, in_new = set(old), set(new)
        gone = [f"- {line}" for line in old if line not in in_new]
        added = [f"+ {line}" for line in new if line not in in_old]
        return gone + added or ["  the same lines, in another order or number"]
    hunks = islice(difflib.unified_diff(old, new, n=1, lineterm=""), 3, None)
    return ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in hunks]


def _alike(old: list[str], new: list[str]) -> int:
    """How many lines at the start are the same."""
    differing = (at for at, (first, second) in enumerate(zip(old, new, strict=False)) if first != second)
    return next(differing, min(len(old), len(new)))
