"""Whose field is whose.

`Ownership` is the rule: `keeper` says who wrote a difference, and `allows` whether that writer may have it.
`merge` walks over the form and the live object, and leaves to others what the rule says is theirs.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trimtab.child.last_sync import LastSync
from trimtab.child.marks import left_to_others
from trimtab.child.model import Child
from trimtab.child.policy import AddedFields
from trimtab.child.traces import Kept, Traces, is_empty_struct, is_zero, segments_of
from trimtab.fields.changes import Change
from trimtab.fields.managers import ManagerEntry, Owners, entries_of, is_person
from trimtab.fields.objects import Object, dig, same
from trimtab.fields.pairing import leaves, pair, pair_by_keys
from trimtab.fields.paths import MAX_SEGMENTS, Every, Named, Path, PathSet, positions_by_name, value_at
from trimtab.kinds.template import is_template

UNKNOWN_WRITER = "an unknown writer"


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
    def is_empty_struct(self) -> bool:
        return (
            self.wanted is None
            and isinstance(self.step, str)
            and not self.ignored
            and is_empty_struct(self.live)
        )

    def member(self, key: str) -> "Field":
        wanted, live = dig(self.wanted, key), dig(self.live, key)
        form, written = dig(self.form, key), dig(self.written, key)
        is_guarded = self.is_guarded or (wanted is not None and is_template(wanted))
        paths = (*self.path, key), (*self.place, key), (*self.earlier, key)
        return Field(self, wanted, live, form, written, self.ignored.field(key), is_guarded, *paths, key)


class _PreviousForm:
    """The form that the object was last in sync with. Its difference from the new one is the author's edit."""

    def __init__(self, form: Object) -> None:
        self._values: dict[Path, Any] = {(): form}
        self._positions: dict[Path, dict[str, int]] = {}

    def had(self, place: Path, value: Any) -> bool:
        return same(self._at(place), value)

    def _at(self, place: Path) -> Any:
        """Remembers each step, since a search by name for every item of a long list would be quadratic."""
        if place not in self._values:
            holder, last = self._at(place[:-1]), place[-1]
            if isinstance(last, Named) and isinstance(holder, list):
                if place[:-1] not in self._positions:
                    self._positions[place[:-1]] = positions_by_name(holder)
                last = self._positions[place[:-1]].get(last.name, len(holder))
            self._values[place] = value_at(holder, last)
        return self._values[place]


