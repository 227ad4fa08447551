"""What the operator writes for each copy of a sample.

The audit log tells who asked for what, and so which objects are the operator's. Watches on the kinds that it
writes tell what came of that.
"""

import asyncio
import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import pairwise
from secrets import token_hex
from statistics import fmean
from typing import NamedTuple, NoReturn

from trimtab import names
from trimtab.fields.changes import Change, diff
from trimtab.fields.objects import Key, Object, controller_of, dig, group_of, key_of, labels_of
from trimtab.kinds import kind_for, kind_of
from trimtab.kinds.health import health
from trimtab.kube import EVENTS, Cache, Client, Resource
from trimtab.names import State
from trimtab_cli.check.files import secret_values
from trimtab_cli.check.snapshot import is_passing
from trimtab_cli.sandbox.audit import Request, Requests

ACCOUNT = "checked-operator"
WRITERS = (ACCOUNT, "trimtab-controller")  # the controller writes the children of an operator's Renders
UNMARKED = ""
"""The mark of a copy that has the sample's own name and namespace. Whatever has no other mark is its."""

_NO_CHILDREN = re.compile(r"events|leases|renderrevisions|.*reviews|.*peerings")
_MARK = re.compile(r"chk[0-9a-f]{5}")
_POD_COUNTS = ("replicas", "Replicas", "Ready", "Scheduled")
_TICK = 0.05
_LEAST_QUIET, _MOST_QUIET = 1.0, 15.0
_MOST_ROLLOUT_PAUSE = 30
_RESTLESS = 4  # so many like changes of one object, each asked for by the operator, are a loop
_ENDLESS = 40


def new_mark() -> str:
    """A word for the namespace or the name of one copy, by which its children are known."""
    return f"chk{token_hex(3)[:5]}"


class Revision(NamedTuple):
    """One change of an object. With no changes, it came or went."""

    time: float
    key: Key
    changes: list[Change]


@dataclass
class Record:
    """What has happened to one copy. The counts start again with each thing that is done to it."""

    objects: dict[Key, Object] = field(default_factory=dict)
    foreign: set[Key] = field(default_factory=set)
    """The prerequisites beside the copy, and their children. Work on them says nothing about the copy."""
    revisions: list[Revision] = field(default_factory=list)
    writes: Counter[tuple[Key, str]] = field(default_factory=Counter)
    """The operator's writes that succeeded, by object and subresource."""
    updates: dict[tuple[Key, str], list[float]] = field(default_factory=dict)
    """When the server received the updates and patches among them, in seconds since 1970."""
    creations: list[tuple[float, Key]] = field(default_factory=list)
    """When the operator created each object, not counting one that it had created before."""
    attempted: set[Key] = field(default_factory=set)
    """The objects that the operator has written, or has tried to."""
    deleted: set[Key] = field(default_factory=set)
    refused: set[Key] = field(default_factory=set)
    warnings: set[str] = field(default_factory=set)
    reasons: set[str] = field(default_factory=set)
    """The words of those refusals and warnings."""
    repeats: Counter[Hashable] = field(default_factory=Counter)
    looping: set[Key] = field(default_factory=set)
    asked: float | None = None
    """When the resource was created, for as long as it has no child."""
    active: float = 0.0
    """When something last happened that is no repetition."""
    longest_pause: float = 0.0

    def note_progress(self) -> None:
        now = time.monotonic()
        self.active, self.longest_pause = now, max(self.longest_pause, now - self.active)

    @property
    def is_rolling(self) -> bool:
        """Whether a workload or a Render has yet to be looked at, or to turn ready."""
        return any(
            (kind_of(obj).rolls or obj["kind"] == names.RENDER_KIND)
            and health(obj).state is State.PROGRESSING
            for key, obj in self.objects.items()
            if key not in self.looping
        )

    @property
    def has_unseen_workload(self) -> bool:
        """Whether Kubernetes' own controller has yet to look at the latest spec of a workload."""
        return any(
            (dig(obj, "status", "observedGeneration") or 0) < obj["metadata"]["generation"]
            for key, obj in self.objects.items()
            if key.group == "apps" and kind_of(obj).rolls and key not in self.looping
        )

    @property
    def last_rollout_step(self) -> float:
        """When the pods of one of its workloads last came, went or turned ready."""
        steps = (
            moment
            for moment, key, changes in self.revisions
            if kind_for(key.group, key.kind).rolls
            and any(each.path[0] == "status" and str(each.path[-1]).endswith(_POD_COUNTS) for each in changes)
        )
        return max(steps, default=0)

    def begin(self) -> None:
        for counted in (self.revisions, self.writes, self.updates, self.repeats, self.reasons, self.warnings):
            counted.clear()
        for listed in (self.creations, self.attempted, self.deleted, self.refused, self.looping):
            listed.clear()
        self.active, self.longest_pause = time.monotonic(), 0.0


