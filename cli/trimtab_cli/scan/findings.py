"""What a scan answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from trimtab import helm, names
from trimtab.child import marks
from trimtab.fields.objects import Key, Object, annotations_of, controller_of
from trimtab_cli.report.accepted import Accepted
from trimtab_cli.report.differences import Difference
from trimtab_cli.report.page import Write

ACCEPTED_KEYS = ("type", "namespace", "object", "field", "writer")


class FindingType(StrEnum):
    """The gravest first."""

    MISSING = "missing"
    LOOP = "loop"
    DRIFT = "drift"
    REVERTED_RESTART = "reverted-restart"
    STALE_CONFIG = "stale-config"
    HAND_EDIT = "hand-edit"


class Origin(StrEnum):
    HELM = "Helm release"
    RENDER = "Render"
    LAST_APPLIED = "last-applied configuration"
    OWNER = "owner"
    MANAGER = "field manager"
    NONE = "no known owner"


class Source(NamedTuple):
    """What deploys an object. Findings are grouped by it."""

    origin: Origin
    name: str = ""
    namespace: str = ""
    """Of a release or a Render, whose objects may be in other namespaces."""

    def __str__(self) -> str:
        return f"{self.origin} {self.name}".rstrip()


def marked_source(live: Object) -> Source:
    """What an object's own metadata says of its source."""
    if marks.is_child(live):
        namespace, _, name = annotations_of(live)[names.RENDER].rpartition("/")
        return Source(Origin.RENDER, name, namespace)
    if owner := controller_of(live):  # before the annotations, which many operators copy from the owner
        return Source(Origin.OWNER, f"{owner['kind']}/{owner['name']}")
    if release := helm.release_of(live):
        return Source(Origin.HELM, release[1], release[0])
    return Source(Origin.LAST_APPLIED if names.LAST_APPLIED in annotations_of(live) else Origin.NONE)


class Loop(NamedTuple):
    writers: Sequence[str]
    rate: int
    """Writes a minute."""
    writes: Sequence[Write]


@dataclass(frozen=True, slots=True)
class Finding:
    type: FindingType
    key: Key
    source: Source
    labels: Mapping[str, str]
    """Those that `--selector` is matched against."""
    message: str
    fields: Sequence[Difference] = ()
    """With a Secret's values hidden."""
    loop: Loop | None = None

    def as_entries(self) -> list[dict[str, str]]:
        """The entries of a file of accepted findings that describe it."""
        return [entry for entries in self._entries_by_field() for entry in entries]

    def unless(self, accepted: Accepted) -> "Finding | None":
        """What is left of it. Accepting one field of an object does not hide another."""
        covered = [any(accepted.covers(**it) for it in entries) for entries in self._entries_by_field()]
        if all(covered):
            return None
        return replace(self, fields=[each for at, each in enumerate(self.fields) if not covered[at]])

    def _entries_by_field(self) -> list[list[dict[str, str]]]:
        """Any of a field's entries accepts it. A loop goes by all its writers, since chance decides who wrote last."""
        whole = {"type": str(self.type), "namespace": self.key.namespace, "object": str(self.key)}
        entries = [whole | {"field": each.path, "writer": each.writer} for each in self.fields] or [whole]
        if self.loop:
            return [[entry | {"writer": writer} for writer in self.loop.writers] for entry in entries]
        return [[entry] for entry in entries]


class Unread(NamedTuple):
    """Something that was passed over, so that the scan says nothing about it."""

    what: str
    reason: str


@dataclass
class Report:
    namespace: str
    """Empty for all."""
    started: str
    narrowed: str = ""
    """The flags that leave findings out."""
    findings: list[Finding] = field(default_factory=list)
    accepted: list[Finding] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    skipped: list[Unread] = field(default_factory=list)
    """Releases and Renders that say nothing about their objects just now, as when Helm is at work."""
    objects: Counter[str] = field(default_factory=Counter)
    """How many were read, by resource."""
    compared: int = 0
    """How many were compared with a stored manifest."""
    releases: int = 0
    renders: int = 0
    watched_seconds: float = 0
