"""Config digests: when the ConfigMaps and Secrets of an opted-in workload have changed under its pods.

A digest reads `SCOPE-CONTENT`. The scope says what is covered, for whom and under which key. Two digests of
different scopes say nothing about a change, so a change of scope (an adoption, a new key, a release that
follows more references) restarts nothing.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from trimtab import names
from trimtab.admission.workloads import template_of
from trimtab.child.marks import is_child
from trimtab.fields.digests import digest
from trimtab.fields.managers import without_managed_fields
from trimtab.fields.objects import Key, Object, annotations_of, is_terminating, key_of, labels_of
from trimtab.kinds.sources import Source, sources_of

Lookup: TypeAlias = Callable[[Key], Object | None]
"""Finds the fingerprint of a ConfigMap or Secret. None: it does not exist."""

_UNKNOWN = "unknown"


def fingerprint(config: Object, key: bytes) -> Object:
    """A ConfigMap or Secret with a keyed digest in place of each value: all that a cache needs to hold."""
    identity = key_of(config)
    values = {**(config.get("data") or {}), **(config.get("binaryData") or {})}
    kept = ("namespace", "name", "uid", "resourceVersion")
    return {
        "apiVersion": config["apiVersion"],
        "kind": config["kind"],
        "metadata": {field: value for field, value in config["metadata"].items() if field in kept},
        "digests": {name: digest([identity, name, value], key) for name, value in values.items()},
    }


def used_by(source: Source, config: Object | None) -> dict[str, str] | None:
    """The digests of the keys that a pod would see. None if the pod could not start."""
    held: dict[str, str] = config["digests"] if config else {}
    used = {name: held[name] for name in source.keys if name in held} if source.keys else held
    is_whole = config is not None and len(used) >= len(source.keys)
    return used if is_whole or source.optional else None


class Freshness(Enum):
    FRESH = auto()
    UNRECORDED = auto()
    """Nothing says which config its pods have. Admission would note today's, and restart nothing."""

    CHANGED = auto()
    """Admission would restart its pods."""


class Scope(NamedTuple):
    """What one digest covers."""

    holder: Sequence[object]
    """Whose digest it is. Nobody can have a guess digested under another's name and compare the two."""

    sources: Sequence[Source]
    key: bytes

    def prefix(self) -> str:
        return f"{digest([self.holder, self.sources], self.key)[:8]}-"

    def covers(self, value: str | None) -> bool:
        return value is not None and value.startswith(self.prefix())

    def digest(self, lookup: Lookup) -> str | None:
        """None while required config is missing: a restart would replace running pods by stuck ones."""
        used = [used_by(source, lookup(source.object)) for source in self.sources]
        return None if None in used else self.prefix() + digest([self.holder, used], self.key)

    def freshness(self, running: str | None, current: str | None) -> Freshness:
        if current in (None, running):
            return Freshness.FRESH
        return Freshness.CHANGED if self.covers(running) else Freshness.UNRECORDED


class Digests(NamedTuple):
    """A workload's two places for a digest."""

    stamp: str | None = None
    """On the pod template, where a change restarts the pods."""

    waiting: str | None = None
    """In the workload's metadata: the config that the pods have, when the stamp does not say so."""

    @classmethod
    def of(cls, workload: Object | None, name: str) -> "Digests":
        return cls(annotations_of(template_of(workload)).get(name), annotations_of(workload).get(name))

    @property
    def running(self) -> str | None:
        return self.waiting or self.stamp

    def noting(self, current: str | None) -> "Digests":
        """The pods stay, and count as having this config."""
        if current is None:
            return Digests(self.stamp, self.stamp and _UNKNOWN)
        return Digests(self.stamp, None if current == self.stamp else current)

    def rolling(self, current: str | None) -> "Digests":
        """The pods are being replaced anyway."""
        return self.noting(None) if current is None else Digests(current)

    def restarting(self, current: str | None) -> "Digests":
        """The pods must be replaced, even if the config went back to what an outdated stamp names."""
        if current is not None and current == self.stamp:
            return Digests(f"{current}-again", current)
        return self.rolling(current)


def digest_name(workload: Object) -> str:
    """The annotation for config that is read from the cluster. In a child, the plain one is its Render's."""
    return names.EXTERNAL_CONFIG_DIGEST if is_child(workload) else names.CONFIG_DIGEST


def scope_of(workload: Object | None, key: bytes, *, by_default: bool = False) -> Scope | None:
    """The config in the cluster that a workload follows, if any. `by_default`: its namespace opts it in."""
    annotations = annotations_of(workload)
    own = annotations.get(names.RESTART_ON_CHANGE)
    if workload is None or not (own == "true" or (by_default and own != "false")):
        return None
    metadata = workload["metadata"]
    namespace = metadata.get("namespace") or ""
    in_render = set(annotations.get(names.CONFIG_IN_RENDER, "").split(",") if is_child(workload) else ())
    sources = [
        each for each in sources_of(template_of(workload), namespace) if str(each.object) not in in_render
    ]
    holder = (digest_name(workload), workload["kind"], namespace, metadata.get("name"))
    return Scope(holder, sources, key) if sources else None


def watched_config(workload: Object, *, by_default: bool = False) -> tuple[Key, ...]:
    """The ConfigMaps and Secrets whose change should restart this workload."""
    scope = scope_of(workload, b"", by_default=by_default)
    if scope is None or is_terminating(workload) or labels_of(workload).get(names.ADMISSION) == "disabled":
        return ()
    return tuple(dict.fromkeys(source.object for source in scope.sources))


def trim_workload(workload: Object) -> Object:
    """What tells whether a workload's config is fresh, for a cache, whatever its namespace comes to say."""
    metadata = without_managed_fields(workload)["metadata"]
    for field in ("annotations", "labels"):
        held = metadata.get(field) or {}
        metadata[field] = {key: value for key, value in held.items() if key.startswith(f"{names.GROUP}/")}
    trimmed = {"apiVersion": workload["apiVersion"], "kind": workload["kind"], "metadata": metadata}
    return {**trimmed, "spec": workload["spec"]} if watched_config(workload, by_default=True) else trimmed
