"""The structure of the built-in kinds, read from a table that `tools/schema` generates from an API server.

A second table adds the kinds and fields of later versions, read from their source.

Each gives each field's shape in a notation close to Go's:

    T      a scalar that is omitted when it is zero       []T   a list, omitted when empty
    *T     kept as written, even zero or `{}`             {}T   a map, omitted when empty
    !T     always stored, as its zero value if need be    ?T    a T, a list of them, or something else

T is another type of the table or one of `scalars.READERS`.
"""

import unicodedata
from functools import cache
from pathlib import Path
from typing import NamedTuple

import orjson

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, group_of

TABLE = Path(__file__).with_name("schema.json")
NEWER = TABLE.with_name("newer.json")


class BuiltIn(NamedTuple):
    type: str
    namespaced: bool


@cache
def _table() -> Object:
    table: Object = orjson.loads(TABLE.read_bytes())
    newer = orjson.loads(NEWER.read_bytes())
    table["kinds"] |= newer["kinds"]
    for name, fields in newer["types"].items():
        table["types"][name] = fields | table["types"].get(name, {})
    return table


@cache
def built_ins() -> dict[tuple[str, str], BuiltIn]:
    """The built-in kinds by apiVersion and kind."""
    return {tuple(name.split()): BuiltIn(*entry) for name, entry in _table()["kinds"].items()}


@cache
def scopes() -> dict[tuple[str, str], bool]:
    """Whether each built-in kind is namespaced, by group and kind."""
    return {(group_of(version), kind): entry.namespaced for (version, kind), entry in built_ins().items()}


def check_spelling(group: str, kind: str) -> None:
    """In a Render, `kind: deployment` would be another object, and have the real Deployment pruned."""
    if (group, kind) in scopes():
        return
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", kind))).lower()
    for known_group, known in scopes():
        if known_group == group and known.lower() == letters:
            raise InvalidInput(f"there is no kind {kind!r}. Write it as {known}.")


def fields_of(type_name: str) -> dict[str, str]:
    """The shape of each field of a type."""
    fields: dict[str, str] = _table()["types"][type_name]
    return fields
