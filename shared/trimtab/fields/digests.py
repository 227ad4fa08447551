"""Digests of JSON values. They are stored in clusters, so their spelling must never change."""

import hashlib
import hmac
import json


def digest(value: object, key: bytes | None = None) -> str:
    """32 hex digits. Anything that holds a Secret's values needs a key, or a guess could be tested."""
    # The standard library, not orjson: how orjson spells a float is not fixed across its releases.
    text = json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
    return (hashlib.sha256(text) if key is None else hmac.new(key, text, "sha256")).hexdigest()[:32]
