"""One object as a Render wants it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trimtab import names
from trimtab.child import policy, readiness
from trimtab.child.followed import Followed
from trimtab.child.policy import Policy, policy_of
from trimtab.fields.digests import digest
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Key, Object, annotations_of, dig, key_of
from trimtab.fields.paths import Path, with_value
from trimtab.kinds import kind_of
from trimtab.kinds.kind import Kind
from trimtab.kinds.stamps import RESTART_STAMPS, Stamps, StampTable
from trimtab.normal.schema import built_ins

BOOKKEEPING = frozenset(
    {
        *policy.ANNOTATIONS,
        *readiness.ANNOTATIONS,
        names.WAVE,
        names.RESTART_ON_CHANGE,
        names.CONFIG_IN_RENDER,
        names.CONFIG_DIGEST,
    }
)
"""Annotations that say how an object is kept, not what it is. Changing one recreates nothing and reruns no Job."""


@dataclass(frozen=True, slots=True)
class Owner:
    """The Render that a child belongs to."""

    namespace: str
    name: str
    uid: str = ""
    adopt: bool = False
    shard: str = names.DEFAULT_SHARD
    stamps: StampTable = field(default=RESTART_STAMPS, repr=False)
    followed: Followed | None = None
    """The Helm release whose objects its children are."""
    argo_application: str = ""
    """The Argo CD Application that tracks it by label."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Child:
    owner: Owner
    key: Key
    kind: Kind = field(repr=False)
    form: Object = field(repr=False)
    """Its normalized form, in the namespace where it will live."""
    policy: Policy
    unasked: Sequence[Path]
    digest: str
    """Of the form: its content, and after a dot its bookkeeping, if it has any."""
    digest_key: bytes | None = field(repr=False)
    """The key for digests over it, if it is secret."""
    manifest: Object = field(default_factory=dict, repr=False)
    """As its author wrote it, which tells their values from defaults."""

    @property
    def is_custom(self) -> bool:
        """Whether its form is its manifest plus what a definition added, and no table knows its fields."""
        return bool(self.manifest) and (self.form["apiVersion"], self.key.kind) not in built_ins()

    @property
    def in_reach(self) -> bool:
        """Whether an owner reference to its Render is allowed, so that the garbage collector can remove it."""
        return self.key.namespace == self.owner.namespace

    @property
    def is_dependent(self) -> bool:
        """Whether it carries that owner reference."""
        # The garbage collector waits until all owners are gone, so it is of no use beside another.
        has_other_owner = bool(self.form["metadata"].get("ownerReferences"))
        return self.in_reach and self.policy.prune and not (self.policy.shared or has_other_owner)

    def stamps_on(self, workload: Object) -> Stamps:
        """The stamps on the pod template that a form can have: restarts, and the digest of its config."""
        if self.kind.template is None:
            return {}
        template = dig(workload, *self.kind.template)
        config = annotations_of(template).get(names.CONFIG_DIGEST)
        return self.owner.stamps.on(template) | ({names.CONFIG_DIGEST: config} if config else {})

    def is_stamp(self, path: Path) -> bool:
        """Whether a change here only asks for new pods."""
        if self.kind.template is None or self.kind.runs_once:
            return False
        is_annotation = path[:-1] == (*self.kind.template, "metadata", "annotations")
        return is_annotation and (path[-1] == names.CONFIG_DIGEST or str(path[-1]) in self.owner.stamps)

    def own_managers(self, live: Object) -> frozenset[str]:
        """Who writes the form. A program that calls `decide` itself is known by the marks that it wrote."""
        if self.owner.followed:
            return frozenset({names.REPAIRER})
        marking = () if self.owner.uid else managers_of(live, ("metadata", "annotations", names.APPLIED))
        return frozenset({names.FIELD_MANAGER, *marking})


def child_of(
    owner: Owner, manifest: Object, normalized: Object, *, namespaced: bool = True, key: bytes = b""
) -> Child:
    """Pairs a manifest with its normalized form. Only discovery knows whether a custom kind is `namespaced`."""
    metadata = dict(normalized["metadata"])
    namespace = metadata.pop("namespace", None) or owner.namespace
    if namespaced:
        metadata["namespace"] = namespace
    form = {**normalized, "metadata": metadata}
    kind = kind_of(form)
    if kind.custom_plural and kind.template and dig(manifest, *kind.template):
        # What a custom form has beyond its manifest is left to the definition to add. That would lose site
        # defaults and stamps, which no definition adds.
        manifest = with_value(manifest, kind.template, dig(form, *kind.template))
    digest_key = key if kind.secret else None
    return Child(
        owner=owner,
        key=key_of(form),
        kind=kind,
        form=form,
        policy=policy_of(form),
        unasked=kind.unasked(manifest),
        digest=digest_of(form, digest_key),
        digest_key=digest_key,
        manifest=manifest,
    )


def digest_of(form: Object, key: bytes | None) -> str:
    annotations = dict(annotations_of(form))
    bookkeeping = {name: annotations.pop(name) for name in BOOKKEEPING if name in annotations}
    content = digest({**form, "metadata": {**form["metadata"], "annotations": annotations}}, key)[:16]
    return f"{content}.{digest(bookkeeping)[:6]}" if bookkeeping else content
