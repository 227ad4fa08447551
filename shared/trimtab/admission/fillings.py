"""The values that site defaults put into a pod template, and the record of them that the template carries.

The record stands on the template, not on the workload, so that it goes back with the values in a
`rollout undo`. It holds the values too: one that no longer equals its record has become the author's.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from trimtab import names
from trimtab.admission.templates import annotated
from trimtab.fields.objects import Object, annotations_of, clone
from trimtab.kinds.kind import Fields

_OMITTED_WHEN_EMPTY = frozenset(
    {"annotations", "env", "imagePullSecrets", "labels", "limits", "nodeSelector", "requests", "tolerations"}
)


class Filling(NamedTuple):
    source: str
    """The name of its WorkloadDefaults."""

    place: Fields
    """The map or list that holds it. A container is named: `("spec", "containers", "app", "env")`."""

    key: str | None
    """None in a list."""

    value: Any

    def __str__(self) -> str:
        name = self.key or self.value.get("name") or self.value.get("key") or "*"
        return f"{'.'.join(self.place)}[{name}]"

    @property
    def is_holder(self) -> bool:
        """An empty map, made to hold others. The server tells it from none, so its origin is recorded too."""
        return self.key == "securityContext"

    def is_in(self, template: Object) -> bool:
        holder = find(template, self.place)
        if self.is_holder:
            return isinstance(find(holder, ("securityContext",)), dict)
        if self.key is None:
            return isinstance(holder, list) and self.value in holder
        return isinstance(holder, dict) and self.key in holder and holder[self.key] == self.value


def find(value: Any, place: Fields) -> Any:
    for name in place:
        if isinstance(value, list):
            value = next(
                (item for item in value if isinstance(item, dict) and item.get("name") == name), None
            )
        else:
            value = value.get(name) if isinstance(value, dict) else None
    return value


def put(template: Object, filling: Filling) -> None:
    """Adds a value, in place."""
    for depth, name in enumerate(filling.place, start=1):
        if find(template, filling.place[:depth]) is None:
            is_list = filling.key is None and depth == len(filling.place)
            find(template, filling.place[: depth - 1])[name] = [] if is_list else {}
    holder = find(template, filling.place)
    if filling.key is None:
        holder.append(clone(filling.value))
    else:
        holder[filling.key] = clone(filling.value)


def without(template: Object, fillings: Iterable[Filling]) -> Object:
    """A copy of the template less these values, whatever held only them, and the record."""
    template = clone(annotated(template, {names.SITE_DEFAULTS: None}))
    for filling in sorted(fillings, key=lambda each: each.is_holder):
        holder = find(template, filling.place)
        if filling.is_in(template) and not (filling.is_holder and holder[filling.key]):
            del holder[holder.index(filling.value) if filling.key is None else filling.key]
        elif isinstance(filling.value, dict) and not filling.is_holder:
            _drop_remnant(find(holder, (filling.key or filling.value.get("name", ""),)), filling.value)
        if holder in ({}, []) and filling.place[-1] in _OMITTED_WHEN_EMPTY:
            del find(template, filling.place[:-1])[filling.place[-1]]
    return template


def _drop_remnant(merged: Any, filled: Object) -> None:
    """An apply merges the author's value into the filled one. Where the two exclude each other, ours goes."""
    if not isinstance(merged, dict):
        return
    for value, ours, is_choice in (
        (merged, filled, "name" in filled),  # an env var has `value` or `valueFrom`
        (merged.get("valueFrom"), filled.get("valueFrom"), True),  # and that has one source
    ):
        if is_choice and isinstance(value, dict) and isinstance(ours, dict) and value.keys() > ours.keys():
            for field in ours.keys() - {"name"}:
                if value[field] == ours[field]:
                    del value[field]
    if merged.get("type") != filled.get("type") and merged.get("localhostProfile") == filled.get(
        "localhostProfile"
    ):
        merged.pop("localhostProfile", None)


def recorded(template: Object | None) -> list[Filling]:
    """What the template's record lists. Anyone can write an annotation: a damaged one lists nothing."""
    text = annotations_of(template).get(names.SITE_DEFAULTS)
    if not text:
        return []
    try:
        return [
            Filling(source, tuple(place.split(".")), key, value)
            for source, places in json.loads(text).items()
            for place, held in places.items()
            for key, value in (held.items() if isinstance(held, dict) else ((None, item) for item in held))
        ]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return []


def with_record(template: Object, fillings: Iterable[Filling]) -> Object:
    record: dict[str, Object] = {}
    for source, place, key, value in fillings:
        held = record.setdefault(source, {}).setdefault(".".join(place), [] if key is None else {})
        if key is None:
            held.append(value)
        else:
            held[key] = value
    text = json.dumps(record, sort_keys=True, separators=(",", ":")) if record else None
    return annotated(template, {names.SITE_DEFAULTS: text})
