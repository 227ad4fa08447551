"""A child's entry in `status.resources`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from trimtab.child.memory import Memory
from trimtab.fields.changes import Change
from trimtab.fields.managers import Owners
from trimtab.fields.objects import Key, Object, group_of
from trimtab.names import FIELD_MANAGER, State
from trimtab.render.item import Item, Rank

_MOST_FIELDS = 10
_LONGEST_PATH = 250
_LONGEST_MESSAGE = 600
_USED_BY_PODS = ("ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim")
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
    memory: Memory = field(default_factory=Memory)
    values: Object | None = None
    """What the manifest asks to have reported."""
    replicas: int | None = None
    """While it is being recreated: the count that someone else had scaled it to."""
    still_uses: frozenset[Key] | None = frozenset()
    """Config that its pods use and its form does not. None: it has old pods, which may use any. It is not stored."""

    keep: bool = False
    shared: bool = False
    wave: int = 0
    """As the Render last listed it. Pruning needs these three once the manifest is gone."""

    @classmethod
    def of(cls, item: Item, earlier: "Entry | None" = None) -> "Entry":
        """What is known of a child, as the Render lists it now."""
        listed = cls(item.api_version, item.key, keep=item.keep, shared=item.shared, wave=item.rank.wave)
        return earlier.listed_like(listed) if earlier else listed

    def listed_like(self, other: "Entry") -> "Entry":
        listing = other.api_version, other.keep, other.shared, other.wave
        if listing == (self.api_version, self.keep, self.shared, self.wave):
            return self
        return replace(self, api_version=listing[0], keep=listing[1], shared=listing[2], wave=listing[3])

    @property
    def rank(self) -> Rank:
        return Rank.of(self.key, self.wave)

    @property
    def reference(self) -> Object:
        """As much of the child as an Event names."""
        metadata = {"namespace": self.key.namespace, "name": self.key.name, "uid": self.memory.uid}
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
        memory: Memory | None = None,
    ) -> "Entry":
        """The same child with the same past, in a new state."""
        message, memory = message[:_LONGEST_MESSAGE], memory or self.memory
        return replace(self, state=state, reason=reason, message=message, drift=drift, memory=memory)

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
            memory=Memory.from_stored(stored),
            values=stored.get("values"),
            replicas=stored.get("replicas"),
            keep=stored.get("keep", False),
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
            "shared": self.shared,
            "wave": self.wave,
        }
        return {name: value for name, value in fields.items() if value}

    def stored(self) -> Object:
        fields = {
            "state": self.state.value,
            "reason": str(self.reason),
            "message": self.message,
            "drift": list(self.drift),
            "lastRepair": self.last_repair,
            "values": self.values,
        }
        replicas = {} if self.replicas is None else {"replicas": self.replicas}
        return (
            self.listing()
            | {name: value for name, value in fields.items() if value}
            | replicas
            | self.memory.stored()
        )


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
