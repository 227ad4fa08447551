"""The few moves that the tables of kinds are written in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trimtab.fields.managers import Owners
from trimtab.fields.objects import Object, clone, dig, ensure, same
from trimtab.kinds.kind import Fields

REPLICAS: Fields = ("spec", "replicas")


def fill(obj: Object | None, **defaults: Any) -> None:
    """Sets the fields that `obj` lacks, if it is there at all."""
    if obj is not None:
        for field, value in defaults.items():
            if field not in obj:
                obj[field] = value


def each(obj: Any, *fields: str) -> Iterator[Object]:
    """Every map under nested fields, going through the lists on the way."""
    if isinstance(obj, list):
        for item in obj:
            yield from each(item, *fields)
    elif isinstance(obj, dict):
        if fields:
            yield from each(obj.get(fields[0]), *fields[1:])
        else:
            yield obj


def inherit(body: Object, live: Object | None, *fields: str) -> None:
    """Copies the value under nested fields from `live`, if `body` has none."""
    value = dig(live, *fields)
    if value is not None and dig(body, *fields) is None:
        ensure(body, *fields[:-1])[fields[-1]] = clone(value)


def inherits(*paths: str) -> Callable[[Object, Object], None]:
    """An `allocated` for a kind whose allocated values are at these dotted paths."""

    def allocated(body: Object, live: Object) -> None:
        for path in paths:
            inherit(body, live, *path.split("."))

    return allocated


@dataclass(frozen=True)
class LaterDefault:
    """A default that only newer servers fill in.

    No form holds it: an older server would drop or refuse it, and every stored form would have to change.
    Instead it counts as allocated, wherever a live object has this very value.
    """

    fields: Fields
    value: object

    def filled_in(self, live: Object) -> Sequence[Fields]:
        return [self.fields] if same(dig(live, *self.fields), self.value) else []

    def allocated(self, body: Object, live: Object) -> None:
        if self.filled_in(live) and dig(body, *self.fields[:-1]) is not None:
            inherit(body, live, *self.fields)


def annotated_with(*keys: str) -> list[Fields]:
    return [("metadata", "annotations", key) for key in keys]


def changed(body: Object, live: Object, *paths: str) -> list[Fields]:
    """Those of the dotted paths at which the two differ."""
    candidates = (tuple(path.split(".")) for path in paths)
    return [fields for fields in candidates if _bare(dig(body, *fields)) != _bare(dig(live, *fields))]


def fixed(*paths: str) -> Callable[[Object, Object], Sequence[Fields]]:
    """An `immutable` for a kind that never lets these dotted paths change."""
    return lambda body, live: changed(body, live, *paths)


def spec_changed(body: Object, live: Object, *, but: Sequence[str]) -> list[Fields]:
    """The fields of `spec` that differ, other than those named."""
    fields = {*(body.get("spec") or ()), *(live.get("spec") or ())}.difference(but)
    return changed(body, live, *(f"spec.{field}" for field in sorted(fields)))


def unasked_replicas(manifest: Object) -> Sequence[Fields]:
    return [REPLICAS] if dig(manifest, *REPLICAS) is None else []


def inherit_unwritten(body: Object, live: Object, *fields: str, by: str = "") -> None:
    """`inherit` for a field that the cluster or an author can set. If a client wrote it, it is a difference.

    What admission or the scheduler adds belongs to no field manager. With `by`, only that manager counts.
    """
    if not any(by in ("", entry.manager) for entry in Owners.of(live).at(*fields).naming):
        inherit(body, live, *fields)


def _bare(value: Any) -> Any:
    """The value without its nulls and empty lists, which servers differ in writing."""
    if isinstance(value, dict):
        return {field: _bare(item) for field, item in value.items() if item is not None and item != []}
    return [_bare(item) for item in value] or None if isinstance(value, list) else value
