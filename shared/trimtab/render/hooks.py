"""Other tools' hooks, sync waves and keep policies, in a Render's terms.

A hook is a step of a release, and a Render is a state. So a hook becomes a child like any other, in a wave before
or after the rest. One that runs to an end is made anew whenever the release changes.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from typing import NamedTuple

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.digests import digest
from trimtab.fields.objects import Key, Object, clone, dig, ensure, key_of
from trimtab.kinds import kind_of
from trimtab.manifests import Located
from trimtab.names import UpdatePolicy

HELM_HOOK = "helm.sh/hook"
HELM_WEIGHT = "helm.sh/hook-weight"
HELM_POLICY = "helm.sh/resource-policy"
ARGO_HOOK = "argocd.argoproj.io/hook"
ARGO_WAVE = "argocd.argoproj.io/sync-wave"
ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
FLUX_PRUNE = "kustomize.toolkit.fluxcd.io/prune"

_JOB, _POD = ("batch", "Job"), ("", "Pod")
_FOUNDATIONS = {("", "Namespace"), ("apiextensions.k8s.io", "CustomResourceDefinition")}
_WAVES = range(-(2**31), 2**31)


class Occasion(StrEnum):
    INSTALL = "install"
    UPGRADE = "upgrade"


class _Phase(IntEnum):
    BEFORE = -1
    DURING = 0
    AFTER = 1


_EVENTS = {
    "crd-install": (_Phase.BEFORE, {*Occasion}),
    "pre-install": (_Phase.BEFORE, {Occasion.INSTALL}),
    "pre-upgrade": (_Phase.BEFORE, {Occasion.UPGRADE}),
    "post-install": (_Phase.AFTER, {Occasion.INSTALL}),
    "post-upgrade": (_Phase.AFTER, {Occasion.UPGRADE}),
    "presync": (_Phase.BEFORE, {*Occasion}),
    "sync": (_Phase.DURING, {*Occasion}),
    "postsync": (_Phase.AFTER, {*Occasion}),
}


class Translation(NamedTuple):
    resources: list[Located]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class _Step:
    manifest: Object
    place: str
    phase: _Phase
    weight: int
    is_hook: bool

    @property
    def key(self) -> Key:
        return key_of(self.manifest)

    @property
    def runs(self) -> bool:
        """Whether it is a hook that runs to an end."""
        return self.is_hook and self.key[:2] in (_JOB, _POD)


def is_helm_hook(manifest: Object) -> bool:
    return bool(_words(manifest, HELM_HOOK))


def is_never_run(manifest: Object) -> bool:
    """Whether it is a hook for some other occasion than a release: a test, a deletion, a rollback, a failure."""
    events = _events(manifest)
    return bool(events) and events.isdisjoint(_EVENTS)


def is_kept_by_helm(obj: Object) -> bool:
    return _words(obj, HELM_POLICY) == {"keep"}


def runs_only_at_install(manifest: Object) -> bool:
    is_hook = _phase_on(manifest, Occasion.INSTALL) is not None
    return is_hook and _is_install_only(manifest) and key_of(manifest)[:2] in (_JOB, _POD)


def named(manifest: Object) -> Object:
    """A hook that asks for a generated name, with one that stays the same. Anything else as it is."""
    prefix = dig(manifest, "metadata", "generateName")
    if not (_events(manifest) and isinstance(prefix, str)) or dig(manifest, "metadata", "name"):
        return manifest
    metadata = {field: value for field, value in manifest["metadata"].items() if field != "generateName"}
    return {**manifest, "metadata": {"name": f"{prefix[:58]}{digest(prefix)[:5]}", **metadata}}


def translate(found: Sequence[Located], occasion: Occasion | None = None) -> Translation:
    """Without an occasion, the hooks of both. An annotation of Trimtab's that a manifest has already stands.

    Each manifest must have a name, and metadata of the right types.
    """
    steps, warnings = [], []
    for manifest, place in found:
        step, warning = _step_of(clone(manifest), place, occasion)
        steps += [step] if step else []
        warnings += [f"{place}: {warning}"] if warning else []
    steps = _without_repeats(steps)
    release = _release_digest(steps) if any(step.runs for step in steps) else ""
    for step, wave in zip(steps, _waves(steps), strict=True):
        if wave not in _WAVES:
            raise InvalidInput(f"{step.place}: {step.key} would be in wave {wave}. Use waves nearer to 0.")
        if wave:
            _suggest(step.manifest, names.WAVE, str(wave))
        if step.is_hook:
            _set_update_policy(step, release)
        if _is_kept_by_its_tool(step.manifest):
            _suggest(step.manifest, names.PRUNE, "false")
    return Translation([Located(step.manifest, step.place) for step in steps], warnings)


def _is_kept_by_its_tool(manifest: Object) -> bool:
    """Flux also takes the wish as a label."""
    flux = (dig(manifest, "metadata", place, FLUX_PRUNE) for place in ("annotations", "labels"))
    return (
        is_kept_by_helm(manifest)
        or bool(_words(manifest, ARGO_OPTIONS) & {"prune=false", "delete=false"})
        or any(str(value).lower() == "disabled" for value in flux)
    )


def _events(manifest: Object) -> set[str]:
    return _words(manifest, HELM_HOOK) or _words(manifest, ARGO_HOOK)


def _words(manifest: Object, key: str) -> set[str]:
    text = dig(manifest, "metadata", "annotations", key)
    return {word.strip().lower() for word in text.split(",")} - {""} if isinstance(text, str) else set()


def _number(manifest: Object, key: str) -> int | None:
    text = dig(manifest, "metadata", "annotations", key)
    return int(text) if isinstance(text, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", text) else None


def _suggest(manifest: Object, key: str, value: str) -> None:
    ensure(manifest, "metadata", "annotations").setdefault(key, str(value))


def _phase_on(manifest: Object, occasion: Occasion | None) -> _Phase | None:
    """The earliest, since a child is in one wave. None if it is no hook of this occasion."""
    known = (_EVENTS[event] for event in _events(manifest) & _EVENTS.keys())
    return min((phase for phase, occasions in known if occasion in (None, *occasions)), default=None)


def _step_of(manifest: Object, place: str, occasion: Occasion | None) -> tuple[_Step | None, str]:
    """The step, unless it is left out, and a warning."""
    key, events = key_of(manifest), ", ".join(sorted(_events(manifest)))
    if is_never_run(manifest):
        return (
            None,
            f"left out {key}, a {events[:60]} hook. A Render runs only hooks of an install or an upgrade.",
        )
    order = HELM_WEIGHT if is_helm_hook(manifest) else ARGO_WAVE
    weight = _number(manifest, order)
    step = _Step(manifest, place, _phase_on(manifest, None) or _Phase.DURING, weight or 0, bool(events))
    if occasion and (phase := _phase_on(manifest, occasion)) is not None:
        step = replace(step, phase=phase)
    elif occasion and events and (step.runs or occasion is Occasion.INSTALL):
        return None, ""  # What an install hook made to stay, such as a password, an upgrade must not prune.
    if weight is None and dig(manifest, "metadata", "annotations", order):
        return step, f"{key}: {order} is no whole number, and counts as 0."
    if (
        not occasion
        and step.runs
        and step.phase is _Phase.BEFORE
        and _phase_on(manifest, Occasion.INSTALL) is not _Phase.BEFORE
    ):
        return step, (
            f"{key}, a {events[:60]} hook, runs before the rest exists if this is the first install. "
            "Say which it is: --hooks install or --hooks upgrade."
        )
    return step, ""


def _without_repeats(steps: list[_Step]) -> list[_Step]:
    """Hooks come and go, so a chart can use one name for several, or for a hook and a lasting object."""
    distinct: list[_Step] = []
    positions: dict[Key, int] = {}
    repeats: Counter[Key] = Counter()
    for step in steps:
        position = positions.setdefault(step.key, len(distinct))
        first = distinct[position] if position < len(distinct) else None
        if first is None or not (first.is_hook or step.is_hook):
            distinct.append(step)  # a plain duplicate is for admission to refuse
        elif first.runs and step.runs:
            repeats[step.key] += 1
            step.manifest["metadata"]["name"] = f"{step.key.name[:58].rstrip('.-')}-{repeats[step.key] + 1}"
            distinct.append(step)
        else:
            phase, weight = min((first.phase, first.weight), (step.phase, step.weight))
            distinct[position] = replace(first if step.is_hook else step, phase=phase, weight=weight)
    return distinct


def _turns(steps: list[_Step]) -> dict[Key, int]:
    """Helm runs the hooks of one weight one at a time, by name. What they use is there for the first of them."""
    taken: Counter[tuple[_Phase, int]] = Counter()
    turns = {}
    for step in sorted(steps, key=lambda step: step.key.name):
        if step.runs and is_helm_hook(step.manifest):
            turns[step.key] = taken[step.phase, step.weight]
            taken[step.phase, step.weight] += 1
    return turns


def _waves(steps: list[_Step]) -> list[int]:
    """A sync wave keeps its number. Hooks count on from the first and the last of those, in their order."""
    turns = _turns(steps)
    orders = [(step.phase, step.weight, turns.get(step.key, 0)) for step in steps]
    during = [0, *(_number(s.manifest, names.WAVE) or s.weight for s in steps if s.phase is _Phase.DURING)]
    before = sorted({order for order in orders if order[0] is _Phase.BEFORE})
    after = sorted({order for order in orders if order[0] is _Phase.AFTER})
    numbers = {order: wave for wave, order in enumerate(before, min(during) - len(before))}
    numbers |= {order: wave for wave, order in enumerate(after, max(during) + 1)}
    # Helm makes the namespace and the definitions of crds/ before any hook.
    first = numbers[before[0]] if before else 0
    return [
        first
        if step.key[:2] in _FOUNDATIONS and order == (_Phase.DURING, 0, 0)
        else numbers.get(order, step.weight)
        for step, order in zip(steps, orders, strict=True)
    ]


def _release_digest(steps: list[_Step]) -> str:
    """Of what an upgrade applies, in any order. Not of Secrets' values: whoever reads a pod could test a guess."""
    lasting = (step for step in steps if not (step.is_hook and _is_install_only(step.manifest)))
    return digest(
        sorted(digest(list(step.key) if kind_of(step.manifest).secret else step.manifest) for step in lasting)
    )


def _is_install_only(manifest: Object) -> bool:
    return _phase_on(manifest, Occasion.UPGRADE) is None


def _set_update_policy(step: _Step, release: str) -> None:
    manifest, is_pod = step.manifest, step.key[:2] == _POD
    if is_pod:
        _suggest(manifest, names.READY_WHEN, "status.phase=Succeeded")
    if _is_install_only(manifest):
        _suggest(manifest, names.UPDATE, UpdatePolicy.CREATE_ONLY)
        if step.runs:
            # That the Job is there is the only record that it has run.
            ensure(manifest, "spec").pop("ttlSecondsAfterFinished", None)
    elif step.runs and dig(manifest, "metadata", "annotations", names.UPDATE) is None:
        _suggest(
            manifest, names.UPDATE, UpdatePolicy.RECREATE if is_pod else UpdatePolicy.RECREATE_IF_IMMUTABLE
        )
        _suggest(manifest if is_pod else ensure(manifest, "spec", "template"), names.RELEASE_DIGEST, release)
    elif not kind_of(manifest).precious:
        _suggest(manifest, names.UPDATE, UpdatePolicy.RECREATE_IF_IMMUTABLE)
