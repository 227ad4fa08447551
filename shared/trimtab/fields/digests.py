"""Digests of JSON values. They are stored in clusters, so their spelling must never change."""

import hashlib
import hmac

from trimtab.fields.encoding import stable_dumps


def digest(value: object, key: bytes | None = None) -> str:
    """32 hex digits. Anything that holds a Secret's values needs a key, or a guess could be tested."""
    text = stable_dumps(value)
    return (hashlib.sha256(text) if key is None else hmac.new(key, text, "sha256")).hexdigest()[:32]
