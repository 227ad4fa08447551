"""What the steps of one turn share: the cluster, whom they act as, and the gate that their writes pass."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from trimtab import names
from trimtab.child.decisions import Blocked, Delete, Trial, Update
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.fields.objects import Key, Object, key_of
from trimtab.fields.paths import Path
from trimtab.kinds.autoscaling import scaled_field
from trimtab.kube import RENDERS, ApiError, Resource
from trimtab.render.identity import identity_of
from trimtab.render.item import Item
from trimtab.render.model import Render, marked_render, parse_render
from trimtab.render.sealing import Keyring
from trimtab_controller import gate
from trimtab_controller.claims import Claims
from trimtab_controller.cluster import Cluster, as_refusal, is_refusal
from trimtab_controller.pacing import AFTER_FAILURE, Pace
from trimtab_controller.state import RenderState

VOLUME_CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What is the same for every Render."""

    claims: Claims = field(default_factory=Claims)
    keyring: Keyring = field(default_factory=Keyring)
    require_service_account: bool = False
    history: int = 10
    clock: Callable[[], float] = time.monotonic
    spare_workers: asyncio.Semaphore | None = None
    """Without these, steps are taken one by one, and no event loop is needed."""
    outlives_bugs: bool = False
    """A bug becomes its child's status, and is not raised."""


class Turn:
    def __init__(self, cluster: Cluster, state: RenderState, setup: Setup, now: datetime) -> None:
        self.cluster, self.state, self.setup, self.now = cluster, state, setup, now
        self.identity = identity_of(state.render, require_account=setup.require_service_account)
        self.as_render = cluster.acting_as(self.identity.username)
        """Every child is written through this, and so is every read whose answer the Render's author gets to see."""
        self._asking = asyncio.Lock()
        self._owned_claims: dict[str, Sequence[Object]] = {}
        self._holders: dict[Key, Render | None] = {}

    @property
    def render(self) -> Render:
        return self.state.render

    def child_of(self, item: Item) -> Child:
        """Raises InvalidInput if its sealed values do not open."""
        return item.child(self.render.owner, self.setup.keyring)

    async def scaled_fields(self, resource: Resource, claimed: Sequence[Path]) -> Sequence[Path]:
        """An autoscaler takes over whichever field the kind's definition names as its scale."""
        return (
            [scaled_field(await self.cluster.definition(resource), resource.api_version)] if claimed else ()
        )

    def back_off(self, key: Key, pace: Pace = AFTER_FAILURE, at_least: float = 0) -> float:
        return self.state.children[key].back_off(self.setup.clock(), pace, at_least)

    async def update(
        self, resource: Resource, step: Update, live: Object, manager: str = names.FIELD_MANAGER
    ) -> Object | Blocked:
        if blocked := await self.objection(step, live, gate.Evidence()):
            return blocked
        return await self.as_render.update(resource, step.body, live, manager=manager)

    async def delete(
        self, resource: Resource, step: Delete, live: Object, evidence: gate.Evidence
    ) -> Object | Blocked:
        if blocked := await self.objection(step, live, evidence):
            return blocked
        return await self.as_render.delete(resource, live, orphans=evidence.orphans)

    async def dry_run(
        self, resource: Resource, trial: Trial, body: Object, live: Object | None
    ) -> Object | Refusal:
        try:
            if trial.creates or live is None:
                return await self.as_render.create(resource, body, dry_run=True)
            return await self.as_render.update(resource, body, live, dry_run=True)
        except ApiError as error:
            if error.reason != "AlreadyExists" and not is_refusal(error, body["metadata"]["name"]):
                raise
            return as_refusal(error)

    async def objection(self, step: Update | Delete, live: Object, evidence: gate.Evidence) -> Blocked | None:
        if isinstance(step, Delete):
            namespace = key_of(live).namespace
            async with self._asking:
                if namespace not in self._owned_claims:
                    claims = await self.cluster.list(VOLUME_CLAIMS, namespace, metadata_only=True)
                    self._owned_claims[namespace] = [
                        it for it in claims if it["metadata"].get("ownerReferences")
                    ]
            evidence = evidence._replace(volume_claims=self._owned_claims[namespace])
        return gate.objection(step, live, evidence)

    async def is_abandoned(self, live: Object | None) -> bool:
        """For a Render that adopts: whether the one that has marked the object is gone, or has dropped it."""
        holder = marked_render(live) if live and self.render.owner.adopt else None
        if live is None or holder is None or holder == self.render.key:
            return False
        async with self._asking:
            if holder not in self._holders:
                found = await self.cluster.get(RENDERS, holder)
                self._holders[holder] = parse_render(found) if found else None
        other = self._holders[holder]
        return other is None or not other.lists(key_of(live))
