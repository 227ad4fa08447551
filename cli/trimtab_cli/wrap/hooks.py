"""Manifests with their instructions translated, and their hooks put in waves around the rest.

A hook that does something, such as a Job, gets `trimtab.dev/run-on`, and the controller creates it anew in each
release of a listed type. A hook that is only there to be used, such as that Job's ServiceAccount, becomes an
ordinary child in the hook's wave: deleting it at each release would gain nothing, and would cut off its users.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.digests import digest
from trimtab.fields.objects import Key, Object, annotations_of, clone, dig, ensure, key_of
from trimtab.kinds import kind_of
from trimtab.manifests import Located
from trimtab.names import ReleaseType, UpdatePolicy
from trimtab.normal import is_namespaced
from trimtab_cli import inputs
from trimtab_cli.wrap.instructions import (
    ARGO_HOOK,
    ARGO_WAVE,
    HELM_HOOK,
    HELM_WEIGHT,
    Annotate,
    Cleanup,
    Hook,
    Phase,
    effects_on,
)

_JOBS = {("batch", "Job"), ("", "Pod")}
# These count as Ready while they run, so a later wave would not wait for their end.
_ENDING_IN_A_PHASE = {("", "Pod"), ("argoproj.io", "Workflow")}
_FOUNDATIONS = {("", "Namespace"), ("apiextensions.k8s.io", "CustomResourceDefinition")}
_WAVES = range(-(2**31), 2**31)


class Occasion(StrEnum):
    """The values of `--hooks`, which overrules the cluster on whether the application is installed already."""

    INSTALL = "install"
    UPGRADE = "upgrade"


class Translation(NamedTuple):
    resources: list[Located]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class _Step:
    """A manifest, and its place in a release."""

    manifest: Object
    place: str
    phase: Phase
    weight: int
    is_hook: bool = False
    runs: bool = False
    """It is a hook that is created anew for each run."""
    outstays: bool = False
    """Its tool would delete it once the hooks have run, and a Render does not."""

    @property
    def key(self) -> Key:
        return key_of(self.manifest)


def named(manifest: Object) -> Object:
    """A hook that asks for a generated name, with one that stays the same. Anything else as it is."""
    prefix = dig(manifest, "metadata", "generateName")
    is_hook = any(dig(manifest, "metadata", "annotations", key) for key in (HELM_HOOK, ARGO_HOOK))
    if not (is_hook and isinstance(prefix, str)) or dig(manifest, "metadata", "name"):
        return manifest
    metadata = {field: value for field, value in manifest["metadata"].items() if field != "generateName"}
    return {**manifest, "metadata": {"name": f"{prefix[:58]}{digest(prefix)[:5]}", **metadata}}


def translate(
    found: Sequence[Located], occasion: Occasion | None = None, *, adopt: bool = False
) -> Translation:
    """An annotation of Trimtab's that a manifest has already stands.

    Each manifest must have a name, and metadata of the right types.
    """
    steps: list[_Step] = []
    warnings: list[str] = []
    for manifest, place in found:
        with inputs.at(place):
            steps += _steps_of(Located(clone(manifest), place), occasion, adopt, warnings)
    steps = _with_distinct_names(steps)
    for step, wave in zip(steps, _waves(steps), strict=True):
        if wave not in _WAVES:
            raise InvalidInput(f"{step.place}: {step.key} would be in wave {wave}. Use waves nearer to 0.")
        if wave:
            _suggest(step.manifest, names.WAVE, str(wave))
    if staying := [step.key for step in steps if step.outstays and step.key[:2] not in _JOBS]:
        warnings.append(f"a Render does not follow hook-delete-policy: {name_fields(staying)} will stay.")
    return Translation([Located(step.manifest, step.place) for step in steps], warnings)


def _steps_of(located: Located, occasion: Occasion | None, adopt: bool, warnings: list[str]) -> list[_Step]:
    """None for a hook that is left out, and several for one that runs in several phases."""
    manifest, place = located
    key, effects = key_of(manifest), effects_on(manifest, adopt=adopt)
    hooks = [effect for effect in effects if isinstance(effect, Hook)]
    is_plain_job = key[:2] in _JOBS and not hooks
    for effect in effects:
        if isinstance(effect, Annotate) and (is_plain_job or not effect.only_plain_jobs):
            for annotation, value in effect.annotations.items():
                _suggest(manifest, annotation, value.format(kind=key.kind))

    step = _Step(manifest, place, Phase.DURING, _weight(located, warnings, is_hook=bool(hooks)))
    if not hooks:
        return [step]
    if not any(hook.types for hook in hooks):
        events = annotations_of(manifest).get(ARGO_HOOK) or annotations_of(manifest)[HELM_HOOK]
        warnings.append(
            f"{place}: left out {key}, a {events[:60]} hook. A Render runs only hooks of a release."
        )
        return []

    cleanups = [effect for effect in effects if isinstance(effect, Cleanup)]
    step = replace(step, is_hook=True, outstays=any(cleanup.after_success for cleanup in cleanups))
    if _is_created_anew(manifest, hooks, cleanups):
        return _runs(step, _on_occasion(hooks, occasion))
    types = {each for hook in hooks for each in hook.types}
    if types == {ReleaseType.ROLLBACK}:  # a Render never writes a child whose only events are these
        annotations_of(manifest).pop(HELM_HOOK)
    if types == {ReleaseType.INSTALL}:  # such as a password that the chart draws anew each time
        _suggest(manifest, names.UPDATE, UpdatePolicy.CREATE_ONLY)
        # Helm deletes no hook with its release, and the manifests no longer hold the value that a volume needs.
        if kind_of(manifest).secret and not step.outstays:
            _suggest(manifest, names.PRUNE, "false")
    elif not (kind_of(manifest).precious or _is_custom(key)):
        _suggest(manifest, names.UPDATE, UpdatePolicy.RECREATE_IF_IMMUTABLE)
    return [replace(step, phase=min(hook.phase for hook in hooks if hook.types))]


def _weight(located: Located, warnings: list[str], *, is_hook: bool) -> int:
    """A sync wave outranks Helm's weight, as in Argo CD. To Helm, only a hook has a weight."""
    manifest, place = located
    for order in (ARGO_WAVE, HELM_WEIGHT) if is_hook else (ARGO_WAVE,):
        if (number := _number(manifest, order)) is not None:
            return number
        if annotations_of(manifest).get(order):
            warnings.append(f"{place}: {key_of(manifest)}: {order} is no whole number, and is passed over.")
    return 0


