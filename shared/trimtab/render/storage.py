"""How a Render stores its manifests and their normalized forms: plain or packed, their digest and their size.

`unpacked` and `packed` convert a whole Render, so that nothing else needs to know of the two spellings.
"""

import base64
import lzma
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.digests import digest
from trimtab.fields.encoding import dumps, has_more_values, loads
from trimtab.fields.objects import Object, annotations_of, dig

MAX_ITEMS = 1000
MAX_MANIFEST_BYTES = 5 * 2**20
MAX_VALUES = 300_000
"""In the manifests, packed or plain."""
ETCD_LIMIT = 1536 * 1024

PACKED_RESOURCES, PACKED_FORMS = "packedResources", "packedNormalized"
COMPUTED = ("normalized", PACKED_FORMS, "superseded", "dropped", "digest")
"""The fields of the spec that admission writes, whatever a client sends. `superseded` is of format 2."""

_FORMS = ("normalized", "superseded")
_MAX_FORM_BYTES = 4 * MAX_MANIFEST_BYTES
_LIMITS = {PACKED_RESOURCES: MAX_MANIFEST_BYTES, PACKED_FORMS: _MAX_FORM_BYTES}
_SERVER_METADATA = 4 * 1024  # the UID and the like, and the managedFields entries still to come
_LINE_SEPARATORS = ("\u2028".encode(), "\u2029".encode())
_SPLIT = "Split it into several Renders."


def status_allowance(item_count: int, reported_bytes: int = 0) -> int:
    """The bytes that admission keeps free for status, and that the controller keeps status within."""
    return 32 * 1024 + 640 * item_count + reported_bytes


def manifests_in(render: Object) -> Any:
    """`spec.resources`, not yet checked. Raises InvalidInput if they are packed and cannot be read."""
    if (text := dig(render, "spec", PACKED_RESOURCES)) is None:
        manifests = dig(render, "spec", "resources")
        return [] if manifests is None else manifests
    if dig(render, "spec", "resources"):
        raise InvalidInput(
            f"spec has both resources and {PACKED_RESOURCES}. Remove the one that is outdated."
        )
    return _unpack(text, PACKED_RESOURCES)


def with_manifests(render: Object, manifests: list[Any]) -> Object:
    """The Render of these manifests. They are packed only if they would not fit beside their forms."""
    spec = {
        name: value for name, value in render["spec"].items() if name not in ("resources", PACKED_RESOURCES)
    }
    if 2 * _stored_size(manifests) + status_allowance(len(manifests)) <= ETCD_LIMIT:
        return {**render, "spec": {**spec, "resources": manifests}}
    return {**render, "spec": {**spec, PACKED_RESOURCES: _pack(manifests, MAX_MANIFEST_BYTES)}}


def unpacked(render: Object) -> Object:
    """The Render in its plain spelling. Raises InvalidInput if its manifests cannot be read."""
    spec = render.get("spec") or {}
    if PACKED_RESOURCES not in spec and PACKED_FORMS not in spec:
        return render
    plain = {name: value for name, value in spec.items() if name not in (PACKED_RESOURCES, PACKED_FORMS)}
    try:
        forms = _unpack(spec[PACKED_FORMS], PACKED_FORMS) if PACKED_FORMS in spec else {}
    except InvalidInput:
        forms = {}  # so it is not admitted, and admission writes them anew
    plain |= {name: value for name in _FORMS if isinstance(value := dig(forms, name), list)}
    return {**render, "spec": {**plain, "resources": manifests_in(render)}}


def packed(plain: Object, sent: Object, allowance: int) -> Object:
    """An admitted Render as it is stored: the manifests as they were `sent`, and the forms packed if need be."""
    spec = dict(plain["spec"])
    if PACKED_RESOURCES in sent["spec"]:
        del spec["resources"]
        spec |= {name: sent["spec"][name] for name in (PACKED_RESOURCES, "resources") if name in sent["spec"]}
    if PACKED_RESOURCES in spec or size_of({**plain, "spec": spec}) + allowance > ETCD_LIMIT:
        forms = {name: spec.pop(name) for name in _FORMS if name in spec}
        spec[PACKED_FORMS] = _pack(forms, _MAX_FORM_BYTES)
    return {**plain, "spec": spec}


def pairs_in(render: Object) -> list[tuple[Object, Object]]:
    """Each manifest of an admitted Render with its form."""
    plain = unpacked(render)
    return list(zip(manifests_in(plain), dig(plain, "spec", "normalized") or (), strict=False))


