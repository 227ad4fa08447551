"""Each scalar of the API, read as the server reads it and spelt as the server stores it."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any, TypeAlias

import orjson

from trimtab.fields.quantity import spell

Reader: TypeAlias = Callable[[Any], Any]

_FOUND = {
    str: "a string",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "a map",
}


class Mismatch(Exception):
    """A value of the wrong type. The path is gathered as it unwinds, so that valid input pays nothing."""

    def __init__(self, expected: str, found: object = None, remedy: str = "") -> None:
        # Only the value's type is told: the value may be a secret.
        instead = f", not {_FOUND[type(found)]}" if type(found) in _FOUND else ""
        super().__init__(f"must be {expected}{instead}{remedy and '; '}{remedy}")
        self.path: list[str | int] = []

    def under(self, step: str | int) -> "Mismatch":
        self.path.insert(0, step)
        return self


def _string(value: object) -> str:
    if isinstance(value, str):
        return value
    raise Mismatch("a string", value, "" if isinstance(value, list | dict) else "put it in quotes")


def _bool(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise Mismatch("true or false", value, "leave out the quotes" if isinstance(value, str) else "")


def _int(value: object) -> int:
    if type(value) is not int:
        if not isinstance(value, float) or not value.is_integer():
            found = None if isinstance(value, float) else value
            raise Mismatch("a whole number", found, "write it in digits, without quotes")
        value = int(value)
    if not -(2**63) <= value < 2**63:
        raise Mismatch("a whole number of at most 64 bits")
    return value


def _number(value: Any) -> object:
    if type(value) not in (int, float):
        raise Mismatch("a number", value)
    number = verbatim(value)
    return (
        int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**63 else number
    )


def _int_or_string(value: object) -> int | str:
    if isinstance(value, bool | list | dict):
        raise Mismatch("a whole number or a string", value)
    return value if isinstance(value, str) else _int(value)


def _quantity(value: Any, milli: bool = False) -> str:
    try:
        if type(value) is float:
            # Clients and the server pass JSON numbers on in Go's spelling, and the spelling picks the suffix.
            value = repr(value) if not 1e-6 <= abs(value) < 1e21 else f"{Decimal(repr(value)).normalize():f}"
        elif type(value) is int:
            value = str(value)
        if isinstance(value, str):
            return spell(value.strip(), milli=milli)
    except ValueError:
        value = None
    raise Mismatch("a quantity such as 500m or 1Gi", value)


def _bytes(value: object) -> str:
    text = _string(value).replace("\n", "").replace("\r", "")
    try:
        return base64.b64encode(base64.b64decode(text, validate=True)).decode()
    except ValueError:
        raise Mismatch("base64", remedy="encode it, with its padding") from None


def _time(value: object, timespec: str) -> str:
    try:
        moment = datetime.fromisoformat(_string(value))
        if moment.tzinfo is not None:
            return moment.astimezone(UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
    except (ValueError, OverflowError):
        pass
    raise Mismatch("a time such as 2026-01-05T10:00:00Z")


def verbatim(value: object) -> Any:
    """A copy of a value whose structure is not known."""
    try:
        return orjson.loads(orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATETIME))
    except orjson.JSONEncodeError:
        raise Mismatch("JSON: string keys, numbers of at most 64 bits, at most 254 levels deep") from None


READERS: dict[str, Reader] = {
    "string": _string,
    "bool": _bool,
    "int": _int,
    "number": _number,
    "intstr": _int_or_string,
    "quantity": _quantity,
    "milli": partial(_quantity, milli=True),
    "bytes": _bytes,
    "time": partial(_time, timespec="seconds"),
    "microtime": partial(_time, timespec="microseconds"),
    "any": verbatim,
}

ZEROS = {
    "string": "",
    "bool": False,
    "int": 0,
    "number": 0,
    "intstr": 0,
    "quantity": "0",
    "milli": "0",
    "bytes": "",
}
"""What the server stores for a null in a list or a map, and for an absent field that it always stores."""
