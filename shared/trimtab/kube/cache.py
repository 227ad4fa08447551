"""A local copy of one kind, kept current by list and watch.

It lists and then watches from the list's resourceVersion, rather than asking the watch for initial events,
which the API server refuses on an etcd that cannot report progress.

When etcd is restored from a backup, versions go backwards, and a watch from a version of the lost history is
accepted and stays silent. So only a watch that ended on time is resumed on trust. After one that was cut short
the server is asked for its present version, and after a silence, or a server out of reach, it is listed again.
"""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from enum import Enum, auto
from typing import NamedTuple, NoReturn, TypeAlias

from trimtab.fields.encoding import TooDeep, dumps, loads
from trimtab.fields.objects import Object, clone
from trimtab.kube.client import Client
from trimtab.kube.errors import NO_ANSWER, ApiError
from trimtab.kube.resources import Resource, version_number
from trimtab.kube.retries import backoff

logger = logging.getLogger(__name__)

_EARLY, _LATE = -1, 10  # seconds from the time at which a watch was to end

_Place: TypeAlias = tuple[str, str]


class _Entry(NamedTuple):
    version: int
    data: bytes  # JSON: a fifth of the memory of the dicts, and nobody can change it by accident
    is_whole: bool = True  # of an object that is too deep to hold, only the changes are reported


class _Trust(Enum):
    """In the position that a watch has reached."""

    FULL = auto()
    IF_CONFIRMED = auto()
    NONE = auto()


