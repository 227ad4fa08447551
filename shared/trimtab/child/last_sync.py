"""What is known of a child from the last time that it was in sync.

No table knows every server version, CRD or third-party mutator. So wherever the server's answer differs from
the normalized form, that difference is remembered and no longer counts as drift. Only digests are kept: they
fit in a Render's status and give no value away.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace

from trimtab.child.model import Child
from trimtab.fields.changes import Change
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object, dig
from trimtab.fields.paths import overlaps
from trimtab.kinds import kind_of
from trimtab.kinds.health import health
from trimtab.kinds.stamps import stamped
from trimtab.kinds.template import templates_in

MOST_SINGLY = 16
"""More of the server's changes than this are remembered only all together."""


@dataclass(frozen=True, slots=True)
class LastSync:
    """All but `form` is stored in the child's entry in status, under these names."""

    uid: str = ""
    applied: str = ""
    """The digest of the form that the object was last in sync with."""
    admitted: str = ""
    """The digests of what the server changed in that form."""
    finished: str = ""
    """`Ready` or `Failed`, if it ran to its end and will remove itself."""
    server: str = ""
    """Which server, with which definition of the kind, made those changes."""
    stamps: str = ""
    """The digests of the form's stamps that have been dealt with. `-` for none, and empty for not known."""
    stopped: bool = False
    """That form asked for zero replicas."""
    kept: Sequence[Object] = ()
    """For people: the first fields that are left to others, each with its `path` and `manager`."""
    others: dict[str, str] = field(default_factory=dict)
    """Which fields are left to which writer: see `traces`."""
    form: Object | None = field(default=None, repr=False, compare=False)
    """The form that `applied` is the digest of, if the caller has it."""

    @classmethod
    def from_stored(cls, entry: Object) -> "LastSync":
        """Its part of a child's entry in status."""
        return cls(**{name: entry[name] for name in _NAMES if name in entry})

    def stored(self) -> Object:
        return {name: value for name in _NAMES if (value := getattr(self, name))}

    def brief(self) -> "LastSync":
        """For a status that is short of room. The object's own marks stand in for `others`."""
        return replace(self, kept=(), others={})

    @staticmethod
    def of_stamps(child: Child, but: Collection[str] = ()) -> str:
        stamps = child.stamps_on(child.form).items()
        marks = " ".join(sorted(stamp_mark(name, stamp) for name, stamp in stamps if name not in but))
        return (marks or "-") if child.kind.template else ""

    def knows(self, live: Object) -> bool:
        """Whether this very object has been in sync, with whatever form."""
        return bool(self.applied) and self.uid == live["metadata"].get("uid")

    def for_object(self, live: Object) -> "LastSync":
        """This record if the UID matches. Otherwise an empty one, since the object was recreated."""
        uid = live["metadata"].get("uid", "")
        return self if self.uid == uid else LastSync(uid)

    def recalls(self, child: Child, live: Object) -> bool:
        """Whether it has been in sync with the present form, so that any new difference is someone's edit."""
        return self.knows(live) and self.has_applied(child)

    def has_applied(self, child: Child) -> bool:
        """Whether the last form was the present one, bookkeeping aside."""
        return self.applied.partition(".")[0] == child.digest.partition(".")[0]


_NAMES = tuple(each.name for each in fields(LastSync) if each.name != "form")


def stamp_mark(name: str, stamp: str) -> str:
    return digest([name, stamp])[:8]


def ending_of(live: Object) -> str:
    return health(live).state.value if kind_of(live).expires(live) else ""


def admit(child: Child, changes: Sequence[Change]) -> str:
    """Digests that explain these changes, except one that the server merely ignored."""
    changes = [change for change in changes if not is_sticky(child, change)]
    marks = [_mark(child, change) for change in changes]
    if len(marks) > MOST_SINGLY:
        marks = [_mark_of_all(marks)]
    if in_templates := _in_templates(child, changes):
        marks.append(_mark_of_templates(child, in_templates))
    return " ".join(marks)


def unexplained(child: Child, changes: Sequence[Change], admitted: str) -> list[Change]:
    """Those that the server did not make when it was last sent these values."""
    if not admitted or not changes:
        return list(changes)
    known = set(admitted.split())
    marks = {change.path: _mark(child, change) for change in changes if not is_sticky(child, change)}
    if _mark_of_all(list(marks.values())) in known:
        return [change for change in changes if change.path not in marks]
    rest = outside_settled_templates(child, changes, admitted)
    return [change for change in rest if marks.get(change.path) not in known]


def outside_settled_templates(child: Child, changes: Sequence[Change], admitted: str) -> list[Change]:
    """Less those in pod templates that neither the author nor anyone else has changed since they were admitted."""
    in_templates = _in_templates(child, changes) if admitted else []
    if not in_templates or _mark_of_templates(child, in_templates) not in admitted.split():
        return list(changes)
    settled = {change.path for change in in_templates}
    return [change for change in changes if change.path not in settled]


def is_sticky(child: Child, change: Change) -> bool:
    return any(overlaps(change.path, path) for path in child.kind.sticky)


def _in_templates(child: Child, changes: Sequence[Change]) -> list[Change]:
    places = set(templates_in(child.kind, child.form)) if changes else set()
    lengths = {len(place) for place in places}
    return [
        change
        for change in changes
        if any(change.path[:length] in places for length in lengths) and not child.is_stamp(change.path)
    ]


def _mark_of_templates(child: Child, changes: Sequence[Change]) -> str:
    unstamped = dict.fromkeys(() if child.kind.runs_once else child.stamps_on(child.form))
    places = templates_in(child.kind, child.form)
    templates = [stamped(dig(child.form, *place), unstamped) for place in places]
    return digest([templates, sorted(_mark(child, change) for change in changes)])[:12]


def _mark(child: Child, change: Change) -> str:
    return digest([str(change), change.before, change.after], child.digest_key)[:12]


def _mark_of_all(marks: list[str]) -> str:
    return digest(sorted(marks))[:12]
