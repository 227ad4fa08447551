"""The safety net: what the API server made of our last write.

No table knows every server version, CRD or third-party mutator. So wherever the server's answer differs from
the normalized form, that difference is remembered and no longer counts as drift. Only digests are kept: they
fit in a Render's status and give no value away.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from trimtab.child.model import Child
from trimtab.fields.changes import Change
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object
from trimtab.fields.paths import overlaps
from trimtab.kinds import kind_of
from trimtab.kinds.health import health

_MOST_SINGLY = 16


@dataclass(frozen=True, slots=True)
class Memory:
    """What is known of a child from earlier passes. It is stored in the child's entry in status."""

    uid: str = ""
    applied: str = ""
    """The digest of the form that the object was last in sync with."""
    admitted: str = ""
    """The digests of what the server changed in that form."""
    finished: str = ""
    """`Ready` or `Failed`, if it ran to its end and will remove itself."""

    @classmethod
    def from_stored(cls, entry: Object) -> "Memory":
        """Its part of a child's entry in status."""
        return cls(**{each.name: entry[each.name] for each in fields(cls) if each.name in entry})

    def stored(self) -> Object:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name))}

    def knows(self, live: Object) -> bool:
        """Whether this very object has been in sync, with whatever form."""
        return bool(self.applied) and self.uid == live["metadata"].get("uid")

    def about(self, live: Object) -> "Memory":
        """What of it concerns this very object."""
        uid = live["metadata"].get("uid", "")
        return self if self.uid == uid else Memory(uid)

    def recalls(self, child: Child, live: Object) -> bool:
        """Whether it has been in sync with the present form, so that any new difference is someone's edit."""
        return self.knows(live) and self.has_applied(child)

    def has_applied(self, child: Child) -> bool:
        """Whether the last form was the present one, bookkeeping aside."""
        return self.applied.partition(".")[0] == child.digest.partition(".")[0]


def remember(child: Child, live: Object, changes: Sequence[Change]) -> Memory:
    """The memory of an object that is in sync, though it differs from its form by `changes`."""
    return Memory(live["metadata"].get("uid", ""), child.digest, admit(child, changes), ending_of(live))


def ending_of(live: Object) -> str:
    return health(live).state.value if kind_of(live).expires(live) else ""


def admit(child: Child, changes: Sequence[Change]) -> str:
    """Digests that explain these changes, except one that the server merely ignored."""
    marks = [_mark(child, change) for change in changes if not is_sticky(child, change)]
    return " ".join(marks) if len(marks) <= _MOST_SINGLY else _mark_of_all(marks)


def unexplained(child: Child, changes: Sequence[Change], admitted: str) -> list[Change]:
    if not admitted or not changes:
        return list(changes)
    known = admitted.split()
    if admit(child, changes) in known:
        return [change for change in changes if is_sticky(child, change)]
    return [change for change in changes if _mark(child, change) not in known]


def is_sticky(child: Child, change: Change) -> bool:
    return any(overlaps(change.path, path) for path in child.kind.sticky)


def _mark(child: Child, change: Change) -> str:
    return digest([str(change), change.before, change.after], child.digest_key)[:12]


def _mark_of_all(marks: list[str]) -> str:
    return digest(sorted(marks))[:12]
