"""One walk over the form and the live object, which leaves to others what `ownership` says is theirs."""

from collections.abc import Collection, Sequence
from typing import Any

from trimtab.child.memory import Memory
from trimtab.child.model import Child
from trimtab.child.ownership import Field, Ownership
from trimtab.child.policy import AddedFields
from trimtab.child.traces import Kept, segments_of
from trimtab.fields.changes import Change
from trimtab.fields.managers import Owners, is_person
from trimtab.fields.objects import Object, same
from trimtab.fields.pairing import pair
from trimtab.fields.paths import MAX_SEGMENTS, Every, Named, Path, PathSet, value_at


def is_needed(child: Child, changes: Sequence[Change]) -> bool:
    """False if all that differs is plain values of the Render's, as after most edits. Those are nobody else's."""
    return bool(child.policy.ignored_paths or child.policy.ignored_managers or child.is_custom) or any(
        not change.after
        or isinstance(change.after, dict | list)
        or any(type(it) is int for it in change.path)
        for change in changes
    )


def merge(
    child: Child, body: Object, live: Object, memory: Memory, refused: Collection[Path] = ()
) -> tuple[Object, list[Kept]]:
    """`body` with all that is ignored or left to others as `live` has it. `refused` additions are not kept."""
    walk = _Merge(Ownership(child, live, memory, refused))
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
        if has_members and len(at.path) < MAX_SEGMENTS and not at.is_hollow:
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
