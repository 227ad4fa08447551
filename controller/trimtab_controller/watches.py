"""Watches of children: one for each kind that some Render names, for as long as one does.

They are filtered by the shard's label, so their cost follows what Trimtab manages and not the size of the
cluster. An object that lacks the label (it is not ours, not yet adopted, or missing in Report mode) is noticed
through a second, metadata-only watch of its kind in its namespace, so that nothing is ever polled. Each watch
holds a socket, so past a few namespaces the rest share one watch of the whole cluster.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from trimtab import names
from trimtab.fields.objects import Key, Object, labels_of
from trimtab.kube import Cache, Client, Resource
from trimtab.kube.cache import identity_only

_NAMESPACES_WATCHED_APART = 4  # for each kind


class Scope(NamedTuple):
    resource: Resource
    unlabelled_in: str | None = None
    """None for the shard's children everywhere; else the namespace in which the others are, or "" for any."""


class Watches:
    """`on_change(old, new, by)` is told of each change. `by` is the Render whose own request brought it."""

    def __init__(
        self,
        client: Client,
        shard: str,
        tasks: asyncio.TaskGroup,
        on_change: Callable[[Object | None, Object | None, str | None], None],
    ) -> None:
        self._client, self._shard, self._tasks, self._on_change = client, shard, tasks, on_change
        self._followers: dict[Key, dict[str, tuple[Scope, ...]]] = {}
        self._uses: Counter[Scope] = Counter()
        self._running: dict[Scope, tuple[Cache, asyncio.Task[None]]] = {}
        self._putting: str | None = None

    def followers(self, key: Key) -> Iterable[str]:
        """The Renders that a change of the object concerns."""
        return self._followers.get(key, ())

    def cached(self, render: str, resource: Resource, key: Key) -> Object | None:
        """The child, if a working watch holds it. None proves nothing. Its changes now wake the Render."""
        scope = Scope(resource)
        if scope not in self._followers.get(key, {}).get(render, ()):
            self._follow(render, key, (scope,))
        cache = self._running[scope][0]
        return cache.get(key.namespace, key.name) if cache.synced.is_set() and not cache.error else None

    def saw(self, render: str, resource: Resource, key: Key, live: Object | None) -> None:
        """Takes in the object as a Render last read or wrote it, and watches wherever it will change."""
        is_labelled = labels_of(live).get(names.MANAGED) == self._shard
        scopes = (Scope(resource),) if is_labelled else (Scope(resource), self._unlabelled(resource, key))
        self._follow(render, key, scopes)
        if live is not None:
            self._putting = render
            self._running[scopes[-1]][0].put(live)
            self._putting = None

    def unfollow(self, render: str, *keys: Key) -> None:
        for key in keys:
            self._follow(render, key, ())

    def _unlabelled(self, resource: Resource, key: Key) -> Scope:
        """No object moves from one running watch to another, so no change falls between the two."""
        own, shared = Scope(resource, key.namespace), Scope(resource, "")
        if own in self._running:
            return own
        apart = sum(it.resource == resource and bool(it.unlabelled_in) for it in self._running)
        return shared if shared in self._running or apart >= _NAMESPACES_WATCHED_APART else own

    def _follow(self, render: str, key: Key, scopes: tuple[Scope, ...]) -> None:
        followers = self._followers.setdefault(key, {})
        if (before := followers.get(render, ())) != scopes:
            followers[render] = scopes
            for scope in scopes:
                self._uses[scope] += 1
                if scope not in self._running:
                    self._start(scope)
            for scope in before:
                self._uses[scope] -= 1
                if not self._uses[scope]:
                    del self._uses[scope]
                    self._running.pop(scope)[1].cancel()
        if not scopes:
            followers.pop(render, None)
        if not followers:
            del self._followers[key]

    def _start(self, scope: Scope) -> None:
        labelled = scope.unlabelled_in is None
        cache = Cache(
            self._client,
            scope.resource,
            namespace=scope.unlabelled_in or "",
            selector=f"{names.MANAGED}{'=' if labelled else '!='}{self._shard}",
            metadata_only=not labelled,
            keep=None if labelled else identity_only,
            on_change=lambda old, new: self._on_change(old, new, self._putting),
        )
        self._running[scope] = cache, self._tasks.create_task(cache.run())
