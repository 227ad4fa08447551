"""Restart stamps: what tools put on a pod template for no other purpose than to have its pods replaced.

A stamp is named by its annotation's key, or `env:CONTAINER/VARIABLE`. Edits copy only what they change.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, annotations_of, dig

Stamps: TypeAlias = dict[str, str]

RESTART_VARIABLE = "TRIMTAB_RESTART"
"""Admission changes it to restart a workload that would apply a new annotation to its pods in place."""

_ENV = "env:"
_PATTERN = re.compile(r"(env:)?[A-Za-z0-9_][-A-Za-z0-9_./]{0,316}\*?")


@dataclass(frozen=True)
class StampTable:
    """Annotation keys, and variables as `env:NAME`. A `*` at the end stands for any ending."""

    patterns: tuple[str, ...]

    def extended(self, patterns: Iterable[str]) -> "StampTable":
        added = tuple(patterns)
        for pattern in added:
            if not _PATTERN.fullmatch(pattern):
                raise InvalidInput(
                    f"the restart stamp {pattern[:80]!r} is neither an annotation key, such as "
                    "example.com/restarted-at, nor a variable, such as env:RESTARTED_AT. Either may end in *."
                )
        return StampTable(self.patterns + added)

    def __contains__(self, name: str) -> bool:
        pattern = _ENV + name.partition("/")[2] if name.startswith(_ENV) else name
        return self._matcher.fullmatch(pattern) is not None

    def on(self, template: Object | None) -> Stamps:
        """The restart stamps of a pod template or a pod."""
        return self.in_annotations(annotations_of(template)) | self.in_variables(dig(template, "spec"))

    def in_annotations(self, annotations: Mapping[str, str]) -> Stamps:
        return {key: annotations[key] for key in filter(self._matcher.fullmatch, annotations)}

    def in_variables(self, pod_spec: Object | None) -> Stamps:
        # Far quicker to test than the patterns, and every review has every variable tested.
        beginnings, stamps = self._variable_beginnings, {}
        for container in (pod_spec and pod_spec.get("containers")) or ():
            for variable in (container and container.get("env")) or ():
                name = variable and variable.get("name")
                if (
                    name
                    and name.startswith(beginnings)
                    and variable.get("value")
                    and self._matcher.fullmatch(_ENV + name)
                ):
                    stamps[f"{_ENV}{container.get('name')}/{name}"] = variable["value"]
        return stamps

    @cached_property
    def _variable_beginnings(self) -> tuple[str, ...]:
        return tuple(it.removeprefix(_ENV).removesuffix("*") for it in self.patterns if it.startswith(_ENV))

    @cached_property
    def _matcher(self) -> re.Pattern[str]:
        return re.compile("|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in self.patterns))


RESTART_STAMPS = StampTable(
    (
        names.KUBECTL_RESTARTED_AT,
        names.RESTARTED_AT,
        _ENV + RESTART_VARIABLE,
        "cattle.io/timestamp",  # Rancher
        "keel.sh/update-time",
        "kubectl.kruise.io/restartedAt",
        "env:RESTARTED_AT",  # kubectl kruise rollout restart
        "kubesphere.io/restartedAt",
        "openshift.openshift.io/restartedAt",
        "operator.1password.io/last-restarted",
        "reloader.stakater.com/last-reloaded-from",
        "env:STAKATER_*",  # Reloader's other strategy
        "secrets.doppler.com/secretsupdate.*",
        "secrets.infisical.com/managed-secret.*",
        "vso.secrets.hashicorp.com/restartedAt",  # Vault Secrets Operator
        "wave.pusher.com/config-hash",
    )
)


def stamped(template: Object, stamps: Mapping[str, str | None]) -> Object:
    """The template with these stamps set, or removed where None. Itself, if it has them.

    A variable keeps its position, or goes last. One of a container that is gone is left out.
    """
    annotations: dict[str, str | None] = {}
    variables: dict[str, dict[str, str | None]] = {}
    for name, value in stamps.items():
        if name.startswith(_ENV):
            container, _, variable = name.removeprefix(_ENV).partition("/")
            variables.setdefault(container, {})[variable] = value
        else:
            annotations[name] = value
    template = annotated(template, annotations)
    if not variables or not (containers := dig(template, "spec", "containers")):
        return template
    changed = [_with_variables(each, variables.get(each.get("name"), {})) for each in containers]
    return (
        template
        if changed == containers
        else {**template, "spec": {**template["spec"], "containers": changed}}
    )


def annotated(obj: Object, changes: Mapping[str, str | None]) -> Object:
    """An object or a template with these annotations set, or removed where None. Itself, if it has them."""
    annotations = annotations_of(obj)
    for key, value in changes.items():
        if annotations.get(key) != value:
            break
    else:
        return obj
    merged = {key: value for key, value in {**annotations, **changes}.items() if value is not None}
    metadata = {**(obj.get("metadata") or {}), "annotations": merged}
    if not merged:
        del metadata["annotations"]
    return {**obj, "metadata": metadata}


def _with_variables(container: Object, values: dict[str, str | None]) -> Object:
    if not values:
        return container
    pending, env = dict(values), []
    for variable in container.get("env") or ():
        if (name := variable.get("name")) not in values:
            env.append(variable)
        elif value := pending.pop(name, None):
            env.append({"name": name, "value": value})
    env += [{"name": name, "value": value} for name, value in pending.items() if value]
    rest = {field: value for field, value in container.items() if field != "env"}
    return {**rest, "env": env} if env else rest
