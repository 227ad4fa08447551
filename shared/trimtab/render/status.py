"""A Render's status as a value: its release, and an entry for each child."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import orjson

from trimtab.child.last_sync import LastSync
from trimtab.fields.changes import Change
from trimtab.fields.managers import Owners
from trimtab.fields.objects import Key, Object, group_of
from trimtab.names import FIELD_MANAGER, State
from trimtab.render.item import Item, Rank

_MOST_FIELDS = 10
_LONGEST_PATH = 250
_LONGEST_MESSAGE = 600
_USED_BY_PODS = ("ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim")
_LISTING = ("api_version", "keep", "confirm", "shared", "wave", "prune_limit")
_STATES = {state.value: state for state in State}


@dataclass(frozen=True, slots=True)
class Entry:
    api_version: str
    key: Key
    state: State = State.PROGRESSING
    reason: str = ""
    message: str = ""
    drift: Sequence[Object] = ()
    last_repair: Object | None = None
    last_sync: LastSync = field(default_factory=LastSync)
    values: Object | None = None
    """What the manifest asks to have reported."""
    replicas: int | None = None
    """While it is being recreated: the count that someone else had scaled it to."""
    still_uses: frozenset[Key] | None = frozenset()
    """Config that its pods use and its form does not. None: it has old pods, which may use any. It is not stored."""

    revision: int = 0
    """The revision that holds its form in force. 0 if it has none."""
    pruning: int = 0
    """The release that has begun to prune it. From then on it has no form in force."""
    refused_replacement: Object | None = None
    """The `release` whose form the server refused after the old object had been deleted, and the `message`."""
    grows_claims: bool = False
    """Its claim templates have grown, and its claims have yet to follow."""

    keep: bool = False
    confirm: bool = False
    shared: bool = False
    wave: int = 0
    prune_limit: int | None = None
    """These five say how the Render last listed it. Pruning needs them once the manifest is gone."""

    @classmethod
    def of(cls, item: Item, prune_limit: int | None = None) -> "Entry":
        """The entry of a listed child of which nothing else is known."""
        return cls(
            item.api_version,
            item.key,
            keep=item.keep,
            confirm=item.confirm,
            shared=item.shared,
            wave=item.rank.wave,
            prune_limit=prune_limit,
        )

    def listed_like(self, other: "Entry") -> "Entry":
        """This entry with the other's listing. It stays shared for as long as a shared form is in force."""
        listing = {name: getattr(other, name) for name in _LISTING}
        listing["shared"] |= self.shared and bool(self.revision)
        is_same = all(getattr(self, name) == value for name, value in listing.items())
        return self if is_same else replace(self, **listing)

    @property
    def rank(self) -> Rank:
        return Rank.of(self.key, self.wave)

    @property
    def reference(self) -> Object:
        """As much of the child as an Event names."""
        metadata = {"namespace": self.key.namespace, "name": self.key.name, "uid": self.last_sync.uid}
        return {"apiVersion": self.api_version, "kind": self.key.kind, "metadata": metadata}

    @property
    def is_ready(self) -> bool:
        return self.state is State.READY or self.state is State.DEFERRED

    def may_use(self, key: Key) -> bool:
        if self.still_uses is not None:
            return key in self.still_uses
        is_for_pods = key.group == "" and key.kind in _USED_BY_PODS
        return is_for_pods and key.namespace == self.key.namespace

    def now(
        self,
        state: State,
        message: str = "",
        reason: str = "",
        drift: Sequence[Object] = (),
        last_sync: LastSync | None = None,
    ) -> "Entry":
        """The same child with the same past, in a new state."""
        message, last_sync = message[:_LONGEST_MESSAGE], last_sync or self.last_sync
        return replace(self, state=state, reason=reason, message=message, drift=drift, last_sync=last_sync)

    @classmethod
    def from_stored(cls, stored: Object) -> Self:
        return cls(
            api_version=stored["apiVersion"],
            key=Key(
                group_of(stored["apiVersion"]), stored["kind"], stored.get("namespace", ""), stored["name"]
            ),
            state=_STATES.get(stored.get("state", ""), State.PROGRESSING),
            reason=stored.get("reason", ""),
            message=stored.get("message", ""),
            drift=stored.get("drift", ()),
            last_repair=stored.get("lastRepair"),
            last_sync=LastSync.from_stored(stored),
            values=stored.get("values"),
            replicas=stored.get("replicas"),
            revision=stored.get("revision", 0),
            pruning=stored.get("pruning", 0),
            refused_replacement=stored.get("refusedReplacement"),
            grows_claims=stored.get("growsClaims", False),
            keep=stored.get("keep", False),
            confirm=stored.get("confirm", False),
            prune_limit=stored.get("pruneLimit"),
            shared=stored.get("shared", False),
            wave=stored.get("wave", 0),
        )

    def listing(self) -> Object:
        """Which object it is, and how it was listed."""
        fields = {
            "apiVersion": self.api_version,
            "kind": self.key.kind,
            "namespace": self.key.namespace,
            "name": self.key.name,
            "keep": self.keep,
            "confirm": self.confirm,
            "shared": self.shared,
            "wave": self.wave,
        }
        limit = {} if self.prune_limit is None else {"pruneLimit": self.prune_limit}
        return {name: value for name, value in fields.items() if value} | limit

    def stored(self) -> Object:
        fields = {
            "state": self.state.value,
            "reason": str(self.reason),
            "message": self.message,
            "drift": list(self.drift),
            "lastRepair": self.last_repair,
            "values": self.values,
            "revision": self.revision,
            "pruning": self.pruning,
            "refusedReplacement": self.refused_replacement,
            "growsClaims": self.grows_claims,
        }
        replicas = {} if self.replicas is None else {"replicas": self.replicas}
        return (
            self.listing()
            | {name: value for name, value in fields.items() if value}
            | replicas
            | self.last_sync.stored()
        )


