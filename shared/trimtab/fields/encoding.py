"""JSON of any depth. The API server stores 10,000 levels; orjson writes 255 and reads 1,024."""

import json
import re
from collections.abc import Callable
from typing import Any

import orjson

_TOKEN = re.compile(rb'\s*("[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{},:]|[^\s\[\]{},:"]+|")')


def dumps(value: object, *, sort_keys: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except orjson.JSONEncodeError:
        return _write(value, orjson.dumps, sort_keys)


def stable_dumps(value: object) -> bytes:
    """A spelling that never changes. How orjson spells a float is not fixed across its releases."""
    try:
        return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
    except RecursionError:
        return _write(value, lambda scalar: json.dumps(scalar).encode(), sort_keys=True)


def loads(text: bytes) -> Any:
    """Raises orjson.JSONDecodeError for what is no JSON."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" not in error.msg and "recursion" not in error.msg:
            raise
    return _read(text)


def _write(value: object, scalar: Callable[[Any], bytes], sort_keys: bool) -> bytes:
    parts: list[bytes] = []
    pending: list[Any] = [value]  # values, and as bytes the punctuation between them
    while pending:
        value = pending.pop()
        if isinstance(value, dict) and value:
            keys = sorted(value) if sort_keys else value
            members = [part for key in keys for part in (b",", scalar(key) + b":", value[key])]
            pending += reversed([b"{", *members[1:], b"}"])
        elif isinstance(value, list | tuple) and value:
            members = [part for item in value for part in (b",", item)]
            pending += reversed([b"[", *members[1:], b"]"])
        else:
            parts.append(value if isinstance(value, bytes) else scalar(value))
    return b"".join(parts)


def _read(text: bytes) -> Any:
    """Has orjson read each map and list by itself, innermost first, with `[N]` in place of the Nth inside it."""
    tokens: list[bytes] = []
    inner: list[Any] = []
    around: list[tuple[list[bytes], list[Any]]] = []
    for token in _TOKEN.findall(text):
        if token in (b"{", b"["):
            around.append((tokens, inner))
            tokens, inner = [], []
        tokens.append(token)
        if token in (b"}", b"]") and around:
            value = _filled(orjson.loads(b" ".join(tokens)), inner)
            tokens, inner = around.pop()
            tokens.append(b"[%d]" % len(inner))
            inner.append(value)
    return _filled([orjson.loads(b"" if around else b" ".join(tokens))], inner)[0]


def _filled(holder: Any, inner: list[Any]) -> Any:
    for place in holder if isinstance(holder, dict) else range(len(holder)):
        if isinstance(holder[place], list):
            holder[place] = inner[holder[place][0]]
    return holder
