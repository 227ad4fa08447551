"""Kubernetes objects as plain JSON, and their identity."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

from trimtab.fields.encoding import dumps, loads

Object: TypeAlias = dict[str, Any]

_Json = TypeVar("_Json")


class Key(NamedTuple):
    """What makes two manifests the same object. The version is not part of it."""

    group: str
    kind: str
    namespace: str  # "" for a cluster-scoped object
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def key_of(obj: Mapping[str, Any]) -> Key:
    metadata = obj["metadata"]
    return Key(group_of(obj["apiVersion"]), obj["kind"], metadata.get("namespace") or "", metadata["name"])


def dig(value: Any, *fields: str) -> Any:
    """The value under nested fields, or None where the way there is missing or is not a map."""
    for field in fields:
        if not isinstance(value, dict):
            return None
        value = value.get(field)
    return value


def ensure(obj: Object, *fields: str) -> Object:
    """The map under nested fields, made where it is absent or null."""
    for field in fields:
        if obj.get(field) is None:
            obj[field] = {}
        obj = obj[field]
    return obj


def annotations_of(obj: Object | None) -> dict[str, str]:
    """The annotations of an object or a pod template, for reading."""
    try:  # not `dig`: every review asks many times, and this is quicker
        return obj["metadata"].get("annotations") or {}  # type: ignore[index]
    except (KeyError, TypeError, AttributeError):
        return {}


def labels_of(obj: Object | None) -> dict[str, str]:
    """The labels of an object or a pod template, for reading."""
    try:
        return obj["metadata"].get("labels") or {}  # type: ignore[index]
    except (KeyError, TypeError, AttributeError):
        return {}


def controller_of(obj: Object) -> Object | None:
    """The owner reference that controls the object, if any."""
    references = dig(obj, "metadata", "ownerReferences") or ()
    return next((reference for reference in references if dig(reference, "controller")), None)


def is_terminating(obj: Object) -> bool:
    return dig(obj, "metadata", "deletionTimestamp") is not None


def clone(value: _Json) -> _Json:
    """A deep copy of a JSON value, many times faster than `copy.deepcopy`."""
    copied: _Json = loads(dumps(value))
    return copied


def same(first: object, second: object) -> bool:
    """Whether two JSON values are equal. Python's `==` alone takes true for 1, at any depth."""
    if first is second or first != second:
        return first is second
    return dumps(first, sort_keys=True) == dumps(second, sort_keys=True)
