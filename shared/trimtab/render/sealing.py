"""Seals the values of the Secrets in a Render, so that they can be read only from a Secret.

Encryption at rest, roles and backups protect the kind Secret and no other. So admission replaces each value with
AES-SIV of it, and the controller opens that just before it compares or writes the Secret. AES-SIV is
deterministic, so applying the same Render again changes nothing. The Render's namespace is sealed in, so a value
that is copied to another namespace does not open there.

A sealed value is not valid base64, on purpose: if one ever reached the API server, it would be refused.
"""

import base64
import hmac
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.fields.paths import with_value
from trimtab.render import storage

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_PREFIX = "trimtab-sealed:"
_VALUE_FIELDS = ("data", "stringData")

_Convert = Callable[[str, str], str]
"""Takes a Secret's value and the field that it stands in, and gives its replacement."""


class Unopened(InvalidInput):
    def __init__(self) -> None:
        super().__init__(
            f"its values were sealed with another key or for another namespace, so the live Secret is left as it "
            f"is. Restore Secret {names.KEY_SECRET} in Trimtab's namespace if you can, and restart both programs. "
            "If that does not help, apply the Render again from its source."
        )


class Keyring:
    """Trimtab's key. The empty key seals nothing and opens nothing, as suits a program with no cluster."""

    def __init__(self, key: bytes = b"") -> None:
        self.key = key

    @cached_property
    def _cipher(self) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV  # large, and few Renders need it

        return AESSIV(hmac.digest(self.key, b"trimtab.dev/sealing", "sha512"))

    def seal(self, obj: Object, namespace: str) -> Object:
        """A Secret, Render or RenderRevision with its values sealed. It is `obj` itself if none was plain."""

        def sealed(value: str, field: str) -> str:
            plain = None if is_sealed(value) else bytes_of(value, field)
            if not plain:
                return value  # an empty value is a placeholder, and admission refuses one that is no base64
            return _PREFIX + base64.b64encode(self._cipher.encrypt(plain, [namespace.encode()])).decode()

        return _converted(obj, sealed) if self.key else obj

    def open(self, obj: Object, namespace: str) -> Object:
        """The reverse of `seal`. Raises Unopened."""

        def opened(value: str, field: str) -> str:
            if not is_sealed(value):
                return value
            plain = self.open_value(value, namespace)
            return base64.b64encode(plain).decode() if field == "data" else plain.decode(errors="replace")

        plain: Object = _converted(obj, opened)
        return plain

    def open_value(self, value: str, namespace: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(base64.b64decode(value.removeprefix(_PREFIX)), [namespace.encode()])
        except (InvalidTag, ValueError):
            raise Unopened from None


def is_sealed(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_PREFIX)


def bytes_of(value: str, field: str) -> bytes | None:
    """What a plain value in `data` or `stringData` stands for. None if it is not the base64 that it must be."""
    if field != "data":
        return value.encode(errors="replace")
    try:
        return base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        return None


def values_in(obj: Object) -> list[tuple[str, str]]:
    """Each Secret's value in an object with its field, in a fixed order."""
    found: list[tuple[str, str]] = []

    def noted(value: str, field: str) -> str:
        found.append((value, field))
        return value

    _converted(obj, noted)
    return found


def split_sealed(manifest: Object) -> tuple[Object, Object]:
    """A Secret without its sealed values, which cannot be normalized, and those values as its form holds them."""
    sealed: Object = {}
    for field in _VALUE_FIELDS if _is(manifest, "v1", "Secret") else ():
        if isinstance(values := manifest.get(field), dict):
            sealed = {key: value for key, value in sealed.items() if key not in values}  # stringData wins
            sealed |= {key: value for key, value in values.items() if is_sealed(value)}
            manifest = {**manifest, field: {key: it for key, it in values.items() if not is_sealed(it)}}
    return manifest, sealed


def _converted(obj: Any, convert: _Convert) -> Any:
    """The object with each Secret's value converted. It is `obj` itself if that changes nothing."""
    if _is(obj, "v1", "Secret"):
        result = dict(obj)
        for field in _VALUE_FIELDS:
            if isinstance(values := obj.get(field), dict):
                converted = {
                    key: convert(it, field) for key, it in sorted(values.items()) if isinstance(it, str)
                }
                result[field] = values | converted
    elif _is(obj, names.API_VERSION, names.RENDER_KIND) or _is(obj, names.API_VERSION, names.REVISION_KIND):
        result = storage.with_each_manifest(obj, lambda manifest: _converted(manifest, convert))
    else:
        return obj
    for name, text in annotations_of(obj).items():
        if (copy := _converted_copy(text, convert)) is not text:
            result = with_value(result, ("metadata", "annotations", name), copy)
    return obj if result == obj else result


def _converted_copy(text: Any, convert: _Convert) -> Any:
    """kubectl and kapp keep a copy of the whole object, as JSON, in an annotation."""
    if (
        isinstance(text, str)
        and text.startswith("{")
        and ('"Secret"' in text or storage.PACKED_RESOURCES in text)
    ):
        with suppress(json.JSONDecodeError, RecursionError):
            copy = json.loads(text)
            if (converted := _converted(copy, convert)) is not copy:
                return json.dumps(converted, sort_keys=True, separators=(",", ":"), ensure_ascii=False) + "\n"
    return text


def _is(obj: object, api_version: str, kind: str) -> bool:
    return bool(dig(obj, "kind") == kind and dig(obj, "apiVersion") == api_version)
