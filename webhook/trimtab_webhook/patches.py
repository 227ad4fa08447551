"""JSON Patch (RFC 6902): the least that turns one value into another."""

from collections.abc import Iterator
from typing import Any

from trimtab.fields.objects import Object, same


def pointer(path: tuple[str | int, ...]) -> str:
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path)


def patch_between(before: Any, after: Any) -> list[Object]:
    """Admission shares what it leaves alone, so this visits little more than what changed."""
    return [] if before is after else list(_operations(before, after, ()))


def _operations(before: Any, after: Any, path: tuple[str | int, ...]) -> Iterator[Object]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before:
            if key not in after:
                yield {"op": "remove", "path": pointer((*path, key))}
        for key, value in after.items():
            if key not in before:
                yield {"op": "add", "path": pointer((*path, key)), "value": value}
            elif before[key] is not value:
                yield from _operations(before[key], value, (*path, key))
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_operations(before, after, path)
    elif not same(before, after):
        yield {"op": "replace", "path": pointer(path), "value": after}


def _list_operations(before: list[Any], after: list[Any], path: tuple[str | int, ...]) -> Iterator[Object]:
    # Setting the common end aside makes an insertion one operation, not one for each item that it moves.
    had, has = len(before), len(after)
    while had and has and same(before[had - 1], after[has - 1]):
        had, has = had - 1, has - 1
    for index in range(min(had, has)):
        if not same(before[index], after[index]):
            yield from _operations(before[index], after[index], (*path, index))
    for index in reversed(range(has, had)):
        yield {"op": "remove", "path": pointer((*path, index))}
    for index in range(had, has):
        yield {"op": "add", "path": pointer((*path, index)), "value": after[index]}
