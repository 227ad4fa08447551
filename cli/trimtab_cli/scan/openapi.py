"""Whether a server stores a field, by its OpenAPI document.

Charts often set fields that a kind does not have, or not on this server. The server drops those when it reads
the request, which looks just like a removal by hand.
"""

from trimtab.fields.objects import Object, dig
from trimtab.fields.paths import Path


def stores(document: Object, kind: str, path: Path) -> bool:
    """`document` is that of the kind's group and version. False also where it does not tell."""
    schemas = dig(document, "components", "schemas") or {}
    schema = next((each for each in schemas.values() if kind in _kinds_of(each)), None)
    for segment in path:
        if schema is None:
            return False
        schema = _resolved(schema, schemas)
        if isinstance(segment, str):
            member = dig(schema, "properties", segment) or schema.get("additionalProperties")
        else:
            member = schema.get("items")
        if member is True or (not member and schema.get("x-kubernetes-preserve-unknown-fields")):
            return True
        schema = member or None
    return schema is not None


def _kinds_of(schema: Object) -> list[str]:
    return [each.get("kind") for each in schema.get("x-kubernetes-group-version-kind") or ()]


def _resolved(schema: Object, schemas: Object) -> Object:
    """The server wraps a reference in `allOf`, so that it can put a description beside it."""
    for candidate in (schema, *schema.get("allOf", ())):
        if reference := candidate.get("$ref"):
            return schemas.get(reference.rpartition("/")[2]) or {}
    return schema