class Ownership:
    """The rule, for one live object. `refused` are additions that the server will not take."""

    def __init__(self, child: Child, live: Object, last_sync: LastSync, refused: Collection[Path]) -> None:
        self.child, self.live, self.refused = child, live, refused
        self.is_known = last_sync.knows(live)
        self.is_edited = self.is_known and not last_sync.has_applied(child)
        self.traces = Traces(child, (self.is_known and last_sync.others) or left_to_others(live))
        self.previous = _PreviousForm(last_sync.form) if self.is_edited and last_sync.form else None
        self.is_tracked = bool(entries_of(live))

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
        if self.child.kind.secret and at.path[0] == "data":
            return policy.added_fields is None  # whoever wrote it, the value may exist nowhere else
        if is_person(manager):
            return False
        if at.is_empty_struct and not self.child.kind.grants_access:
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
        if self.child.owner.followed and (manager := self.left_by_helm(at)):
            return manager
        if not (self.child.policy.ignored_managers or self.is_addition(at)):
            return None
        if (manager := self.recorded(at)) and self.allows(manager, at):
            return manager
        for entry in at.writers:
            if self.allows(entry.manager, at) and not self.is_authors_edit(at, entry):
                return entry.manager
        # The server tracks no writer of an object that was created with nothing but a name.
        if not self.is_tracked and self.allows(UNKNOWN_WRITER, at) and not self.is_authors_edit(at, None):
            return UNKNOWN_WRITER
        return None

    @cached_property
    def of_release(self) -> list[ManagerEntry]:
        return self.child.owner.followed.entries_in(self.live) if self.child.owner.followed else []

    def left_by_helm(self, at: Field) -> str | None:
        """Who wrote this value, if it is as Helm's run left it. Nobody holds a default or a webhook's addition."""
        is_reordered = isinstance(at.wanted, list)  # that leaves no trace of its writer
        if at.live is None or is_reordered or at.path in self.refused or not self.is_tracked:
            return None
        if at.wanted is None and at.path[0] == "metadata":  # there, what is not the release's is kept already
            return None
        if not (writers := at.writers):
            # Nobody holds what an apply has written as `stringData` either.
            is_unwritten = at.wanted is None if self.child.kind.secret else at.written is None
            return UNKNOWN_WRITER if is_unwritten else None
        return writers[0].manager if all(entry in self.of_release for entry in writers) else None

    def recorded(self, at: Field) -> str | None:
        if not self.traces.has_others:
            return None
        naming = [entry.manager for entry in at.writers] if at.is_named else []
        places = (at.earlier if self.is_edited else at.place,) if self.is_known else (at.place, at.earlier)
        return next(
            filter(None, (self.traces.left_to(it, at.wanted, at.live, naming) for it in places)), None
        )

    def is_authors_edit(self, at: Field, holder: ManagerEntry | None) -> bool:
        """Whether a field differs because the author changed the form, though another manager holds it.

        A tool that deployed the object earlier goes on holding the fields that a Render has since adopted.
        """
        if not self.is_edited:
            return False
        if not self.is_addition(at):
            return not self.is_unedited(at) and (self.previous is not None or not at.is_named)
        holds_as_before = holder is not None and self.traces.holds_as_before(holder)
        if at.is_named and holds_as_before:
            return True
        if self.is_unedited(at):
            return False
        if self.traces.overrode(at.earlier, at.live):
            return True
        if self.previous is None:
            return holds_as_before
        return any(self.previous.had((*at.earlier, *below), value) for below, value in leaves(at.live))

    def is_unedited(self, at: Field | None) -> bool:
        """Whether the author is known to have left this field alone since the object was last in sync."""
        if at is None or not self.is_edited:
            return not self.is_edited
        if at.is_unedited is None:
            at.is_unedited = self.is_unedited(at.parent) or (
                self.previous is not None
                and at.form is not None
                and at.parent is not None
                and self.previous.had(at.earlier, at.form)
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


def needs_merge(child: Child, changes: Sequence[Change]) -> bool:
    """False if all that differs is plain values of the Render's, as after most edits. Those are nobody else's."""
    ignores = child.policy.ignored_paths or child.policy.ignored_managers or child.owner.followed
    return bool(ignores or child.is_custom) or any(
        not change.after
        or isinstance(change.after, dict | list)
        or any(type(it) is int for it in change.path)
        for change in changes
    )


def merge(
    child: Child, body: Object, live: Object, last_sync: LastSync, refused: Collection[Path] = ()
) -> tuple[Object, list[Kept]]:
    """`body` with all that is ignored or left to others as `live` has it. `refused` additions are not kept."""
    walk = _Merge(Ownership(child, live, last_sync, refused))
    root = Field(
        None,
        wanted=body,
        live=live,
        form=child.form,
        written=child.manifest,
        ignored=PathSet(child.policy.ignored_paths),
        is_guarded=child.kind.grants_access,
    )
    return walk.value(root), walk.kept


class _Merge:
    def __init__(self, rule: Ownership) -> None:
        self.rule, self.child = rule, rule.child
        self.kept: list[Kept] = []

    def value(self, at: Field) -> Any:
        """What the body gets here."""
        if at.ignored.is_whole or same(at.wanted, at.live):
            return at.live
        if at.live is None and self.child.is_custom and at.path[0] != "metadata":
            if at.written is None and isinstance(at.step, str):
                return None  # a default: the server fills in those that it still has
            if self.rule.is_dropped_zero(at):
                if at.writers:
                    self.note(at, self.rule.recorded(at) or at.writers[0].manager)
                return None
        has_members = at.ignored or (isinstance(at.live, dict | list) and (at.live or at.wanted))
        if has_members and len(at.path) < MAX_SEGMENTS and not at.is_empty_struct:
            for shape, members in ((dict, self.map), (list, self.items)):
                if isinstance(at.wanted, shape | None) and isinstance(at.live, shape | None):
                    merged = members(at)
                    if merged or (at.wanted is not None and not at.wanted):
                        return merged
                    return None if at.wanted is None or at.live is None else merged
        return self.whole(at)

    def whole(self, at: Field) -> Any:
        if manager := self.rule.keeper(at):
            self.note(at, manager)
            is_added_item = isinstance(at.live, dict | list) and not at.wanted and at.is_named
            return self.without_persons(at.live, at.owners) if is_added_item else at.live
        is_new_part = at.live is None and self.child.is_custom and at.path[0] != "metadata"
        return at.written if is_new_part and at.written is not None else at.wanted

    def note(self, at: Field, manager: str) -> None:
        parent_missing = at.parent is not None and at.parent.wanted is None and len(at.path) > 2
        self.kept.append(Kept(at.path, manager, at.place, at.wanted, at.live, at.is_named, parent_missing))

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
            managers = {entry.manager for entry in member.naming if entry not in self.rule.of_release}
            return bool(managers) and all(map(is_person, managers)) and not managers & policy.ignored_managers

        members = {
            place: self.without_persons(member, owners.at(place), depth + 1)
            if owners.at(place).naming
            else member
            for place, member in (value.items() if isinstance(value, dict) else enumerate(value))
            if not is_unwelcome(owners.at(place))
        }
        return members if isinstance(value, dict) else list(members.values())

    def map(self, at: Field) -> Object:
        wanted, live = at.wanted or {}, at.live or {}
        merged = {}
        for key in live | wanted:
            if key in wanted and same(wanted[key], live.get(key)):
                merged[key] = wanted[key]
            elif (value := self.value(at.member(key))) is not None or (key in wanted and wanted[key] is None):
                merged[key] = value
        return merged

    def items(self, at: Field) -> list[Any]:
        wanted, live = at.wanted or [], at.live or []
        ours, theirs = segments_of(wanted), segments_of(live)

        def added(position: int) -> Field:
            segment = theirs[position]
            place = segment if isinstance(segment, Named) else Every.ITEM
            ignored = at.ignored.item(position, live[position])
            paths = (*at.path, segment), (*at.place, place), (*at.earlier, place)
            return Field(at, None, live[position], None, None, ignored, at.is_guarded, *paths, position)

        candidates = range(len(live)) if self.rule.traces.has_others else ()
        apart = {position for position in candidates if self.rule.recorded(added(position))}
        pairs = pair(
            _comparable(wanted, at.ignored),
            _comparable(live, at.ignored),
            apart=apart,
            in_order=self.rule.is_unedited(at),
        )
        if len(pairs) < min(len(wanted), len(live)):
            pairs |= pair_by_keys(wanted, live, at.owners.item_keys, pairs)
        ranks = {
            position: rank for rank, position in enumerate(p for p in range(len(live)) if p not in apart)
        }

        def earlier(position: int) -> Path:
            segment = theirs[position]
            return (*at.earlier, segment if isinstance(segment, Named) else ranks.get(position, position))

        merged: dict[int, Any] = {}
        for index, item in enumerate(wanted):
            position = pairs.get(index)
            member = Field(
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

    def order(self, at: Field, pairs: dict[int, int]) -> Sequence[int]:
        """The form's, unless an ignored manager has reordered the list."""
        indexes = range(len(at.wanted or ()))
        as_live = sorted(indexes, key=lambda index: pairs.get(index, len(at.live or ())))
        if sorted(pairs) != [index for index in as_live if index in pairs] and (
            manager := self.rule.keeper(at)
        ):
            self.note(at, manager)
            return as_live
        return indexes


def _comparable(items: list[Any], ignored: PathSet) -> list[Any]:
    """An ignored value says nothing about which item it is in."""
    return [ignored.item(at, item).blanked(item) for at, item in enumerate(items)] if ignored else items
