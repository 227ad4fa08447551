"""The manifests that a cluster stores of its objects, and those that are still waiting to meet their object."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import orjson

from trimtab import helm, names
from trimtab.child.followed import Followed
from trimtab.child.last_sync import LastSync
from trimtab.child.model import Owner
from trimtab.fields.encoding import dumps, loads
from trimtab.fields.managers import ManagerEntry, Owners, content_held, entries_of, is_person
from trimtab.fields.objects import Key, Object, annotations_of, dig, group_of, key_of
from trimtab.fields.pairing import leaves
from trimtab.render.sealing import Keyring
from trimtab_cli.scan.findings import Origin, Source, marked_source
from trimtab_cli.scan.writers import only_edits

# The annotation that each source puts on an object. Whoever holds it has deployed the object.
_MARKS = {
    Origin.HELM: names.HELM_RELEASE,
    Origin.RENDER: names.RENDER,
    Origin.LAST_APPLIED: names.LAST_APPLIED,
}
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


class Enforced(NamedTuple):
    """What the controller knows of a Render's child."""

    owner: Owner
    last_sync: LastSync
    reported: frozenset[str]
    """The fields that its status names as drift."""
    keyring: Keyring


@dataclass(frozen=True, slots=True)
class Stored:
    """What one object should be."""

    source: Source
    manifest: Object = field(repr=False)
    form: Object | None = field(default=None, repr=False)
    """The normal form, if the source stores that too."""
    managers: frozenset[str] = frozenset()
    """The field managers under which the source is known to write."""
    release: Followed | None = None
    is_ignored: bool = False
    """The Render that follows its release leaves it alone."""
    enforced: Enforced | None = None

    def deployers(self, live: Object) -> list[ManagerEntry]:
        """The entries of managedFields whose writes put this manifest into the cluster, or came before it."""
        entries = entries_of(live)
        marking = Owners.of(live, entries).at("metadata", "annotations", _MARKS[self.source.origin]).naming
        is_applied = self.source.origin is Origin.LAST_APPLIED

        of_release = self.release.entries_in(live) if self.release else []
        finished = self.release.finished if self.release else ""

        def deploys(entry: ManagerEntry) -> bool:
            # `kubectl apply --server-side` keeps the annotation up to date without holding it.
            is_server_side = is_applied and (entry.manager, entry.operation) == ("kubectl", "Apply")
            # A person who applies or creates an exported copy of a release's object copies the mark too.
            is_copy = not is_applied and is_person(entry.manager) and (entry.time or "") >= finished
            is_known = entry.manager in self.managers or entry in of_release
            return is_server_side or is_known or (entry in marking and not is_copy)

        hooks = [entry for entry in of_release if is_person(entry.manager)]
        own = [entry for entry in entries if entry in hooks or (deploys(entry) and not only_edits(entry))]
        # What the object's maker set before the source adopted it is no edit.
        created = live["metadata"].get("creationTimestamp")
        if own and all(entry.time != created for entry in own):
            own += [entry for entry in entries if entry.time == created and not only_edits(entry)]
        return own


def last_applied(live: Object) -> Stored | None:
    """The manifest that `kubectl apply` left on an object, if that still is the object's manifest."""
    if not (text := annotations_of(live).get(names.LAST_APPLIED)):
        return None
    try:
        manifest = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    if not _describes(manifest, key_of(live)) or _is_taken_over(live, manifest):
        return None
    return Stored(Source(Origin.LAST_APPLIED), manifest)


def is_applied_after_helm(live: Object) -> bool:
    """Whether `kubectl apply` has written the object since Helm last did."""
    annotations = Owners.of(live).at("metadata", "annotations")
    applied, released = (
        max((entry.time or "" for entry in annotations.at(name).naming), default="")
        for name in (names.LAST_APPLIED, names.HELM_RELEASE)
    )
    return applied > released


def _describes(manifest: Object, key: Key) -> bool:
    """Operators copy the annotation from an object to its children, and replicators to its copies."""
    api_version = dig(manifest, "apiVersion")
    return (
        isinstance(api_version, str)
        and (group_of(api_version), dig(manifest, "kind")) == (key.group, key.kind)
        and dig(manifest, "metadata", "name") == key.name
        and (not key.namespace or (dig(manifest, "metadata", "namespace") or key.namespace) == key.namespace)
    )


def _is_taken_over(live: Object, manifest: Object) -> bool:
    """Whether a program now applies most of the object server-side, which leaves the annotation to go stale."""
    appliers = [
        each for each in entries_of(live) if each.operation == "Apply" and not is_person(each.manager)
    ]
    if not appliers:
        return False
    written = len(list(leaves({name: it for name, it in manifest.items() if name not in _NOT_CONTENT})))
    held = filter(None, map(content_held, appliers))
    return any(2 * len(list(leaves(tree))) > written for tree in held)


class Awaited:
    """The manifests of releases and Renders, by the object that each describes. They are kept compressed."""

    def __init__(self) -> None:
        self._by_key: dict[Key, tuple[tuple[Stored, bytes], ...]] = {}

    def add(self, key: Key, stored: Stored) -> None:
        packed = zlib.compress(dumps([stored.manifest, stored.form]), 1)
        self._by_key[key] = (*self._by_key.get(key, ()), (replace(stored, manifest={}, form=None), packed))

    def take(self, live: Object) -> Stored | None:
        """The manifest of a live object. Of several sources that list it, only the one that has marked it counts."""
        listed = self._by_key.pop(key_of(live), None)
        if listed is None:
            return None
        marked = marked_source(live)
        is_claimed = marked.origin in (Origin.HELM, Origin.RENDER)
        for stored, packed in reversed(listed):  # a release before a Render that only reports
            # Flux can keep a release's record in one namespace, and mark its objects with another.
            is_same_release = stored.release and stored.release[:2] == helm.release_of(live)
            if (
                not is_claimed
                or stored.source == marked
                or (marked.origin is Origin.HELM and is_same_release)
            ):
                return _unpacked(stored, packed)
        for stored, packed in listed if marked.origin is Origin.HELM else ():
            if stored.release and not stored.release.other_release(live):  # a person has edited the mark
                return _unpacked(stored, packed)
        return None

    def places(self) -> dict[tuple[str, str], set[str]]:
        """The namespaces in which objects are awaited, by their group and kind."""
        places = defaultdict(set)
        for key in self._by_key:
            places[key.group, key.kind].add(key.namespace)
        return places

    def unmet(self) -> Iterator[tuple[Key, Stored]]:
        for key, listed in self._by_key.items():
            yield key, _unpacked(*listed[0])


def _unpacked(stored: Stored, packed: bytes) -> Stored:
    manifest, form = loads(zlib.decompress(packed))
    return replace(stored, manifest=manifest, form=form)