def _is_created_anew(manifest: Object, hooks: list[Hook], cleanups: list[Cleanup]) -> bool:
    key = key_of(manifest)
    if key[:2] in _JOBS:
        return True
    # With no policy, both tools delete the last run's object before the next run.
    tool_deletes_it = not cleanups or any(cleanup.before_next_run for cleanup in cleanups)
    is_kept = kind_of(manifest).precious or annotations_of(manifest).get(names.PRUNE, "true") != "true"
    if is_kept or not tool_deletes_it:
        return False
    # A custom resource may do its work by being created. And an ordinary child would be there from the install on.
    return _is_custom(key) or not any(ReleaseType.INSTALL in hook.types for hook in hooks)


def _is_custom(key: Key) -> bool:
    return is_namespaced(key.group, key.kind) is None


def _on_occasion(hooks: list[Hook], occasion: Occasion | None) -> list[Hook]:
    if occasion is Occasion.INSTALL:
        return [hook for hook in hooks if ReleaseType.INSTALL in hook.types]
    if occasion is Occasion.UPGRADE:  # the Render's first release is then an upgrade of the application
        hooks = [hook for hook in hooks if hook.types != (ReleaseType.INSTALL,)]
        return [
            Hook(phase, (ReleaseType.INSTALL, *types) if ReleaseType.UPGRADE in types else types)
            for phase, types in hooks
        ]
    return hooks


