"""Quantities, such as `0.5` and `1024Mi`, in the spelling that the API server stores: `500m`, `1Gi`."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import NamedTuple

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_DECIMAL_SUFFIXES = {power: suffix for suffix, power in _DECIMAL.items()}
_BINARY_SUFFIXES = {0: ""} | {power: suffix for suffix, power in _BINARY.items()}
_NANOS = 10**9
_LARGEST_BINARY = Fraction(2**63 - 1)

# The bounds on digits are far beyond any real quantity, and keep `1e999999999` from taking all memory.
_SYNTAX = re.compile(
    r"(?=.)([+-]?)([0-9]{0,64})(?:\.([0-9]{0,64}))?([KMGTPE]i|[numkMGTPE]?|[eE][+-]?[0-9]{1,3})"
)


class _Quantity(NamedTuple):
    nanos: int
    suffix: str
    """As written. It picks the family of suffixes that the quantity is spelt in."""
    verbatim: bool = False
    """The server takes the text for canonical and keeps it, as it does `1.500` and `+1`."""


@lru_cache(maxsize=1024)
def spell(text: str, *, milli: bool = False) -> str:
    """The stored spelling. `milli` rounds up to thousandths, as resource lists do. Raises ValueError."""
    while True:
        quantity = _parse(text)
        if milli and quantity.nanos % 10**6:
            quantity = _Quantity(_away_from_zero(Fraction(quantity.nanos, 10**6)) * 10**6, quantity.suffix)
        spelt = text if quantity.verbatim else _format(quantity)
        # The server reads its own spelling back from storage, which can change it again.
        if spelt == text:
            return text
        text = spelt


def amount(text: str) -> Decimal:
    """The exact value of a quantity. Raises ValueError."""
    return Decimal(f"{_parse(text).nanos}e-9")


def total(texts: list[str]) -> str:
    """The sum of quantities, spelt like the first of them that is not zero."""
    quantities = [_parse(text) for text in texts]
    suffix = next((quantity.suffix for quantity in quantities if quantity.nanos), "")
    return spell(_format(_Quantity(sum(quantity.nanos for quantity in quantities), suffix)))


def _parse(text: str) -> _Quantity:
    match = _SYNTAX.fullmatch(text)
    if match is None:
        raise ValueError("not a quantity")
    sign, whole, fraction, suffix = match.groups("")
    has_digits, whole = bool(whole or fraction), whole.lstrip("0") or "0"
    digits = whole + fraction
    value = Fraction(int(sign + digits), 10 ** len(fraction))
    # The server has a shortcut for what is small enough for plain integers, and two quirks come with it.
    if suffix in _BINARY:
        power = _BINARY[suffix]
        value = max(-_LARGEST_BINARY, min(value * 2**power, _LARGEST_BINARY))
        small = not fraction and len(whole) <= 14 - power * 3 // 10
        verbatim = small and int(whole) % 8 != 0
    else:
        power = _DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])
        value *= Fraction(10) ** power
        scale = power - len(fraction)
        small = len(digits) <= 18 and scale >= -9
        verbatim = small and scale % 3 == 0 and whole != "0" and not digits.endswith("000")
    if not (has_digits or small):  # a bare `Gi` is zero, but a bare `Ei` is an error
        raise ValueError("not a quantity")
    return _Quantity(_away_from_zero(value * _NANOS), suffix, verbatim)


def _away_from_zero(value: Fraction) -> int:
    return ceil(value) if value > 0 else -ceil(-value)


def _format(quantity: _Quantity) -> str:
    number, suffix, _ = quantity
    if number == 0:
        return "0"
    if suffix in _BINARY and abs(number) >= 1024 * _NANOS and number % _NANOS == 0:
        number, power = number // _NANOS, 0
        while number % 1024 == 0:
            number, power = number // 1024, power + 10
        return f"{number}{_BINARY_SUFFIXES.get(power, '')}"
    power = -9
    while number % 1000 == 0:
        number, power = number // 1000, power + 3
    if suffix in _BINARY or suffix in _DECIMAL:
        # Past the last suffix the server drops the power: `1000E` is stored as `1`.
        return f"{number}{_DECIMAL_SUFFIXES.get(power, '')}"
    return f"{number}e{power}" if power else str(number)
