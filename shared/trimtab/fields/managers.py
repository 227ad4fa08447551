"""Who wrote a field, as `metadata.managedFields` tells."""

from typing import Any

import orjson

from trimtab.fields.objects import Object, dig
from trimtab.fields.paths import Named, Path, name_of


def managers_of(live: Object, path: Path) -> list[str]:
    """The managers of the field or of anything below it, the latest writer first.

    A write that only removes a field leaves no trace, so a missing field has none.
    """
    entries = [
        entry
        for entry in dig(live, "metadata", "managedFields") or ()
        if _covers(entry.get("fieldsV1") or {}, live, path)
    ]
    # A write through the scale subresource has no time; it holds `replicas` only if it came last.
    entries.sort(key=lambda entry: entry.get("time") or "9", reverse=True)
    return [entry.get("manager", "") for entry in entries]


def _covers(owned: Object, value: Any, path: Path) -> bool:
    for depth, segment in enumerate(path):
        if isinstance(segment, str):
            value = dig(value, segment)
        elif isinstance(value, list) and isinstance(segment, Named):
            value = next((item for item in value if name_of(item) == segment.name), None)
        elif isinstance(value, list) and isinstance(segment, int) and segment < len(value):
            value = value[segment]
        else:
            value = None
        if value is None:
            return False
        if owned or not depth:  # an empty set below the top is an atomic value, owned whole
            below = owned.get(f"f:{segment}") if isinstance(segment, str) else _item(owned, value)
            if below is None:
                return False
            owned = below
    return True


def _item(owned: Object, item: Any) -> Object | None:
    for key, below in owned.items():
        if key.startswith("k:") and all(dig(item, k) == v for k, v in orjson.loads(key[2:]).items()):
            return dict(below)
        if key.startswith("v:") and orjson.loads(key[2:]) == item:
            return dict(below)
    return None
