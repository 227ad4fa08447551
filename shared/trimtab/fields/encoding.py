"""JSON as bytes. The API server stores 10,000 levels, and orjson writes 255 and reads 1,024."""

import json
import re
from typing import Any

import orjson

from trimtab.errors import InvalidInput

_DEEPEST_WRITTEN = 255
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')


class TooDeep(InvalidInput):
    def __init__(self) -> None:
        super().__init__(
            f"it is nested more than {_DEEPEST_WRITTEN} levels deep, which Trimtab cannot compare. "
            "Remove the deep field, or delete the object."
        )


def dumps(value: object, *, sort_keys: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except orjson.JSONEncodeError as error:
        if "Recursion" in str(error):
            raise TooDeep from None
        raise


def stable_dumps(value: object) -> bytes:
    """A spelling that never changes. How orjson spells a float is not fixed across its releases."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def loads(text: bytes) -> Any:
    """Raises orjson.JSONDecodeError for what is no JSON.

    One very deep object must not make a whole list or watch unreadable, so its depths are cut off. What is left
    is still too deep for `dumps`, so it can never be written back.
    """
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" not in error.msg and "recursion" not in error.msg:
            raise
    return orjson.loads(_cut_below(text, _DEEPEST_WRITTEN + 10))


def has_more_values(text: bytes, most: int) -> bool:
    """Counts without parsing, since a parsed value costs up to 200 bytes, however short its text."""

    def count(part: bytes) -> int:
        return sum(map(part.count, (b",", b"[", b"{")))

    if len(text) <= most or count(text) <= most:
        return False
    # A ConfigMap can hold any number of commas: count again, outside strings only.
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * most:  # a value is at most a name and a string
        return True
    total, position = 0, 0
    while (start := unescaped.find(b'"', position)) >= 0 and (end := unescaped.find(b'"', start + 1)) >= 0:
        total += count(unescaped[position:start])
        position = end + 1
        if total > most:
            return True
    return total + count(unescaped[position:]) > most


def _cut_below(text: bytes, deepest: int) -> bytes:
    """The text with null in place of each map or list that lies deeper."""
    parts, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in b"[{":
            depth += 1
            if depth == deepest + 1:
                parts += [text[start : token.start()], b"null"]
        elif token[0] in b"]}":
            depth -= 1
            if depth == deepest:
                start = token.end()
    return b"".join([*parts, text[start:]])
