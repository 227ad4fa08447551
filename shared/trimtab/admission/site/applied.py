"""The values that site defaults put into a pod template, and the record of them that the template carries.

The record stands on the template, not on the workload, so that it goes back with the values in a
`rollout undo`. It holds the values too: one that no longer equals its record has become the author's.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from trimtab import names
from trimtab.fields.objects import Object, annotations_of, clone, dig
from trimtab.fields.paths import name_of
from trimtab.kinds.kind import Fields
from trimtab.kinds.stamps import annotated

FROM_SERVICE_ACCOUNT = "ServiceAccount"
"""The source of a pull secret that was copied from there. No WorkloadDefaults can have this name."""

_OMITTED_WHEN_EMPTY = frozenset(
    {"annotations", "env", "imagePullSecrets", "labels", "limits", "nodeSelector", "requests", "tolerations"}
)


class AppliedDefault(NamedTuple):
    """One value that site defaults put into a pod template."""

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


class Places:
    """Finds the places of one template, and their values, without a search for each. It may only grow meanwhile."""

    def __init__(self, template: Object | None) -> None:
        self._template = template
        self._names: dict[int, dict[object, Object]] = {}
        self._items: dict[int, set[bytes]] = {}

    def find(self, place: Fields) -> Any:
        value: Any = self._template
        for name in place:
            if isinstance(value, list):
                if id(value) not in self._names:
                    self._names[id(value)] = {name_of(item): item for item in reversed(value)}
                value = self._names[id(value)].get(name)
            else:
                value = value.get(name) if isinstance(value, dict) else None
        return value

    def holds(self, default: AppliedDefault) -> bool:
        holder = self.find(default.place)
        if default.is_holder:
            return isinstance(dig(holder, "securityContext"), dict)
        if default.key is not None:
            return isinstance(holder, dict) and default.key in holder and holder[default.key] == default.value
        if isinstance(holder, list) and id(holder) not in self._items:
            self._items[id(holder)] = set(map(_spelling, holder))
        return isinstance(holder, list) and _spelling(default.value) in self._items[id(holder)]

    def put(self, default: AppliedDefault) -> None:
        """Adds a value, in place."""
        for depth, name in enumerate(default.place, start=1):
            if self.find(default.place[:depth]) is None:
                is_list = default.key is None and depth == len(default.place)
                self.find(default.place[: depth - 1])[name] = [] if is_list else {}
        holder = self.find(default.place)
        if default.key is None:
            holder.append(clone(default.value))
            self._items.get(id(holder), set()).add(_spelling(default.value))
        else:
            holder[default.key] = clone(default.value)


def _spelling(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def less(values: Iterable[AppliedDefault], others: Iterable[AppliedDefault]) -> list[AppliedDefault]:
    """Those that are not among the others, whichever WorkloadDefaults they came from."""
    known = {_spelling(each[1:]) for each in others}
    return [each for each in values if _spelling(each[1:]) not in known]


def without(template: Object, values: Iterable[AppliedDefault]) -> Object:
    """A copy of the template less these values, whatever held only them, and the record."""
    template = clone(annotated(template, {names.SITE_DEFAULTS: None}))
    places = Places(template)
    items: dict[Fields, set[bytes]] = defaultdict(set)  # lists shrink last: `places` has indexed them
    for default in sorted(values, key=lambda each: each.is_holder):
        holder, leaving = places.find(default.place), items[default.place]
        if not places.holds(default):
            if isinstance(default.value, dict) and not default.is_holder:
                name = default.key or name_of(default.value) or ""
                _drop_remnant(places.find((*default.place, name)), default.value)
        elif default.key is None:
            leaving.add(_spelling(default.value))
        elif not (default.is_holder and holder[default.key]):
            del holder[default.key]
    for place, leaving in items.items():
        holder = places.find(place)
        if leaving and isinstance(holder, list):
            holder[:] = [item for item in holder if _spelling(item) not in leaving]
        if holder in ({}, []) and place[-1] in _OMITTED_WHEN_EMPTY:
            del places.find(place[:-1])[place[-1]]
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


def recorded(template: Object | None) -> list[AppliedDefault]:
    """What the template's record lists. Anyone can write an annotation: a damaged one lists nothing."""
    text = annotations_of(template).get(names.SITE_DEFAULTS)
    if not text:
        return []
    try:
        return [
            AppliedDefault(source, tuple(place.split(".")), key, value)
            for source, places in json.loads(text).items()
            for place, held in places.items()
            for key, value in (held.items() if isinstance(held, dict) else ((None, item) for item in held))
        ]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return []


def with_record(template: Object, values: Iterable[AppliedDefault]) -> Object:
    record: dict[str, Object] = {}
    for source, place, key, value in values:
        held = record.setdefault(source, {}).setdefault(".".join(place), [] if key is None else {})
        if key is None:
            held.append(value)
        else:
            held[key] = value
    text = json.dumps(record, sort_keys=True, separators=(",", ":")) if record else None
    return annotated(template, {names.SITE_DEFAULTS: text})
