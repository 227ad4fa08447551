"""JSON Patch (RFC 6902): the least that turns one value into another."""

from typing import Any

from trimtab.fields.objects import Object, same


def pointer(path: tuple[str | int, ...]) -> str:
    return "".join([f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path])


def patch_between(before: Any, after: Any) -> list[Object]:
    """Admission shares what it leaves alone, so this visits little more than what changed."""
    patch: list[Object] = []
    if before is not after:
        _add_operations(patch, before, after, ())
    return patch


def _add_operations(patch: list[Object], before: Any, after: Any, path: tuple[str | int, ...]) -> None:
    if isinstance(before, dict) and isinstance(after, dict):
        if not before.keys() <= after.keys():  # which is quicker than the loop, and seldom so
            patch += ({"op": "remove", "path": pointer((*path, key))} for key in before if key not in after)
        for key, value in after.items():
            if key not in before:
                patch.append({"op": "add", "path": pointer((*path, key)), "value": value})
            elif before[key] is not value:
                _add_operations(patch, before[key], value, (*path, key))
    elif isinstance(before, list) and isinstance(after, list):
        _add_list_operations(patch, before, after, path)
    elif not same(before, after):
        patch.append({"op": "replace", "path": pointer(path), "value": after})


def _add_list_operations(
    patch: list[Object], before: list[Any], after: list[Any], path: tuple[str | int, ...]
) -> None:
    # Setting the common end aside makes an insertion one operation, not one for each item that it moves.
    had, has = len(before), len(after)
    while had and has and same(before[had - 1], after[has - 1]):
        had, has = had - 1, has - 1
    for index in range(min(had, has)):
        if not same(before[index], after[index]):
            _add_operations(patch, before[index], after[index], (*path, index))
    patch += ({"op": "remove", "path": pointer((*path, index))} for index in reversed(range(has, had)))
    patch += (
        {"op": "add", "path": pointer((*path, index)), "value": after[index]} for index in range(had, has)
    )
