"""What `decide` is told, and the decisions that it can come to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from trimtab.child.last_sync import LastSync
from trimtab.child.refusals import Refusal, describe
from trimtab.child.traces import Kept
from trimtab.fields.changes import Change
from trimtab.fields.objects import Key, Object
from trimtab.fields.paths import Path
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
    LEAN_UPDATE = auto()
    """Would it take the update without what it objects to, of all that the author did not write?"""

    @property
    def creates(self) -> bool:
        return self in (Trial.TWIN, Trial.REPLACEMENT)


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    """All that a decision rests on, apart from the child and the live object."""

    enforcing: bool = True
    """False to find drift and write nothing."""
    last_sync: LastSync = field(default_factory=LastSync)
    claimed: Sequence[Path] = ()
    """Fields that another object, such as an autoscaler, has taken over."""
    unwritten_config: Collection[Key] = ()
    """The Render's ConfigMaps and Secrets whose new form is not written yet."""
    abandoned: bool = False
    """The live object is marked by another Render, which is gone or no longer lists it."""
    server: str = ""
    """Changes with the server's version or the kind's definition. What was admitted is then asked again."""
    answers: Mapping[Trial, Object | Refusal] = field(default_factory=dict, repr=False)
    """What the server said to each `DryRun` so far."""


@dataclass(frozen=True, slots=True)
class Nothing:
    """Write nothing. There is `drift` only if the caller is not enforcing."""

    drift: Sequence[Change] = ()
    admitted: Sequence[Change] = ()
    """Differences that are the server's own doing, and so in sync."""
    kept: Sequence[Kept] = field(default=(), repr=False)
    """Differences that are left to other writers."""


@dataclass(frozen=True, slots=True)
class Create:
    """POST `body`. A refusal is the answer to `trial`, if it has one."""

    body: Object = field(repr=False)
    trial: Trial | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Update:
    """PUT `body`, which carries the live resourceVersion. A refusal is the answer to `trial`, if it has one."""

    body: Object = field(repr=False)
    drift: Sequence[Change]
    trial: Trial | None = None
    kept: Sequence[Kept] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Delete:
    """Delete the live object, on the conditions of its UID and resourceVersion."""

    drift: Sequence[Change] = ()
    body: Object | None = field(default=None, repr=False, compare=False)
    """If it is to be recreated: what it will be then."""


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


def blocked_by(refusal: Refusal, sent: Object | None, drift: Sequence[Change] = ()) -> Blocked:
    why = describe(refusal.message, refusal.causes, sent)
    if refusal.lacks_permission:
        remedy = "Grant that, or set spec.serviceAccountName to a ServiceAccount that has it."
        return Blocked(Reason.FORBIDDEN, f"{why}. {remedy}")
    remedy = (
        "Correct the manifest."
        if refusal.status == 400 or refusal.is_about_fields
        else "It will be tried again."
    )
    return Blocked(Reason.INVALID, f"the API server refuses it: {why}. {remedy}", drift)
