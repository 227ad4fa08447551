"""What a CustomResourceDefinition says of its kind: scope, defaults, and which nulls are dropped."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from trimtab.fields.objects import Object, clone, dig
from trimtab.normal.scalars import Mismatch
from trimtab.normal.structure import reader

_EMBEDDED = "x-kubernetes-embedded-resource"
_INNER = ("items", "additionalProperties")


def definition_of(group: str, kind: str, definitions: Iterable[Object]) -> Object | None:
    """The first of the definitions that defines the kind."""
    for definition in definitions:
        if dig(definition, "spec", "names", "kind") == kind and dig(definition, "spec", "group") == group:
            return definition
    return None


def schema_of(definition: Object, version: str) -> Any:
    for entry in _versions(definition):
        if entry.get("name") == version:
            return dig(entry, "schema", "openAPIV3Schema")
    return None


def trim_definition(definition: Object) -> Object:
    """A CustomResourceDefinition with only what `normalize` reads, which is a small part of most."""
    metadata = definition.get("metadata") or {}
    versions = [
        {
            "name": entry.get("name"),
            "schema": {"openAPIV3Schema": _trim(dig(entry, "schema", "openAPIV3Schema"))},
        }
        for entry in _versions(definition)
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            field: metadata[field] for field in ("name", "uid", "resourceVersion") if field in metadata
        },
        "spec": {
            "group": dig(definition, "spec", "group"),
            "scope": dig(definition, "spec", "scope"),
            "names": {"kind": dig(definition, "spec", "names", "kind")},
            "versions": versions,
        },
    }


def apply_schema(value: Any, schema: Any) -> None:
    """Fills in defaults, and drops the nulls that the schema does not allow, in place.

    The schema may be malformed: it can come from the same Render, before any server has checked it.
    """
    if not isinstance(schema, dict):
        return
    if isinstance(value, list):
        items = schema.get("items")
        for index, item in enumerate(value):
            if item is None and _has_default(items) and not dig(items, "nullable"):
                value[index] = clone(dig(items, "default"))
            apply_schema(value[index], items)
    elif isinstance(value, dict):
        if schema.get(_EMBEDDED) and isinstance(value.get("metadata"), dict):
            with suppress(Mismatch):  # the server will refuse it, and say why
                value["metadata"] = reader("meta.v1.ObjectMeta")(value["metadata"])
        properties = _properties(schema)
        for field, inner in properties.items():
            if field not in value and _has_default(inner):
                value[field] = clone(inner["default"])
        for field in list(value):
            inner = properties.get(field, schema.get("additionalProperties"))
            if value[field] is None and isinstance(inner, dict) and not inner.get("nullable"):
                if not _has_default(inner):
                    del value[field]
                    continue
                value[field] = clone(inner["default"])
            apply_schema(value[field], inner)


def _has_default(schema: Any) -> bool:
    return dig(schema, "default") is not None


def _versions(definition: Object) -> list[Object]:
    versions = dig(definition, "spec", "versions")
    return [entry for entry in versions if isinstance(entry, dict)] if isinstance(versions, list) else []


def _properties(schema: Object) -> Object:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _trim(schema: Any) -> Object:
    if not isinstance(schema, dict):
        return {}
    trimmed = {field: schema[field] for field in ("default", "nullable", _EMBEDDED) if field in schema}
    trimmed |= {field: _trim(schema[field]) for field in _INNER if isinstance(schema.get(field), dict)}
    if properties := _properties(schema):
        trimmed["properties"] = {field: _trim(inner) for field, inner in properties.items()}
    return trimmed
