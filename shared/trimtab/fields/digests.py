"""Digests of JSON values. They are stored in clusters, so their spelling must never change."""

import hashlib
import hmac

from trimtab.fields.encoding import stable_dumps


def digest(value: object, key: bytes | None = None) -> str:
    """32 hex digits. Anything that holds a Secret's values needs a key, or a guess could be tested."""
    return digest_of_text(stable_dumps(value), key)


def digest_of_text(text: bytes, key: bytes | None = None) -> str:
    """The digest of a value that `stable_dumps` has already spelt."""
    return (hashlib.sha256(text) if key is None else hmac.new(key, text, "sha256")).hexdigest()[:32]
