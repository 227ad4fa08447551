"""A stored Render as a value. Nothing else reads its dict, but `storage` for the manifests."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple, TypeAlias

from trimtab import names
from trimtab.child import argo
from trimtab.child.marks import holder_of
from trimtab.child.model import Owner
from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import (
    Key,
    Object,
    annotations_of,
    clone,
    controller_of,
    dig,
    ensure,
    is_terminating,
    key_of,
    labels_of,
)
from trimtab.kinds.kind import Stage
from trimtab.kinds.stamps import RESTART_STAMPS, StampTable
from trimtab.normal import is_namespaced
from trimtab.render import storage
from trimtab.render.item import Item, is_identified, item_of, reported_bytes
from trimtab.render.pauses import Pause, pauses_of
from trimtab.render.sealing import Keyring
from trimtab.render.status import Entry, Status, identified

Scopes: TypeAlias = Mapping[tuple[str, str], bool]
"""Whether a kind has namespaces, by group and kind, as far as discovery has told."""
_Pairs: TypeAlias = Iterable[tuple[Object, Object]]

FREELY_PRUNED = 5
"""With no `pruneLimit`, a release may prune this many children, or half of them, without approval."""
_NO_KEY = Keyring()
_SETTINGS = {
    "atomic": ("spec", "atomic"),
    "pruneLimit": ("spec", "pruneLimit"),
    "serviceAccountName": ("spec", "serviceAccountName"),
    "restartOnChange": ("metadata", "annotations", names.RESTART_ON_CHANGE),
}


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
    superseded: Sequence[Item] = ()
    """Format 2 kept earlier forms in the Render. The controller moves those in force to a revision."""
    has_plain_secrets: bool = False
    """It was stored before values were sealed. Its items are sealed all the same."""
    reported_bytes: int = 0
    order: Sequence[Key] = ()
    """The author's."""
    reason: names.Reason = names.Reason.INVALID
    """What status calls its problem."""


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
    helm_release: str
    """The release that it follows. It then has no items until `following.with_release` gives it those."""
    ignore: Sequence[Object]
    scopes: Scopes
    dropped: Sequence[tuple[int, Entry]]
    """Dropped children whose last listing only admission saw, each with the generation that dropped it."""
    reports_only: bool
    suspended: bool
    pauses: Mapping[Key | None, Pause]
    atomic: bool | None
    """None: atomic wherever there is a last release to protect."""
    prune_limit: int | None
    service_account: str
    settings: Object
    """As `settings_of` gives them."""
    restarted_at: str | None
    rolled_back_to: str | None
    """The digest of the release that `trimtab rollback` last returned to."""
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
    def is_observed(self) -> bool:
        return self.status.observed_generation == self.version.generation

    def items_of(self, pairs: _Pairs) -> dict[Key, Item]:
        """The items of other manifests and forms, such as a revision's, as if this Render listed them."""
        placing = _Placing(self.owner.namespace, self.scopes, self.status.entries)
        return dict(_placed(pairs, (), placing).items)

    def approval_needed(self, dropped: Sequence[Entry], children: int) -> str | None:
        """Why pruning these must wait for `trimtab approve`. `children` is how many the Render had with them."""
        pruned = [entry for entry in dropped if not entry.keep]
        # The wrong file takes the limit away along with the children, so they keep the one that they had.
        limits = [entry.prune_limit for entry in pruned if entry.prune_limit is not None]
        limit = min(limits, default=None) if self.prune_limit is None else self.prune_limit
        if limit is not None and len(pruned) > limit:
            return f"pruning {len(pruned)} children is over the pruneLimit of {limit}"
        # An operator has no one to ask, and drops children because its own resource says so.
        if limit is None and not self.controller and len(pruned) > max(FREELY_PRUNED, children // 2):
            return f"the release would prune {len(pruned)} of {children} children"
        if confirming := [entry.key for entry in pruned if entry.confirm]:
            return f"pruning {name_fields(confirming)} needs confirmation"
        return None

    def paused(self, now: datetime) -> dict[Key | None, Pause]:
        """The pauses that are running, by child, with None for the whole Render."""
        return {key: pause for key, pause in self.pauses.items() if pause.until > now}

    def pause_message(self, now: datetime) -> str:
        """What the Paused condition says once the controller has seen the Render."""
        return name_fields([f"{key or ''} {pause}".strip() for key, pause in self.paused(now).items()])

    def restraint(self, now: datetime) -> str | None:
        """Why it writes no child, in words that follow "it is"."""
        if not self.is_active:
            return "suspended" if self.suspended else "only reporting"
        return str(pause) if (pause := self.paused(now).get(None)) else None

    def lists(self, key: Key) -> bool:
        """A kind whose scope is not known is listed in the Render's namespace."""
        if self.helm_release:
            return key in self.status.entries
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
    keyring: Keyring = _NO_KEY,
) -> Render:
    """Never fails: what is wrong becomes its `problem`. The items of `earlier` are used again if they hold."""
    metadata, spec, version = obj["metadata"], obj.get("spec") or {}, Version.of(obj)
    release = spec.get("helmRelease") or ""
    owner = Owner(
        metadata.get("namespace") or "",
        metadata.get("name") or "",
        version.uid,
        bool(spec.get("adopt")) and not release,
        shard,
        stamps,
        argo_application=argo.application_of(obj),
    )
    status = Status.of(obj)
    placing = _Placing(owner.namespace, scopes or {}, status.entries)
    is_read = earlier is not None and earlier.version[:3] == version[:3]
    resources = earlier.resources if earlier and is_read else _resources_of(obj, placing, keyring)
    owner = earlier.owner if earlier and is_read and release else owner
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
        helm_release=release,
        ignore=spec.get("ignore") or (),
        scopes=placing.scopes,
        dropped=_dropped(spec, status, placing),
        reports_only=spec.get("mode") == names.Mode.REPORT,
        suspended=bool(spec.get("suspend")),
        pauses=pauses,
        atomic=False if release else spec.get("atomic"),
        prune_limit=spec.get("pruneLimit"),
        service_account=spec.get("serviceAccountName") or "",
        settings=settings_of(obj),
        restarted_at=annotations_of(obj).get(names.RESTARTED_AT),
        rolled_back_to=annotations_of(obj).get(names.ROLLED_BACK_TO),
        deleting=is_terminating(obj),
        finalizers=metadata.get("finalizers") or (),
        problem=problem,
        status=status,
    )


