"""The annotations by which Helm, Argo CD, Flux and kapp change how an object is applied, in a Render's terms.

Those tools see only the Render, so an instruction on one of its resources would be lost without a word. Each is
therefore translated or refused. docs/cli.md shows this table to users, and links its sources.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from trimtab import helm, names
from trimtab.child import argo
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, annotations_of, key_of, labels_of
from trimtab.names import ReleaseType, UpdatePolicy

HELM_HOOK = "helm.sh/hook"
HELM_WEIGHT = "helm.sh/hook-weight"
HELM_CLEANUP = "helm.sh/hook-delete-policy"
ARGO_HOOK = "argocd.argoproj.io/hook"
ARGO_WAVE = "argocd.argoproj.io/sync-wave"
ARGO_CLEANUP = "argocd.argoproj.io/hook-delete-policy"
ARGO_OPTIONS = argo.SYNC_OPTIONS
FLUX = "kustomize.toolkit.fluxcd.io"
FLUX_SUBSTITUTE = f"{FLUX}/substitute"
FLUX_DECRYPT = f"{FLUX}/decrypt"
KAPP = "kapp.k14s.io"


class Phase(IntEnum):
    """When a hook is written, beside the rest of its release."""

    BEFORE = -1
    DURING = 0
    AFTER = 1


class Hook(NamedTuple):
    """The object is a hook of releases of these types. With no type, no Render ever runs it."""

    phase: Phase
    types: tuple[ReleaseType, ...]


class Cleanup(NamedTuple):
    """When its tool deletes a hook."""

    before_next_run: bool
    after_success: bool = False


class Annotate(NamedTuple):
    """These annotations of Trimtab's say the same. `{kind}` in a value stands for the object's kind."""

    annotations: Mapping[str, str]
    only_plain_jobs: bool = False
    """Only on a Job or a Pod that is no hook. A hook says for itself when it runs."""


class Refuse(NamedTuple):
    """A Render cannot do this. An author who has set the annotation `unless` has said what to do instead."""

    remedy: str
    unless: str = ""


class NeedsAdopt(NamedTuple):
    """The object is to be taken over if it exists, which only the whole Render can ask for."""


Effect = Hook | Cleanup | Annotate | Refuse | NeedsAdopt


class Instruction(NamedTuple):
    key: str
    values: tuple[str, ...]
    """Any of these has the effect, and `*` is every value. `a,b` asks for both words, in a list that allows more."""
    effect: Effect


_INSTALL, _UPGRADE, _ROLLBACK = ReleaseType.INSTALL, ReleaseType.UPGRADE, ReleaseType.ROLLBACK
_EVERY_RELEASE = (_INSTALL, _UPGRADE, _ROLLBACK)
_NEVER = Hook(Phase.DURING, ())

_AS_USUAL = Annotate({})
_KEEP = Annotate({names.PRUNE: "false"})
_CREATE_ONLY = Annotate({names.UPDATE: UpdatePolicy.CREATE_ONLY})
_RECREATE = Annotate({names.UPDATE: UpdatePolicy.RECREATE})
_RECREATE_IF_IMMUTABLE = Annotate({names.UPDATE: UpdatePolicy.RECREATE_IF_IMMUTABLE})
_RERUN_JOB = Annotate({names.RUN_ON: ",".join(_EVERY_RELEASE)}, only_plain_jobs=True)
_READY_AT_ONCE = Annotate({names.READY_WHEN: "kind={kind}"})
# The object stays listed. Leaving it out would prune a live object that its tool leaves alone.
_LEAVE_ALONE = Annotate({names.RUN_ON: "", names.PRUNE: "false"})

_NO_VERSIONS = Refuse(
    "Remove it, and pass --restart-on-change to restart the pods when their config changes."
)

# Where two rows set the same annotation, the first wins. So each group starts with what destroys least.
# fmt: off
TABLE = (
    # Whether the object is written at all.
    Instruction(ARGO_HOOK, ("Skip",), _LEAVE_ALONE),
    Instruction(f"{FLUX}/ssa", ("Ignore",), _LEAVE_ALONE),
    Instruction(f"{FLUX}/reconcile", ("disabled",), _LEAVE_ALONE),
    Instruction(f"{KAPP}/noop", ("*",), _LEAVE_ALONE),
    Instruction(f"{KAPP}/create-strategy", ("fallback-on-update", "fallback-on-update-or-noop"), NeedsAdopt()),
    # When it is written. hooks.py reads HELM_WEIGHT and ARGO_WAVE, which are numbers.
    Instruction(ARGO_HOOK, ("PreSync",), Hook(Phase.BEFORE, _EVERY_RELEASE)),
    Instruction(ARGO_HOOK, ("Sync",), Hook(Phase.DURING, _EVERY_RELEASE)),
    Instruction(ARGO_HOOK, ("PostSync",), Hook(Phase.AFTER, _EVERY_RELEASE)),
    Instruction(ARGO_HOOK, ("SyncFail", "PreDelete", "PostDelete"), _NEVER),
    Instruction(HELM_HOOK, ("crd-install",), Hook(Phase.BEFORE, _EVERY_RELEASE)),
    Instruction(HELM_HOOK, ("pre-install",), Hook(Phase.BEFORE, (_INSTALL,))),
    Instruction(HELM_HOOK, ("pre-upgrade",), Hook(Phase.BEFORE, (_UPGRADE,))),
    Instruction(HELM_HOOK, ("pre-rollback",), Hook(Phase.BEFORE, (_ROLLBACK,))),
    Instruction(HELM_HOOK, ("post-install",), Hook(Phase.AFTER, (_INSTALL,))),
    Instruction(HELM_HOOK, ("post-upgrade",), Hook(Phase.AFTER, (_UPGRADE,))),
    Instruction(HELM_HOOK, ("post-rollback",), Hook(Phase.AFTER, (_ROLLBACK,))),
    Instruction(HELM_HOOK, ("pre-delete", "post-delete", "test", "test-success", "test-failure"), _NEVER),
    Instruction(HELM_CLEANUP, ("before-hook-creation",), Cleanup(before_next_run=True)),
    Instruction(HELM_CLEANUP, ("hook-succeeded",), Cleanup(before_next_run=True, after_success=True)),
    Instruction(HELM_CLEANUP, ("*",), Cleanup(before_next_run=False)),
    Instruction(ARGO_CLEANUP, ("BeforeHookCreation",), Cleanup(before_next_run=True)),
    Instruction(ARGO_CLEANUP, ("HookSucceeded",), Cleanup(before_next_run=True, after_success=True)),
    Instruction(ARGO_CLEANUP, ("*",), Cleanup(before_next_run=False)),
    Instruction(ARGO_OPTIONS, ("Force=true,Replace=true",), _RERUN_JOB),
    # How a difference is put right.
    Instruction(f"{FLUX}/ssa", ("IfNotPresent",), _CREATE_ONLY),
    Instruction(f"{KAPP}/update-strategy", ("skip",), _CREATE_ONLY),
    Instruction(f"{FLUX}/force", ("enabled",), _RECREATE_IF_IMMUTABLE),
    Instruction(f"{KAPP}/update-strategy", ("fallback-on-replace",), _RECREATE_IF_IMMUTABLE),
    Instruction(f"{KAPP}/update-strategy", ("always-replace",), _RECREATE),
    Instruction(ARGO_OPTIONS, ("Force=true,Replace=true",), _RECREATE),
    Instruction(ARGO_OPTIONS, ("Force=true",), _RECREATE_IF_IMMUTABLE),
    Instruction(f"{FLUX}/ssa", ("Merge",), Annotate({names.ADDED_FIELDS: "Keep"})),
    # Whether it is deleted.
    Instruction(helm.RESOURCE_POLICY, ("keep",), _KEEP),
    Instruction(ARGO_OPTIONS, ("Prune=false", "Delete=false"), _KEEP),
    Instruction(f"{FLUX}/prune", ("disabled",), _KEEP),
    Instruction(f"{KAPP}/delete-strategy", ("orphan",), _KEEP),
    Instruction(ARGO_OPTIONS, ("Prune=confirm", "Delete=confirm"), Annotate({names.PRUNE: "confirm"})),
    # Whether anything waits for it.
    Instruction("argocd.argoproj.io/ignore-healthcheck", ("true",), _READY_AT_ONCE),
    Instruction(f"{KAPP}/disable-wait", ("*",), _READY_AT_ONCE),
    # What a Render cannot do.
    Instruction("helm.toolkit.fluxcd.io/driftDetection", ("disabled",), Refuse(
        f"List the fields that others may change in {names.IGNORE}.", unless=names.IGNORE)),
    Instruction(f"{KAPP}/change-rule", ("*",), Refuse(f"Give it a {names.WAVE}.", unless=names.WAVE)),
    Instruction(f"{KAPP}/nonce", ("*",), Refuse(
        f"To create it anew in each release, set {names.RUN_ON}.", unless=names.RUN_ON)),
    Instruction(f"{KAPP}/apps-v1-deployment-wait-minimum-replicas-available", ("*",), Refuse(
        f"Say what to wait for in {names.READY_WHEN}.", unless=names.READY_WHEN)),
    Instruction(f"{KAPP}/exists", ("*",), Refuse("Take this manifest out: a Render creates what it waits for.")),
    Instruction(f"{KAPP}/renew-duration", ("*",), Refuse("Remove it, and renew the object by a release.")),
    Instruction(f"{KAPP}/versioned", ("*",), _NO_VERSIONS),
    Instruction(f"{KAPP}/versioned-explicit-ref", ("*",), _NO_VERSIONS),
    Instruction(f"{KAPP}/config", ("*",), Refuse(f"Take this manifest out, and say its rules in {names.IGNORE}.")),
    Instruction("postrenderer.helm.sh/postrender-filename", ("*",), Refuse(
        "wrap is no post-renderer: Helm would delete what moves into the Render. Use trimtab follow.")),
    # Defaults, and what Trimtab does anyway: it writes whole objects, prunes last, and waits for a new kind.
    # They are listed so that a misspelt value, such as Prune=flase, is told from them.
    Instruction(ARGO_OPTIONS, (
        "Replace=true", "Replace=false", "Force=false", "Prune=true", "Delete=true", "PruneLast=*", "Validate=*",
        "ServerSideApply=*", "ClientSideApplyMigration=*", "SkipDryRunOnMissingResource=*", "ApplyOutOfSyncOnly=*",
        # Argo CD reads these only on an Application's spec.
        "CreateNamespace=*", "FailOnSharedResource=*", "PrunePropagationPolicy=*", "RespectIgnoreDifferences=*",
    ), _AS_USUAL),
    Instruction("argocd.argoproj.io/ignore-healthcheck", ("false",), _AS_USUAL),
    Instruction(helm.RESOURCE_POLICY, ("delete",), _AS_USUAL),
    Instruction("helm.toolkit.fluxcd.io/driftDetection", ("enabled",), _AS_USUAL),
    Instruction(f"{FLUX}/ssa", ("Override",), _AS_USUAL),
    Instruction(f"{FLUX}/force", ("disabled",), _AS_USUAL),
    Instruction(f"{FLUX}/prune", ("enabled",), _AS_USUAL),
    Instruction(f"{FLUX}/reconcile", ("enabled",), _AS_USUAL),
    # Flux reads these two before it applies anything. flux.py carries them to the Render.
    Instruction(FLUX_SUBSTITUTE, ("enabled", "disabled"), _AS_USUAL),
    Instruction(FLUX_DECRYPT, ("enabled", "disabled"), _AS_USUAL),
)
# fmt: on

_KEYS = frozenset(row.key for row in TABLE)


def effects_on(manifest: Object, *, adopt: bool) -> list[Effect]:
    """What the manifest's instructions ask for, in the table's order.

    Raises InvalidInput for one that a Render cannot follow, and for a value that its tool does not have.
    """
    given = _given_in(manifest)
    for key, words in given.items():
        _refuse_unknown_words(manifest, key, words)
    if given.get(ARGO_HOOK):
        given.pop(HELM_HOOK, None)  # Argo CD reads Helm's hooks too, but only where it finds none of its own
    if len(given.get(ARGO_HOOK, ())) > 1:
        given[ARGO_HOOK].discard("skip")  # which counts only where it stands alone
    rows = [row for row in TABLE if row.key in given and _is_asked_for(row, given[row.key])]
    for key, _, effect in rows:
        if isinstance(effect, Refuse) and effect.unless not in annotations_of(manifest):
            raise InvalidInput(f"{key_of(manifest)}: a Render cannot follow {key}. {effect.remedy}")
        if isinstance(effect, NeedsAdopt) and not adopt:
            raise InvalidInput(f"{key_of(manifest)}: {key} takes over an object that exists. Pass --adopt.")
    return [row.effect for row in rows]


def says(manifest: Object, key: str, word: str) -> bool:
    return word in _given_in(manifest).get(key, ())


def _given_in(manifest: Object) -> dict[str, set[str]]:
    """The words of each instruction, in lower case. Flux and kapp read labels as well as annotations."""
    given: dict[str, set[str]] = {}
    labels = [(key, text) for key, text in labels_of(manifest).items() if "fluxcd.io/" in key or KAPP in key]
    for key, text in (*labels, *annotations_of(manifest).items()):
        prefix, _, name = key.partition("/")
        if prefix == KAPP:
            key = f"{KAPP}/{name.partition('.')[0]}"  # kapp repeats an annotation under a suffix
        if key in _KEYS:
            given.setdefault(key, set()).update(_words(text or ""))
    return given


def _words(text: str) -> set[str]:
    return {word.strip().lower() for word in text.split(",")} - {""}


def _is_asked_for(row: Instruction, words: set[str]) -> bool:
    return any(value == "*" or _words(value) <= words for value in row.values)


def _refuse_unknown_words(manifest: Object, key: str, words: set[str]) -> None:
    values = [value for row in TABLE if row.key == key for value in row.values if "," not in value]
    known = {value.lower() for value in values}
    for word in sorted(words):
        if known.isdisjoint((word, "*", f"{word.partition('=')[0]}=*")):
            raise InvalidInput(
                f"{key_of(manifest)}: {key} has no value {word[:60]!r}. Remove it, or use one of: {', '.join(values)}."
            )
