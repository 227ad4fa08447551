"""Whose field is whose. `keeper` says who wrote a difference, and `allows` whether that writer may have it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trimtab.child.marks import left_to_others
from trimtab.child.memory import Memory
from trimtab.child.model import Child
from trimtab.child.policy import AddedFields
from trimtab.child.traces import Traces, is_hollow, is_zero
from trimtab.fields.managers import ManagerEntry, Owners, is_person
from trimtab.fields.objects import Object, dig
from trimtab.fields.pairing import leaves
from trimtab.fields.paths import Path, PathSet
from trimtab.kinds.template import is_template


@dataclass(slots=True)
class Field:
    """One field, as each side has it. None stands for absent."""

    parent: "Field | None"
    wanted: Any
    live: Any
    form: Any
    written: Any
    """In the manifest."""
    ignored: PathSet
    is_guarded: bool
    """In a pod template, or in what grants access."""
    path: Path = ()
    """In the live object."""
    place: Path = ()
    """In the form."""
    earlier: Path = ()
    """In the form that was last in sync."""
    step: str | int = ""
    """From its parent's live value to its own."""
    is_unedited: bool | None = field(default=None, init=False)
    _owners: Owners | None = field(default=None, init=False)

    @property
    def owners(self) -> Owners:
        if self._owners is None:
            self._owners = self.parent.owners.at(self.step) if self.parent else Owners.of(self.live)
        return self._owners

    @property
    def writers(self) -> list[ManagerEntry]:
        if self.live is None and self.parent:
            return self.parent.owners.whole  # a removal shows only in what is tracked as a whole
        owners = self.owners
        return (owners.holding if isinstance(self.step, int) else owners.naming) or owners.around

    @property
    def is_named(self) -> bool:
        return self.live is not None and bool(self.owners.naming)

    @property
    def is_hollow(self) -> bool:
        return (
            self.wanted is None and isinstance(self.step, str) and not self.ignored and is_hollow(self.live)
        )

    def member(self, key: str) -> "Field":
        wanted, live = dig(self.wanted, key), dig(self.live, key)
        form, written = dig(self.form, key), dig(self.written, key)
        is_guarded = self.is_guarded or (wanted is not None and is_template(wanted))
        paths = (*self.path, key), (*self.place, key), (*self.earlier, key)
        return Field(self, wanted, live, form, written, self.ignored.field(key), is_guarded, *paths, key)


class Ownership:
    """The rule, for one live object. `refused` are additions that the server will not take."""

    def __init__(self, child: Child, live: Object, memory: Memory, refused: Collection[Path]) -> None:
        self.child, self.live, self.refused = child, live, refused
        self.is_known = memory.knows(live)
        self.is_edited = self.is_known and not memory.has_applied(child)
        others, outline = (memory.others, memory.outline) if self.is_known else ({}, "")
        self.traces = Traces(child, others or left_to_others(live), outline)

    @cached_property
    def own(self) -> frozenset[str]:
        return self.child.own_managers(self.live)

    def allows(self, manager: str, at: Field) -> bool:
        policy = self.child.policy
        if manager in policy.ignored_managers:
            return True
        if manager in self.own or not self.is_addition(at) or at.path in self.refused:
            return False
        if policy.added_fields is AddedFields.KEEP:
            return True
        if is_person(manager):
            return False
        if at.is_hollow and not self.child.kind.grants_access:
            return True  # there, an empty selector means everyone
        return policy.added_fields is None and not at.is_guarded

    def is_addition(self, at: Field) -> bool:
        if at.live is None or at.path[0] == "metadata":  # there, what is not the Render's is kept already
            return False
        if self.child.kind.secret and at.path[0] == "data":
            return not at.wanted
        # The normal form omits a zero that the author wrote, such as `paused: false`.
        return at.wanted is None and not isinstance(at.written, str | int | float)

    def keeper(self, at: Field) -> str | None:
        """The manager to whom this difference is left, if any."""
        if not (self.child.policy.ignored_managers or self.is_addition(at)):
            return None
        if (manager := self.recorded(at)) and self.allows(manager, at):
            return manager
        for entry in at.writers:
            if self.allows(entry.manager, at) and not self.is_authors_edit(at, entry):
                return entry.manager
        return None

    def recorded(self, at: Field) -> str | None:
        if not self.traces.has_others:
            return None
        naming = [entry.manager for entry in at.writers] if at.is_named else []
        places = (at.earlier if self.is_edited else at.place,) if self.is_known else (at.place, at.earlier)
        return next(
            filter(None, (self.traces.left_to(it, at.wanted, at.live, naming) for it in places)), None
        )

    def is_authors_edit(self, at: Field, holder: ManagerEntry) -> bool:
        """Whether it differs because the form has changed, though another manager holds it."""
        if not self.is_edited:
            return False
        traces = self.traces
        if not self.is_addition(at):
            return not self.is_unedited(at) and (traces.has_outline or not at.is_named)
        if at.is_named and traces.holds_as_before(holder):
            return True
        if self.is_unedited(at):
            return False
        if traces.overrode(at.earlier, at.live):
            return True
        if any(traces.had((*at.earlier, *below), value) for below, value in leaves(at.live)):
            return True
        return not traces.shows(at.earlier) and traces.holds_as_before(holder)

    def is_unedited(self, at: Field | None) -> bool:
        """Whether the author is known to have left this alone since it was last in sync."""
        if at is None or not self.is_edited:
            return not self.is_edited
        if at.is_unedited is None:
            at.is_unedited = self.is_unedited(at.parent) or (
                at.form is not None and at.parent is not None and self.traces.had(at.earlier, at.form)
            )
        return at.is_unedited

    def is_dropped_zero(self, at: Field) -> bool:
        """A typed client omits what is empty. The normal form of a built-in kind has done that already."""
        if not (
            self.is_known and isinstance(at.step, str) and at.path[0] != "metadata" and is_zero(at.wanted)
        ):
            return False
        by_hand = any(is_person(entry.manager) for entry in at.writers) and not self.recorded(at)
        return self.is_unedited(at) and not by_hand