def packed_pairs(pairs: Sequence[tuple[Object, Object]]) -> Object:
    """The two fields of a spec from which `pairs_in` reads these manifests and forms."""
    return {
        PACKED_RESOURCES: _pack([manifest for manifest, _ in pairs], MAX_MANIFEST_BYTES),
        PACKED_FORMS: _pack({"normalized": [form for _, form in pairs]}, _MAX_FORM_BYTES),
    }


def with_each_manifest(render: Object, convert: Callable[[Any], Any]) -> Object:
    """A Render or revision with each manifest and form converted. Only what changes is packed anew."""

    def converted(value: Any) -> Any:
        if isinstance(value, list):
            return [converted(item) for item in value]
        if isinstance(value, dict) and "kind" not in value:  # what holds the forms, or a superseded pair
            return {name: converted(member) for name, member in value.items()}
        return convert(value)

    if not isinstance(render.get("spec"), dict):
        return render
    spec = dict(render["spec"])
    for name in spec.keys() & {"resources", *_FORMS}:
        spec[name] = converted(spec[name])
    for name in spec.keys() & _LIMITS.keys():
        before = None
        with suppress(InvalidInput):  # whoever reads the field reports that
            before = _unpack(spec[name], name)
        if (after := converted(before)) != before:
            spec[name] = _pack(after, _LIMITS[name])
    return {**render, "spec": spec}


def check_values(text: bytes, most: int = MAX_VALUES) -> None:
    """Refuses JSON with too many values, before any memory is spent on them."""
    if has_more_values(text, most):
        raise InvalidInput(f"the Render is too large: it holds more than {most:,} values. {_SPLIT}")


def without_computed(render: Object) -> Object:
    spec = render.get("spec") or {}
    return {**render, "spec": {name: value for name, value in spec.items() if name not in COMPUTED}}


def with_computed_of(stored: Object, render: Object) -> Object:
    computed = {name: value for name, value in stored["spec"].items() if name in COMPUTED}
    return {**render, "spec": without_computed(render)["spec"] | computed}


def size_of(render: Object) -> int:
    """What it takes in etcd, less its status."""
    return _stored_size({**render, "status": None}) + _SERVER_METADATA


def digested_annotations(render: Object) -> tuple[str | None, ...]:
    """The inputs of admission that can change within one generation."""
    return tuple(map(annotations_of(render).get, (names.RESTARTED_AT, names.RESTART_ON_CHANGE)))


def render_digest(plain: Object) -> str:
    """Ties `spec.normalized` to the inputs that it was made from."""
    return digest([manifests_in(plain), *digested_annotations(plain), dig(plain, "spec", "normalized") or []])


def is_admitted(render: Object) -> bool:
    """Whether `spec.normalized` belongs to `spec.resources`. If not, it says nothing about what is wanted."""
    try:
        return bool(dig(render, "spec", "digest")) and render["spec"]["digest"] == render_digest(
            unpacked(render)
        )
    except InvalidInput:
        return False


def _stored_size(value: object) -> int:
    text = dumps(value)
    # The API server writes each of these as a six-byte escape.
    return (
        len(text) + 5 * sum(map(text.count, (b"<", b">", b"&"))) + 3 * sum(map(text.count, _LINE_SEPARATORS))
    )


def _pack(value: object, limit: int) -> str:
    """xz, since manifests repeat themselves at distances beyond gzip's reach. Its fastest level is enough."""
    if len(text := dumps(value, sort_keys=True)) > limit:
        raise InvalidInput(
            f"the Render is too large: it holds {len(text) // 1024} KiB, of at most {limit // 1024}. {_SPLIT}"
        )
    # Setting up a dictionary costs more than packing a small text, so it is no larger than the text needs.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": min(max(len(text), 4096), 2**20)}]
    return base64.b64encode(lzma.compress(text, filters=filters)).decode()


def _unpack(text: Any, field: str) -> Any:
    limit, reader = _LIMITS[field], lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=80 * 2**20)
    try:
        data = reader.decompress(base64.b64decode(text), limit + 1)
    except (ValueError, TypeError, lzma.LZMAError):
        data = b""
    if len(data) > limit:
        raise InvalidInput(
            f"the Render is too large: spec.{field} unpacks to over {limit // 2**20} MiB. {_SPLIT}"
        )
    check_values(data, MAX_VALUES if field == PACKED_RESOURCES else 2 * MAX_VALUES)  # forms have defaults too
    if reader.eof and not reader.unused_data:
        with suppress(ValueError):
            return loads(data)
    raise InvalidInput(
        f"spec.{field} is not JSON, packed with xz and then base64. Make it with trimtab wrap."
    )
