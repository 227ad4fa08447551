"""The real cluster, for one turn of a Render that follows a Helm release.

Helm stores a record before it touches any object. So a write is safe if the object was read first, the records then
show no new run, and the write is conditional on what was read. No order of watch events can break that.
"""

import asyncio
from collections.abc import Collection

from trimtab import helm, names
from trimtab.child.followed import deployer_of
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kube import ApiError, Client, Resource
from trimtab.render.model import Render
from trimtab_controller import metrics
from trimtab_controller.cluster import Outdated
from trimtab_controller.following import writes
from trimtab_controller.following.reading import Reading
from trimtab_controller.following.records import Stored
from trimtab_controller.live import LiveCluster, spec_patch
from trimtab_controller.pacing import CONFLICT_ATTEMPTS
from trimtab_controller.state import RenderState
from trimtab_controller.store import Store


class ReleaseCluster(LiveCluster):
    def __init__(self, store: Store, state: RenderState, reading: Reading) -> None:
        super().__init__(store, state)
        self.reading = reading

    def check(self) -> None:
        super().check()
        if (
            self._state.render.items
            and self._store.records.latest_seen(self.reading.render) != self.reading.stored
        ):
            raise Outdated

    def rivals(self, key: Key) -> Collection[Render]:
        """The other Renders that list the object. Those of a third namespace have no say without a mark on it."""
        states = filter(None, map(self._store.renders.get, self._store.watches.followers(key)))
        near = (key.namespace, self._state.render.owner.namespace)
        renders = (state.latest for state in states if state.latest.owner.namespace in near)
        return [it for it in renders if it.is_active and not it.helm_release and key in it.items]

    async def get(self, resource: Resource, key: Key) -> Object | None:
        live = await super().get(resource, key)
        if live and helm.release_of(live) == (self._state.render.owner.followed or ())[:2]:
            # The objects know best under which name a deleted one is to be created again.
            self.reading.manager = deployer_of(live) or self.reading.manager
        return live

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        if dry_run:
            return await self._as_helm(resource, "create", dry_run).create(resource, body, dry_run=True)
        await self.confirm_helm_rests()
        client, manifest = self._as_helm(resource, "create"), self._state.render.items[key_of(body)].manifest
        if self.reading.server_side:
            return await client.apply(resource, writes.if_absent(manifest))
        return await client.create(resource, manifest)

    async def update(
        self,
        resource: Resource,
        body: Object,
        live: Object,
        *,
        manager: str = names.FIELD_MANAGER,
        dry_run: bool = False,
    ) -> Object:
        if dry_run:
            return await self._as_helm(resource, "update", dry_run).update(resource, body, dry_run=True)
        key, patch = key_of(live), spec_patch(live, body, names.HELM_RELEASE)
        manifest, form = self._state.render.items[key].pair
        would_conflict = patch and writes.awaits_status(live)
        as_apply = (
            self.reading.server_side and not would_conflict and writes.apply_gives(body, live, manifest, form)
        )
        await self.confirm_helm_rests()
        client = self._as_helm(resource, "update")
        if as_apply:
            try:
                return await client.apply(resource, writes.if_unchanged(manifest, live))
            except ApiError as error:
                if error.status != 409 or not patch:
                    raise
            # A workload's controller writes status all through the rollout that the edit began, so another
            # apply would most likely conflict too. The patch does not mind a change of status.
            await self.confirm_helm_rests()
        if self.reading.server_side:
            client = client.writing_as(names.REPAIRER, strict=False)
        if patch:
            try:
                return await client.patch(resource, key.namespace, key.name, patch)
            except ApiError as error:
                if error.transient:
                    raise
            await self.confirm_helm_rests()  # only a PUT's refusal tells a changed object from an invalid one
        return await client.update(resource, body)

    async def delete(self, resource: Resource, live: Object, *, orphans: bool = False) -> Object:
        raise AssertionError("only Helm deletes the objects of its release")

    async def hand_over(self, resource: Resource, live: Object, editors: Collection[str]) -> None:
        """The second half of an update. It changes no value, and goes ahead if Helm has begun, since Helm needs it."""
        key, client = key_of(live), self._client.for_metadata()
        form = self._state.render.items[key].form if editors else None
        for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
            if not (patch := writes.handing_over(live, self.reading.manager, editors, form)):
                return
            try:
                metrics.WRITES.labels("update").inc()
                await client.patch(resource, key.namespace, key.name, patch)
                return
            except ApiError as error:
                if error.status != 422 or not attempts_left:  # 422 is a failed test: the entries have moved
                    raise
                live = await self._client.get(resource, key.namespace, key.name) or {"metadata": {}}

    async def confirm_helm_rests(self) -> None:
        """An uninstall changes the deployed record. Every other run of Helm begins by creating the next."""
        self.check()
        deployed, client = self.reading.stored, self._store.client.for_metadata()
        assert deployed is not None, "only a deployed release has items"
        record = deployed.record
        present, following = await asyncio.gather(
            *(
                client.get(deployed.resource, record.namespace, helm.record_name(record.release, revision))
                for revision in (record.revision, record.revision + 1)
            )
        )
        if following or not present or Stored.of(present | {"kind": deployed.resource.kind}) != deployed:
            raise Outdated

    def _as_helm(self, resource: Resource, verb: str, dry_run: bool = False) -> Client:
        """Not strict: Helm lets the server drop a field that it does not know, and many charts have one."""
        return self._writer(resource, verb, dry_run).writing_as(self.reading.manager, strict=False)
