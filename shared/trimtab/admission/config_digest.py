"""Config digests, which tell when the ConfigMaps and Secrets of an opted-in workload have changed under its pods.

A digest reads `SCOPE-CONTENT`. The scope says what is covered, for whom and under which key. Two digests of
different scopes say nothing about a change, so a change of scope (an adoption, a new key, a release that
follows more references) restarts nothing. If sources were left out, the content starts with their positions,
as in `0_2.`, and only digests that left out the same ones are compared.
"""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from trimtab import names
from trimtab.admission.workloads import template_of
from trimtab.child.marks import is_child
from trimtab.fields.digests import digest, digest_of_text
from trimtab.fields.encoding import loads, stable_dumps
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
from trimtab.kinds.sources import Source, sources_of

Lookup: TypeAlias = Callable[[Key], Object | None]
"""Finds the fingerprint of a ConfigMap or Secret. None: it does not exist."""

_UNKNOWN = "unknown"
_CONFIG_KINDS = {
    **dict.fromkeys(("configmap", "configmaps", "cm"), "ConfigMap"),
    **dict.fromkeys(("secret", "secrets"), "Secret"),
}
_OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_MOST_WARNINGS = 3


def fingerprint(config: Object, key: bytes) -> Object:
    """A ConfigMap or Secret with a keyed digest in place of each value: all that a cache needs to hold.

    The digests are kept as JSON text, so that each workload that uses them only has to hash that text.
    """
    identity = key_of(config)
    values = {**(config.get("data") or {}), **(config.get("binaryData") or {})}
    digests = {name: digest([identity, name, value], key) for name, value in values.items()}
    kept = ("namespace", "name", "uid", "resourceVersion")
    return {
        "apiVersion": config["apiVersion"],
        "kind": config["kind"],
        "metadata": {field: value for field, value in config["metadata"].items() if field in kept},
        "controller": dig(controller_of(config), "uid"),
        "digests": stable_dumps(digests).decode(),
    }


def used_by(source: Source, config: Object | None) -> bytes | None:
    """The digests of the keys that a pod would see, as JSON text. None if the pod could not start."""
    if config is None:
        return b"{}" if source.optional else None
    text: bytes = config["digests"].encode()
    if not source.keys:
        return text
    held = loads(text)
    used = {name: held[name] for name in source.keys if name in held}
    return stable_dumps(used) if source.optional or len(used) == len(source.keys) else None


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

    named: frozenset[Key] = frozenset()
    """The config that the annotation `restart-on` names. Pods can start without it."""

    operator: str | None = None
    """The UID of a controller whose own config is left out: its operator reloads or restarts for that."""

    def prefix(self) -> str:
        return f"{digest([self.holder, self.sources], self.key)[:8]}-"

    def covers(self, value: str | None) -> bool:
        return value is not None and value.startswith(self.prefix())

    def is_operators(self, source: Source, config: Object | None) -> bool:
        """Whether this config is left to the workload's operator."""
        return (
            bool(self.operator)
            and dig(config, "controller") == self.operator
            and source.object not in self.named
        )

    def digest(self, lookup: Lookup, running: str | None = None) -> str | None:
        """None while required config is missing: a restart would replace running pods by stuck ones.

        Named config counts as required once the `running` digest has included it. A CSI driver deletes its
        Secret with the last pod, and that must neither restart the pods nor hide a change of the values.

        A source that `running` left out may have come or gone since. That must not hide a change of the others,
        so if they have changed, the answer leaves out the same sources as `running` and can be compared with it.
        """
        configs = [lookup(source.object) for source in self.sources]
        before = _left_out(running) if self.covers(running) else None
        left_out = []
        for position, (source, config) in enumerate(zip(self.sources, configs, strict=True)):
            is_named = source.object in self.named
            if config is not None:
                is_left_out = self.is_operators(source, config)
            elif before is None:
                is_left_out = is_named
            else:  # an operator may delete its optional config, and create it again
                is_left_out = str(position) in before and (is_named or source.optional)
            if is_left_out:
                left_out.append(str(position))
        current = self._digest_without(left_out, configs)
        if current and before and set(left_out) < set(before):
            comparable = self._digest_without(before, configs)
            return current if comparable == running else comparable
        return current

    def _digest_without(self, left_out: list[str], configs: list[Object | None]) -> str | None:
        used = []
        for position, (source, config) in enumerate(zip(self.sources, configs, strict=True)):
            if str(position) not in left_out:
                if (text := used_by(source, config)) is None:
                    return None
                used.append(text)
        content = digest_of_text(b"[%s,[%s]]" % (stable_dumps(self.holder), b",".join(used)), self.key)
        return self.prefix() + (f"{'_'.join(left_out)}.{content}" if left_out else content)

    def freshness(self, running: str | None, current: str | None) -> Freshness:
        if current in (None, running):
            return Freshness.FRESH
        if self.covers(running) and _left_out(running) == _left_out(current):
            return Freshness.CHANGED
        return Freshness.UNRECORDED


