"""A stored Render as a value. Nothing else reads its dict, but `storage` for the manifests."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, TypeAlias

import orjson

from trimtab import names
from trimtab.child.marks import holder_of
from trimtab.child.model import Owner
from trimtab.errors import InvalidInput
from trimtab.fields.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    dig,
    is_terminating,
    key_of,
    labels_of,
)
from trimtab.fields.paths import Path
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds.kind import Stage
from trimtab.kinds.stamps import RESTART_STAMPS, StampTable
from trimtab.normal import is_namespaced
from trimtab.render import storage
from trimtab.render.inventory import Entry
from trimtab.render.item import Item, is_identified, item_of, reported_bytes

Scopes: TypeAlias = Mapping[tuple[str, str], bool]
"""Whether a kind has namespaces, by group and kind, as far as discovery has told."""
_Pairs: TypeAlias = Iterable[tuple[Object, Object]]


class Version(NamedTuple):
    """While this stays the same, so does all that a Render asks for."""

    uid: str
    generation: int
    pause: str | None
    annotations: tuple[str | None, ...]

    @classmethod
    def of(cls, render: Object) -> "Version":
        """Its metadata is enough. A deletion counts as a generation."""
        metadata, pause = render["metadata"], annotations_of(render).get(names.PAUSE_UNTIL)
        annotations = storage.digested_annotations(render)
        return cls(metadata.get("uid", ""), metadata.get("generation", 0), pause, annotations)


@dataclass(frozen=True, slots=True, eq=False)
class Resources:
    """What takes time to read, and is read once a generation."""

    items: Mapping[Key, Item]
    """In the order of writing."""
    admitted: bool
    """If not, the items say which objects are listed, and nothing about what they should be."""
    problem: str = ""
    needs_finalizer: bool = False
    defines: bool = False
    """It holds a definition, which may be that of another item's kind."""
    scaled: Mapping[Key, Sequence[Path]] = field(default_factory=dict)
    """The fields that its own autoscalers take over."""
    superseded: Mapping[Key, Sequence[Item]] = field(default_factory=dict)
    """Earlier forms, of which one may still be in force."""
    reported_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Status:
    """What is stored under `status`."""

    observed_generation: int = -1
    conditions: Sequence[Object] = ()
    entries: Mapping[Key, Entry] = field(default_factory=dict)
    size: int = 0
    """The bytes of the entries."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Render:
    owner: Owner
    version: Version
    resource_version: str
    created: str
    labels: Mapping[str, str]
    controller: str
    """The UID of the object that controls the Render, if any."""
    resources: Resources
    dropped: Sequence[tuple[int, Entry]]
    """What admission saw dropped and status does not reflect yet, each with the generation that dropped it."""
    reports_only: bool
    suspended: bool
    paused_until: datetime | None
    service_account: str
    deleting: bool
    finalizers: Sequence[str]
    problem: str
    """Why it cannot be acted on."""
    status: Status

    @property
    def name(self) -> str:
        """NAMESPACE/NAME."""
        return str(self.owner)

    @property
    def key(self) -> Key:
        return Key(names.GROUP, names.RENDER_KIND, self.owner.namespace, self.owner.name)

    @property
    def reference(self) -> Object:
        """As much of it as an Event names."""
        metadata = {"namespace": self.owner.namespace, "name": self.owner.name, "uid": self.owner.uid}
        return {"apiVersion": names.API_VERSION, "kind": names.RENDER_KIND, "metadata": metadata}

    @property
    def has_finalizer(self) -> bool:
        return names.FINALIZER in self.finalizers

    @property
    def items(self) -> Mapping[Key, Item]:
        return self.resources.items

    @property
    def is_active(self) -> bool:
        """Whether it means to write its children, now or after a pause."""
        return not self.suspended and not self.reports_only

    def pause_left(self, now: datetime) -> float:
        """Seconds."""
        return max((self.paused_until - now).total_seconds(), 0) if self.paused_until else 0

    def restraint(self, now: datetime) -> str | None:
        """Why it writes no child, in words that follow "it is"."""
        if not self.is_active:
            return "suspended" if self.suspended else "only reporting"
        return f"paused until {format_time(until)}" if (until := self.paused_until) and until > now else None

    def lists(self, key: Key) -> bool:
        """A kind whose scope is not known is listed in the Render's namespace."""
        return key in self.items or (
            not key.namespace and key._replace(namespace=self.owner.namespace) in self.items
        )


def parse_render(
    obj: Object,
    *,
    shard: str = names.DEFAULT_SHARD,
    stamps: StampTable = RESTART_STAMPS,
    scopes: Scopes | None = None,
    earlier: Render | None = None,
) -> Render:
    """Never fails: what is wrong becomes its `problem`. The items of `earlier` are used again if they hold."""
    metadata, spec, version = obj["metadata"], obj.get("spec") or {}, Version.of(obj)
    owner = Owner(
        metadata.get("namespace") or "",
        metadata.get("name") or "",
        version.uid,
        bool(spec.get("adopt")),
        shard,
        stamps,
    )
    status = _status_of(obj)
    placing = _Placing(owner.namespace, scopes or {}, status.entries)
    if earlier and earlier.version._replace(pause=version.pause) == version:
        resources = earlier.resources
    else:
        resources = _resources_of(obj, placing)
    until, problem = None, resources.problem
    try:
        until = paused_until(obj)
    except InvalidInput as error:
        problem = problem or str(error)
    return Render(
        owner=owner,
        version=version,
        resource_version=metadata.get("resourceVersion", ""),
        created=metadata.get("creationTimestamp") or "9",  # one that is not stored yet is the youngest
        labels=labels_of(obj),
        controller=dig(controller_of(obj), "uid") or "",
        resources=resources,
        dropped=[
            (generation, replace(entry, key=placing(entry.key)))
            for stored, entry in _entries(spec.get("dropped"))
            if (generation := stored.get("generation", 0)) > status.observed_generation
        ],
        reports_only=spec.get("mode") == names.Mode.REPORT,
        suspended=bool(spec.get("suspend")),
        paused_until=until,
        service_account=spec.get("serviceAccountName") or "",
        deleting=is_terminating(obj),
        finalizers=metadata.get("finalizers") or (),
        problem=problem,
        status=status,
    )


