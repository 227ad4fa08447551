"""Every write of one turn: as whom it is made, whether the Render still asks for it, and the gate."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from trimtab import names
from trimtab.child.marks import refers_to
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Blocked, Delete, Trial, Update
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kube import RENDERS, ApiError, Resource
from trimtab.render import gate
from trimtab.render.identity import identity_of
from trimtab.render.model import Render, Status, Version, marked_render, parse_render
from trimtab.render.patches import spec_patch
from trimtab_controller import metrics
from trimtab_controller.state import RenderState
from trimtab_controller.store import Store

_Answer = TypeVar("_Answer")

_VOLUME_CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)


class Outdated(Exception):
    """The Render has changed since the turn began. The next one starts from the new version."""


class Writer:
    def __init__(self, store: Store, state: RenderState) -> None:
        self.store, self._state = store, state
        self.identity = identity_of(state.render, require_account=store.settings.require_service_account)
        self.client = store.client.acting_as(self.identity.username)
        self._asked: dict[Hashable, asyncio.Future[Any]] = {}

    @property
    def render(self) -> Render:
        return self._state.render

    def check(self) -> None:
        """A pause, a suspension, a deletion or any other change stops the work under way."""
        is_known = self.store.renders.get(self.render.name) is self._state
        latest, render = self._state.latest, self.render
        if not is_known or latest.version != render.version or latest.resources is not render.resources:
            raise Outdated

    # Children

    async def create(self, resource: Resource, body: Object) -> Object:
        self._count("create")
        return await self.client.create(resource, body)

    async def update(
        self, resource: Resource, step: Update, live: Object, manager: str = names.FIELD_MANAGER
    ) -> Object | Blocked:
        if blocked := await self.objection(step, live, gate.Evidence()):
            return blocked
        if refers_to(step.body, self.render.owner) and not refers_to(live, self.render.owner):
            # It may be an orphaning delete that took the reference off, after the turn's confirmation.
            known = self.render.status.entries.get(key_of(live))
            is_known = known and known.memory.knows(live)
            await (self._confirm() if is_known else self._once("confirm", self._confirm))
        client = self.client if manager == names.FIELD_MANAGER else self.client.writing_as(manager)
        self._count("update")
        if patch := spec_patch(live, step.body):
            try:
                return await client.patch(resource, *key_of(live)[2:], patch)
            except ApiError as error:
                if error.transient:
                    raise
            self._count("update")  # only a PUT's refusal tells a changed object from an invalid one
        return await client.update(resource, step.body)

    async def delete(
        self, resource: Resource, step: Delete, live: Object, evidence: gate.Evidence
    ) -> Object | Blocked:
        """The answer is the object, if something holds it back, and else a Status."""
        if blocked := await self.objection(step, live, evidence):
            return blocked
        await self._once("confirm", self._confirm)
        self._count("delete")
        return await self.client.delete(
            resource, live, propagation="Orphan" if evidence.orphans else "Background"
        )

    async def dry_run(self, resource: Resource, trial: Trial, body: Object) -> Object | Refusal:
        self._count("dry_run")
        send = self.client.create if trial.creates else self.client.update
        try:
            return await send(resource, body, dry_run=True)
        except ApiError as error:
            if error.reason != "AlreadyExists" and not is_refusal(error, body["metadata"]["name"]):
                raise
            return as_refusal(error)

    # The Render itself

    async def set_finalizer(self, wanted: bool) -> None:
        render = self.render
        if wanted != render.has_finalizer:
            others = [name for name in render.finalizers if name != names.FINALIZER]
            finalizers = [*others, names.FINALIZER] if wanted else others
            patch = {"metadata": {"resourceVersion": render.resource_version, "finalizers": finalizers}}
            await self.patch_render(patch)

    async def patch_render(self, patch: Object | list[Object], status: Status | None = None) -> None:
        metrics.WRITES.labels("status" if status else "render").inc()
        client, key = self.store.client.for_metadata(), self.render.key
        request = client.patch(
            RENDERS, key.namespace, key.name, patch, subresource="status" if status else ""
        )
        await self.store.write_through(self._state, request, status)

    # What a write rests on

    async def objection(self, step: Update | Delete, live: Object, evidence: gate.Evidence) -> Blocked | None:
        if isinstance(step, Delete):
            namespace = key_of(live).namespace
            claims = await self._once(("claims", namespace), lambda: self._owned_claims(namespace))
            evidence = evidence._replace(volume_claims=claims)
        return gate.objection(step, live, evidence)

    async def is_abandoned(self, live: Object | None) -> bool:
        """For a Render that adopts: whether the one that has marked the object is gone, or has dropped it."""
        holder = marked_render(live) if live and self.render.owner.adopt else None
        if live is None or holder is None or holder == self.render.key:
            return False
        state = self.store.renders.get(f"{holder.namespace}/{holder.name}")
        other = state.latest if state else await self._once(holder, lambda: self._read_render(holder))
        return other is None or not other.lists(key_of(live))

    async def _read_render(self, key: Key) -> Render | None:
        found = await self.store.client.get(RENDERS, key.namespace, key.name)
        return parse_render(found) if found else None

    def _count(self, verb: str) -> None:
        self.check()
        metrics.WRITES.labels(verb).inc()

    async def _confirm(self) -> None:
        """Asks the server, before steps that cannot be undone, whether the watch has missed a change."""
        fresh = await self.store.client.for_metadata().get(RENDERS, *self.render.key[2:])
        if fresh is None or Version.of(fresh) != self.render.version:
            raise Outdated

    async def _owned_claims(self, namespace: str) -> list[Object]:
        claims = self.store.client.list(_VOLUME_CLAIMS, namespace, metadata_only=True)
        return [claim async for claim in claims if claim["metadata"].get("ownerReferences")]

    async def _once(self, question: Hashable, ask: Callable[[], Awaitable[_Answer]]) -> _Answer:
        """One answer serves all the steps of a turn."""
        if question not in self._asked:
            self._asked[question] = asyncio.ensure_future(ask())
        answer: _Answer = await self._asked[question]
        return answer


def is_refusal(error: ApiError, name: str) -> bool:
    """Whether it is a final no. It is not if it may pass, or only says that the object is not as it was read."""
    lacks_something_else = error.status == 404 and error.about not in ("", name)  # its namespace, or its role
    return not error.transient and (error.status not in (404, 409) or lacks_something_else)


def as_refusal(error: ApiError) -> Refusal:
    return Refusal(error.status, error.reason, error.message, error.causes)