def _left_out(value: str | None) -> list[str]:
    """The positions of the sources that a digest leaves out."""
    positions = (value or "").partition("-")[2].rpartition(".")[0]
    return positions.split("_") if positions else []


class Digests(NamedTuple):
    """A workload's two places for a digest. Each method gives what they hold after one sort of write."""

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

    def is_outdated_by(self, current: str) -> bool:
        """Whether the pods are known to have other config than this."""
        return self.running not in (None, _UNKNOWN, current)

    def noting(self, current: str | None) -> "Digests":
        """The write keeps the pods, which from now on count as having this config."""
        if current is None:
            return Digests(self.stamp, self.stamp and _UNKNOWN)
        return Digests(self.stamp, None if current == self.stamp else current)

    def outdated(self) -> "Digests":
        """The write keeps the pods, which are known to have other config than the digest just noted."""
        return Digests(self.stamp, f"{self.running}-outdated")

    def rolling(self, current: str | None) -> "Digests":
        """The write replaces the pods anyway, so the stamp can take the present digest."""
        return self.noting(None) if current is None else Digests(current)

    def restarting(self, current: str | None) -> "Digests":
        """The write must replace the pods, even if the config went back to what an outdated stamp names."""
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
    if workload is None or own == "false":
        return None
    metadata = workload["metadata"]
    namespace = metadata.get("namespace") or ""
    named = frozenset(Key("", kind, namespace, name) for kind, name in _read_named(annotations)[0])
    sources = {Source(config, keys=(), optional=False) for config in named}
    if own == "true" or by_default:
        sources.update(sources_of(template_of(workload), namespace))
    operator = None
    if is_child(workload):
        in_render = set(annotations.get(names.CONFIG_IN_RENDER, "").split(","))
        # The Render's own digest covers only the keys that the pods read. Named config counts with all its keys.
        partly_read = named and named - {
            it.object for it in sources_of(template_of(workload), namespace) if not it.keys
        }
        sources = {it for it in sources if it.object in partly_read or str(it.object) not in in_render}
    elif own != "true":
        operator = dig(controller_of(workload), "uid")
    holder = (digest_name(workload), workload["kind"], namespace, metadata.get("name"))
    return Scope(holder, sorted(sources), key, named, operator) if sources else None


def opt_in_warnings(workload: Object) -> list[str]:
    """What is wrong with the annotations by which a workload follows its config."""
    annotations = annotations_of(workload)
    warnings = _read_named(annotations)[1][:_MOST_WARNINGS] if names.RESTART_ON in annotations else []
    own = annotations.get(names.RESTART_ON_CHANGE)
    if own not in (None, "true", "false"):
        warnings.append(
            f'{names.RESTART_ON_CHANGE} is ignored: it must be "true" or "false", not {own[:80]!a}'
        )
    elif own == "false" and names.RESTART_ON in annotations:
        warnings.append(f'{names.RESTART_ON} is ignored while {names.RESTART_ON_CHANGE} is "false"')
    return warnings


def _read_named(annotations: dict[str, str]) -> tuple[list[tuple[str, str]], list[str]]:
    """The kinds and names in `restart-on`, and a warning for each entry that is none."""
    found, warnings = [], []
    for entry in annotations.get(names.RESTART_ON, "").replace(",", " ").split():
        word, _, name = entry.partition("/")
        if not name or word.lower() not in _CONFIG_KINDS:
            cause = "write configmap/NAME or secret/NAME, one a line"
        elif "/" in name:
            cause = "only config in the workload's own namespace can be followed"
        elif not _OBJECT_NAME.fullmatch(name):
            cause = "a name has only lower-case letters, digits, - and ."
        else:
            found.append((_CONFIG_KINDS[word.lower()], name))
            continue
        warnings.append(f"{names.RESTART_ON}: {entry[:80]!a} is ignored: {cause}")
    return found, warnings


def watched_config(workload: Object, *, by_default: bool = False) -> tuple[Key, ...]:
    """The ConfigMaps and Secrets whose change should restart this workload."""
    scope = scope_of(workload, b"", by_default=by_default)
    if scope is None or is_terminating(workload) or labels_of(workload).get(names.ADMISSION) == "disabled":
        return ()
    return tuple(dict.fromkeys(source.object for source in scope.sources))
