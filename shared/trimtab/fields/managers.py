"""Who wrote a field. This is the only reader of `metadata.managedFields`.

Each entry there holds a tree of the fields that one manager wrote: `f:FIELD` names a field, `k:{...}` a list
item by its keys, `v:...` one by its value, and `.` the holder itself. An empty tree below the top is a value
that the server tracks only as a whole. A write that only removes a field leaves no trace.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import orjson

from trimtab.fields.encoding import dumps
from trimtab.fields.objects import Object, dig, same
from trimtab.fields.paths import Named, Path, Segment, positions_by_name, value_at

_FIELD = "managedFields"
_PERSONS = frozenset(
    {
        "aptakube",
        "curl",
        "dashboard",
        "freelens",
        "googlecloudconsole",
        "headlamp",
        "k9s",
        "kubenav",
        "kubernetes-dashboard",
        "lens",
        "mozilla",  # any console that writes from a browser
        "oc",
        "octant",
        "openlens",
        "trimtab-cli",
    }
)


@dataclass(slots=True, unsafe_hash=True)  # not frozen, which is slow to make, and every review makes some
class ManagerEntry:
    """One manager's writes of one sort."""

    manager: str
    operation: str
    """`Apply` or `Update`."""
    subresource: str
    time: str | None
    fields: Object = field(repr=False, compare=False)


_Held: TypeAlias = list[tuple[ManagerEntry, Object]]


def is_person(manager: str) -> bool:
    """Whether a field manager is a tool that people use by hand.

    A name that programs share does not count: Lens calls itself `node-fetch`, as every Node.js server does.
    """
    name = manager.lower().removesuffix(".exe")
    return name.startswith("kubectl") or name in _PERSONS


def entries_of(obj: Object | None, managers: Container[str] | None = None) -> list[ManagerEntry]:
    """Of these managers, or of all. The latest writer first."""
    entries = [
        ManagerEntry(
            each.get("manager", ""),
            each.get("operation", ""),
            each.get("subresource", ""),
            each.get("time"),
            each.get("fieldsV1") or {},
        )
        for each in dig(obj, "metadata", _FIELD) or ()
        if managers is None or each.get("manager") in managers
    ]
    # A write through the scale subresource has no time; it holds `replicas` only if it came last.
    return sorted(entries, key=lambda entry: entry.time or "9", reverse=True) if entries[1:] else entries


class Owners:
    """Who holds one value of an object. Keep one to ask about many paths: it reads each tree only once."""

    def __init__(self, value: Any, held: _Held, around: list[ManagerEntry]) -> None:
        self.value, self._held = value, held
        self.around = around
        """The entries that hold something around it as a whole."""
        self._below: dict[str | int, Owners] = {}

    @classmethod
    def of(cls, obj: Object, entries: list[ManagerEntry] | None = None) -> "Owners":
        """Of a whole object. `entries` narrows it to some of `entries_of(obj)`."""
        entries = entries_of(obj) if entries is None else entries
        return cls(obj, [(entry, entry.fields) for entry in entries if entry.fields], [])

    @property
    def naming(self) -> list[ManagerEntry]:
        """The entries that name this very value, or something in it."""
        return [entry for entry, _ in self._held]

    @property
    def holding(self) -> list[ManagerEntry]:
        """Those of them that hold the value itself, and not only something in it."""
        return [entry for entry, tree in self._held if not tree or "." in tree]

    @property
    def entries(self) -> list[ManagerEntry]:
        """Those that name it, and those `around` it."""
        return self.naming + self.around

    @property
    def managers(self) -> list[str]:
        """The latest writer first. A missing field has none."""
        entries = sorted(self.entries, key=lambda entry: entry.time or "9", reverse=True)
        return [entry.manager for entry in entries]

    @property
    def item_keys(self) -> tuple[str, ...]:
        """The fields by which the server tells this list's items apart. Empty if no entry shows any."""
        keys = (key for _, tree in self._held for key in tree if key.startswith("k:"))
        return tuple(orjson.loads(next(keys, "k:{}")[2:]))

    def at(self, *path: Segment) -> "Owners":
        owners = self
        for segment in path:
            owners = owners._member(segment)
        return owners

    def _member(self, segment: Segment) -> "Owners":
        place = self._positions.get(segment.name) if isinstance(segment, Named) else segment
        if not isinstance(place, str | int) or (value := value_at(self.value, place)) is None:
            return Owners(None, [], [])
        if place not in self._below:
            self._below[place] = Owners(value, self._members.get(place, []), self.whole)
        return self._below[place]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return positions_by_name(self.value) if isinstance(self.value, list) else {}

    @cached_property
    def whole(self) -> list[ManagerEntry]:
        """The entries that hold it as a whole, with all that is in it."""
        return [entry for entry, tree in self._held if not tree] + self.around

    @cached_property
    def _members(self) -> dict[str | int, _Held]:
        members: dict[str | int, _Held] = defaultdict(list)
        index = _Index(self.value)
        for entry, tree in self._held:
            for key, below in tree.items():
                for place in index.places(key):
                    members[place].append((entry, below))
        return members