class Release(NamedTuple):
    """`status.release`: the release that the Render held when the controller last stored a revision of it."""

    number: int
    revision: int
    generation: int
    """The latest generation of the Render that is known to ask for just that revision."""
    type: str = ""
    """A `ReleaseType`, or empty if it runs no hook, since it only returns to what is still in force."""
    was_ready: bool = False

    def stored(self) -> Object:
        fields = {"number": self.number, "revision": self.revision, "generation": self.generation}
        return fields | {"type": str(self.type), "wasReady": self.was_ready}


@dataclass(frozen=True, slots=True)
class Status:
    observed_generation: int = -1
    conditions: Sequence[Object] = ()
    release: Release | None = None
    entries: Mapping[Key, Entry] = field(default_factory=dict)
    size: int = 0
    """The bytes of the entries, or 0 if they must be written whole."""

    @classmethod
    def of(cls, render: Object) -> "Status":
        status = render.get("status") or {}
        stored, release = status.get("resources") or [], status.get("release")
        entries = {entry.key: entry for entry in map(Entry.from_stored, identified(stored))}
        return cls(
            status.get("observedGeneration", -1),
            status.get("conditions") or (),
            Release(*(release[name] for name in ("number", "revision", "generation", "type", "wasReady")))
            if release
            else None,
            entries,
            len(orjson.dumps(stored)) if len(entries) == len(stored) else 0,
        )

    def condition(self, name: str) -> Object:
        return next((each for each in self.conditions if each.get("type") == name), {})

    @property
    def outcome(self) -> tuple[str, str]:
        """The reason and the message of the Ready condition."""
        ready = self.condition("Ready")
        return ready.get("reason", ""), ready.get("message", "")

    @property
    def pause(self) -> str:
        """What the Paused condition says, if there is one."""
        return str(self.condition("Paused").get("message", ""))


def identified(stored: Iterable[Object] | None) -> list[Object]:
    """The stored entries that say which object they are about."""
    return [each for each in stored or () if all(each.get(name) for name in ("apiVersion", "kind", "name"))]


def report(drift: Sequence[Change], live: Object | None) -> list[Object]:
    """The fields that differ and who last wrote each. Never their values."""
    owners, fields = Owners.of(live or {}), []
    for change in drift[:_MOST_FIELDS]:
        others = [name for name in owners.at(*change.path).managers if name != FIELD_MANAGER]
        fields.append({"path": str(change)[:_LONGEST_PATH]} | ({"manager": others[0]} if others else {}))
    return fields


def in_words(fields: Sequence[Object], most: int = 3) -> str:
    named = [f"{one['path']} (by {one['manager']})" if "manager" in one else one["path"] for one in fields]
    return ", ".join(named[:most]) + (" and more" if len(named) > most else "")
