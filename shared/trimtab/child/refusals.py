"""The API server's refusals, in words that are safe to show.

The server echoes what it refuses, and that can be a password. Its explanation is kept; the values are not.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object
from trimtab.fields.paths import Path, overlaps, parse_path
from trimtab.kinds import kind_of

_DENIAL = re.compile(
    r'User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*" (in the namespace "[^"]*"|at the cluster scope)'
)
_ESCALATION = re.compile(r"is attempting to grant RBAC permissions not currently held:.*", re.DOTALL)
_ECHO = re.compile(r"(Invalid value|Unsupported value|Duplicate value|Not found): (.*)", re.DOTALL)
# A quoted text, a scalar, or a structure: that one greedily, since its end cannot lie after the last `}: `.
_VALUE = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[\w.+-]+|(?!").*[}\])]): ', re.DOTALL)
_UNKNOWN = re.compile(r'unknown field \\?"([^"\\]+)')
_FREE_TEXT = {"value", "args", "command", "data", "stringData", "binaryData", "annotations"}
_LONGEST = 300


@dataclass(frozen=True)
class Refusal:
    """A final no from the API server, as opposed to a failure that trying again may cure."""

    status: int
    reason: str
    message: str = field(repr=False)
    causes: Sequence[Object] = field(default=(), repr=False)

    @property
    def fields(self) -> list[str]:
        """The fields that the server blames."""
        return list(dict.fromkeys(cause["field"] for cause in self.causes if cause.get("field")))

    @property
    def paths(self) -> list[Path]:
        return _parsed(self.fields)

    @property
    def unknown_fields(self) -> list[Path]:
        """The fields that strict validation does not know."""
        return _parsed(_UNKNOWN.findall(self.message)) if self.status == 400 else []

    def blames(self, path: Path) -> bool:
        """Whether it names this field or one on the way to it, in whichever item. `spec` alone names nothing."""
        fields = tuple(segment for segment in path if isinstance(segment, str))
        return any(len(blamed) > 1 and overlaps(blamed, fields) for blamed in self._blamed)

    @cached_property
    def _blamed(self) -> set[Path]:
        return {tuple(segment for segment in path if isinstance(segment, str)) for path in self.paths}

    @property
    def is_about_fields(self) -> bool:
        """Whether the object is invalid. An admission policy answers 422 as well, but blames no field."""
        return self.status == 422 and bool(self.fields)

    @property
    def lacks_permission(self) -> bool:
        return self.status == 403 and _permission(self.message) is not None


def describe(message: str, causes: Sequence[Object] = (), sent: Object | None = None) -> str:
    """One line on why the object `sent` was refused."""
    if permission := _permission(message):
        return _shorten(permission)
    causes = [cause for cause in causes if cause.get("field")]
    if sent is not None and kind_of(sent).secret:
        blamed = ", ".join(f"{cause['field']} ({cause.get('reason', 'invalid')})" for cause in causes)
        return _shorten(blamed or "the server's words are withheld, since they may quote a secret value")
    texts = [f"{cause['field']}: {_without_value(cause.get('message', ''))}" for cause in causes[:3]]
    text = "; ".join(texts) or _without_value(message)
    for value in sorted(set(_free_text(sent)), key=len, reverse=True):
        text = re.sub(rf"(?<![\w.]){re.escape(value)}(?!\w)", "***", text) if value in text else text
    return _shorten(text)


def _parsed(fields: Sequence[str]) -> list[Path]:
    paths = []
    for text in fields:
        with suppress(InvalidInput):
            paths.append(parse_path(text))
    return paths


def _permission(message: str) -> str | None:
    if denial := _DENIAL.search(message):
        return denial[0]
    escalation = _ESCALATION.search(message)
    return f"the identity {escalation[0]}" if escalation else None


def _without_value(message: str) -> str:
    if echo := _ECHO.search(message):
        value = _VALUE.match(echo[2])
        detail = f": {echo[2][value.end() :]}" if value else ""
        message = message[: echo.start()] + echo[1] + detail
    return message.partition("\n")[0]  # a refused Pod update goes on with a diff of its whole spec


def _free_text(sent: Object | None) -> Iterator[str]:
    pending: list[tuple[Any, bool]] = [(sent, False)]
    while pending:
        value, inside = pending.pop()
        if isinstance(value, dict):
            pending += ((member, inside or key in _FREE_TEXT) for key, member in value.items())
        elif isinstance(value, list):
            pending += ((member, inside) for member in value)
        elif inside and isinstance(value, str) and len(value) >= 5:
            yield value


def _shorten(text: str) -> str:
    text = " ".join(text.split()).rstrip(".")
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."
