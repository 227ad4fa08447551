"""Field paths, as drift reports print them and `trimtab.dev/ignore` takes them.

spec.template.spec.containers[name=app].env[name=MODE].value
metadata.annotations["example.com/owner"]
spec.ports[0].port
spec.template.spec.containers[*].resources
status.conditions[type=Ready].status
"""

import json
import re
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

from trimtab.errors import InvalidInput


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


def graft(target: Any, source: Any, path: Path) -> Any:
    """`target` with the value at `path` as `source` has it, or lacks it. Neither argument is changed."""
    if not path:
        return source
    head, rest = path[0], path[1:]
    shape = dict if isinstance(head, str) else list
    if target is not None and not isinstance(target, shape):
        return target
    donor = source if isinstance(source, shape) else None
    grafted: Any
    if isinstance(head, str):
        grafted = _graft_field(target or {}, donor or {}, head, rest)
    else:
        grafted = _graft_items(target or [], donor or [], head, rest)
    if grafted:
        return grafted
    # What the graft emptied goes if the source has none; what was empty or absent all along stays so.
    return (None if donor is None else grafted) if target else target


def _graft_field(target: Any, source: Any, field: str, rest: Path) -> dict[str, Any]:
    grafted = {**target, field: graft(target.get(field), source.get(field), rest)}
    if grafted[field] is None:
        del grafted[field]
    return grafted


def _graft_items(target: Any, source: Any, which: int | Named | Every, rest: Path) -> list[Any]:
    items = list(target)
    if which is Every.ITEM:
        if not rest:
            return list(source)
        for index, item in enumerate(target):
            name = name_of(item)
            theirs = _position(source, index if name is None else Named(name))
            if theirs is not None:
                items[index] = graft(item, source[theirs], rest)
        return items
    ours, theirs = _position(target, which), _position(source, which)
    if ours is not None and theirs is not None:
        items[ours] = graft(target[ours], source[theirs], rest)
    elif ours is not None and not rest:
        del items[ours]
    elif theirs is not None and not rest:
        items.insert(theirs, source[theirs])
    return items


def _position(items: list[Any], which: int | Named) -> int | None:
    if isinstance(which, int):
        return which if which < len(items) else None
    return next((index for index, item in enumerate(items) if which.selects(item)), None)
