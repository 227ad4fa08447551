"""The server's OpenAPI, reduced to the shape of each field, and a place where each type can be tried."""

from collections import deque
from typing import NamedTuple

from tools.schema.seeds import SEEDS
from tools.schema.server import Server, root_of
from trimtab.fields.objects import Object

_SCALARS = {"string": "string", "boolean": "bool", "integer": "int", "number": "number"}

# Types that encode themselves, so that OpenAPI says little or nothing about them.
SPECIAL = {
    "api.resource.Quantity": "quantity",
    "util.intstr.IntOrString": "intstr",
    "meta.v1.Time": "time",
    "meta.v1.MicroTime": "microtime",
    "meta.v1.ManagedFieldsEntry": "any",
    "pkg.runtime.RawExtension": "any",
    "apiextensions.v1.JSON": "any",
    "apiextensions.v1.JSONSchemaPropsOrArray": "?apiextensions.v1.JSONSchemaProps",
    "apiextensions.v1.JSONSchemaPropsOrBool": "?apiextensions.v1.JSONSchemaProps",
    "apiextensions.v1.JSONSchemaPropsOrStringArray": "?apiextensions.v1.JSONSchemaProps",
}


class Field(NamedTuple):
    shape: str
    zero_default: bool
    """OpenAPI gives it its zero value as a default, which hints that it is no pointer."""


class Root(NamedTuple):
    api_version: str
    kind: str
    type: str
    namespaced: bool


class Place(NamedTuple):
    """Where a type occurs: the fields that lead to it, each with the type that has it."""

    root: Root
    steps: tuple[tuple[str, str], ...] = ()


def read(server: Server) -> tuple[list[Root], dict[str, dict[str, Field]]]:
    """The built-in kinds, and every type by its short name."""
    services = server.get("/apis/apiregistration.k8s.io/v1/apiservices")["items"]
    built_in = [
        "/".join(filter(None, (service["spec"].get("group"), service["spec"]["version"])))
        for service in services
        if service["metadata"].get("labels", {}).get("kube-aggregator.kubernetes.io/automanaged") == "onstart"
    ]
    roots, types = [], {}
    for api_version in sorted({*built_in, "apiregistration.k8s.io/v1"}):
        group, _, version = api_version.rpartition("/")
        schemas = server.get(f"/openapi/v3/{root_of(api_version)}")["components"]["schemas"]
        for name, schema in schemas.items():
            types[_short(name)] = {
                field: Field(_shape(about), about.get("default") in ("", 0, {}))
                for field, about in sorted(schema.get("properties", {}).items())
            }
            for kind, resource in server.resources(api_version).items():
                identity = {"group": group, "version": version, "kind": kind}
                if identity in schema.get("x-kubernetes-group-version-kind", ()):
                    roots.append(Root(api_version, kind, _short(name), resource["namespaced"]))
    return sorted(roots), types


def places(roots: list[Root], types: dict[str, dict[str, Field]]) -> dict[str, Place]:
    """A place for each type that a manifest can hold."""
    found: dict[str, Place] = {}
    # Admission plugins change Pods, and seeded kinds must stay valid: any other place is better.
    for awkward in (False, True):
        queue = deque((root.type, Place(root)) for root in roots if (root.kind in ("Pod", *SEEDS)) == awkward)
        seen = set()
        while queue:
            name, place = queue.popleft()
            # A kind inside another, as a claim is in a StatefulSet, is visited again for its status.
            if (name, bool(place.steps)) in seen:
                continue
            seen.add((name, bool(place.steps)))
            if name not in found or not found[name].steps:
                found[name] = place
            for field, about in types[name].items():
                inner = about.shape.lstrip("[]{}?")
                if inner in types and (place.steps or field != "status"):
                    queue.append((inner, Place(place.root, (*place.steps, (name, field)))))
    return found


def _short(name: str) -> str:
    return ".".join(name.split(".")[-3:])


def _shape(schema: Object) -> str:
    if reference := schema.get("allOf", [schema])[0].get("$ref"):
        return SPECIAL.get(_short(reference), _short(reference))
    if schema["type"] == "array":
        return "[]" + _shape(schema["items"])
    if schema["type"] == "object":
        return "{}" + _shape(schema["additionalProperties"])
    return "bytes" if schema.get("format") == "byte" else _SCALARS[schema["type"]]
