"""Figures as Markdown, and their place in docs/performance.md."""

import math
import os
import platform
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"

_SUMMARY = ("Measure", "Trimtab", "Beside", "Target", "Holds")
_VERDICTS = {True: "yes", False: "**no**", None: "**undecided**"}


class Row(NamedTuple):
    """A line of the summary."""

    measure: str
    trimtab: str
    beside: str
    target: str
    holds: bool | None
    """None if its rounds disagree."""

    def line(self, mark: str = "") -> str:
        return _line([*self[:4], _VERDICTS[self.holds] + mark])


class Result(NamedTuple):
    rows: Sequence[Row]
    details: Sequence[str]
    """Paragraphs and tables."""


def verdict(rounds: Iterable[bool]) -> bool | None:
    """Whether a target holds, if all rounds agree."""
    first, *others = set(rounds)
    return None if others else first


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join([_line(heading), "|---" * len(heading) + "|", *map(_line, rows)])


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always a value that was seen."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def spread(samples: Sequence[float], style: str) -> str:
    """The median, and the range if there are several."""
    median = format(statistics.median(samples), style)
    return f"{median} ({min(samples):{style}} to {max(samples):{style}})" if len(samples) > 1 else median


def listed(values: Sequence[float], style: str) -> str:
    return ", ".join(format(value, style) for value in values)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def machine() -> str:
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores ({named[1] if named else platform.machine()}), "
        f"{gibibytes:.0f} GiB, Python {platform.python_version()}"
    )


def with_result(page: str, name: str, result: Result, order: Sequence[str]) -> str:
    """The page with one measurement's rows and section replaced. All else on it is written by hand.

    A comment in each row of the summary names its measurement. A row of none in `order` is dropped.
    """
    summary = _place(page, re.escape(table(_SUMMARY, [])) + r"(\n\|[^\n]*)*", "the summary's heading")
    rows = {it: [row for row in summary[0].splitlines() if f"<!-- {it} -->" in row] for it in order}
    rows[name] = [row.line(f" <!-- {name} -->") for row in result.rows]
    page = _replaced(summary, "\n".join([table(_SUMMARY, []), *(row for it in order for row in rows[it])]))

    opening, closing = f"<!-- measured: {name} -->", "<!-- end -->"
    section = _place(page, f"{opening}.*?{closing}", f"{opening} and {closing}")
    return _replaced(section, "\n\n".join([opening, *result.details, closing]))


def _place(page: str, pattern: str, what: str) -> re.Match[str]:
    if found := re.search(pattern, page, re.DOTALL):
        return found
    raise LookupError(f"{PAGE.name} lacks {what}. Add that where the figures belong.")


def _replaced(found: re.Match[str], text: str) -> str:
    return found.string[: found.start()] + text + found.string[found.end() :]


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
