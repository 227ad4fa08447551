"""What goes into one admission besides the object, and what comes out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab import names
from trimtab.admission.site.defaults import WorkloadDefaults
from trimtab.fields.objects import Key, Object
from trimtab.fields.paths import format_path
from trimtab.kinds.stamps import RESTART_STAMPS, StampTable

CANONICAL_FORM = "canonical form"
SITE_DEFAULTS = "site defaults"
API_DEFAULTS = "API defaults"
STAMPS = "stamps"

_STEPS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Context:
    """What is known of the cluster. The empty context is admission offline."""

    defaults: Sequence[WorkloadDefaults] | None = ()
    """None if they cannot be known just now: a workload then keeps those that it comes with."""

    definitions: Sequence[Object] = ()
    """CustomResourceDefinitions."""

    objects: Mapping[Key, Object | None] = field(default_factory=dict)
    """What was read for this write; None for an object that does not exist. Config is given as fingerprints."""

    key: bytes = field(default=b"", repr=False)
    """Keys the config digests. Without one, a digest lets a guess at a Secret be tested."""

    namespaces: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Trimtab's labels on each namespace."""

    own_namespace: str = names.DEFAULT_NAMESPACE
    excluded_namespaces: Collection[str] = ()
    stamps: StampTable = RESTART_STAMPS

    observes: bool = False
    """Workload writes are left as sent, wherever no label says otherwise."""

    replaces_pods: bool = False
    """The restarter may replace pods without a change of their template."""


OFFLINE = Context()


class Step(NamedTuple):
    """One thing that admission did, and why. It holds names, never values."""

    stage: str
    path: tuple[str | int, ...]
    reason: str


class PutBack(NamedTuple):
    """What a write dropped from a template, and admission put back."""

    stamps: Mapping[str, str | None]
    """Each with the value that the write had for it."""

    site_defaults: bool


class Admitted(NamedTuple):
    object: Object
    """Shares whatever did not change with the arguments: copy it before changing it."""

    warnings: Sequence[str] = ()
    steps: Sequence[Step] = ()

    unread: frozenset[Key] = frozenset()
    """What the answer would have taken into account. Put these in `Context.objects` and ask again."""

    kept_restart: bool = False
    """The write would have reverted a restart."""

    put_back: PutBack | None = None
    """Set only where its writer may insist: on a workload that gives way, or a new one that got site defaults."""

    withheld: Object | None = None
    """Where Trimtab only observes: what it would have stored."""


class Admission:
    """One pass through the pipeline: its context, and the account of what it did."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.warnings: list[str] = []
        self.steps: list[Step] = []
        self.unread: set[Key] = set()
        self.is_observed = False  # the write will be stored as it was sent
        self.kept_restart = False
        self.put_back: PutBack | None = None

    def knows(self, *keys: Key) -> bool:
        """Whether all of these have been read. Those that have not are asked for."""
        unread = [key for key in keys if key not in self.context.objects]
        self.unread.update(unread)
        return not unread

    def read(self, key: Key) -> Object | None:
        return self.context.objects[key] if self.knows(key) else None

    def step(self, stage: str, path: tuple[str | int, ...], reason: str) -> None:
        self.steps.append(Step(stage, path, reason))

    def observed(self, sent: Object, admitted: Object) -> Admitted:
        """The write as it was sent, with a warning for each step that would have been taken."""
        if admitted == sent:
            return self.result(sent)
        steps = [step for step in self.steps if step.path[-1:] != ("managedFields",)]
        for _, path, reason in steps[:_STEPS_NAMED]:
            place = ascii(format_path(path) or "the pod")[1:-1]
            self.warnings.append(
                f"Trimtab only observes here. It would have changed {place} ({reason[:200]})"
            )
        return Admitted(
            sent, self.warnings, self.steps, frozenset(self.unread), self.kept_restart, withheld=admitted
        )

    def result(self, obj: Object) -> Admitted:
        return Admitted(
            obj, self.warnings, self.steps, frozenset(self.unread), self.kept_restart, self.put_back
        )
