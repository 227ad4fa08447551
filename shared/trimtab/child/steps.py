"""The decisions that the library makes and a controller carries out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from trimtab.fields.changes import Change
from trimtab.fields.objects import Object
from trimtab.names import Reason


class Trial(Enum):
    """A question that only the API server can answer."""

    UPDATE = auto()
    """Would it take the update, and what would it store?"""
    TWIN = auto()
    """What would it make of a new object of this form? Asked under another name."""
    NARROW_UPDATE = auto()
    """Would it take an update that leaves alone what admission added when the object was created?"""
    REPLACEMENT = auto()
    """Would it take the object anew, once the old one is gone?"""

    @property
    def creates(self) -> bool:
        return self in (Trial.TWIN, Trial.REPLACEMENT)


@dataclass(frozen=True, slots=True)
class Nothing:
    """Write nothing. There is `drift` only if the caller is not enforcing."""

    drift: Sequence[Change] = ()
    admitted: Sequence[Change] = ()
    """Differences that are the server's own doing, and so in sync."""


@dataclass(frozen=True, slots=True)
class Create:
    body: Object = field(repr=False)


@dataclass(frozen=True, slots=True)
class Update:
    """PUT `body`, which carries the live resourceVersion. A refusal is the answer to `trial`, if it has one."""

    body: Object = field(repr=False)
    drift: Sequence[Change]
    trial: Trial | None = None


@dataclass(frozen=True, slots=True)
class Delete:
    """Delete the live object, on the conditions of its UID and resourceVersion."""

    drift: Sequence[Change] = ()


@dataclass(frozen=True, slots=True)
class Wait:
    message: str


@dataclass(frozen=True, slots=True)
class Blocked:
    """A person is needed. The message says why, and what to do."""

    reason: Reason
    message: str
    drift: Sequence[Change] = ()


@dataclass(frozen=True, slots=True)
class DryRun:
    """Send `body` as a dry run, a POST if `trial.creates` and else a PUT, and decide again with the answer."""

    trial: Trial
    body: Object = field(repr=False)


Decision: TypeAlias = Nothing | Create | Update | Delete | Wait | Blocked | DryRun
