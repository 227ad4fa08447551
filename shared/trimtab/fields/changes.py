"""The field-level difference between two JSON values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from trimtab.fields.objects import Object, same
from trimtab.fields.paths import MAX_SEGMENTS, Named, Path, format_path, name_of


@dataclass(frozen=True, slots=True)
class Change:
    """One field that differs. None stands for absent. The values may be secret: `str` and `repr` omit them."""

    path: Path
    before: Any = field(repr=False)
    after: Any = field(repr=False)

    def __str__(self) -> str:
        return format_path(self.path)


def diff(before: Object, after: Object) -> list[Change]:
    """Every field in which two normalized objects differ. Null equals absent, and the order of a list counts."""
    return list(_compare(before, after, ()))


def without(changes: Iterable[Change], others: Iterable[Change]) -> list[Change]:
    """Those of `changes` that are not among `others`, values and all."""
    by_path = {other.path: other for other in others}
    return [
        change
        for change in changes
        if (other := by_path.get(change.path)) is None
        or not (_same(change.before, other.before) and _same(change.after, other.after))
    ]


def name_fields(changes: Sequence[object], most: int = 3) -> str:
    """The first few changed fields, for a message."""
    named = ", ".join(map(str, changes[:most]))
    return named if len(changes) <= most else f"{named} and {len(changes) - most} more"


def _compare(before: Any, after: Any, path: Path) -> Iterator[Change]:
    if _same(before, after):
        return
    if len(path) == MAX_SEGMENTS:
        yield Change(path, before, after)
    elif _both(dict, before, after):
        before, after = before or {}, after or {}
        for key in {**before, **after}:
            yield from _compare(before.get(key), after.get(key), (*path, key))
    elif _both(list, before, after):
        yield from _compare_lists(before, after, path)
    else:
        yield Change(path, before, after)


def _same(before: Any, after: Any) -> bool:
    """To Python, true equals 1. To the API server, 1.0 does: a list or map that holds one gets a closer look."""
    if isinstance(before, dict | list):
        return same(before, after)
    return bool(before == after) and isinstance(before, bool) == isinstance(after, bool)


def _both(shape: type, before: Any, after: Any) -> bool:
    """Whether to compare member by member. An empty one against none has no member to name."""
    if before is None or after is None:
        present = after if before is None else before
        return isinstance(present, shape) and bool(present)
    return isinstance(before, shape) and isinstance(after, shape)


def _compare_lists(before: list[Any] | None, after: list[Any] | None, path: Path) -> Iterator[Change]:
    old, new = _by_name(before or []), _by_name(after or [])
    if old is not None and new is not None:
        if [name for name in old if name in new] != [name for name in new if name in old]:
            yield Change(path, before, after)
            return
        for name in {**old, **new}:
            if name in old and name in new:
                yield from _compare(old[name], new[name], (*path, Named(name)))
            else:
                yield Change((*path, Named(name)), old.get(name), new.get(name))
    elif before and after and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _compare(*pair, (*path, index))
    else:
        yield Change(path, before, after)


def _by_name(items: list[Any]) -> dict[str, Any] | None:
    """The items by name, if each has a name of its own."""
    named = {name: item for item in items if (name := name_of(item)) is not None}
    return named if len(named) == len(items) else None
