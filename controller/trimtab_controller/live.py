"""The real cluster, for one turn of one Render."""

import asyncio
from collections.abc import Sequence
from copy import copy

from trimtab import names
from trimtab.child.marks import refers_to
from trimtab.fields.managers import without_managed_fields
from trimtab.fields.objects import Key, Object, annotations_of, key_of
from trimtab.kube import RENDERS, REVISIONS, ApiError, Client, Resource
from trimtab.render.model import Version
from trimtab.render.status import Status
from trimtab_controller import metrics
from trimtab_controller.cluster import Cluster, Outdated
from trimtab_controller.state import RenderState
from trimtab_controller.store import Store


class LiveCluster(Cluster):
    def __init__(self, store: Store, state: RenderState) -> None:
        self._store, self._state, self._client = store, state, store.client
        self._name = state.render.name
        self._confirmation: list[asyncio.Future[None]] = []  # shared with the copies that `acting_as` makes

    def acting_as(self, username: str) -> "LiveCluster":
        other = copy(self)
        other._client = self._store.client.acting_as(username)
        return other

    # Reading

    async def resource(self, api_version: str, kind: str) -> Resource:
        return await self._store.client.resource(api_version, kind)

    async def resource_in_any_version(self, group: str, kind: str) -> Resource | None:
        return await self._store.client.resource_in_any_version(group, kind)

    async def definition(self, resource: Resource) -> Object | None:
        return await self._store.servers.definition(resource)

    async def server_version(self, resource: Resource) -> str:
        return await self._store.servers.version(resource)

    async def get(self, resource: Resource, key: Key) -> Object | None:
        try:
            return await self._client.get(resource, key.namespace, key.name)
        except ApiError as error:
            if error.status == 404:
                self._client.forget_discovery()  # its kind may have been removed
            raise

    async def list(
        self, resource: Resource, namespace: str = "", *, selector: str = "", metadata_only: bool = False
    ) -> Sequence[Object]:
        listing = self._client.list(resource, namespace, selector=selector, metadata_only=metadata_only)
        return [obj async for obj in listing]

    def cached(self, resource: Resource, key: Key) -> Object | None:
        return self._store.watches.cached(self._name, resource, key)

    def saw(self, resource: Resource, key: Key, live: Object | None) -> None:
        self._store.watches.saw(self._name, resource, key, live)

    def forget(self, key: Key) -> None:
        self._store.watches.unfollow(self._name, key)
        self._store.wake([key])  # another Render may be waiting to adopt it

    # Writing

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        return await self._writer(resource, "create", dry_run).create(resource, body, dry_run=dry_run)

    async def update(
        self,
        resource: Resource,
        body: Object,
        live: Object,
        *,
        manager: str = names.FIELD_MANAGER,
        dry_run: bool = False,
    ) -> Object:
        render = self._state.render
        if not dry_run and refers_to(body, render.owner) and not refers_to(live, render.owner):
            # If the child is known, an orphaning delete may have taken the reference off since the last confirmation.
            known = render.status.entries.get(key_of(live))
            await (self._confirm() if known and known.last_sync.knows(live) else self._confirm_once())
        if not dry_run and (patch := spec_patch(live, body, names.RENDER)):
            try:
                return await self._writer(resource, "update").patch(resource, *key_of(live)[2:], patch)
            except ApiError as error:
                if error.transient:
                    raise
            # Only a PUT's refusal tells a changed object from an invalid one.
        client = self._writer(resource, "update", dry_run)
        client = client if manager == names.FIELD_MANAGER else client.writing_as(manager)
        return await client.update(resource, body, dry_run=dry_run)

    async def delete(self, resource: Resource, live: Object, *, orphans: bool = False) -> Object:
        if resource != REVISIONS:
            await self._confirm_once()
        propagation = "Orphan" if orphans else "Background"
        return await self._writer(resource, "delete").delete(resource, live, propagation=propagation)

    async def patch_render(self, patch: Object | Sequence[Object], status: Status | None = None) -> None:
        """`status` is what a patch of the status subresource results in."""
        metrics.WRITES.labels("status" if status else "render").inc()
        client, key = self._store.client.for_metadata(), self._state.render.key
        body = patch if isinstance(patch, dict) else [*patch]
        request = client.patch(RENDERS, key.namespace, key.name, body, subresource="status" if status else "")
        await self._store.write_through(self._state, request, status)

    def check(self) -> None:
        """A pause, a suspension, a deletion or any other change stops the work under way."""
        latest, render = self._state.latest, self._state.render
        is_known = self._store.renders.get(self._name) is self._state
        if not is_known or latest.version != render.version or latest.resources is not render.resources:
            raise Outdated

    def _writer(self, resource: Resource, verb: str, dry_run: bool = False) -> Client:
        self.check()
        metrics.WRITES.labels("history" if resource == REVISIONS else "dry_run" if dry_run else verb).inc()
        return self._client.for_metadata() if resource == REVISIONS else self._client

    async def _confirm(self) -> None:
        """Asks the server, before a step that cannot be undone, whether the watch has missed a change."""
        render = self._state.render
        fresh = await self._store.client.for_metadata().get(RENDERS, *render.key[2:])
        if fresh is None or Version.of(fresh) != render.version:
            raise Outdated

    async def _confirm_once(self) -> None:
        if not self._confirmation:
            self._confirmation.append(asyncio.ensure_future(self._confirm()))
        await self._confirmation[0]


def spec_patch(live: Object, body: Object, mark: str) -> list[Object] | None:
    """A JSON patch from `live` to `body`, if they differ in nothing but a spec whose changes are counted.

    A Deployment's controller answers each edit within milliseconds, so an update on the resourceVersion would
    always conflict once. The generation says just as well that nothing unseen is overwritten. `mark` is the
    annotation that says whose the object is.
    """
    metadata, holder = live["metadata"], annotations_of(live).get(mark)
    if not (holder and "generation" in metadata and "spec" in live and "spec" in body):
        return None
    if {**without_managed_fields(live), "spec": None} != {**body, "spec": None}:
        return None
    tests = {
        "/metadata/uid": metadata["uid"],
        "/metadata/generation": metadata["generation"],
        "/metadata/annotations/" + mark.replace("/", "~1"): holder,
    }
    return [
        *({"op": "test", "path": path, "value": value} for path, value in tests.items()),
        {"op": "replace", "path": "/spec", "value": body["spec"]},
    ]
