"""The canonical form of a value: what is left after the server has decoded and encoded it, defaults aside.

Each shape of the table is turned into a reader once, on first use. Reading checks, copies and respells in
a single pass.
"""

from functools import cache
from typing import Any

from trimtab.fields.objects import Object
from trimtab.normal.scalars import READERS, ZEROS, Mismatch, Reader, verbatim
from trimtab.normal.schema import fields_of

_PLAIN = {"string": str, "bool": bool}


@cache
def reader(shape: str) -> Reader:
    """A function from a value of this shape, not null, to its canonical form. It raises Mismatch."""
    if shape in READERS:
        return READERS[shape]
    if shape.startswith("[]"):
        return _list_reader(shape[2:])
    if shape.startswith("{}"):
        return _map_reader(shape[2:])
    if shape.startswith("?"):
        return _loose_reader(shape[1:])
    return _struct_reader(shape)


def _zero(shape: str) -> Any:
    if shape in READERS:
        return ZEROS.get(shape)
    return [] if shape.startswith("[]") else {}


def _list_reader(shape: str) -> Reader:
    zero = _zero(shape)

    def read(value: object) -> list[Any]:
        if not isinstance(value, list):
            raise Mismatch("a list", value)
        read_item, items = reader(shape), []
        try:
            for item in value:
                items.append(read_item(zero if item is None else item))
        except Mismatch as mismatch:
            raise mismatch.under(len(items)) from None
        return items

    return read


def _map_reader(shape: str) -> Reader:
    zero, plain = _zero(shape), _PLAIN.get(shape)

    def read(value: object) -> Object:
        if not isinstance(value, dict):
            raise Mismatch("a map", value)
        read_item, items = reader(shape), {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise Mismatch("a map whose keys are strings", remedy="put them in quotes")
            try:
                items[key] = item if type(item) is plain else read_item(zero if item is None else item)
            except Mismatch as mismatch:
                raise mismatch.under(key) from None
        return items

    return read


def _loose_reader(shape: str) -> Reader:
    def read(value: object) -> Any:
        if isinstance(value, list) and all(isinstance(item, dict) for item in value):
            return reader(f"[]{shape}")(value)
        return reader(shape)(value) if isinstance(value, dict) else verbatim(value)

    return read


def _struct_reader(type_name: str) -> Reader:
    # Readers are looked up on first use, because types can hold themselves.
    known: dict[str, tuple[type | None, Reader, bool]] = {}
    shapes = fields_of(type_name)
    always = [(field, shape[1:]) for field, shape in shapes.items() if shape[0] == "!"]

    def learn(field: object) -> tuple[type | None, Reader, bool]:
        if not isinstance(field, str):
            raise Mismatch("a map whose keys are strings", remedy="put them in quotes")
        if field not in shapes:
            return None, verbatim, True
        bare = shapes[field].lstrip("*!")
        keeps_zero = bare != shapes[field] or bare == "any" or bare[0] == "?"
        known[field] = _PLAIN.get(bare), reader(bare), keeps_zero
        return known[field]

    def read(value: object) -> Object:
        if not isinstance(value, dict):
            raise Mismatch("a map", value)
        fields = {}
        for field, item in value.items():
            plain, read_item, keeps_zero = known.get(field) or learn(field)
            if type(item) is not plain:
                if item is None:
                    continue
                try:
                    item = read_item(item)
                except Mismatch as mismatch:
                    raise mismatch.under(field) from None
            if item or keeps_zero:
                fields[field] = item
        for field, shape in always:
            if field not in fields:
                fields[field] = reader(shape)(_zero(shape))
        return fields

    return read
