"""Everything that the controller watches, and which children of which Renders each change concerns."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial

from trimtab import names
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kinds import CLAIMANTS, kind_of
from trimtab.kube import RENDERS, REVISIONS, ApiError, Cache, Client, Recorder, is_newer, retrying
from trimtab.kube.cache import identity_only
from trimtab.render.model import Render, Version, parse_render, rescoped
from trimtab.render.revisions import selector_for
from trimtab.render.sealing import Keyring
from trimtab.render.status import Entry, Status
from trimtab_controller.claims import Claims
from trimtab_controller.following.reading import Reading
from trimtab_controller.following.records import Records
from trimtab_controller.queue import Queue
from trimtab_controller.servers import Servers
from trimtab_controller.settings import Settings
from trimtab_controller.state import RenderState
from trimtab_controller.turn import Setup
from trimtab_controller.watches import Watches

logger = logging.getLogger(__name__)

_BUSY_EDITS, _BUSY_SECONDS = 5, 1.0  # Renders that arrive this fast go before Events
_SPARE_WORKERS = 7  # shared by all turns: a priority level of the API server may have only 24 seats


class Store:
    """A Render is known by NAMESPACE/NAME throughout."""

    def __init__(
        self, client: Client, settings: Settings, digest_key: bytes, tasks: asyncio.TaskGroup
    ) -> None:
        self.client, self.settings = client, settings
        self.renders: dict[str, RenderState] = {}
        self.claims = Claims()
        self.queue = Queue(per_namespace=settings.workers)
        self.setup = Setup(
            claims=self.claims,
            keyring=Keyring(digest_key),
            require_service_account=settings.require_service_account,
            history=settings.history,
            spare_workers=asyncio.Semaphore(_SPARE_WORKERS),
            outlives_bugs=True,
        )
        self.recorder = Recorder(client, "trimtab-controller", is_busy=self._is_busy)
        self.watches = Watches(client, settings.shard, tasks, self._child_changed)
        self.servers = Servers(client, self._server_changed)
        self.records = Records(client, tasks, self.queue.add)
        self.readings: dict[str, Reading] = {}
        """For each Render that follows a Helm release: what was last read of that."""
        self._tasks = tasks
        self._scopes: dict[tuple[str, str], bool] = {}
        self._in_flight: dict[str, Object | None] = {}  # what the watch brought while a Render was written
        self._edit_times = deque([0.0] * _BUSY_EDITS, _BUSY_EDITS)
        self._caches = [
            self._render_cache(self._render_seen, namespace, settings.selector)
            for namespace in settings.watch_namespaces or ("",)
        ]

    async def start(self) -> None:
        """Returns once all is known that a decision rests on: a missing autoscaler would read as drift."""
        caches = [*self._caches, *self.servers.caches]
        if not self.settings.sees_every_render:
            caches.append(self._render_cache(self._any_render_seen))
        for api_version, kind in CLAIMANTS:
            resource = await retrying(partial(self.client.resource, api_version, kind.name))
            caches.append(Cache(self.client, resource, keep=_spec_only, on_change=self._autoscaler_changed))
        for job in (self.recorder.run(), *(cache.run() for cache in caches)):
            self._tasks.create_task(job)
        for cache in caches:
            await cache.synced.wait()

    def wake(self, keys: Iterable[Key], but: str | None = None) -> None:
        for key in keys:
            for name in self.watches.followers(key):
                if name != but and (state := self.renders.get(name)):
                    state.hints.add(key)
                    self.queue.add(name, urgent=state.reason == names.State.READY)

    def learn_scopes(self, state: RenderState) -> None:
        """Only discovery knows whether a custom kind has namespaces, and so what its objects' keys are."""
        self._scopes |= state.scopes
        state.scopes, state.revisions = {}, {}
        self._set(state, rescoped(state.latest, self._scopes))
        self.queue.add(state.latest.name)

    def set_reading(self, state: RenderState, reading: Reading) -> None:
        self.readings[state.latest.name] = reading
        self._set(state, reading.render)

    async def write_through(
        self, state: RenderState, request: Awaitable[Object], status: Status | None = None
    ) -> None:
        """Awaits a write to a Render, and takes in its answer, so that its echo is neither parsed nor acted on."""
        name, before = state.render.name, state.render
        self._in_flight[name] = None
        try:
            answer = await request
            metadata = answer["metadata"]
            is_as_known = state.latest is before and Version.of(answer) == before.version
            # With new labels it may belong to another shard, and only the watch can tell.
            if is_as_known and (metadata.get("labels") or {}) == before.labels:
                written = replace(
                    before,
                    resource_version=metadata["resourceVersion"],
                    finalizers=metadata.get("finalizers", ()),
                )
                state.render = replace(written, status=status, dropped=()) if status else written
                self._set(state, state.render, claims_changed=_has_other_rights(before.status, status))
                for cache in self._caches:
                    cache.skip_to(answer)
        finally:
            seen = self._in_flight.pop(name, None)
            # The watch may have brought a write from just before ours. That must not replace our answer.
            if seen and is_newer(seen, than={"metadata": {"resourceVersion": state.latest.resource_version}}):
                self._render_seen(name, seen)

    def _render_cache(
        self, seen: Callable[[str, Object | None], None], namespace: str = "", selector: str = ""
    ) -> Cache:
        return Cache(
            self.client,
            RENDERS,
            namespace=namespace,
            selector=selector,
            keep=identity_only,
            on_version=lambda obj: seen(_name(obj), obj),
            on_change=lambda old, new: seen(_name(old), None) if old and not new else None,
        )

    def _render_seen(self, name: str, obj: Object | None) -> None:
        if obj is not None and any(shard.holds(obj) for shard in self.settings.earlier_shards):
            obj = None
        if obj is not None and name in self._in_flight:
            self._in_flight[name] = obj
            return
        state = self.renders.get(name)
        if state and (obj is None or obj["metadata"]["uid"] != state.latest.owner.uid):
            self._forget(name)  # one that is made anew under the same name inherits nothing
            state = None
        if obj is not None:
            earlier = state.latest if state else None
            render = parse_render(
                obj,
                shard=self.settings.shard,
                stamps=self.settings.stamps,
                scopes=self._scopes,
                earlier=earlier,
                keyring=self.setup.keyring,
            )
            self._set(self.renders.setdefault(name, RenderState(render, render)), render)
            self.records.set_render(name, render)
            self._edit_times.append(time.monotonic())
            self.queue.add(name)

    def _any_render_seen(self, name: str, obj: Object | None) -> None:
        """A shared object can be listed in another shard."""
        self.wake(self.claims.set_render(name, parse_render(obj, scopes=self._scopes) if obj else None))

    def _set(self, state: RenderState, render: Render, *, claims_changed: bool = True) -> None:
        state.latest = render
        if claims_changed and self.settings.sees_every_render and self.renders.get(render.name) is state:
            self.wake(self.claims.set_render(render.name, render), but=render.name)

    def _forget(self, name: str) -> None:
        self._in_flight.pop(name, None)
        state = self.renders.pop(name)
        self.readings.pop(name, None)
        self.records.set_render(name, None)
        if state.latest.deleting and not state.latest.helm_release:
            self._tasks.create_task(self._delete_history(state.latest))
        self.watches.unfollow(name, *state.children)
        if self.settings.sees_every_render:
            self.wake(self.claims.set_render(name, None))

    async def _delete_history(self, render: Render) -> None:
        """The garbage collector leaves a Render's revisions if its deletion orphans the children."""

        async def delete() -> None:
            client, namespace = self.client, render.owner.namespace
            async for revision in client.list(
                REVISIONS, namespace, selector=selector_for(render), metadata_only=True
            ):
                try:
                    await client.delete(REVISIONS, revision)
                except ApiError as error:
                    if error.status != 404:  # the garbage collector was quicker
                        raise

        try:
            await retrying(delete, attempts=6)
        except ApiError as error:
            logger.warning("could not delete its history: %s", error, extra={"render": render.name})

    def _autoscaler_changed(self, old: Object | None, new: Object | None) -> None:
        self.wake(self.claims.set_autoscaler(new or old or {}, exists=new is not None))

    def _server_changed(self, group: str | None) -> None:
        self.wake([key for it in self.renders.values() for key in it.children if group in (None, key.group)])

    def _child_changed(self, old: Object | None, new: Object | None, by: str | None) -> None:
        key = key_of(new or old or {})
        if new is None and old and kind_of(old).expires(old):
            # It can be gone before any turn has seen it finish.
            for state in filter(None, map(self.renders.get, self.watches.followers(key))):
                state.children[key].expired = old
        self.wake([key], but=by)

    def _is_busy(self) -> bool:
        return len(self.queue) > 0 or time.monotonic() - self._edit_times[0] < _BUSY_SECONDS


def _name(render: Object) -> str:
    return f"{render['metadata']['namespace']}/{render['metadata']['name']}"


def _spec_only(obj: Object) -> Object:
    return {**identity_only(obj), "spec": obj.get("spec")}


def _has_other_rights(before: Status, after: Status | None) -> bool:
    """A Render's claims rest on what its status says that its identity could read, and is in force."""

    def basis(entry: Entry | None) -> object:
        return entry and (entry.last_sync.uid, entry.reason, entry.shared, bool(entry.revision))

    keys = before.entries.keys() | after.entries.keys() if after else ()
    return any(after and basis(before.entries.get(key)) != basis(after.entries.get(key)) for key in keys)
