"""The record of which fields were left to which writer, as short digests in a child's status entry.

managedFields alone cannot tell. The server tracks many lists and maps only as a whole, so whoever writes one last
seems to have written all of it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trimtab.child.model import Child
from trimtab.fields.digests import digest
from trimtab.fields.managers import ManagerEntry, content_held, entries_of, is_person
from trimtab.fields.objects import Object
from trimtab.fields.pairing import leaves
from trimtab.fields.paths import Every, Named, Path, format_path, name_of

_LENGTH = 8
_MOST_KEPT = 48
_MOST_MANAGERS = 8
_OVERRIDDEN = "\0"


def is_zero(value: Any) -> bool:
    """Whether a typed client may omit it."""
    return all(not leaf for _, leaf in leaves(value)) if isinstance(value, dict) else not value


def is_empty_struct(value: Any) -> bool:
    """Whether it is only empty maps, as a typed client writes for a struct that nobody has set."""
    return isinstance(value, dict) and all(
        leaf in (None, {}) and all(isinstance(segment, str) for segment in path)
        for path, leaf in leaves(value)
    )


@dataclass(slots=True)
class Kept:
    """A difference from the form that is left to another writer."""

    path: Path
    """In the live object."""
    manager: str
    place: Path = field(repr=False)
    """In the form. An added item with no name has `[*]` there."""
    wanted: Any = field(repr=False)
    value: Any = field(repr=False)
    is_named: bool = field(repr=False)
    """Whether managedFields names this very field as the manager's."""
    parent_missing: bool = field(default=False, repr=False)
    """Whether it was added to something that the form lacks."""

    @property
    def is_news(self) -> bool:
        """False for an empty value that a typed client has added or dropped."""
        return not (self.wanted is None and is_empty_struct(self.value)) and bool(
            self.value is not None or not is_zero(self.wanted)
        )

    def __str__(self) -> str:
        return format_path(self.path)


class Traces:
    """Reads the record."""

    def __init__(self, child: Child, others: dict[str, str]) -> None:
        self._child, self._others = child, others

    @cached_property
    def _managers(self) -> dict[str, str]:
        return {mark: manager for manager, marks in self._others.items() for mark in _split(marks)}

    @property
    def has_others(self) -> bool:
        return bool(self._others)

    def left_to(self, place: Path, wanted: Any, value: Any, naming: Collection[str]) -> str | None:
        """To whom this difference was left. `naming` are the managers that name the field."""
        if manager := self._managers.get(_of_value(self._child, place, wanted, value)):
            return manager
        if naming:
            manager = self._managers.get(_of_place(self._child, place, wanted))
            return manager if manager in naming else None
        marks = (_of_place(self._child, pattern, wanted, "any") for pattern in _patterns(place))
        return next((self._managers[mark] for mark in marks if mark in self._managers), None)

    def overrode(self, place: Path, value: Any) -> bool:
        """Whether this value stood in for one of the author's."""
        return _of_value(self._child, place, _OVERRIDDEN, value) in self._managers

    def holds_as_before(self, entry: ManagerEntry) -> bool:
        """Whether a manager holds just what it did, so that all it has added is on record."""
        return _of_entry(self._child, entry) in self._managers


def segments_of(items: Sequence[Any]) -> list[Named | int]:
    """Items go by name if each has one of its own, and else by position."""
    names = [name for item in items if (name := name_of(item)) is not None]
    return [Named(name) for name in names] if len(set(names)) == len(items) else list(range(len(items)))


def others_of(child: Child, live: Object | None, kept: Sequence[Kept]) -> dict[str, str]:
    """The record of what is left to whom. Where that is too much to list, it goes by pattern."""
    listed = kept[: _MOST_KEPT + 1]
    marks = {(each.manager, _of_kept(child, each)) for each in listed}
    marks |= {
        (each.manager, _of_value(child, each.place, _OVERRIDDEN, each.value))
        for each in listed
        if not each.is_named and each.wanted is not None and each.value is not None
    }
    if max(len(marks), len(kept)) <= _MOST_KEPT:
        entries = [each for each in entries_of(live) if not each.subresource and content_held(each)]
        own = child.own_managers(live) if live else ()
        marks |= {
            (entry.manager, _of_entry(child, entry))
            for entry in entries
            if entry.manager not in own and not is_person(entry.manager)
        }
    else:
        for level in (0, 1):
            marks = {
                (each.manager, _of_place(child, _patterns(each.place)[level], each.wanted, "any"))
                for each in kept
                if not each.is_named
            }
            if len(marks) <= _MOST_KEPT:
                break
        marks = set(sorted(marks)[:_MOST_KEPT])
    return dict(list(_by_manager(marks).items())[:_MOST_MANAGERS])


def taken_over(child: Child, kept: Sequence[Kept]) -> dict[str, str]:
    """The part of that record which goes on the object with a write, so that it outlasts a loss of status."""
    return others_of(child, None, [each for each in kept if not each.is_named and each.is_news])


def carried(child: Child, kept: Sequence[Kept]) -> dict[str, str]:
    """A record with which to read the answer to a write that had these in it. It is never stored."""
    return _by_manager(
        {(each.manager, _of_value(child, each.place, each.wanted, each.value)) for each in kept}
    )


def _by_manager(marks: set[tuple[str, str]]) -> dict[str, str]:
    grouped: dict[str, list[str]] = {}
    for manager, mark in sorted(marks):
        grouped.setdefault(manager, []).append(mark)
    return {manager: "".join(each) for manager, each in grouped.items()}


def _of_kept(child: Child, kept: Kept) -> str:
    """Without the value where that can be, so that a new value costs no write of status."""
    if kept.is_named and kept.place[-1] is not Every.ITEM:
        return _of_place(child, kept.place, kept.wanted)
    return _of_value(child, kept.place, kept.wanted, kept.value)


def _of_place(child: Child, place: Path, wanted: Any, *more: str) -> str:
    return digest([format_path(place), wanted, *more], child.digest_key if wanted else None)[:_LENGTH]


def _of_value(child: Child, place: Path, wanted: Any, value: Any) -> str:
    return digest([format_path(place), wanted, [value]], child.digest_key)[:_LENGTH]


def _of_entry(child: Child, entry: ManagerEntry) -> str:
    ignored = [format_path(path) for path in child.policy.ignored_paths]  # what they cover is not on record
    return digest([entry.manager, entry.operation, content_held(entry), ignored])[:_LENGTH]


def _patterns(place: Path) -> tuple[Path, Path]:
    """The same field in every item, and every field beside it."""
    pattern = tuple(segment if isinstance(segment, str) else Every.ITEM for segment in place)
    return pattern, (*pattern[:-1], Every.ITEM, Every.ITEM)


def _split(marks: str) -> list[str]:
    return [marks[start : start + _LENGTH] for start in range(0, len(marks), _LENGTH)]