def rescoped(render: Render, scopes: Scopes) -> Render:
    """The Render with the keys that its children have by these scopes."""
    placing, resources = _Placing(render.owner.namespace, scopes, render.status.entries), render.resources
    pairs = (render.items[key].pair for key in resources.order)
    placed = _placed(pairs, (item.pair for item in resources.superseded), placing)
    return replace(
        render,
        resources=replace(
            resources,
            items=placed.items,
            order=placed.order,
            superseded=placed.superseded,
            needs_finalizer=placed.needs_finalizer,
        ),
        scopes=scopes,
        dropped=[
            (generation, replace(entry, key=placing(entry.key))) for generation, entry in render.dropped
        ],
    )


def settings_of(render: Object) -> Object:
    """The Render's own settings that belong to a release. The wrong file takes them away with the manifests."""
    return {name: value for name, place in _SETTINGS.items() if (value := dig(render, *place)) is not None}


def with_lost_settings(render: Object, earlier: Object) -> Object:
    """The Render with those of the earlier settings that it lacks. Its own stay: someone may have narrowed them."""
    restored = clone(render)
    for name in _SETTINGS.keys() & earlier.keys() - settings_of(render).keys():
        *parents, field = _SETTINGS[name]
        ensure(restored, *parents)[field] = earlier[name]
    return restored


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


def _resources_of(stored: Object, placing: _Placing, keyring: Keyring) -> Resources:
    try:
        plain = storage.unpacked(stored)
        admitted, obj = storage.is_admitted(plain), keyring.seal(plain, placing.home)
        manifests, problem = storage.manifests_in(obj), ""
        manifests = manifests if isinstance(manifests, list) else []
        pairs = storage.pairs_in(obj) if admitted and manifests else []
        if admitted and (len(manifests) != len(pairs) or not all(is_identified(form) for _, form in pairs)):
            problem = "spec.normalized was not written by the webhook. Remove it and apply the Render again."
        if problem or not admitted:
            pairs = [(manifest, manifest) for manifest in manifests if is_identified(manifest)]
        earlier = [
            (dig(it, "manifest") or {}, dig(it, "form")) for it in dig(obj, "spec", "superseded") or ()
        ]
        resources = _placed(pairs, earlier, placing)
    except (InvalidInput, RecursionError) as error:
        return Resources({}, admitted=True, problem=str(error))
    return replace(resources, admitted=admitted, problem=problem, has_plain_secrets=obj is not plain)


def _placed(pairs: _Pairs, earlier: _Pairs, placing: _Placing) -> Resources:
    def item_for(manifest: Object, form: Object) -> Item:
        return item_of(placing(key_of(form)), manifest, form, placing.home)

    items: dict[Key, Item] = {}
    reported = 0
    for manifest, form in pairs:
        item = item_for(manifest, form)
        is_twice = item.key in items
        items[item.key] = replace(item, problem="it is listed twice. Remove one.") if is_twice else item
        reported += reported_bytes(form)
    ordered = sorted(items.values(), key=lambda item: item.rank)
    has_waves = bool(ordered) and ordered[0].rank.wave != ordered[-1].rank.wave
    return Resources(
        {item.key: item for item in ordered},
        admitted=True,
        needs_finalizer=has_waves or any(item.needs_finalizer for item in ordered),
        defines=any(item.rank.stage == Stage.DEFINITION for item in ordered),
        superseded=[item_for(manifest, form) for manifest, form in earlier if is_identified(form)],
        reported_bytes=reported,
        order=tuple(items),
    )


def _dropped(spec: Object, status: Status, placing: _Placing) -> list[tuple[int, Entry]]:
    records = []
    for stored in identified(spec.get("dropped")):
        entry, generation = Entry.from_stored(stored), stored.get("generation", 0)
        entry = replace(entry, key=placing(entry.key))
        # A status of format 2 lacks the prune limit, so there the record counts for as long as the child waits.
        if generation > status.observed_generation or (
            status.release is None and entry.key in status.entries
        ):
            records.append((generation, entry))
    return records
