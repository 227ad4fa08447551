"""Field paths, as drift reports print them and `trimtab.dev/ignore` takes them.

spec.template.spec.containers[name=app].env[name=MODE].value
metadata.annotations["example.com/owner"]
spec.ports[0].port
spec.template.spec.containers[*].resources
status.conditions[type=Ready].status
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, clone


@dataclass(frozen=True, slots=True)
class Named:
    """The item of a list that has this `name`, or this value in another field, as a condition has in `type`."""

    name: str
    field: str = "name"

    def selects(self, item: Any) -> bool:
        return isinstance(item, dict) and item.get(self.field) == self.name


class Every(Enum):
    """Each item of a list."""

    ITEM = "*"


Segment: TypeAlias = str | int | Named | Every
Path: TypeAlias = tuple[Segment, ...]

MAX_SEGMENTS = 100

_WORD = r"[A-Za-z0-9_$-]+"
_NAME = r"[A-Za-z0-9_.:/-]+"
_QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_SEGMENT = re.compile(
    rf"(?:^|(?<=.)\.)(?P<field>{_WORD})|\[(?P<key>{_QUOTED})\]|\[(?P<index>[0-9]{{1,9}})\]"
    rf"|\[(?P<by>{_WORD})=(?P<name>{_NAME}|{_QUOTED})\]|\[\*\]"
)


def format_path(path: Path) -> str:
    """The path as text of plain ASCII, which `parse_path` reads back."""
    return "".join(map(_format_segment, path)).removeprefix(".")


def _format_segment(segment: Segment) -> str:
    if isinstance(segment, str):
        return f".{segment}" if re.fullmatch(_WORD, segment) else f"[{json.dumps(segment)}]"
    if isinstance(segment, Named):
        name = segment.name if re.fullmatch(_NAME, segment.name) else json.dumps(segment.name)
        return f"[{segment.field}={name}]"
    return "[*]" if segment is Every.ITEM else f"[{segment}]"


def parse_path(text: str) -> Path:
    segments: list[Segment] = []
    position = 0
    while position < len(text) or not segments:
        match = _SEGMENT.match(text, position)
        if match is None or len(segments) == MAX_SEGMENTS:
            raise InvalidInput(
                f"{text[:200]!r} is not a field path (at character {position + 1}). Write it as drift reports "
                'do, such as spec.template.spec.containers[name=app].image or data["app.conf"].'
            )
        segments.append(_parse_segment(match))
        position = match.end()
    return tuple(segments)


def _parse_segment(match: re.Match[str]) -> Segment:
    if match["field"]:
        return match["field"]
    if match["key"]:
        return str(json.loads(match["key"]))
    if match["index"]:
        return int(match["index"])
    if name := match["name"]:
        return Named(json.loads(name) if name.startswith('"') else name, match["by"])
    return Every.ITEM


def overlaps(first: Path, second: Path) -> bool:
    """Whether one path lies on the way to the other."""
    return all(a == b for a, b in zip(first, second, strict=False))


def name_of(item: Any) -> str | None:
    name = item.get("name") if isinstance(item, dict) else None
    return name if isinstance(name, str) else None


def positions_by_name(items: list[Any]) -> dict[str, int]:
    """Where the first item of each name is."""
    positions: dict[str, int] = {}
    for position, item in enumerate(items):
        if (name := name_of(item)) is not None:
            positions.setdefault(name, position)
    return positions


def value_at(value: Any, *path: Segment) -> Any:
    """The value at a path, or None."""
    for segment in path:
        if isinstance(segment, str):
            value = value.get(segment) if isinstance(value, dict) else None
        elif not isinstance(value, list) or segment is Every.ITEM:
            return None
        elif isinstance(segment, Named):
            value = next(filter(segment.selects, value), None)
        else:
            value = value[segment] if segment < len(value) else None
    return value


def with_value(obj: Object, fields: Sequence[str], value: Any) -> Object:
    """A copy of the maps on the way to nested fields, with this value there."""
    first, *rest = fields
    return {**obj, first: with_value(obj.get(first) or {}, rest, value) if rest else value}


def without_fields(obj: dict[str, Any], paths: Iterable[Path]) -> dict[str, Any]:
    """A copy that lacks the fields at these paths."""
    obj = clone(obj)
    for *holder, last in paths:
        if isinstance(fields := value_at(obj, *holder), dict):
            fields.pop(last, None)
    return obj


@dataclass(frozen=True)
class PathSet:
    """Many paths, to be followed down a value all at once. It is false if there is none."""

    paths: Sequence[Path] = ()

    def __bool__(self) -> bool:
        return bool(self.paths)

    @cached_property
    def is_whole(self) -> bool:
        """Whether a path ends here."""
        return () in self.paths or (Every.ITEM,) in self.paths

    @cached_property
    def members(self) -> dict[Segment, "PathSet"]:
        grouped: dict[Segment, list[Path]] = {}
        for path in filter(None, self.paths):
            grouped.setdefault(path[0], []).append(path[1:])
        return {segment: PathSet(paths) for segment, paths in grouped.items()}

    def field(self, name: str) -> "PathSet":
        return self.members.get(name, _NO_PATHS)

    def item(self, position: int, item: Any) -> "PathSet":
        if not self:
            return self
        fields = item.items() if isinstance(item, dict) else ()
        selectors = (
            Every.ITEM,
            position,
            *(Named(value, key) for key, value in fields if isinstance(value, str)),
        )
        found = [self.members[each] for each in selectors if each in self.members]
        return found[0] if len(found) == 1 else PathSet([path for each in found for path in each.paths])

    def blanked(self, value: Any) -> Any:
        """The value without what these paths lead to. An item that goes whole keeps its name."""
        if not self or not isinstance(value, dict | list):
            return None if self.is_whole else value
        if isinstance(value, list):
            return (
                [] if self.is_whole else [self.item(at, item).blanked(item) for at, item in enumerate(value)]
            )
        if self.is_whole:
            return {"name": name_of(value)}
        return {key: self.field(key).blanked(it) for key, it in value.items() if not self.field(key).is_whole}


_NO_PATHS = PathSet()


def graft(target: Any, source: Any, *paths: Path) -> Any:
    """`target` with the values at these paths as `source` has them, or lacks them. Neither is changed.

    The paths are those of a `diff`: an item is given by its name or its position.
    """
    return _graft(target, source, PathSet(paths)) if paths else target


def _graft(target: Any, source: Any, paths: PathSet) -> Any:
    if paths.is_whole:
        return source
    shape = dict if isinstance(next(iter(paths.members)), str) else list
    if target is not None and not isinstance(target, shape):
        return target
    donor = source if isinstance(source, shape) else None
    grafted: Any
    if shape is dict:
        grafted = _graft_fields(target or {}, donor, paths)
    else:
        grafted = _graft_items(target or [], donor or [], paths)
    if grafted:
        return grafted
    # What the graft emptied goes if the source has none; what was empty or absent all along stays so.
    return (None if donor is None else grafted) if target else target


def _graft_fields(target: Any, source: Any, paths: PathSet) -> dict[str, Any]:
    grafted = dict(target)
    for field, rest in paths.members.items():
        grafted[field] = _graft(target.get(field), value_at(source, field), rest)
        if grafted[field] is None:
            del grafted[field]
    return grafted


def _graft_items(target: Any, source: Any, paths: PathSet) -> list[Any]:
    def positions(items: list[Any]) -> dict[Segment, int]:
        named = {Named(name): position for name, position in positions_by_name(items).items()}
        return {**named, **{position: position for position in range(len(items))}}  # type: ignore[dict-item]

    in_target, in_source = positions(target), positions(source)
    items, added = dict(enumerate(target)), {}
    for which, rest in paths.members.items():
        ours, theirs = in_target.get(which), in_source.get(which)
        if ours is not None and theirs is not None:
            items[ours] = _graft(target[ours], source[theirs], rest)
        elif ours is not None and rest.is_whole:
            items.pop(ours, None)
        elif theirs is not None and rest.is_whole:
            added[theirs] = source[theirs]
    grafted: list[Any] = []
    remaining = iter(items.values())
    for position in sorted(added):
        grafted += [*islice(remaining, max(position - len(grafted), 0)), added[position]]
    return [*grafted, *remaining]
