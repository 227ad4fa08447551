"""A release as a value, and the RenderRevisions that store releases.

A Render's spec is its target. Each child has one form in force, and its entry in status names the revision that
holds that form. The controller stores a revision before it writes any of it, and keeps it while any of it is in
force. A release is one list of manifests. A restart changes only the forms, so it makes a new revision of the same
release.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.digests import digest
from trimtab.fields.objects import Key, Object, dig
from trimtab.fields.times import format_time
from trimtab.names import State
from trimtab.render import storage
from trimtab.render.item import Item
from trimtab.render.model import Render
from trimtab.render.sealing import Keyring

CURRENT = "Current"
"""The outcome of a revision until another release replaces it. Until then, the Render's status has the news."""
_LONGEST_MESSAGE = 300


@dataclass(frozen=True, slots=True)
class Revision:
    """The forms of one revision."""

    generation: int
    """Names it: the generation of the Render from which it was stored."""
    number: int
    """Of its release."""
    items: Mapping[Key, Item]
    settings: Object
    restarted_at: str | None

    @classmethod
    def of_target(cls, render: Render, generation: int, number: int) -> "Revision":
        return cls(generation, number, render.items, render.settings, render.restarted_at)

    @classmethod
    def from_stored(cls, stored: Object, render: Render) -> "Revision":
        spec, settings = stored["spec"], stored["spec"].get("settings") or {}
        items = render.items_of(storage.pairs_in(stored))
        return cls(spec["generation"], spec["number"], items, settings, spec.get("restartedAt"))

    def has_manifests_of(self, render: Render) -> bool:
        """In whichever order."""
        return self.items.keys() == render.items.keys() and all(
            item.manifest == render.items[key].manifest for key, item in self.items.items()
        )

    def is_target_of(self, render: Render) -> bool:
        forms, targets = ({item.text for item in items.values()} for items in (self.items, render.items))
        return (forms, self.settings, self.restarted_at) == (targets, render.settings, render.restarted_at)

    def in_force(self, key: Key, render: Render) -> Item | None:
        """A child's form in this revision, with any restart that the Render has asked for since.

        A restart is no part of a release, so it does not wait with one.
        """
        item = self.items.get(key)
        if item and render.restarted_at and render.restarted_at != self.restarted_at:
            return item.restarted(render.restarted_at)
        return item


class Record(NamedTuple):
    """A stored revision without its manifests: one line of a Render's history."""

    number: int
    generation: int
    """0 for a revision of format 2, which holds no forms."""
    digest: str
    outcome: str
    """`Ready` if it ever was. Otherwise the reason of the Ready condition when it was replaced."""
    message: str = ""
    time: str = ""
    metadata: Object | None = None

    @property
    def was_ready(self) -> bool:
        return self.outcome == State.READY

    @classmethod
    def of(cls, stored: Object) -> "Record":
        spec = stored["spec"]
        metadata = {
            name: stored["metadata"].get(name) for name in ("namespace", "name", "uid", "resourceVersion")
        }
        generation, message = spec.get("generation", 0), spec.get("message", "")
        return cls(
            spec["number"], generation, spec["digest"], spec["outcome"], message, spec["time"], metadata
        )


def selector_for(render: Render) -> str:
    return f"{names.REVISION_OF}={render.owner.uid}"


def key_for(render: Render, generation: int) -> Key:
    owner = render.owner
    name = f"{owner.name[:200].rstrip('.-')}-{digest([owner.uid, 'generation', generation])[:10]}"
    return Key(names.GROUP, names.REVISION_KIND, owner.namespace, name)


def release_digest(items: Mapping[Key, Item]) -> str:
    """Tells one release from another."""
    return digest([item.manifest for item in items.values()])


def to_store(render: Render, revision: Revision, release_type: str, now: datetime) -> Object:
    """The RenderRevision. It is always packed, since the API server then has no tree of fields to walk."""
    key = key_for(render, revision.generation)
    owner = {"apiVersion": names.API_VERSION, "kind": names.RENDER_KIND, "name": render.owner.name}
    items = [revision.items[key] for key in render.resources.order if key in revision.items]
    items += [item for key, item in revision.items.items() if key not in render.items]
    spec = {
        "render": render.owner.name,
        "generation": revision.generation,
        "number": revision.number,
        "type": release_type or None,
        "digest": release_digest(revision.items),
        "outcome": CURRENT,
        "time": format_time(now),
        "settings": revision.settings or None,
        "restartedAt": revision.restarted_at,
    }
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.REVISION_KIND,
        "metadata": {
            "namespace": key.namespace,
            "name": key.name,
            "labels": {names.REVISION_OF: render.owner.uid},
            "ownerReferences": [owner | {"uid": render.owner.uid}],
        },
        "spec": {name: value for name, value in spec.items() if value is not None}
        | storage.packed_pairs([item.pair for item in items]),
    }


def history_of(records: Iterable[Record], render: Render) -> list[Record]:
    """One record for each release, the oldest first. The Render's status says how the latest is doing."""
    latest = {record.number: record for record in sorted(records, key=lambda it: it[:2]) if record.number}
    release = render.status.release
    if release and (record := latest.get(release.number)):
        outcome, message = render.status.outcome
        if (release.was_ready or record.was_ready) and outcome != State.READY:
            outcome, message = State.READY, ""
        latest[release.number] = record._replace(outcome=str(outcome), message=message[:_LONGEST_MESSAGE])
    return list(latest.values())


def surplus(
    records: Sequence[Record], history: Sequence[Record], length: int, in_use: Collection[int]
) -> list[Record]:
    """The revisions to delete. A run of bad releases never pushes out the last good one."""
    good = [record for record in history if record.was_ready][-1:]
    kept = {record[:2] for record in ([*history[-length:], *good] if length else ())}
    return [record for record in records if record[:2] not in kept and record.generation not in in_use]


def forms_in_force(render: Render, revisions: Iterable[Object]) -> dict[Key, Item]:
    """What each child should be now, by the Render's status. `revisions` are its stored RenderRevisions.

    A child that has not been written yet, or whose revision is not among these, is left out.
    """
    named = {entry.revision for entry in render.status.entries.values() if entry.revision}
    known = {
        it["spec"]["generation"]: Revision.from_stored(it, render)
        for it in revisions
        if dig(it, "spec", "generation") in named
    }
    if (release := render.status.release) and release.generation == render.version.generation:
        known[release.revision] = Revision.of_target(render, release.revision, release.number)
    forms = (
        known[entry.revision].in_force(key, render)
        for key, entry in render.status.entries.items()
        if entry.revision in known
    )
    return {item.key: item for item in forms if item}


def earlier_forms(render: Render, keyring: Keyring) -> dict[Key, Item]:
    """The forms in force of a Render of format 2, whose status names them only by their digests."""
    found = {}
    for item in (*render.resources.superseded, *render.items.values()):
        entry = render.status.entries.get(item.key)
        with suppress(InvalidInput):
            if entry and entry.last_sync.has_applied(item.child(render.owner, keyring)):
                found[item.key] = item
    return found