class Observer:
    def __init__(
        self, client: Client, requests: Requests, tasks: asyncio.TaskGroup, secrets: set[str]
    ) -> None:
        """`secrets` gains the values of each Secret that it sees."""
        self.records: defaultdict[str, Record] = defaultdict(Record)
        self.read: set[tuple[str, str]] = set()
        """The groups and plurals that the operator has asked for."""
        self.pod_selectors: deque[str] = deque(maxlen=20)
        """Those with which it last listed pods. A hung operator may be waiting for such a pod."""
        self.longest_pause = 0.0
        """For how long the operator has been seen to pause in the middle of its work."""
        self.own: set[Key] = set()
        """What the operator made for itself, before there was any resource."""
        self.on_answer: Callable[[float], None] = lambda asked: None
        """Called when a copy gets its first child, with the time at which the copy was created."""
        self._client, self._requests, self._tasks = client, requests, tasks
        self._secrets = secrets
        self._caches: dict[tuple[str, str], Cache] = {}
        self._resources: dict[tuple[str, str], Resource] = {}
        self._marks: dict[str, str] = {}  # by uid
        self._marks_by_key: dict[Key, str] = {}  # of the objects that exist
        self._created: set[Key] = set()
        self._disregarded: set[Key] = set()
        self._loops: set[Hashable] = set()
        self._listings: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
        self._samples: set[tuple[str, str]] = set()
        self._active = self._read_until = time.monotonic()
        self.latency = 0.0
        self._rollout_pauses: deque[float] = deque(maxlen=50)
        self._running: list[asyncio.Task[NoReturn]] = []

    def start(self, samples: list[Resource], check: Callable[[], None]) -> None:
        """`check` is called all the time, and ends the run by raising."""
        for resource in samples:
            self._samples.add((resource.group, resource.plural))
            self._watch(resource)
        warnings = Cache(self._client, EVENTS, field_selector="type=Warning", on_change=self._on_warning)
        self._running += [self._tasks.create_task(warnings.run()), self._tasks.create_task(self._run(check))]

    def stop(self) -> None:
        for task in self._running:
            task.cancel()

    @property
    def quiet_seconds(self) -> float:
        """How long a silence must last. An operator that polls is silent between two polls."""
        polls = [
            min(later - earlier for earlier, later in pairwise(times))
            for times in self._listings.values()
            if len(times) > 2
        ]
        pause = max(self.longest_pause, min(polls, default=0))
        return min(max(_LEAST_QUIET, 3 * self.latency, 1.5 * pause), _MOST_QUIET)

    @property
    def are_pods_late(self) -> bool:
        """Whether Kubernetes' own controllers have fallen behind, so that more copies would only slow them."""
        return bool(self._rollout_pauses) and fmean(self._rollout_pauses) > 2 * self.quiet_seconds

    def note_latency(self, seconds: float) -> None:
        """On a slow machine, an operator is silent while it waits for the API server."""
        self.latency += (seconds - self.latency) / 5

    def touch(self) -> None:
        self._active = time.monotonic()

    async def settle(self, at_most: float) -> None:
        """Waits until all is quiet."""
        self.touch()
        deadline = time.monotonic() + at_most
        while not self.is_all_quiet() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_TICK)

    def is_all_quiet(self) -> bool:
        return self._read_until - self._active > self.quiet_seconds and self._is_up_to_date()

    def is_quiet(self, record: Record) -> bool:
        """Whether nothing happens to one copy. The operator may still be busy with another, or be stopped."""
        silence, quiet = time.monotonic() - record.active, self.quiet_seconds
        if silence < quiet or not self._is_up_to_date():
            return False
        # Some pods never start. On a busy machine, all are late.
        longest = min(2 * max(self._rollout_pauses, default=0), _MOST_ROLLOUT_PAUSE)
        return silence >= max(5 * quiet, longest) or not record.is_rolling

    def resource_of(self, key: Key) -> Resource:
        return self._resources[key.group, key.kind]

    def children(self, record: Record) -> list[Object]:
        """What the operator has created for a copy, oldest first."""
        return [obj for obj in record.objects.values() if self._is_child(obj, record)]

    def disregard_unmarked(self) -> set[Key]:
        """Returns what the operator has made so far, for itself or for other resources. They are no children."""
        unmarked = {key for key in self._created if not _mark_in(key.namespace, key.name)}
        self._created -= unmarked
        self._disregarded |= unmarked
        return unmarked

    def forget_unmarked(self) -> list[Object]:
        """Returns what the operator has made for a sample and its companions, which may be the next samples."""
        self.disregard_unmarked()
        made, self._disregarded = self._disregarded - self.own, set()
        self.records[UNMARKED].foreign.clear()
        return [obj for obj in self.records[UNMARKED].objects.values() if _is_among(obj, made)]

    def _is_child(self, obj: Object, record: Record) -> bool:
        key = key_of(obj)
        owners = {
            Key(group_of(owner["apiVersion"]), owner["kind"], key.namespace, owner["name"])
            for owner in obj["metadata"].get("ownerReferences", ())
        }
        if key in record.foreign or (owners and owners <= record.foreign):
            return False
        return _is_among(obj, self._created)

    async def _run(self, check: Callable[[], None]) -> NoReturn:
        while True:
            check()
            reading = time.monotonic()
            for request in list(self._requests.news()):
                await self._on_request(request)
            self._read_until = reading
            await asyncio.sleep(_TICK)

    def _is_up_to_date(self) -> bool:
        """A silence may be our own: a watch has yet to start, or this process has not run for a while."""
        is_fresh = time.monotonic() - self._read_until < self.quiet_seconds / 2
        return is_fresh and all(cache.synced.is_set() for cache in self._caches.values())

    async def _on_request(self, request: Request) -> None:
        plural, _, subresource = request.resource.partition("/")
        kind = request.group, plural
        if request.account not in WRITERS or not plural or _NO_CHILDREN.fullmatch(plural):
            return
        if request.dry_run:  # the first steps of an atomic release, say
            self._note_attempt(self.records[_mark_in(request.namespace, request.name)], (kind, request.name))
        if not request.is_write:
            if request.account == ACCOUNT:
                self._on_read(request, kind)
            return
        if kind not in self._caches:
            for resource in await self._client.resources():
                if (resource.group, resource.plural) == kind:
                    self._watch(resource)
        if kind in self._caches:
            resource = self._caches[kind].resource
            namespace = request.namespace if resource.namespaced else ""
            self._on_write(request, Key(resource.group, resource.kind, namespace, request.name), subresource)

    def _on_write(self, request: Request, key: Key, subresource: str) -> None:
        # A hashed name holds no mark. The object's owner or its labels do, and the watch has seen those.
        record = self.records[_mark_in(key.namespace, key.name) or self._marks_by_key.get(key, UNMARKED)]
        if key in record.foreign:
            return
        record.attempted.add(key)
        if request.code == 201 and not subresource:
            self._created.add(key)
            self._note_first_child(record)
            if record.repeats[request.verb, key, subresource] == 0:
                record.note_progress()
            if record.repeats[request.verb, key, subresource] == 0 or not key.name:
                record.creations.append((time.monotonic(), key))
        if request.code < 300:
            record.writes[key, subresource] += 1
            record.refused.discard(key)
            if request.verb in ("update", "patch"):
                record.updates.setdefault((key, subresource), []).append(request.time)
            elif request.verb.startswith("delete") or subresource == "eviction":
                record.deleted.add(key)
        elif request.code in (400, 403, 422) and not subresource:
            record.refused.add(key)
            record.reasons.add(request.message)
        self._note_attempt(record, (request.verb, key, subresource))

    def _note_first_child(self, record: Record) -> None:
        """Only a child counts as an answer. A status may be written by another of the operator's controllers."""
        if record.asked is not None and self.children(record):
            asked, record.asked = record.asked, None
            self.on_answer(asked)

    def _note_attempt(self, record: Record, attempt: Hashable) -> None:
        """Only the first of its kind is work in progress: retries may never end."""
        record.repeats[attempt] += 1
        if record.repeats[attempt] == 1:
            record.active = time.monotonic()
            self.touch()

    def _on_read(self, request: Request, kind: tuple[str, str]) -> None:
        if kind not in self.read:
            self.read.add(kind)
            self.touch()
        if request.verb == "list" and kind == ("", "pods") and request.selector:
            self.pod_selectors.append(request.selector)
        if request.verb == "list" and kind in self._samples:
            times = self._listings[*kind, request.namespace]
            if not times or request.time - times[-1] > 0.5:
                times[:] = [*times[-4:], request.time]

    def _watch(self, resource: Resource) -> None:
        if (resource.group, resource.plural) not in self._caches:
            cache = Cache(self._client, resource, on_change=self._on_change, watch_seconds=300)
            self._caches[resource.group, resource.plural] = cache
            self._resources[resource.group, resource.kind] = resource
            self._running.append(self._tasks.create_task(cache.run()))

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj is not None
        self._secrets |= secret_values(obj, is_generated=True)
        key, mark = key_of(obj), self._mark_of(obj)
        record = self.records[mark]
        if new is None:
            record.objects.pop(key, None)
            self._marks_by_key.pop(key, None)
        else:
            record.objects[key], self._marks_by_key[key] = new, mark
        if old is None:
            self._note_first_child(record)
        is_sample = (key.group, self.resource_of(key).plural) in self._samples
        if key in record.foreign or (mark == UNMARKED and not is_sample and not self._is_child(obj, record)):
            return
        changes = diff(_content(old), _content(new)) if old and new else []
        if old and new and not changes:
            changes = [Change(("metadata", "resourceVersion"), *map(_version, (old, new)))]
        if old and kind_of(old).rolls and _is_status(changes) and health(old).state is State.PROGRESSING:
            self._rollout_pauses.append(time.monotonic() - record.active)
        self._on_revision(record, Revision(time.monotonic(), key, changes), is_sample=is_sample)

    def _on_revision(self, record: Record, revision: Revision, *, is_sample: bool) -> None:
        """A loop never ends, so it must not count as work in progress."""
        record.revisions.append(revision)
        now, key, changes = revision
        pattern = key.kind, tuple(change.path for change in changes)
        repeated = (key if changes else key.kind, pattern)
        record.repeats[repeated] += 1
        times, asked = record.repeats[repeated], record.writes[key, "status"]
        if not (_is_status(changes) and kind_for(key.group, key.kind).rolls):  # that is a rollout's progress
            asked += record.writes[key, ""]
        if changes and min(times, asked) >= _RESTLESS:
            record.looping.add(key)
            self._loops.add(pattern)
        elif times == 1 or (pattern not in self._loops and times < _ENDLESS):
            if times == 1 and not is_sample and not _is_status(changes):
                record.note_progress()
            record.active = now
            self.touch()

    def _mark_of(self, obj: Object) -> str:
        metadata = obj["metadata"]
        if metadata["uid"] not in self._marks:
            owners = [self._marks.get(owner["uid"], "") for owner in metadata.get("ownerReferences", ())]
            words = metadata.get("namespace", ""), metadata["name"], *owners, *labels_of(obj).values()
            self._marks[metadata["uid"]] = _mark_in(*words)
        return self._marks[metadata["uid"]]

    def _on_warning(self, _: Object | None, event: Object | None) -> None:
        about = dig(event, "involvedObject") or {}
        kind = group_of(about.get("apiVersion", "")), about.get("kind", "")
        is_sample = kind in self._resources and (kind[0], self._resources[kind].plural) in self._samples
        if event and is_sample and not is_passing(event.get("message", "")):
            key = Key(*kind, about.get("namespace", ""), about.get("name", ""))
            record = self.records[_mark_in(key.namespace, key.name)]
            if key not in record.foreign:
                record.warnings.add(f"event {event.get('reason')}")
                record.reasons.add(event.get("message", ""))


def _is_among(obj: Object, created: set[Key]) -> bool:
    """`created` comes from the audit log, which may not know a name that the server generated."""
    if (key := key_of(obj)) in created:
        return True
    by_kubernetes = group_of(dig(controller_of(obj), "apiVersion") or "") in ("apps", "batch")
    return "generateName" in obj["metadata"] and not by_kubernetes and key._replace(name="") in created


def _mark_in(*words: str) -> str:
    found = _MARK.search(" ".join(words))
    return found[0] if found else UNMARKED


def _content(obj: Object) -> Object:
    metadata = {
        key: value
        for key, value in obj["metadata"].items()
        if key not in ("resourceVersion", "managedFields")
    }
    return obj | {"metadata": metadata}


def _version(obj: Object) -> str:
    return str(obj["metadata"]["resourceVersion"])


def _is_status(changes: list[Change]) -> bool:
    return bool(changes) and all(change.path[0] == "status" for change in changes)
