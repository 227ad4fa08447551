"""Letting go of one child that its Render has dropped."""

from dataclasses import replace

from trimtab.child.decisions import Blocked, Delete, Nothing, Update, Wait
from trimtab.child.drift import new_body
from trimtab.child.marks import refers_to
from trimtab.fields.objects import Key, Object, is_terminating
from trimtab.kube import CRDS, NAMESPACES, ApiError, Resource, UnknownKind
from trimtab.names import Reason, State
from trimtab.render.status import Entry
from trimtab_controller import gate, outcomes
from trimtab_controller.apply import apply
from trimtab_controller.claims import Listing
from trimtab_controller.dry_run import is_in_the_way
from trimtab_controller.pacing import CONFLICT_ATTEMPTS, LASTING_FAILURES
from trimtab_controller.plan import Prune
from trimtab_controller.state import Account, Event, Result
from trimtab_controller.sync import protect
from trimtab_controller.turn import Turn


async def served_as(turn: Turn, entry: Entry) -> Resource | None:
    """None if the whole kind is gone, and the object with it. That no version is served proves nothing."""
    cluster, key = turn.cluster, entry.key
    try:
        return await cluster.resource(entry.api_version, key.kind)
    except UnknownKind:
        if resource := await cluster.resource_in_any_version(key.group, key.kind):
            return resource
        for named in await cluster.list(CRDS, metadata_only=True):
            if (name := named["metadata"]["name"]).partition(".")[2] == key.group:
                definition = await cluster.get(CRDS, Key(CRDS.group, CRDS.kind, "", name))
                if definition and gate.holds(definition, key):
                    raise
        return None


async def prune(turn: Turn, resource: Resource, step: Prune) -> Result:
    key = step.entry.key
    for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
        try:
            return await _Pruning(turn, resource, step).run()
        except ApiError as error:
            if attempts_left and (error.status == 409 or (error.status == 404 and error.about == key.name)):
                continue  # it is not as it was read
            retry = turn.state.children[key].retry
            if (
                error.transient
                and retry
                and retry.attempts >= LASTING_FAILURES
                and await _is_namespace_ending(turn)
            ):
                return Result(step.entry.now(State.BLOCKED, f"it cannot be pruned: {error}", Reason.INVALID))
            raise
    raise AssertionError("the last attempt returns or raises")


async def _is_namespace_ending(turn: Turn) -> bool:
    """That takes operators and webhooks away in any order, so nothing may wait for one."""
    if not turn.render.deleting:
        return False
    home = await turn.cluster.get(NAMESPACES, Key("", NAMESPACES.kind, "", turn.render.owner.namespace))
    return home is None or is_terminating(home)