def managers_of(live: Object, path: Path) -> list[str]:
    """The managers of one field or of anything below it, the latest writer first. For many, see `Owners`."""
    return Owners.of(live).at(*path).managers


def holds_change(entry: ManagerEntry, new: Object, old: Object, fields: tuple[str, ...]) -> bool:
    """Whether an entry of `new` holds something under `fields` that differs from `old`.

    A writer becomes the only holder of what it changes, so that entry is the writer's. Its time alone would
    not tell: that counts seconds.
    """
    tree = dig(entry.fields, *map("f:".__add__, fields))
    pending = [(tree, dig(new, *fields), dig(old, *fields))] if tree is not None else []
    holds_whole = False
    while pending:
        tree, after, before = pending.pop()
        if after is None or same(after, before):
            continue
        # An empty tree may also be a map or list that this manager once made, and whose members others hold.
        if before is None or (not tree and not isinstance(after, dict | list)):
            return True
        holds_whole |= not tree
        if isinstance(after, dict) and isinstance(before, dict):
            for key, below in tree.items():
                if key != "." and (name := key[2:]) in after:
                    pending.append((below, after[name], before.get(name)))
            continue
        now, then = _Index(after), _Index(before)
        pending += [(below, now.value(key), then.value(key)) for key, below in tree.items()]
    return holds_whole and entry not in entries_of(old)


def content_held(entry: ManagerEntry) -> Object:
    """Its tree, less metadata and status."""
    return {key: tree for key, tree in entry.fields.items() if key not in ("f:metadata", "f:status")}


def without_managed_fields(obj: Object) -> Object:
    """An update that sends none leaves them to the server, and is half the size."""
    return {**obj, "metadata": {name: value for name, value in obj["metadata"].items() if name != _FIELD}}


def with_managed_fields_of(stored: Object, obj: Object) -> Object:
    """`obj` with the entries of `stored`. It is `obj` itself if they are alike, or if either has none."""
    ours, theirs = obj["metadata"].get(_FIELD), stored["metadata"].get(_FIELD)
    if ours is None or theirs is None or ours == theirs:
        return obj
    return {**obj, "metadata": {**obj["metadata"], _FIELD: theirs}}


class _Index:
    """Finds what the keys of a tree name in one map or list."""

    def __init__(self, holder: Any) -> None:
        self._holder = holder
        self._by_keys: dict[tuple[str, ...] | None, dict[bytes, list[int]]] = {}

    def value(self, key: str) -> Any:
        return next((value_at(self._holder, place) for place in self.places(key)), None)

    def places(self, key: str) -> Iterator[str | int]:
        if key.startswith("f:"):
            yield key[2:]
        elif key.startswith(("k:", "v:")) and isinstance(self._holder, list):
            identity = orjson.loads(key[2:])
            keys = tuple(identity) if key.startswith("k:") else None
            yield from self._items(keys).get(_spelling(identity, keys), ())

    def _items(self, keys: tuple[str, ...] | None) -> dict[bytes, list[int]]:
        if keys not in self._by_keys:
            items = self._by_keys[keys] = defaultdict(list)
            for position, item in enumerate(self._holder):
                items[_spelling(item, keys)].append(position)
        return self._by_keys[keys]


def _spelling(item: Any, keys: tuple[str, ...] | None) -> bytes:
    identity = item if keys is None else [dig(item, key) for key in keys]
    return dumps(identity, sort_keys=True)
