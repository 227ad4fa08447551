"""kubectl's label selectors, for where the server cannot match them, as against the manifest of a missing object."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.errors import InvalidInput

_KEY = r"[A-Za-z0-9][-A-Za-z0-9_./]*"
_VALUE = r"[-A-Za-z0-9_.]*"
_TERM = re.compile(
    rf"\s*(?:(?P<absent>!)\s*)?(?P<key>{_KEY})\s*"
    rf"(?:(?P<sign>==?|!=)\s*(?P<value>{_VALUE})|\b(?P<word>in|notin)\s*\((?P<values>[-A-Za-z0-9_.,\s]*)\))?"
    r"\s*(?:,(?=.)|\Z)"
)


class _Term(NamedTuple):
    key: str
    values: frozenset[str] | None
    """None for any."""
    negated: bool


class Selector:
    def __init__(self, text: str = "") -> None:
        self.text = text.strip()
        self._terms: list[_Term] = []
        position = 0
        while text[position:].strip():
            term = _TERM.match(text, position)
            if term is None or (term["absent"] and (term["sign"] or term["word"])):
                raise InvalidInput(
                    f"--selector: cannot read {text[position:]!r}. Write it like app=web,tier!=db,env in (a,b),!old."
                )
            listed = term["value"] if term["sign"] else term["values"]
            values = None if listed is None else frozenset(each.strip() for each in listed.split(","))
            negated = bool(term["absent"]) or term["sign"] == "!=" or term["word"] == "notin"
            self._terms.append(_Term(term["key"], values, negated))
            position = term.end()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(
            (key in labels and (values is None or labels[key] in values)) != negated
            for key, values, negated in self._terms
        )