class _Pruning:
    def __init__(self, turn: Turn, resource: Resource, step: Prune) -> None:
        self.turn, self.resource, self.step = turn, resource, step
        self.render, self.entry = turn.render, step.entry

    async def run(self) -> Result:
        turn, step, key = self.turn, self.step, self.entry.key
        if step.meanwhile and step.enforcing and not (step.possible_takers or step.blocks):
            return await self._kept_true(None)
        turn.cluster.cached(self.resource, key)
        if (live := await turn.as_render.get(self.resource, key)) is None:
            return await self._kept_true(None) if step.meanwhile else Result(self.entry, gone=True)
        self.entry = replace(self.entry, last_sync=self.entry.last_sync.for_object(live))
        is_wanted = any([await self._may_read(it) for it in step.possible_takers])
        match gate.decide_removal(
            self.render.owner, self.entry, live, listed_elsewhere=is_wanted or step.listed_elsewhere
        ):
            case Wait(message):
                lingering = await self._lingering(live, message)
                return replace(lingering, held=step.held, made_no_room_for=step.successor)
            case Nothing() if not gate.may_mark(self.render.owner, live, shared=self.entry.shared):
                return Result(self.entry, gone=True)
            case Delete() as delete if step.held and await self._is_in_the_way(live):
                return await self._make_room(delete, live)
            case _ if step.held and not is_wanted:
                return await self._kept_true(live)
            case Delete() as delete:
                return await self._delete(delete, live)
            case Update() as release:
                await turn.update(self.resource, release, live)
        return self._left_in_place(live)

    async def _kept_true(self, live: Object | None) -> Result:
        """The child stays for now, and its form in force with it."""
        step, earlier = self.step, self.turn.state.results.get(self.entry.key)
        if step.meanwhile and step.enforcing:
            result = await apply(self.turn, self.resource, step.meanwhile)
            if result.entry.reason == Reason.NOT_OURS:
                return Result(self.entry, gone=True)
        else:
            live = await protect(self.turn, self.resource, self.entry, live)
            self.turn.cluster.saw(self.resource, self.entry.key, live)
            result = outcomes.held(
                Result(self.entry.now(State.PROGRESSING) if step.enforcing else self._unpruned())
            )
        tried = step.successor or (earlier.made_no_room_for if earlier and not earlier.failed else None)
        if earlier and earlier.made_room_for:
            tried = earlier.made_room_for[0]
        elif result.wrote:
            tried = None  # it was absent or edited, so nothing has shown whether it is in the way
        return replace(result, made_no_room_for=tried)

    def _unpruned(self) -> Entry:
        return self.entry.now(State.DRIFTED, "it is no longer in the Render, and has not been pruned")

    def _left_in_place(self, live: Object) -> Result:
        """If only the live object asks to be kept, tell the plan first, so that it keeps the Namespace or CRD too."""
        if self.step.is_inside and not self.entry.keep and gate.asks_to_stay(live, self.entry):
            return Result(replace(self.entry, keep=True).now(State.PROGRESSING), held=True)
        return Result(self.entry, accounts=[Account(Nothing(), live, None)], gone=True)

    async def _is_in_the_way(self, live: Object) -> bool:
        if self.step.blocks is None:
            return False
        item, refusal = self.step.blocks
        body = new_body(self.turn.child_of(item))
        return await is_in_the_way(self.turn.as_render, self.resource, live, body, refusal)

    async def _make_room(self, delete: Delete, live: Object) -> Result:
        """Its entry stays, so that it can be created again if the server refuses its successor after all."""
        assert self.step.blocks is not None
        (item, refusal), result = self.step.blocks, await self._delete(delete, live)
        if not result.wrote:
            return replace(result, held=True, made_no_room_for=item.key)
        self.turn.state.children[item.key].verdict = None
        self.turn.state.pending.add(item.key)
        entry = self.entry.now(State.PROGRESSING, f"deleted to make room for {item.key}")
        return replace(result, entry=entry, gone=False, held=True, made_room_for=(item.key, refusal))

    async def _delete(self, delete: Delete, live: Object) -> Result:
        turn, step, entry, owner = self.turn, self.step, self.entry, self.render.owner
        is_collected = self.render.deleting and refers_to(live, owner)
        if not step.enforcing and not is_collected:
            return self._staying(live, Result(self._unpruned(), gone=self.render.deleting))
        try:
            answer = await turn.delete(
                self.resource, delete, live, gate.Evidence(dropped=True, wanted=step.wanted)
            )
        except ApiError as error:
            if error.status == 403 and is_collected:
                return Result(entry, gone=True)  # the garbage collector has the right
            raise
        if isinstance(answer, Blocked):
            if is_collected and (body := gate.release_ownership(live, owner, keep=False, shared=False)):
                await turn.update(self.resource, Update(body, ()), live)
            blocked = entry.now(State.BLOCKED, f"it is not pruned: {answer.message}", answer.reason)
            return self._staying(live, Result(blocked, retry_in=turn.back_off(entry.key)))
        result = Result(entry, gone=True)
        if is_terminating(answer) and answer["metadata"].get("finalizers"):
            result = await self._lingering(answer, gate.waiting_for_finalizers(answer).message)
        return replace(
            result, events=[Event(Reason.PRUNED)], accounts=[Account(delete, live, None)], wrote=True
        )

    async def _lingering(self, live: Object, message: str) -> Result:
        result = Result(self.entry.now(State.PROGRESSING, message))
        if self.render.deleting:
            is_ending = await _is_namespace_ending(self.turn)
            result = replace(result, gone=is_ending, retry_in=self.turn.back_off(self.entry.key))
        return self._staying(live, result)

    def _staying(self, live: Object, result: Result) -> Result:
        self.turn.cluster.saw(self.resource, self.entry.key, live)
        return result

    async def _may_read(self, listing: Listing) -> bool:
        try:
            await self.turn.cluster.acting_as(listing.identity.username).get(self.resource, self.entry.key)
        except ApiError as error:
            if error.status != 403:
                raise
            return False
        return True
