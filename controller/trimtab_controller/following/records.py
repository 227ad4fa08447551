"""Watches the labels of Helm's records, and knows which Renders follow each release. It holds no record's data."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from trimtab import helm
from trimtab.fields.objects import Key, Object, labels_of
from trimtab.kube import CONFIG_MAPS, SECRETS, Cache, Client, Resource
from trimtab.kube.cache import identity_only
from trimtab.render.model import Render

DRIVERS = (SECRETS, CONFIG_MAPS)
_Release: TypeAlias = tuple[str, str]


class Stored(NamedTuple):
    """One version of one record."""

    record: helm.Record
    resource: Resource
    resource_version: str

    @classmethod
    def of(cls, obj: Object) -> "Stored | None":
        resource = SECRETS if obj["kind"] == SECRETS.kind else CONFIG_MAPS
        record = helm.Record.of(obj)
        return cls(record, resource, obj["metadata"]["resourceVersion"]) if record else None

    @property
    def key(self) -> Key:
        return Key("", self.resource.kind, self.record.namespace, self.record.name)


class Records:
    """`wake` is told the name of each Render whose release, or whose rival for it, has changed."""

    def __init__(self, client: Client, tasks: asyncio.TaskGroup, wake: Callable[[str], None]) -> None:
        self._client, self._tasks, self._wake = client, tasks, wake
        self._caches: list[Cache] = []
        self._stored: dict[_Release, dict[Key, Stored]] = {}
        self._followed: dict[str, _Release] = {}
        self._followers: dict[_Release, dict[str, str | None]] = {}
        """For each Render that follows a release: when it was created, if it writes."""

    async def latest(self, render: Render) -> Stored | None:
        """The watches start at the first call, so a cluster in which nothing is followed pays nothing for them."""
        if not self._caches:
            self._caches = [self._cache(resource) for resource in DRIVERS]
            for cache in self._caches:
                self._tasks.create_task(cache.run())
        for cache in self._caches:
            await cache.synced.wait()
        return self.latest_seen(render)

    def latest_seen(self, render: Render) -> Stored | None:
        stored = self._stored.get((render.owner.namespace, render.helm_release), {})
        return max(stored.values(), key=lambda it: it.record.revision, default=None)

    def enforcer(self, render: Render) -> str | None:
        """The older Render that keeps the same release true. Two would undo what the other ignores or pauses."""
        followers = self._followers.get((render.owner.namespace, render.helm_release), {})
        oldest = min(((created, name) for name, created in followers.items() if created), default=None)
        return oldest[1] if oldest and render.is_active and oldest[1] != render.name else None

    def set_render(self, name: str, render: Render | None) -> None:
        if render and render.helm_release and not render.deleting:
            release = self._followed[name] = render.owner.namespace, render.helm_release
            self._followers.setdefault(release, {})[name] = render.created if render.is_active else None
        elif name in self._followed:
            release = self._followed.pop(name)
            del self._followers[release][name]
            if not self._followers[release]:
                del self._followers[release]
        else:
            return
        self._changed(release)

    def _cache(self, resource: Resource) -> Cache:
        return Cache(
            self._client,
            resource,
            selector=helm.RECORD_SELECTOR,
            metadata_only=True,
            keep=_with_labels,
            on_change=self._record_changed,
        )

    def _record_changed(self, old: Object | None, new: Object | None) -> None:
        if before := Stored.of(old) if old else None:
            del self._stored[before.record.namespace, before.record.release][before.key]
        if after := Stored.of(new) if new else None:
            self._stored.setdefault((after.record.namespace, after.record.release), {})[after.key] = after
        if stored := after or before:
            release = stored.record.namespace, stored.record.release
            if not self._stored[release]:
                del self._stored[release]
            self._changed(release)

    def _changed(self, release: _Release) -> None:
        for name in self._followers.get(release, ()):
            self._wake(name)


def _with_labels(obj: Object) -> Object:
    kept = identity_only(obj)
    kept["metadata"]["labels"] = labels_of(obj)
    return kept