def _runs(step: _Step, hooks: list[Hook]) -> list[_Step]:
    """A child is in one wave, so each phase gets a copy of the hook, unless its author has placed it."""
    hooks = [hook for hook in hooks if hook.types]
    if annotations_of(step.manifest).keys() & {names.WAVE, names.RUN_ON}:
        hooks = [Hook(min(hook.phase for hook in hooks), hook.types) for hook in hooks]
    runs = []
    for phase in sorted({hook.phase for hook in hooks}):
        types = {each for hook in hooks if hook.phase is phase for each in hook.types}
        manifest = clone(step.manifest)
        _suggest(manifest, names.RUN_ON, ",".join(each for each in ReleaseType if each in types))
        if step.key[:2] in _ENDING_IN_A_PHASE:
            _suggest(manifest, names.READY_WHEN, "status.phase=Succeeded")
        runs.append(replace(step, manifest=manifest, phase=phase, runs=True))
    return runs


def _with_distinct_names(steps: list[_Step]) -> list[_Step]:
    """Hooks come and go, so a chart can use one name for several, or for a hook and a lasting object."""
    distinct: list[_Step] = []
    positions: dict[Key, int] = {}
    taken = {step.key for step in steps}
    for step in steps:
        position = positions.setdefault(step.key, len(distinct))
        first = distinct[position] if position < len(distinct) else None
        if first is None or not (first.is_hook or step.is_hook):
            distinct.append(step)  # a plain duplicate is for admission to refuse
        elif first.runs and step.runs and (step.key[:2] in _JOBS or _is_custom(step.key)):
            stem, number = step.key.name[:58].rstrip(".-"), 2
            while step.key in taken:
                step.manifest["metadata"]["name"] = f"{stem}-{number}"
                number += 1
            taken.add(step.key)
            distinct.append(step)
        else:
            distinct[position] = _merged(first, step)
    return distinct


def _merged(first: _Step, second: _Step) -> _Step:
    """Others refer to this object by name, so it stays one child: the more lasting of the two, at the earlier time."""
    phase, weight = min((first.phase, first.weight), (second.phase, second.weight))
    lasting = min(first, second, key=lambda step: (step.is_hook, step.runs))
    if lasting.runs:
        types = ",".join(annotations_of(step.manifest)[names.RUN_ON] for step in (first, second))
        annotations_of(lasting.manifest)[names.RUN_ON] = ",".join(
            each for each in ReleaseType if each in types
        )
    return replace(lasting, phase=phase, weight=weight)


def _turns(steps: list[_Step]) -> dict[Key, int]:
    """Helm runs the Jobs of one weight one at a time, by name. What they use is there for the first of them."""
    taken: Counter[tuple[Phase, int]] = Counter()
    turns = {}
    for step in sorted(steps, key=lambda step: step.key.name):
        if step.runs and step.key[:2] in _JOBS and not annotations_of(step.manifest).get(ARGO_HOOK):
            turns[step.key] = taken[step.phase, step.weight]
            taken[step.phase, step.weight] += 1
    return turns


def _waves(steps: list[_Step]) -> list[int]:
    """A sync wave keeps its number. Hooks count on from the first and the last of those, in their order."""
    turns = _turns(steps)
    orders = [(step.phase, step.weight, turns.get(step.key, 0)) for step in steps]
    during = [0, *(_number(s.manifest, names.WAVE) or s.weight for s in steps if s.phase is Phase.DURING)]
    before = sorted({order for order in orders if order[0] is Phase.BEFORE})
    after = sorted({order for order in orders if order[0] is Phase.AFTER})
    numbers = {order: wave for wave, order in enumerate(before, min(during) - len(before))}
    numbers |= {order: wave for wave, order in enumerate(after, max(during) + 1)}
    # Helm makes the namespace and the definitions of crds/ before any hook.
    first = numbers[before[0]] if before else 0
    return [
        first
        if step.key[:2] in _FOUNDATIONS and order == (Phase.DURING, 0, 0)
        else numbers.get(order, step.weight)
        for step, order in zip(steps, orders, strict=True)
    ]


def _number(manifest: Object, key: str) -> int | None:
    text = annotations_of(manifest).get(key)
    return int(text) if isinstance(text, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", text) else None


def _suggest(manifest: Object, key: str, value: str) -> None:
    ensure(manifest, "metadata", "annotations").setdefault(key, str(value))
