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
from trimtab.kinds.kind import Stage
from trimtab.kinds.stamps import RESTART_STAMPS, StampTable
from trimtab.normal import is_namespaced
from trimtab.render import storage
from trimtab.render.inventory import Entry
from trimtab.render.item import Item, is_identified, item_of, reported_bytes
from trimtab.render.pauses import Pause, pauses_of
from trimtab.render.settings import settings_of

Scopes: TypeAlias = Mapping[tuple[str, str], bool]
"""Whether a kind has namespaces, by group and kind, as far as discovery has told."""
_Pairs: TypeAlias = Iterable[tuple[Object, Object]]


class Version(NamedTuple):
    """While this stays the same, so does all that a Render asks for."""

    uid: str
    generation: int
    annotations: tuple[str | None, ...]
    """Those that admission has read."""
    pauses: tuple[str | None, ...]
    approved: str | None

    @classmethod
    def of(cls, render: Object) -> "Version":
        """Its metadata is enough. A deletion counts as a generation."""
        metadata, annotations = render["metadata"], annotations_of(render)
        return cls(
            metadata.get("uid", ""),
            metadata.get("generation", 0),
            storage.digested_annotations(render),
            tuple(map(annotations.get, (names.PAUSE_UNTIL, names.PAUSE_REASON, names.PAUSED_CHILDREN))),
            annotations.get(names.APPROVED),
        )

    @property
    def is_approved(self) -> bool:
        """Whether someone has agreed to all the pruning of this very generation."""
        return self.approved == self.approval

    @property
    def approval(self) -> str:
        """With the UID, since a restore starts the generations anew."""
        return f"{self.uid}/{self.generation}"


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
    order: Sequence[Key] = ()
    """The author's."""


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
    pauses: Mapping[Key | None, Pause]
    atomic: bool
    prune_limit: int | None
    service_account: str
    settings: Object
    """As `settings_of` gives them."""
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

    @property
    def manifests(self) -> list[Object]:
        """In their author's order."""
        return [self.items[key].manifest for key in self.resources.order]

    @property
    def outcome(self) -> tuple[str, str]:
        """The reason and the message of the Ready condition, if that describes this generation."""
        ready = next((each for each in self.status.conditions if each.get("type") == "Ready"), None)
        if ready is None or self.status.observed_generation != self.version.generation:
            return "Unobserved", "The controller has not seen this generation."
        return ready.get("reason", ""), ready.get("message", "")

    def paused(self, now: datetime) -> dict[Key | None, Pause]:
        """The pauses that are running, by child, with None for the whole Render."""
        return {key: pause for key, pause in self.pauses.items() if pause.until > now}

    def restraint(self, now: datetime) -> str | None:
        """Why it writes no child, in words that follow "it is"."""
        if not self.is_active:
            return "suspended" if self.suspended else "only reporting"
        return str(pause) if (pause := self.paused(now).get(None)) else None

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
    is_read = earlier is not None and earlier.version[:3] == version[:3]
    resources = earlier.resources if earlier and is_read else _resources_of(obj, placing)
    pauses, problem = {}, resources.problem
    try:
        pauses = pauses_of(obj)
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
        pauses=pauses,
        atomic=bool(spec.get("atomic")),
        prune_limit=_prune_limit(spec),
        service_account=spec.get("serviceAccountName") or "",
        settings=settings_of(obj),
        deleting=is_terminating(obj),
        finalizers=metadata.get("finalizers") or (),
        problem=problem,
        status=status,
    )


def rescoped(render: Render, scopes: Scopes) -> Render:
    """The Render with the keys that its children have by these scopes."""
    placing, resources = _Placing(render.owner.namespace, scopes, render.status.entries), render.resources
    pairs = ((item.manifest, item.form) for item in map(render.items.__getitem__, resources.order))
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
        order=tuple(items),
    )


def _prune_limit(spec: Object) -> int | None:
    """The wrong file takes the limit away along with the children, so a drop keeps the one that it was made under."""
    limits = (each.get("pruneLimit") for each in (spec, *(spec.get("dropped") or ())))
    return next((limit for limit in limits if type(limit) is int), None)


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
