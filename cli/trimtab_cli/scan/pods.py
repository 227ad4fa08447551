"""Pods that should have been replaced: after a restart that was undone, or a change of config.

Times are compared as the API server writes them, in UTC and whole seconds, so their texts sort. Within one second
the order is unknown, and nothing is reported.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.managers import ManagerEntry, entries_of
from trimtab.fields.objects import (
    Key,
    Object,
    controller_of,
    dig,
    group_of,
    is_terminating,
    key_of,
    labels_of,
)
from trimtab.fields.paths import format_path
from trimtab.fields.times import parse_time
from trimtab.kinds import kind_for, kind_of
from trimtab.kinds.health import health
from trimtab.kinds.restarting import why_restart_waits
from trimtab.kinds.rollout import has_old_pods, why_held
from trimtab.kinds.stamps import RESTART_STAMPS, Stamps
from trimtab.kinds.status import is_observed
from trimtab.kinds.template import CONTAINER_LISTS
from trimtab.names import State
from trimtab.normal import normalize
from trimtab_cli.report.differences import Difference
from trimtab_cli.scan.findings import Finding, FindingType, Origin, Source, marked_source
from trimtab_cli.scan.manifests import Stored
from trimtab_webhook.restarter.plan import is_marked_outdated

_DATA = ("data", "binaryData")
_REFERENCES = (("ConfigMap", "configMap"), ("Secret", "secret"))


class Use(NamedTuple):
    """Config that a container reads only when it starts."""

    config: Key
    key: str | None
    """None for every key but those in `overridden`."""
    overridden: frozenset[str] = frozenset()
    prefix: str = ""
    later: tuple[tuple[Key, str], ...] = ()
    """The sources that follow it in `envFrom`, with their prefixes. Their variables override its own."""

    def reads(self, key: str, keys_of: Mapping[Key, Collection[str]]) -> bool:
        if self.key is not None:
            return key == self.key
        name = self.prefix + key
        return key not in self.overridden and not any(
            name.startswith(prefix) and name.removeprefix(prefix) in keys_of.get(config, ())
            for config, prefix in self.later
        )


class ConfigChange(NamedTuple):
    """A write that has changed one of these keys or more."""

    keys: frozenset[str]
    writer: str
    time: str
    since: str = ""
    """If it is known only against what the config was from this time on."""
    each: bool = False
    """Whether each of the keys has changed."""


@dataclass(frozen=True, slots=True)
class _Workload:
    source: Source
    labels: Mapping[str, str]
    stamps: Stamps
    is_rolling: bool


@dataclass(slots=True)
class _Pods:
    """The running pods of one controller."""

    created: dict[tuple[tuple[str, str], ...], list[str]] = field(default_factory=lambda: defaultdict(list))
    """Their times of creation, by their restart stamps."""
    started: dict[Use, list[tuple[str, int]]] = field(default_factory=lambda: defaultdict(list))
    """For each use of config, when its container started, and a number for the pod."""
    is_outdated: bool = False
    """Whether Trimtab is having them replaced, in a restart that goes on without its stamp."""


class OldPods:
    """Takes every object of a scan, pods first, and keeps the little that it needs of each."""

    def __init__(self) -> None:
        self._pods: dict[Key, _Pods] = defaultdict(_Pods)
        self._count = 0
        self._used: set[Key] = set()
        self._overriding: dict[Key, Collection[str]] = {}  # the keys of each later source of an `envFrom`
        self._workloads: dict[Key, _Workload] = {}
        self._parents: dict[Key, Key] = {}  # of ReplicaSets
        self._restarts: dict[Key, dict[tuple[str, str], str]] = defaultdict(dict)  # when each stamp came
        self._changes: dict[Key, list[ConfigChange]] = defaultdict(list)

    def add(self, live: Object, stored: Stored | None) -> None:
        key, kind = key_of(live), kind_of(live)
        if key[:2] == ("", "Pod"):
            self._add_pod(live)
        elif key in self._used:
            self._changes[key] += _proven_changes(live, stored)
            if key in self._overriding:
                self._overriding[key] = frozenset(live.get("data") or ())
        elif key[:2] in (("apps", "ReplicaSet"), ("apps", "ControllerRevision")):
            self._add_revision(live)
        elif kind.template and kind.rolls:
            stamps = RESTART_STAMPS.on(dig(live, *kind.template))
            self._workloads[key] = _Workload(marked_source(live), labels_of(live), stamps, _is_rolling(live))

    def add_change(self, config: Key, change: ConfigChange) -> None:
        self._changes[config].append(change)

    def starts(self) -> Iterator[tuple[Key, str]]:
        """Each ConfigMap or Secret that is read only at start, with each time at which it was."""
        for pods in self._pods.values():
            for use, starts in pods.started.items():
                yield from ((use.config, time) for time, _ in starts)

    def findings(self) -> Iterator[Finding]:
        by_workload: dict[Key, list[_Pods]] = defaultdict(list)
        for controller, pods in self._pods.items():
            by_workload[self._parents.get(controller, controller)].append(pods)
        for key, groups in by_workload.items():
            workload = self._workloads.get(key) or _Workload(Source(Origin.NONE), {}, {}, is_rolling=False)
            if key in self._workloads and not any(pods.is_outdated for pods in groups):
                yield from self._reverted_restart(key, workload, groups)
            if not workload.is_rolling:
                yield from self._stale_config(key, workload, groups)

    def _add_pod(self, pod: Object) -> None:
        if is_terminating(pod) or dig(pod, "status", "phase") != "Running":
            return
        controller = _controller_key(pod) or key_of(pod)
        if (
            kind_for(controller.group, controller.kind).runs_once
            or pod["spec"].get("restartPolicy") == "Never"
        ):
            return  # it will end by itself
        if controller == key_of(pod):
            self._workloads[controller] = _Workload(marked_source(pod), labels_of(pod), {}, is_rolling=False)
        self._count += 1
        pods = self._pods[controller]
        pods.is_outdated |= is_marked_outdated(pod)
        pods.created[tuple(RESTART_STAMPS.on(pod).items())].append(pod["metadata"]["creationTimestamp"])
        for use, started in _uses_of_running_containers(pod):
            pods.started[use].append((started, self._count))
            self._used.add(use.config)
            self._overriding.update((config, ()) for config, _ in use.later)

    def _add_revision(self, revision: Object) -> None:
        if (workload := _controller_key(revision)) is None:
            return
        if key_of(revision) in self._pods:
            self._parents[key_of(revision)] = workload
            self._pods[key_of(revision)].is_outdated |= is_marked_outdated(revision)
        template = dig(revision, "spec", "template") or dig(revision, "data", "spec", "template")
        created = revision["metadata"]["creationTimestamp"]
        for stamp in RESTART_STAMPS.on(template).items():
            self._restarts[workload][stamp] = min(created, self._restarts[workload].get(stamp, created))

    def _reverted_restart(self, key: Key, workload: _Workload, groups: list[_Pods]) -> Iterator[Finding]:
        """A revision has a stamp that the template has lost, and pods older than it are as the template wants."""
        for (name, value), asked in sorted(self._restarts[key].items(), key=lambda it: it[1], reverse=True):
            current = workload.stamps.get(name)
            # A stamp that is a hash goes back when the config does, and then the old pods are right.
            if current == value or not (current is None or parse_time(value)):
                continue
            ages = [
                (created, dict(stamps).get(name))
                for pods in groups
                for stamps, times in pods.created.items()
                for created in times
            ]
            if old := sum(created < asked and stamp == current for created, stamp in ages):
                message = f"The restart of {asked} was undone, and {_some(old, len(ages))} from before it."
                fields = [Difference(_stamp_path(key, name), value, current)]
                yield Finding(
                    FindingType.REVERTED_RESTART, key, workload.source, workload.labels, message, fields
                )
                return

    def _stale_config(self, key: Key, workload: _Workload, groups: list[_Pods]) -> Iterator[Finding]:
        starts: dict[Key, dict[tuple[int, str], list[Use]]] = defaultdict(lambda: defaultdict(list))
        for pods in groups:
            for use, times in pods.started.items():
                for time, pod in times if self._changes.get(use.config) else ():
                    starts[use.config][pod, time].append(use)

        stale, fields = set(), {}
        for config, containers in starts.items():
            for (pod, time), uses in containers.items():
                for change in self._changes[config]:
                    is_later = change.since <= time < change.time
                    if is_later and (keys := _changed_and_read(change, uses, self._overriding)):
                        stale.add(pod)
                        path = f"{config}: {(', ' if change.each else ' or ').join(keys)}"
                        fields[path] = Difference(path, writer=change.writer, time=change.time)
        if stale:
            running = sum(len(times) for pods in groups for times in pods.created.values())
            message = f"Config that is read only at start has changed, and {_some(len(stale), running)} from before."
            changed = list(fields.values())
            yield Finding(FindingType.STALE_CONFIG, key, workload.source, workload.labels, message, changed)


def _some(count: int, total: int) -> str:
    return "its pod is" if total == 1 else f"{count} of its {total} pods {'is' if count == 1 else 'are'}"


def _stamp_path(workload: Key, name: str) -> str:
    template = kind_for(workload.group, workload.kind).template or ()
    return name if name.startswith("env:") else format_path((*template, "metadata", "annotations", name))


def _controller_key(live: Object) -> Key | None:
    if (owner := controller_of(live)) is None:
        return None
    return Key(group_of(owner["apiVersion"]), owner["kind"], key_of(live).namespace, owner["name"])


def _is_rolling(workload: Object) -> bool:
    """Whether its own controller is about to replace its old pods."""
    if why_held(workload) or why_restart_waits(workload) or health(workload).state is State.FAILED:
        return False
    return not is_observed(workload) or has_old_pods(workload)


def _changed_and_read(
    change: ConfigChange, uses: list[Use], keys_of: Mapping[Key, Collection[str]]
) -> list[str]:
    """Empty unless it is certain that a key which is read has changed."""
    read = sorted(key for key in change.keys if any(use.reads(key, keys_of) for use in uses))
    return read if change.each or len(read) == len(change.keys) else []


def _proven_changes(config: Object, stored: Stored | None) -> Iterator[ConfigChange]:
    """An entry of managedFields has one time for all that it holds, so it dates a change of data only if it
    holds nothing else. Otherwise its last write may have changed just a label.
    """
    entries = entries_of(config)
    for entry in entries:
        keys = _keys_held(entry)
        is_shared = any(keys & _keys_held(other) for other in entries if other is not entry)
        is_later = entry.time and entry.time > config["metadata"]["creationTimestamp"]
        is_proof = keys and is_later and not is_shared and not _holds_metadata(entry)
        if is_proof and not (stored and _restores(entry, config, stored)):
            yield ConfigChange(keys, entry.manager, entry.time or "")


def _restores(entry: ManagerEntry, config: Object, stored: Stored) -> bool:
    """Whether a writer has only put back what was deployed before. Nothing tells if a pod saw the edit between."""
    deployers = stored.deployers(config)
    if not deployers or entry in deployers or any((it.time or "") > (entry.time or "") for it in deployers):
        return False
    try:
        form = stored.form or normalize(stored.manifest)
    except InvalidInput:
        return False  # comparing the object reports it
    return all(dig(config, name, key) == dig(form, name, key) for name in _DATA for key in _keys_held(entry))


def _keys_held(entry: ManagerEntry) -> frozenset[str]:
    trees = (entry.fields.get(f"f:{name}") or {} for name in (*_DATA, "stringData"))
    return frozenset(name.removeprefix("f:") for tree in trees for name in tree if name != ".")


def _holds_metadata(entry: ManagerEntry) -> bool:
    """The last-applied annotation does not count, since it changes only with something else."""
    held = dict(entry.fields.get("f:metadata") or {})
    annotations = set(held.pop("f:annotations", ())) - {".", f"f:{names.LAST_APPLIED}"}
    return bool(held or annotations or "f:immutable" in entry.fields)


def _uses_of_running_containers(pod: Object) -> Iterator[tuple[Use, str]]:
    """The kubelet reads variables and subPath mounts anew for each start of a container, also after a crash."""
    statuses = (*(pod["status"].get(name) or () for name in ("initContainerStatuses", "containerStatuses")),)
    started = {each["name"]: dig(each, "state", "running", "startedAt") for part in statuses for each in part}
    namespace, volumes = (
        key_of(pod).namespace,
        {each["name"]: each for each in pod["spec"].get("volumes") or ()},
    )
    for containers in CONTAINER_LISTS:
        for container in pod["spec"].get(containers) or ():
            if time := started.get(container["name"]):
                yield from ((use, time) for use in _variables(container, namespace))
                yield from ((use, time) for use in _single_files(container, volumes, namespace))


def _variables(container: Object, namespace: str) -> Iterator[Use]:
    variables = container.get("env") or ()
    for kind, word in _REFERENCES:
        for variable in variables:
            if reference := dig(variable, "valueFrom", f"{word}KeyRef"):
                yield Use(Key("", kind, namespace, reference.get("name", "")), reference["key"])
    sources = [
        (Key("", kind, namespace, reference.get("name", "")), source.get("prefix", ""))
        for source in container.get("envFrom") or ()
        for kind, word in _REFERENCES
        if (reference := source.get(f"{word}Ref"))
    ]
    for position, (config, prefix) in enumerate(sources, start=1):
        own = (each["name"].removeprefix(prefix) for each in variables if each["name"].startswith(prefix))
        later = tuple(each for each in sources[position:] if each[0] != config)
        yield Use(config, None, frozenset(own), prefix, later)


def _single_files(container: Object, volumes: Mapping[str, Object], namespace: str) -> Iterator[Use]:
    """The kubelet refreshes a mounted volume, but not a file that is mounted by `subPath`."""
    for mount in container.get("volumeMounts") or ():
        if not (path := mount.get("subPath")):
            continue
        volume = volumes.get(mount["name"], {})
        for holder in (volume, *(dig(volume, "projected", "sources") or ())):
            for kind, word in _REFERENCES:
                if reference := holder.get(word):
                    config = Key(
                        "", kind, namespace, reference.get("name") or reference.get("secretName", "")
                    )
                    items = reference.get("items") or [{"key": path, "path": path}]
                    yield from (Use(config, item["key"]) for item in items if item["path"] == path)
