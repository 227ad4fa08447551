"""Everything that the controller watches, and which Renders each change wakes."""

import asyncio
import logging
from collections import defaultdict
from functools import partial

from trimtab import names
from trimtab.child.decisions import decide_prune
from trimtab.child.marks import holder_of
from trimtab.child.model import Owner
from trimtab.child.steps import Nothing
from trimtab.fields.objects import Key, Object, annotations_of, key_of, labels_of
from trimtab.kinds import CLAIMANTS, kind_of
from trimtab.kube import EVENTS, RENDERS, ApiError, Cache, Client, Recorder, Resource, retrying
from trimtab.render.claims import sharing_only
from trimtab_controller.neighbours import Claims, Sharers
from trimtab_controller.notes import Notes
from trimtab_controller.queue import Queue
from trimtab_controller.settings import Settings
from trimtab_controller.watches import Watches

logger = logging.getLogger(__name__)


class Cluster:
    """A Render is known by NAMESPACE/NAME throughout."""

    def __init__(
        self, client: Client, settings: Settings, digest_key: bytes, tasks: asyncio.TaskGroup
    ) -> None:
        self.client, self.settings, self.digest_key = client, settings, digest_key
        self.queue = Queue()
        self.notes: defaultdict[str, Notes] = defaultdict(Notes)
        self.recorder = Recorder(client, "trimtab-controller", is_busy=lambda: len(self.queue) > 0)
        self.watches = Watches(client, settings.shard, tasks, self._child_changed)
        self.sharers = Sharers(self.queue.add)
        self.claims = Claims(self._wake_renders_of)
        self._tasks = tasks
        self._saving = False
        self._renders = {
            namespace: Cache(
                client,
                RENDERS,
                namespace=namespace,
                selector=settings.selector,
                keep=_without_bulk,
                on_change=self._render_changed,
            )
            for namespace in settings.watch_namespaces or ("",)
        }

    async def start(self) -> None:
        """Returns once all is known that a decision rests on: a missing autoscaler would read as drift."""
        caches = list(self._renders.values())
        if not self.settings.sees_every_render:
            caches.append(
                Cache(self.client, RENDERS, keep=sharing_only, on_change=self.sharers.render_changed)
            )
        for api_version, kind in CLAIMANTS:
            resource = await retrying(partial(self.client.resource, api_version, kind.name))
            caches.append(
                Cache(self.client, resource, keep=_without_bulk, on_change=self.claims.claimant_changed)
            )
        for cache in caches:
            self._tasks.create_task(cache.run())
        self._tasks.create_task(self.recorder.run())
        for cache in caches:
            await cache.synced.wait()
        self._tasks.create_task(self._sweep())

    def render(self, name: str) -> Object | None:
        namespace, _, bare = name.partition("/")
        cache = self._renders.get(namespace, self._renders.get(""))
        return None if cache is None else cache.get(namespace, bare)

    def saved(self, before: Object, answer: Object) -> None:
        """Takes in the answer to the controller's own write, which by itself is no reason for another pass."""
        # With new labels it may belong to another shard, and then the watch would never correct the cache.
        if not self.settings.selector or labels_of(before) == labels_of(answer):
            self._saving = _inputs(before) == _inputs(answer)
            for cache in self._renders.values():
                cache.put(answer)
            self._saving = False

    def forget(self, name: str) -> None:
        self.watches.keep_only(name, set(), set())
        self.notes.pop(name, None)

    def _render_changed(self, old: Object | None, new: Object | None) -> None:
        if self.settings.sees_every_render:
            self.sharers.render_changed(old, new)
        if not self._saving:
            self.queue.add(_name(new or old or {}))

    def _child_changed(self, old: Object | None, new: Object | None) -> None:
        child = new or old or {}
        key = key_of(child)
        if new is None and kind_of(child).expires(child):
            # It can be gone before any pass has seen it finish.
            for name in self.watches.keys.renders(key):
                self.notes[name].of(key).expired = child
        self._wake_renders_of(key)
        if new is not None:
            self._notice_stray(new)

    def _wake_renders_of(self, key: Key) -> None:
        for name in self.watches.keys.renders(key):
            if name != self.watches.writer:
                self.queue.add(name, urgent=self.notes[name].reason == names.State.READY)

    def _notice_stray(self, live: Object) -> None:
        """An object that carries a Render's mark is that Render's to prune, even if its status has lost track."""
        holder, key = holder_of(live), key_of(live)
        if holder is None or holder in self.watches.keys.renders(key):
            return
        namespace, _, name = holder.partition("/")
        if not isinstance(decide_prune(Owner(namespace, name), live, listed_elsewhere=False), Nothing):
            self.notes[holder].strays[key] = live["apiVersion"]
            self.queue.add(holder)

    async def _sweep(self) -> None:
        """Looks once for strays of every kind: after a crash or a restore, no Render may name their kind."""
        for resource in await retrying(self.client.resources):
            if resource.kind != EVENTS.kind:  # too many to scan
                try:
                    await retrying(
                        partial(self._sweep_kind, resource), when=lambda error: error.transient, attempts=8
                    )
                except ApiError as error:
                    logger.warning("could not look for stray children: %s", error)

    async def _sweep_kind(self, resource: Resource) -> None:
        selector = f"{names.MANAGED}={self.settings.shard}"
        async for live in self.client.list(resource, selector=selector, metadata_only=True):
            self._notice_stray(live)


def _name(render: Object) -> str:
    return f"{render['metadata']['namespace']}/{render['metadata']['name']}"


def _without_bulk(obj: Object) -> Object:
    obj["metadata"].pop("managedFields", None)
    obj["metadata"].get("annotations", {}).pop(names.LAST_APPLIED, None)
    return obj


def _inputs(render: Object) -> object:
    """What a pass reads, and someone else may have changed while it ran."""
    metadata = render["metadata"]
    return metadata["generation"], metadata.get("finalizers"), annotations_of(render).get(names.PAUSE_UNTIL)
