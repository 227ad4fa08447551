"""The two steps from a manifest to its normal form: the canonical form, then the API's defaults."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, dig, group_of
from trimtab.fields.paths import format_path
from trimtab.kinds import kind_of
from trimtab.normal.custom import apply_schema, definition_of, schema_of
from trimtab.normal.scalars import Mismatch, Reader, verbatim
from trimtab.normal.schema import built_ins, check_spelling, scopes
from trimtab.normal.structure import reader

_SERVER_METADATA = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)


def normalize(
    manifest: Object, *, namespace: str | None = None, definitions: Sequence[Object] = ()
) -> Object:
    """A new object: `manifest` as the API server will store it, less status and the server's own metadata.

    `namespace` goes to a namespaced object that names none. `definitions` are the CustomResourceDefinitions
    of custom kinds. A field of the wrong type raises InvalidInput; an unknown one passes through.
    """
    obj = canonical(manifest, namespace=namespace, definitions=definitions)
    fill_defaults(obj, definitions)
    return obj


def canonical(
    manifest: Object, *, namespace: str | None = None, definitions: Sequence[Object] = ()
) -> Object:
    """The first step of `normalize`: a checked copy, with values spelt and omitted as the server does."""
    obj: Object = _checked(_read_manifest, manifest, "")
    namespaced = is_namespaced(group_of(obj["apiVersion"]), obj["kind"], definitions)
    if namespaced is False:
        obj["metadata"].pop("namespace", None)
    elif namespaced and namespace:
        obj["metadata"].setdefault("namespace", namespace)
    return obj


def canonical_part(shape: str, value: object, where: str) -> Any:
    """The canonical form of a part of a manifest, such as a `core.v1.PodSpec`. Errors start with `where`."""
    return _checked(reader(shape), value, where)


def respelt_template(template: Object) -> Object:
    """A custom workload's pod template, as the API server would spell a built-in one's.

    It is stored as it was sent, and a controller that writes it back from Go types adds `resources: {}` and
    respells quantities. A malformed one comes back as it is: the kind's own controller reports that.
    """
    with suppress(InvalidInput):
        template = canonical_part("core.v1.PodTemplateSpec", template, "template")
    return template


def fill_defaults(obj: Object, definitions: Sequence[Object] = ()) -> None:
    """The second step of `normalize`: fills the defaults into an object in canonical form, in place."""
    group, _, version = obj["apiVersion"].rpartition("/")
    if (obj["apiVersion"], obj["kind"]) in built_ins():
        kind_of(obj).defaults(obj)
    elif definition := definition_of(group, obj["kind"], definitions):
        apply_schema(obj, schema_of(definition, version))
        obj.pop("status", None)


def is_namespaced(group: str, kind: str, definitions: Iterable[Object] = ()) -> bool | None:
    """None for a kind that is neither built in nor among the definitions."""
    if (group, kind) in scopes():
        return scopes()[group, kind]
    definition = definition_of(group, kind, definitions)
    return None if definition is None else dig(definition, "spec", "scope") != "Cluster"


def _checked(read: Reader, value: object, where: str) -> Any:
    try:
        return read(value)
    except Mismatch as mismatch:
        path = format_path(tuple(mismatch.path))
        place = f"{where}.{path}" if where and path and not path.startswith("[") else where + path
        raise InvalidInput(f"{place or 'the manifest'} {mismatch}") from None
    except RecursionError:
        raise InvalidInput(f"{where or 'the manifest'} is nested too deeply") from None


def _read_manifest(manifest: object) -> Object:
    if not isinstance(manifest, dict):
        raise Mismatch("a map", manifest)
    for field in ("apiVersion", "kind"):
        if not isinstance(manifest.get(field), str) or not manifest[field]:
            raise Mismatch("a string that is not empty", manifest.get(field) or None).under(field)
    metadata = manifest.get("metadata")
    if isinstance(metadata, dict):
        metadata = {field: value for field, value in metadata.items() if field not in _SERVER_METADATA}
    written: Object = manifest | {"metadata": {} if metadata is None else metadata, "status": None}

    if built_in := built_ins().get((manifest["apiVersion"], manifest["kind"])):
        obj: Object = reader(built_in.type)(written)
    else:
        check_spelling(group_of(manifest["apiVersion"]), manifest["kind"])
        obj = verbatim(written)
        try:
            obj["metadata"] = reader("meta.v1.ObjectMeta")(written["metadata"])
        except Mismatch as mismatch:
            raise mismatch.under("metadata") from None
    obj.pop("status", None)
    return obj
