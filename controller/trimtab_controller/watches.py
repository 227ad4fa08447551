"""Watches of children: one for each kind that some Render names, for as long as one does.

They are filtered by the shard's label, so their cost follows what Trimtab manages and not the size of the
cluster. An object that lacks the label (it is not ours, not yet adopted, or missing in Report mode) is noticed
through a second, metadata-only watch of its kind in its namespace, so that nothing is ever polled.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

from trimtab import names
from trimtab.fields.objects import Key, Object, labels_of
from trimtab.kube import Cache, Client, Resource

_Thing = TypeVar("_Thing", bound=Hashable)


class Interests(Generic[_Thing]):
    """Which Renders care about which things."""

    def __init__(self) -> None:
        self._renders: dict[_Thing, set[str]] = {}
        self._things: dict[str, set[_Thing]] = {}

    def renders(self, thing: _Thing) -> Iterable[str]:
        return self._renders.get(thing, ())

    def add(self, render: str, thing: _Thing) -> None:
        self._renders.setdefault(thing, set()).add(render)
        self._things.setdefault(render, set()).add(thing)

    def keep_only(self, render: str, things: set[_Thing]) -> list[_Thing]:
        """Ends the Render's other interests, and returns what nobody cares about any more."""
        held = self._things.get(render, set())
        unwanted = []
        for thing in held - things:
            held.remove(thing)
            self._renders[thing].remove(render)
            if not self._renders[thing]:
                del self._renders[thing]
                unwanted.append(thing)
        if not held:
            self._things.pop(render, None)
        return unwanted


class Scope(NamedTuple):
    resource: Resource
    unlabelled_in: str | None = None
    """None for the shard's children everywhere; else the namespace in which all objects are watched."""


class Watches:
    def __init__(
        self,
        client: Client,
        shard: str,
        tasks: asyncio.TaskGroup,
        on_change: Callable[[Object | None, Object | None], None],
    ) -> None:
        self.keys: Interests[Key] = Interests()
        self.writer: str | None = None
        """Set while `on_change` is told of a Render's own read or write, which is no news to that Render."""
        self._client, self._shard, self._tasks, self._on_change = client, shard, tasks, on_change
        self._scopes: Interests[Scope] = Interests()
        self._running: dict[Scope, tuple[Cache, asyncio.Task[None]]] = {}

    def cached(self, render: str, resource: Resource, key: Key) -> Object | None:
        """The child, if a working watch holds it. None proves nothing. Its changes now wake the Render."""
        self.keys.add(render, key)
        cache = self._cache(render, Scope(resource))
        return cache.get(key.namespace, key.name) if cache.synced.is_set() and not cache.error else None

    def saw(self, render: str, resource: Resource, key: Key, live: Object | None) -> Scope:
        """Takes in the object as a Render last read or wrote it, and returns the watch that will see it change."""
        labelled = labels_of(live).get(names.MANAGED) == self._shard
        scope = Scope(resource, None if labelled else key.namespace)
        cache = self._cache(render, scope)
        if live is not None:
            self.writer = render
            cache.put(live)
            self.writer = None
        return scope

    def keep_only(self, render: str, keys: set[Key], scopes: set[Scope]) -> None:
        self.keys.keep_only(render, keys)
        for scope in self._scopes.keep_only(render, scopes):
            self._running.pop(scope)[1].cancel()

    def _cache(self, render: str, scope: Scope) -> Cache:
        self._scopes.add(render, scope)
        if scope not in self._running:
            labelled = scope.unlabelled_in is None
            cache = Cache(
                self._client,
                scope.resource,
                namespace=scope.unlabelled_in or "",
                selector=f"{names.MANAGED}={self._shard}" if labelled else "",
                metadata_only=not labelled,
                keep=None if labelled else _identity_only,
                on_change=self._on_change,
            )
            self._running[scope] = cache, self._tasks.create_task(cache.run())
        return self._running[scope][0]


def _identity_only(obj: Object) -> Object:
    """Other people's annotations can hold anything, a Secret's last applied manifest included."""
    kept = ("namespace", "name", "uid", "resourceVersion")
    return {**obj, "metadata": {name: value for name, value in obj["metadata"].items() if name in kept}}
