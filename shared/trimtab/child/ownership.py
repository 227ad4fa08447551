"""Whose field is whose. One walk over the form and the live object leaves to others what is theirs.

`_Merge.keeper` says who wrote a difference, and `_Merge.allows` whether that writer may have it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trimtab.child.marks import left_to_others
from trimtab.child.memory import Memory
from trimtab.child.model import Child
from trimtab.child.policy import AddedFields
from trimtab.child.traces import Kept, Traces, is_hollow, is_person, is_zero, segments_of
from trimtab.fields.managers import Entry, Owners
from trimtab.fields.objects import Object, same
from trimtab.fields.pairing import leaves, pair
from trimtab.fields.paths import MAX_SEGMENTS, Every, Named, Path, PathSet, value_at
from trimtab.kinds.template import is_template


def merge(
    child: Child, body: Object, live: Object, memory: Memory, refused: Collection[Path] = ()
) -> tuple[Object, list[Kept]]:
    """`body` with all that is ignored or left to others as `live` has it. `refused` additions are not kept."""
    walk = _Merge(child, live, memory, refused)
    root = _Field(
        None,
        wanted=body,
        live=live,
        form=child.form,
        written=child.manifest,
        ignored=PathSet(child.policy.ignored_paths),
        is_guarded=child.kind.grants_access,
    )
    return walk.value(root), walk.kept


@dataclass
class _Field:
    """One field, as each side has it. None stands for absent."""

    parent: "_Field | None"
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

    @cached_property
    def owners(self) -> Owners:
        return self.parent.owners.at(self.step) if self.parent else Owners.of(self.live)

    @property
    def writers(self) -> list[Entry]:
        if self.live is None and self.parent:
            return self.parent.owners.whole  # a removal shows only in what is tracked as a whole
        is_item = isinstance(self.step, int)
        return (self.owners.holding if is_item else self.owners.naming) or self.owners.around

    @property
    def is_named(self) -> bool:
        return self.live is not None and bool(self.owners.naming)

    def member(self, key: str) -> "_Field":
        wanted, live, form, written = (
            value_at(each, key) for each in (self.wanted, self.live, self.form, self.written)
        )
        is_guarded = self.is_guarded or is_template(wanted)
        paths = (*self.path, key), (*self.place, key), (*self.earlier, key)
        return _Field(self, wanted, live, form, written, self.ignored.field(key), is_guarded, *paths, key)


class _Merge:
    def __init__(self, child: Child, live: Object, memory: Memory, refused: Collection[Path]) -> None:
        self.child, self.live, self.refused = child, live, refused
        self.is_known = memory.knows(live)
        self.is_edited = self.is_known and not memory.has_applied(child)
        others, outline = (memory.others, memory.outline) if self.is_known else ({}, "")
        self.traces = Traces(child, others or left_to_others(live), outline)
        self.kept: list[Kept] = []

    @cached_property
    def own(self) -> frozenset[str]:
        return self.child.own_managers(self.live)

    # The rule

    def allows(self, manager: str, at: _Field) -> bool:
        policy = self.child.policy
        if manager in policy.ignored_managers:
            return True
        if manager in self.own or not self.is_addition(at) or at.path in self.refused:
            return False
        if policy.added_fields is AddedFields.KEEP:
            return True
        if is_person(manager):
            return False
        if _is_hollow(at) and not self.child.kind.grants_access:
            return True  # there, an empty selector means everyone
        return policy.added_fields is None and not at.is_guarded

    def is_addition(self, at: _Field) -> bool:
        if at.live is None or at.path[0] == "metadata":  # there, what is not the Render's is kept already
            return False
        if self.child.kind.secret and at.path[0] == "data":
            return not at.wanted
        # The normal form omits a zero that the author wrote, such as `paused: false`.
        return at.wanted is None and not isinstance(at.written, str | int | float)

    def keeper(self, at: _Field) -> str | None:
        """The manager to whom this difference is left, if any."""
        if not (self.child.policy.ignored_managers or self.is_addition(at)):
            return None
        if (manager := self.recorded(at)) and self.allows(manager, at):
            return manager
        allowed = (entry for entry in at.writers if self.allows(entry.manager, at))
        return next((entry.manager for entry in allowed if not self.is_authors_edit(at, entry)), None)

    def recorded(self, at: _Field) -> str | None:
        naming = [entry.manager for entry in at.writers] if at.is_named else []
        places = (at.earlier if self.is_edited else at.place,) if self.is_known else (at.place, at.earlier)
        return next(
            filter(None, (self.traces.left_to(it, at.wanted, at.live, naming) for it in places)), None
        )

    def is_authors_edit(self, at: _Field, holder: Entry) -> bool:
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

    def is_unedited(self, at: _Field | None) -> bool:
        """Whether the author is known to have left this alone since it was last in sync."""
        if at is None or not self.is_edited:
            return not self.is_edited
        if at.is_unedited is None:
            at.is_unedited = self.is_unedited(at.parent) or (
                at.form is not None and at.parent is not None and self.traces.had(at.earlier, at.form)
            )
        return at.is_unedited

    def is_dropped_zero(self, at: _Field) -> bool:
        """A typed client omits what is empty. The normal form of a built-in kind has done that already."""
        if not (
            self.is_known and isinstance(at.step, str) and at.path[0] != "metadata" and is_zero(at.wanted)
        ):
            return False
        by_hand = any(is_person(entry.manager) for entry in at.writers) and not self.recorded(at)
        return self.is_unedited(at) and not by_hand

    # The walk

    def value(self, at: _Field) -> Any:
        """What the body gets here."""
        if at.ignored.is_whole or same(at.wanted, at.live):
            return at.live
        if at.live is None and self.child.is_custom and at.path[0] != "metadata":
            if at.written is None and isinstance(at.step, str):
                return None  # a default: the server fills in those that it still has
            if self.is_dropped_zero(at):
                if at.writers:
                    self.note(at, self.recorded(at) or at.writers[0].manager)
                return None
        if len(at.path) < MAX_SEGMENTS and (at.live or at.ignored) and not _is_hollow(at):
            for shape, members in ((dict, self.map), (list, self.items)):
                if isinstance(at.wanted, shape | None) and isinstance(at.live, shape | None):
                    merged = members(at)
                    if merged or (at.wanted is not None and not at.wanted):
                        return merged
                    return None if at.wanted is None or at.live is None else merged
        return self.whole(at)

    def whole(self, at: _Field) -> Any:
        if manager := self.keeper(at):
            self.note(at, manager)
            return self.without_persons(at.live, at.owners) if at.is_named and not at.wanted else at.live
        is_new_part = at.live is None and self.child.is_custom and at.path[0] != "metadata"
        return at.written if is_new_part and at.written is not None else at.wanted

    def note(self, at: _Field, manager: str) -> None:
        is_stranded = at.parent is not None and at.parent.wanted is None and len(at.path) > 2
        self.kept.append(Kept(at.path, manager, at.place, at.wanted, at.live, at.is_named, is_stranded))

    def without_persons(self, value: Any, owners: Owners, depth: int = 0) -> Any:
        """An item that a program added, less what has been put into it by hand."""
        policy = self.child.policy
        if (
            not isinstance(value, dict | list)
            or depth == MAX_SEGMENTS
            or policy.added_fields is AddedFields.KEEP
        ):
            return value

        def is_unwelcome(member: Owners) -> bool:
            managers = {entry.manager for entry in member.naming}
            return bool(managers) and all(map(is_person, managers)) and not managers & policy.ignored_managers

        members = {
            place: self.without_persons(member, owners.at(place), depth + 1)
            if owners.at(place).naming
            else member
            for place, member in (value.items() if isinstance(value, dict) else enumerate(value))
            if not is_unwelcome(owners.at(place))
        }
        return members if isinstance(value, dict) else list(members.values())

    def map(self, at: _Field) -> Object:
        wanted, live = at.wanted or {}, at.live or {}
        merged = {}
        for key in live | wanted:
            if key in wanted and same(wanted[key], live.get(key)):
                merged[key] = wanted[key]
            elif (value := self.value(at.member(key))) is not None or (key in wanted and wanted[key] is None):
                merged[key] = value
        return merged

    def items(self, at: _Field) -> list[Any]:
        wanted, live = at.wanted or [], at.live or []
        ours, theirs = segments_of(wanted), segments_of(live)

        def added(position: int) -> _Field:
            segment = theirs[position]
            place = segment if isinstance(segment, Named) else Every.ITEM
            ignored = at.ignored.item(position, live[position])
            paths = (*at.path, segment), (*at.place, place), (*at.earlier, place)
            return _Field(at, None, live[position], None, None, ignored, at.is_guarded, *paths, position)

        apart = {position for position in range(len(live)) if self.recorded(added(position))}
        pairs = pair(
            _comparable(wanted, at.ignored),
            _comparable(live, at.ignored),
            apart=apart,
            in_order=self.is_unedited(at),
        )
        ranks = {
            position: rank for rank, position in enumerate(p for p in range(len(live)) if p not in apart)
        }

        def earlier(position: int) -> Path:
            segment = theirs[position]
            return (*at.earlier, segment if isinstance(segment, Named) else ranks.get(position, position))

        merged: dict[int, Any] = {}
        for index, item in enumerate(wanted):
            position = pairs.get(index)
            member = _Field(
                at,
                item,
                None if position is None else live[position],
                value_at(at.form, index),
                value_at(at.written, index),
                at.ignored.item(index, item),
                at.is_guarded,
                (*at.path, ours[index] if position is None else theirs[position]),
                (*at.place, ours[index]),
                (*at.earlier, ours[index]) if position is None else earlier(position),
                len(live) if position is None else position,
            )
            # An item that the live list lacks is sent as it is, ignored fields and all.
            value = (
                self.whole(member) if position is None and not member.ignored.is_whole else self.value(member)
            )
            if value is not None or item is None:
                merged[index] = value

        # What others added follows the item that it follows now.
        indexes = {position: index for index, position in pairs.items()}
        following: dict[int | None, list[Any]] = {}
        last = None
        for position in range(len(live)):
            if position in indexes:
                last = indexes[position]
                continue
            member = added(position)
            if position not in apart:
                member.earlier = earlier(position)
            if (value := member.live if member.ignored.is_whole else self.whole(member)) is not None:
                following.setdefault(last, []).append(value)

        order = self.order(at, pairs)
        result = following.get(None, [])
        for index in order:
            result += [merged[index]] if index in merged else []
            result += following.get(index, [])
        return result

    def order(self, at: _Field, pairs: dict[int, int]) -> Sequence[int]:
        """The form's, unless an ignored manager has reordered the list."""
        indexes = range(len(at.wanted or ()))
        as_live = sorted(indexes, key=lambda index: pairs.get(index, len(at.live or ())))
        if sorted(pairs) != [index for index in as_live if index in pairs] and (manager := self.keeper(at)):
            self.note(at, manager)
            return as_live
        return indexes


def _comparable(items: list[Any], ignored: PathSet) -> list[Any]:
    """An ignored value says nothing about which item it is in."""
    return [ignored.item(at, item).blanked(item) for at, item in enumerate(items)] if ignored else items


def _is_hollow(at: _Field) -> bool:
    return at.wanted is None and isinstance(at.step, str) and not at.ignored and is_hollow(at.live)