class Cache:
    """`keep` trims an object before it is stored, and may change its argument.

    `on_change(old, new)` is called with trimmed objects whenever what is stored changes; None is absence.
    `on_version(obj)` is given each new version whole, for a caller that keeps it in a form of its own.
    `watch_seconds` is the longest life of one watch, and so about how long a stalled one goes unnoticed.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        *,
        namespace: str = "",
        selector: str = "",
        field_selector: str = "",
        metadata_only: bool = False,
        keep: Callable[[Object], Object] | None = None,
        on_change: Callable[[Object | None, Object | None], None] | None = None,
        on_version: Callable[[Object], None] | None = None,
        watch_seconds: int = 30,
    ) -> None:
        self.resource = resource
        self.synced = asyncio.Event()
        """Set once the first listing is complete."""
        self.error: ApiError | None = None
        """Why the last listing failed. None once one has succeeded."""
        self._client = client
        self._namespace = namespace if resource.namespaced else ""
        self._selector = selector
        self._field_selector = field_selector
        self._metadata_only = metadata_only
        self._keep = keep
        self._on_change = on_change
        self._on_version = on_version
        self._watch_seconds = watch_seconds
        self._entries: dict[_Place, _Entry] = {}
        self._position = ""  # the resourceVersion up to which every change has been seen
        self._restores = client.restores  # how many were known at the last listing

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, namespace: str, name: str) -> Object | None:
        """A copy that the caller may change."""
        entry = self._entries.get((namespace, name))
        return loads(entry.data) if entry and entry.is_whole else None

    def values(self) -> Iterator[Object]:
        return (loads(entry.data) for entry in list(self._entries.values()) if entry.is_whole)

    def put(self, obj: Object) -> None:
        """Takes in a server's answer ahead of the watch, so that a writer reads its own writes.

        The object must match the selectors, or have matched before the write: no event would ever correct it.
        """
        if self._namespace and self._namespace != _place(obj)[0]:
            return
        # The watch has told everything up to its position, a later deletion included.
        if _version(obj) > version_number(self._position):
            if self._metadata_only:
                obj = {field: obj[field] for field in ("apiVersion", "kind", "metadata")}
            with suppress(TooDeep):
                self._store(clone(obj))

    def skip_to(self, obj: Object) -> None:
        """The caller knows this version of an object that is held here, so none up to it is reported."""
        if (entry := self._entries.get(_place(obj))) and entry.version:
            self._entries[_place(obj)] = entry._replace(version=max(entry.version, _version(obj)))

    async def run(self) -> NoReturn:
        failures, trust = 0, _Trust.NONE
        while True:
            try:
                if await self._needs_listing(trust):
                    await self._list()
            except ApiError as error:
                self.error, trust = error, _Trust.NONE
                await _pause(failures := failures + 1, error)
                continue
            started, seconds = time.monotonic(), round(self._watch_seconds * random.uniform(0.7, 1))
            try:
                await self._watch(seconds)
            except ApiError as error:
                trust = _trust_after(error, time.monotonic() - started - seconds)
                await _pause(failures := failures + 1, error)
            else:
                lasted = time.monotonic() - started
                trust = _trust_after(None, lasted - seconds)
                if lasted < 1:  # something ends watches at once: do not spin
                    await _pause(failures := failures + 1)
                else:
                    failures = 0

    async def _needs_listing(self, trust: _Trust) -> bool:
        if trust is _Trust.NONE or self._restores != self._client.restores:
            return True
        if trust is _Trust.FULL:
            return False
        present = await self._client.present_version(self.resource, self._namespace, self._field_selector)
        return version_number(present) < version_number(self._position)

    async def _list(self) -> None:
        """A listing outranks all that was held when it began, whatever their versions say."""
        earlier, restores = dict(self._entries), self._client.restores
        listed: set[_Place] = set()
        position = ""
        async for position, items in self._client.pages(
            self.resource,
            self._namespace,
            selector=self._selector,
            field_selector=self._field_selector,
            metadata_only=self._metadata_only,
        ):
            if version_number(position) < version_number(self._position):
                self._position = ""
                if self._restores == restores:
                    self._client.note_restore()
                    restores = self._client.restores
            for item in items:
                listed.add(place := _place(item))
                held = self._entries.get(place)
                # After a restore, one version can stand for two states.
                if (
                    held
                    and held is earlier.get(place)
                    and (held.version != _version(item) or self._restores != restores)
                ):
                    self._entries[place] = held._replace(version=0)
                self._store(item)
        self._position, self._restores = position, restores
        for place in self._entries.keys() - listed:
            held = self._entries[place]
            self._remove(place, held.version if held is earlier.get(place) else version_number(position))
        self.error = None
        self.synced.set()

    async def _watch(self, seconds: int) -> None:
        events = self._client.watch(
            self.resource,
            self._namespace,
            since=self._position,
            seconds=seconds,
            selector=self._selector,
            field_selector=self._field_selector,
            metadata_only=self._metadata_only,
        )
        async with aclosing(events):
            async for change, obj in events:
                self._position = obj["metadata"]["resourceVersion"]
                if change == "DELETED":
                    self._remove(_place(obj), _version(obj))
                elif change != "BOOKMARK":
                    self._store(obj)

    def _store(self, obj: Object) -> None:
        place, version = _place(obj), _version(obj)
        old = self._entries.get(place)
        if old is not None and 0 < version <= old.version:
            return
        if self._on_version:
            self._tell(self._on_version, obj)
        if self._keep:
            obj = self._keep(obj)
        try:
            # Copied, because orjson hands out its whole buffer, which can be several times the text.
            data, is_whole = bytes(memoryview(dumps(obj))), True
        except TooDeep:
            obj = identity_only(obj)
            data, is_whole = dumps(obj), False
        self._entries[place] = _Entry(version, data, is_whole)
        if old is None or old.data != data:
            self._report(old, obj)

    def _remove(self, place: _Place, version: int) -> None:
        old = self._entries.get(place)
        if old is not None and old.version <= version:  # a newer one was made since, and put here
            del self._entries[place]
            self._report(old, None)

    def _report(self, old: _Entry | None, new: Object | None) -> None:
        if self._on_change:
            self._tell(self._on_change, None if old is None else loads(old.data), new)

    def _tell(self, callback: Callable[..., None], *objects: Object | None) -> None:
        try:
            callback(*objects)
        except Exception:
            # One odd object must not blind a program to all the others.
            logger.exception("failed to handle a change of a %s", self.resource.kind)


def _trust_after(error: ApiError | None, overdue: float) -> _Trust:
    if error and error.status == 429:
        return _Trust.FULL  # it never began
    if overdue > (0 if error else _LATE) or (error and error.status != NO_ANSWER):
        return _Trust.NONE
    return _Trust.IF_CONFIRMED if error or overdue < _EARLY else _Trust.FULL


async def _pause(failures: int, error: ApiError | None = None) -> None:
    if error:
        logger.log(logging.INFO if error.status == 410 else logging.WARNING, "%s; trying again", error)
    await asyncio.sleep(backoff(failures, error))


def identity_only(obj: Object) -> Object:
    """A `keep` that holds nothing of an object. Its annotations can hold anything, a Secret's values included."""
    kept = ("namespace", "name", "uid", "resourceVersion")
    metadata = {name: value for name, value in obj["metadata"].items() if name in kept}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}


def is_newer(obj: Object, *, than: Object) -> bool:
    return _version(obj) > _version(than)


def _place(obj: Object) -> _Place:
    return obj["metadata"].get("namespace") or "", obj["metadata"]["name"]


def _version(obj: Object) -> int:
    return version_number(obj["metadata"].get("resourceVersion", ""))
