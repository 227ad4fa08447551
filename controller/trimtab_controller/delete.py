"""Letting go of one child that its Render has dropped."""

import time
from dataclasses import replace

from trimtab.child.marks import refers_to
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Blocked, Delete, DryRun, Nothing, Trial, Update, Wait
from trimtab.fields.objects import Object, is_terminating
from trimtab.kube import CRDS, NAMESPACES, ApiError, Resource, UnknownKind, retrying
from trimtab.names import Reason, State
from trimtab.render import gate, keeping, replacing
from trimtab.render.claims import Listing
from trimtab.render.inventory import Entry
from trimtab.render.item import Item
from trimtab.render.pacing import CONFLICT_ATTEMPTS, LASTING_FAILURES
from trimtab.render.results import Event, Result
from trimtab.render.steps import Prune
from trimtab_controller.state import ChildState
from trimtab_controller.writer import Writer


async def served_as(writer: Writer, entry: Entry) -> Resource | None:
    """None if the whole kind is gone, and the object with it. That no version is served proves nothing."""
    client, key = writer.store.client, entry.key
    try:
        return await client.resource(entry.api_version, key.kind)
    except UnknownKind:
        if resource := await client.resource_in_any_version(key.group, key.kind):
            return resource
        async for named in client.list(CRDS, metadata_only=True):
            if named["metadata"]["name"].partition(".")[2] == key.group:
                definition = await client.get(CRDS, "", named["metadata"]["name"])
                if definition and gate.holds(definition, key):
                    raise
        return None


async def prune(writer: Writer, resource: Resource, step: Prune, state: ChildState) -> Result:
    def is_conflict(error: ApiError) -> bool:
        return error.status == 409 or (error.status == 404 and error.about == step.entry.key.name)

    pruning = _Pruning(writer, resource, step, state)
    try:
        return await retrying(pruning.run, when=is_conflict, attempts=CONFLICT_ATTEMPTS)
    except ApiError as error:
        is_lasting = error.transient and state.retry and state.retry.attempts >= LASTING_FAILURES
        if not (is_lasting and await _is_namespace_ending(writer)):
            raise
        return Result(step.entry.now(State.BLOCKED, f"it cannot be pruned: {error}", Reason.INVALID))


async def _is_namespace_ending(writer: Writer) -> bool:
    """That takes operators and webhooks away in any order, so nothing may wait for one."""
    if not writer.render.deleting:
        return False
    home = await writer.store.client.get(NAMESPACES, "", writer.render.owner.namespace)
    return home is None or is_terminating(home)


class _Pruning:
    def __init__(self, writer: Writer, resource: Resource, step: Prune, state: ChildState) -> None:
        self.writer, self.resource, self.step, self.state = writer, resource, step, state
        self.render, self.entry = writer.render, step.entry

    async def run(self) -> Result:
        writer, key = self.writer, self.entry.key
        writer.store.watches.cached(self.render.name, self.resource, key)
        if (live := await writer.client.get(self.resource, key.namespace, key.name)) is None:
            return Result(self.entry, gone=True)
        self.entry = replace(self.entry, memory=self.entry.memory.about(live))
        has_heir = self.step.has_heir or any([await self._may_read(it) for it in self.step.claimants])
        match gate.decide_removal(self.render.owner, self.entry, live, has_heir=has_heir):
            case Nothing():
                return gate.left_in_place(self.render.owner, self.step, live)
            case Wait(message):
                return await self._lingering(live, message)
            case Update() as release:
                await writer.update(self.resource, release, live)
                return gate.left_in_place(self.render.owner, self.step, live)
            case Delete() as delete:
                return await self._delete(delete, live)

    async def _delete(self, delete: Delete, live: Object) -> Result:
        writer, step, entry, owner = self.writer, self.step, self.entry, self.render.owner
        is_collected = self.render.deleting and refers_to(live, owner)
        if not step.enforcing and not is_collected:
            unpruned = entry.now(State.DRIFTED, "it is no longer in the Render, and has not been pruned")
            return self._staying(live, Result(unpruned, gone=self.render.deleting))
        if step.held and not (step.blocks and await is_in_the_way(writer, self.resource, live, *step.blocks)):
            tried = step.blocks[0].key if step.blocks else None
            return self._staying(
                live, Result(entry.now(State.PROGRESSING), held=True, made_no_room_for=tried)
            )
        try:
            answer = await writer.delete(
                self.resource, delete, live, gate.Evidence(dropped=True, wanted=step.wanted)
            )
        except ApiError as error:
            if error.status == 403 and is_collected:
                return Result(entry, gone=True)  # the garbage collector has the right
            raise
        if isinstance(answer, Blocked):
            if is_collected and (body := keeping.release_ownership(live, owner, keep=False, shared=False)):
                await writer.update(self.resource, Update(body, ()), live)
            blocked = entry.now(State.BLOCKED, f"it is not pruned: {answer.message}", answer.reason)
            return self._staying(live, Result(blocked, retry_in=self.state.back_off(time.monotonic())))
        result = Result(entry, gone=True)
        if is_terminating(answer) and answer["metadata"].get("finalizers"):
            result = await self._lingering(answer, gate.waiting_for_finalizers(answer).message)
        return replace(result, events=[Event(Reason.PRUNED)], wrote=True)

    async def _lingering(self, live: Object, message: str) -> Result:
        result = Result(self.entry.now(State.PROGRESSING, message))
        if self.render.deleting:
            is_ending = await _is_namespace_ending(self.writer)
            result = replace(result, gone=is_ending, retry_in=self.state.back_off(time.monotonic()))
        return self._staying(live, result)

    def _staying(self, live: Object, result: Result) -> Result:
        self.writer.store.watches.saw(self.render.name, self.resource, self.entry.key, live)
        return result

    async def _may_read(self, listing: Listing) -> bool:
        try:
            await self.writer.store.client.acting_as(listing.identity.username).get(
                self.resource, *self.entry.key[2:]
            )
        except ApiError as error:
            if error.status != 403:
                raise
            return False
        return True


async def is_in_the_way(
    writer: Writer, resource: Resource, old: Object, item: Item, refusal: Refusal
) -> bool:
    child, answers = item.child(writer.render.owner), dict[Trial, Object | Refusal]()
    while isinstance(verdict := replacing.is_in_the_way(old, child, refusal, answers), DryRun):
        body = {**verdict.body, "apiVersion": resource.api_version}
        answers[verdict.trial] = await writer.dry_run(resource, verdict.trial, body)
    return verdict
