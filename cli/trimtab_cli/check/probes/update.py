"""`update`: after an edit, the children differ from those of a resource that was created that way."""

import re

from trimtab.fields.changes import Change, diff
from trimtab.fields.objects import Key
from trimtab.fields.paths import overlaps
from trimtab_cli.check.files import strings_in
from trimtab_cli.check.snapshot import TIME, Noise, Snapshot, is_kept_true

_REPLICAS = ("spec", "replicas")
_FIGURES = re.compile(r"^[A-Za-z0-9+/_-]{27,}=+$|[A-Za-z]*\d[A-Za-z0-9]*")


def stale(
    origin: Snapshot, target: Snapshot, found: Snapshot, noise: Noise, *, removal: bool
) -> dict[Key, list[Change]]:
    """How each child of `found`, edited from `origin`, falls short of `target`. One with no changes is missing.

    `removal` says that the edit takes a field away.
    """
    before, expected = noise.keyed(origin), noise.keyed(target)
    actual = noise.matched(found, expected)
    # Without a number of its own, a correct operator leaves the replicas to whoever scales.
    is_scaled = any(key.kind in ("HorizontalPodAutoscaler", "ScaledObject") for key in expected)
    renamed = actual.keys() - before.keys() - expected.keys()
    differences: dict[Key, list[Change]] = {}
    for key in filter(is_kept_true, expected):
        if key not in actual:
            if not any(other[:3] == key[:3] and _alike(other.name, key.name) for other in renamed):
                differences[key] = []
            continue
        effects = diff(before.get(key, {}), expected[key])
        changes = [
            change
            for change in noise.changes(key, expected[key], actual[key])
            if not _is_history(change, effects)
            and not (change.path[-2:] == _REPLICAS and (is_scaled or (removal and change.before == 1)))
        ]
        if changes:
            differences[key] = changes
    return differences


def rewritten(target: Snapshot, found: Snapshot, noise: Noise) -> list[Key]:
    """The workloads whose pod template counts the resource's edits, so that any edit rewrites it."""
    expected, actual = noise.keyed(target), noise.keyed(found)
    return [
        key
        for key in expected.keys() & actual.keys()
        if any(
            change.path[:2] == ("spec", "template") and _is_recount(change)
            for change in noise.changes(key, expected[key], actual[key])
        )
    ]


def _is_recount(change: Change) -> bool:
    expected, found = change.before, change.after
    return isinstance(expected, str) and isinstance(found, str) and _alike(expected, found)


def _is_history(change: Change, effects: list[Change]) -> bool:
    """An edited resource has a past, which an operator may record: a generation, the time of a restart.

    Such a value is one that the field has no effect on, though nothing may get lost or pile up in a list. Or it
    has moved on, and is off only by a number or a checksum, which may well be taken over the generation.
    """
    expected, found = change.before, change.after
    if related := [effect for effect in effects if overlaps(change.path, effect.path)]:
        is_old = any(found in strings_in(effect.before) for effect in related)
        return not is_old and _is_recount(change)
    if found is None:
        return TIME in str(expected)
    return not (isinstance(expected, list) and isinstance(found, list))


def _alike(first: str, second: str) -> bool:
    return _FIGURES.sub("#", first) == _FIGURES.sub("#", second)