def rescoped(render: Render, scopes: Scopes) -> Render:
    """The Render with the keys that its children have by these scopes."""
    placing, resources = _Placing(render.owner.namespace, scopes, render.status.entries), render.resources
    pairs = ((item.manifest, item.form) for item in render.items.values())
    earlier = ((item.manifest, item.form) for items in resources.superseded.values() for item in items)
    return replace(
        render,
        resources=replace(
            _placed(pairs, earlier, placing), admitted=resources.admitted, problem=resources.problem
        ),
        dropped=[
            (generation, replace(entry, key=placing(entry.key))) for generation, entry in render.dropped
        ],
    )


def marked_render(live: Object) -> Key | None:
    """The Render that an object's mark names. Marks get copied, as to ReplicaSets, so see that it lists the object."""
    namespace, _, name = (holder_of(live) or "").partition("/")
    return Key(names.GROUP, names.RENDER_KIND, namespace, name) if namespace and name else None


def paused_until(render: Object) -> datetime | None:
    text = annotations_of(render).get(names.PAUSE_UNTIL)
    until = parse_time(text)
    if text is not None and until is None:
        raise InvalidInput(
            f"annotation {names.PAUSE_UNTIL} is {text[:60]!r}, which is no RFC 3339 time. "
            "Write one such as 2026-01-05T10:00:00Z, or remove it."
        )
    return until


class _Placing(NamedTuple):
    """Gives a key the namespace that its object lives in, or none."""

    home: str
    scopes: Scopes
    inventory: Mapping[Key, Entry]

    def __call__(self, key: Key) -> Key:
        cluster_wide = key._replace(namespace="")
        namespaced = self.scopes.get(key[:2], is_namespaced(key.group, key.kind))
        if namespaced is None:
            namespaced = cluster_wide not in self.inventory
        return key._replace(namespace=key.namespace or self.home) if namespaced else cluster_wide


def _resources_of(obj: Object, placing: _Placing) -> Resources:
    try:
        obj = storage.unpacked(obj)
    except InvalidInput as error:
        return Resources({}, admitted=True, problem=str(error))
    manifests, admitted, problem = storage.manifests_in(obj), storage.is_admitted(obj), ""
    manifests = manifests if isinstance(manifests, list) else []
    pairs = storage.pairs_in(obj) if admitted and manifests else []
    if admitted and (len(manifests) != len(pairs) or not all(is_identified(form) for _, form in pairs)):
        problem = "spec.normalized was not written by the webhook. Remove it and apply the Render again."
    if problem or not admitted:
        pairs = [(manifest, manifest) for manifest in manifests if is_identified(manifest)]
    earlier = [(dig(it, "manifest") or {}, dig(it, "form")) for it in dig(obj, "spec", "superseded") or ()]
    return replace(_placed(pairs, earlier, placing), admitted=admitted, problem=problem)


def _placed(pairs: _Pairs, earlier: _Pairs, placing: _Placing) -> Resources:
    items: dict[Key, Item] = {}
    reported = 0
    for manifest, form in pairs:
        item = item_of(key := placing(key_of(form)), manifest, form, placing.home)
        items[key] = replace(item, problem="it is listed twice. Remove one.") if key in items else item
        reported += reported_bytes(form)
    superseded: dict[Key, list[Item]] = {}
    for manifest, form in earlier:
        if is_identified(form):
            item = item_of(key := placing(key_of(form)), manifest, form, placing.home)
            superseded.setdefault(key, []).append(item)
    ordered = sorted(items.values(), key=lambda item: item.rank)
    scaled: dict[Key, list[Path]] = {}
    for target, path in (claim for item in ordered for claim in item.scales):
        scaled.setdefault(target, []).append(path)
    has_waves = bool(ordered) and ordered[0].rank.wave != ordered[-1].rank.wave
    return Resources(
        {item.key: item for item in ordered},
        admitted=True,
        needs_finalizer=has_waves or any(item.needs_finalizer for item in ordered),
        defines=any(item.rank.stage == Stage.DEFINITION for item in ordered),
        scaled=scaled,
        superseded=superseded,
        reported_bytes=reported,
    )


def _status_of(obj: Object) -> Status:
    status = obj.get("status") or {}
    stored = status.get("resources") or []
    entries = {entry.key: entry for _, entry in _entries(stored)}
    size = len(orjson.dumps(stored)) if len(entries) == len(stored) else 0  # 0: it must be written whole
    return Status(status.get("observedGeneration", -1), status.get("conditions") or (), entries, size)


def _entries(stored: Iterable[Object] | None) -> Iterator[tuple[Object, Entry]]:
    for each in stored or ():
        if all(each.get(name) for name in ("apiVersion", "kind", "name")):
            yield each, Entry.from_stored(each)
