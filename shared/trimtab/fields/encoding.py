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
