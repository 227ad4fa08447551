"""A child's entry in `status.resources`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from trimtab.child.memory import Memory
from trimtab.child.policy import Policy
from trimtab.fields.changes import Change
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Key, Object, dig, group_of
from trimtab.names import FIELD_MANAGER, State

_MOST_FIELDS = 10
_LONGEST_PATH = 250
_LONGEST_MESSAGE = 600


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
    keep: bool = False
    shared: bool = False
    """As the Render last listed it. Pruning needs these once the manifest is gone."""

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

    def listed_with(self, policy: Policy) -> "Entry":
        keep, shared = not policy.prune, policy.shared
        return self if (keep, shared) == (self.keep, self.shared) else replace(self, keep=keep, shared=shared)

    def stored(self) -> Object:
        fields = {
            "apiVersion": self.api_version,
            "kind": self.key.kind,
            "namespace": self.key.namespace,
            "name": self.key.name,
            "uid": self.memory.uid,
            "state": self.state.value,
            "reason": str(self.reason),
            "message": self.message,
            "drift": list(self.drift),
            "lastRepair": self.last_repair,
            "applied": self.memory.applied,
            "admitted": self.memory.admitted,
            "finished": self.memory.finished,
            "keep": self.keep,
            "shared": self.shared,
        }
        return {name: value for name, value in fields.items() if value}


def inventory_of(render: Object) -> dict[Key, Entry]:
    entries: dict[Key, Entry] = {}
    for stored in dig(render, "status", "resources") or ():
        if all(stored.get(name) for name in ("apiVersion", "kind", "name")):
            entry = _read(stored)
            entries.setdefault(entry.key, entry)
    return entries


def _read(stored: Object) -> Entry:
    return Entry(
        api_version=stored["apiVersion"],
        key=Key(group_of(stored["apiVersion"]), stored["kind"], stored.get("namespace", ""), stored["name"]),
        state=next((state for state in State if state == stored.get("state")), State.PROGRESSING),
        reason=stored.get("reason", ""),
        message=stored.get("message", ""),
        drift=stored.get("drift", ()),
        last_repair=stored.get("lastRepair"),
        memory=Memory(
            stored.get("uid", ""),
            stored.get("applied", ""),
            stored.get("admitted", ""),
            stored.get("finished", ""),
        ),
        keep=stored.get("keep", False),
        shared=stored.get("shared", False),
    )


def report(drift: Sequence[Change], live: Object | None) -> list[Object]:
    """The fields that differ and who last wrote each. Never their values."""
    fields = []
    for change in drift[:_MOST_FIELDS]:
        others = [name for name in managers_of(live, change.path) if name != FIELD_MANAGER] if live else []
        fields.append({"path": str(change)[:_LONGEST_PATH]} | ({"manager": others[0]} if others else {}))
    return fields


def in_words(fields: Sequence[Object], most: int = 3) -> str:
    named = [f"{one['path']} (by {one['manager']})" if "manager" in one else one["path"] for one in fields]
    return ", ".join(named[:most]) + (" and more" if len(named) > most else "")
