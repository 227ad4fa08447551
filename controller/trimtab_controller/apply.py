"""Applying one child: read it, ask the library what to do, and do that."""

import secrets
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar

from trimtab import names
from trimtab.child import restarts
from trimtab.child.answers import read_answer
from trimtab.child.decisions import decide
from trimtab.child.drift import Comparison
from trimtab.child.marks import is_ours
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.child.steps import (
    Blocked,
    Create,
    Delete,
    DryRun,
    Nothing,
    Situation,
    Trial,
    Update,
    Wait,
    blocked_by,
)
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object
from trimtab.kube import ApiError, Resource, is_newer
from trimtab.names import Reason, State
from trimtab.render import keeping, moves, outcomes
from trimtab.render.gate import Evidence
from trimtab.render.item import Item
from trimtab.render.outcomes import Write
from trimtab.render.pacing import AFTER_FAILURE, AFTER_REFUSAL, CONFLICT_ATTEMPTS, Fight
from trimtab.render.preparing import form_in_force, prepared
from trimtab.render.results import Event, Result
from trimtab.render.steps import Apply
from trimtab_controller import metrics
from trimtab_controller.state import ChildState
from trimtab_controller.writer import Writer, as_refusal, is_refusal

_Answer = TypeVar("_Answer", bound=Object | Refusal)


async def apply(writer: Writer, resource: Resource, step: Apply, state: ChildState) -> Result:
    if (child := form_in_force(writer.render, step, writer.store.digest_key)) is None:
        await protect(
            writer,
            resource,
            step.item,
            state,
            writer.store.watches.cached(writer.render.name, resource, step.entry.key),
        )
        return outcomes.held_back(Result(step.entry.now(State.PROGRESSING)))
    if step.claimed:
        step = step._replace(claimed=[await writer.store.servers.scaled_field(resource)])
    result = await _Applying(writer, resource, step, child, state).run()
    is_superseded = (
        step.held and child.digest != step.item.child(writer.render.owner, writer.store.digest_key).digest
    )
    return outcomes.held_back(result) if is_superseded else outcomes.with_progress(result, child)


async def protect(
    writer: Writer, resource: Resource, item: Item, state: ChildState, live: Object | None
) -> Object | None:
    """Writes the marks that keep a child, if it lacks them. They wait for no pause and no blocked change."""
    owner = writer.render.owner
    keep = live is not None and (item.keep or keeping.others_wish(live) is not None)
    body = (
        live
        and (keep or item.shared)
        and keeping.release_ownership(live, owner, keep=keep, shared=item.shared)
    )
    if not (live and body):
        return live
    state.protected = state.protected or Fight()
    if state.protected.holds_back([""], time.monotonic()):
        return live
    manager = names.FIELD_MANAGER if is_ours(owner, live) else keeping.SHARER
    answer = await _unless_refused(writer, resource, body, live, manager)
    if answer is not live:
        state.protected.repaired([""], time.monotonic())
    return answer


async def _unless_refused(
    writer: Writer, resource: Resource, body: Object, live: Object, manager: str = names.FIELD_MANAGER
) -> Object:
    """A write on the side. The decision about the child meets the same refusal, and reports it."""
    try:
        answer = await writer.update(resource, Update(body, ()), live, manager)
    except ApiError as error:
        if not is_refusal(error, live["metadata"]["name"]):
            raise
        return live
    return live if isinstance(answer, Blocked) else answer


class _Applying:
    def __init__(
        self, writer: Writer, resource: Resource, step: Apply, child: Child, state: ChildState
    ) -> None:
        self.writer, self.resource, self.step, self.child, self.state = writer, resource, step, child, state
        self.entry, self.name, self.watches = step.entry, writer.render.name, writer.store.watches
        self.server = ""
        self.live: Object | None = None
        self.is_fresh = False  # read from the server in this step, not from the cache

    async def run(self) -> Result:
        self.server = await self.writer.store.servers.version(self.resource)
        await self._read()
        for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
            try:
                # Marks on the object as it is would feed a rewriter its own output, so an update goes first.
                if not (is_rewritten := self.step.enforcing and self.entry.memory.admitted):
                    await self._protect()
                result = await self._with_restart(await self._settle())
                if is_rewritten and not result.wrote:
                    await self._protect()
                break
            except ApiError as error:
                if error.status not in (404, 409) or not attempts_left:
                    raise
                await self._read_newer()  # it is not as it was read: decide again, so no restart is lost
        # What is missing and ours to create will come with our label. Anything else may not have it.
        if self.live is not None or not self.step.enforcing:
            self.watches.saw(self.name, self.resource, self.child.key, self.live)
        return result

    async def _protect(self) -> None:
        self.live = await protect(self.writer, self.resource, self.step.item, self.state, self.live)

    async def _with_restart(self, result: Result) -> Result:
        """A restart waits for no blocked change. And what is not in sync must still know a new stamp from an old."""
        child, entry = self.child, result.entry
        is_blocked = entry.state is State.BLOCKED
        if not (self.live and is_ours(child.owner, self.live) and (is_blocked or entry.drift)):
            return result
        if (
            is_blocked
            and self.step.enforcing
            and (body := restarts.despite_block(child, self.live, entry.memory))
        ):
            self.live = await _unless_refused(self.writer, self.resource, body, self.live)
        memory = restarts.noted(child, self.live, entry.memory, is_blocked=is_blocked)
        return replace(result, entry=replace(entry, memory=memory))

    async def _settle(self) -> Result:
        step, answers = self.step, dict[Trial, Object | Refusal]()
        while True:
            child, live = prepared(self.writer.render, step, self.child, self.live, _random_text)
            match decide(child, live, situation := await self._situation(answers)):
                case Nothing(drift=()) if self.live is None:
                    return Result(outcomes.finished(self.entry))
                case Nothing(drift=(), admitted=admitted, kept=kept) if self.live:
                    self.state.cached_result = self.state.retry = None
                    found = Comparison(self.live, list(admitted), kept)
                    entry = outcomes.in_sync(self.entry, child, found, situation)
                    if not self.is_fresh and entry.memory.kept not in ((), self.entry.memory.kept):
                        await self._read_afresh()  # status names others' fields only to one who may read them
                    if self.live and not is_newer(self.live, than=found.body):
                        return Result(entry)
                case Wait(message):
                    return Result(self.entry.now(State.PROGRESSING, message), held=bool(step.behind))
                case Blocked() as why:
                    refusal = answers.get(Trial.REPLACEMENT) if live is None else None
                    return self._blocked(why, refusal if isinstance(refusal, Refusal) else None)
                case _ if not answers and (cached := self._cached_result()):
                    return cached
                case Nothing() if not (answers or self.is_fresh):
                    await self._read_afresh()  # no write will show that the identity still has its rights
                case Nothing(drift=drift):
                    return self._conclude(
                        Result(outcomes.left_alone(self.entry, self.live, drift, step.defers_to))
                    )
                case Create() if not step.enforcing:
                    return Result(outcomes.left_alone(self.entry, None, (), step.defers_to))
                case DryRun(trial, body):
                    answers[trial] = self._heeded(await self.writer.dry_run(self.resource, trial, body))
                case Create() | Update() | Delete() as write:
                    outcome = (
                        self._contested(write)
                        or self._noting_replicas(child, write)
                        or await self._write(child, write, situation)
                    )
                    if isinstance(outcome, Result):
                        return outcome
                    if isinstance(write, Delete) or write.trial is None:
                        return self._blocked(blocked_by(outcome, child.form), outcome)
                    answers[write.trial] = outcome

    # Reading

    async def _read(self) -> None:
        child = self.child
        self.live = self.watches.cached(self.name, self.resource, child.key)
        if self.live is None:
            if self.step.is_new and self.step.enforcing and not (child.owner.adopt or child.policy.shared):
                return  # a create is its own test of absence
        elif self._may_use_cache():
            return
        await self._read_afresh()

    async def _read_newer(self) -> None:
        """The watch has often brought the write that ours ran into."""
        cached = self.watches.cached(self.name, self.resource, self.child.key)
        if cached and self.live and is_newer(cached, than=self.live) and self._may_use_cache():
            self.live, self.is_fresh = cached, False
        else:
            await self._read_afresh()

    def _may_use_cache(self) -> bool:
        """It was filled with the controller's rights. Comparing it with a guess would tell what it holds."""
        return self.state.read_as == (self.writer.identity.username, self.child.digest)

    async def _read_afresh(self) -> None:
        self.live, self.is_fresh = await self.writer.client.get(self.resource, *self.child.key[2:]), True
        self.state.read_as = self.writer.identity.username, self.child.digest

    async def _situation(self, answers: dict[Trial, Object | Refusal]) -> Situation:
        last_seen, self.state.expired = self.state.expired, None
        if last_seen and self.live is None and self.entry.memory.knows(last_seen):
            self.entry = outcomes.expired(self.entry, last_seen)
        situation = self.step.situation(self.entry, answers)
        return replace(situation, abandoned=await self.writer.is_abandoned(self.live), server=self.server)

    # Writing

    def _noting_replicas(self, child: Child, write: Write) -> Result | None:
        """Status must hold the count before a recreate deletes the only other record of it."""
        if isinstance(write, Delete) and self.live:
            self.entry = replace(
                self.entry, replicas=moves.others_replicas(child, self.live, self.step.claimed)
            )
            stored = self.writer.render.status.entries.get(child.key)
            if self.entry.replicas is not None and (stored is None or stored.replicas is None):
                return Result(
                    self.entry.now(State.PROGRESSING, "about to be recreated"), retry_in=AFTER_FAILURE.first
                )
        return None

    async def _write(self, child: Child, write: Write, situation: Situation) -> Result | Refusal:
        try:
            result = await self._send(child, write, situation)
        except ApiError as error:
            if not is_refusal(error, child.key.name):
                raise
            return self._heeded(as_refusal(error))
        if isinstance(result, Blocked):
            return self._blocked(result)
        self.state.cached_result = self.state.retry = None
        self.state.read_as = self.writer.identity.username, child.digest
        if outcomes.is_repair(self.entry, child):
            metrics.REPAIRS.inc()
            self.state.fight = self.state.fight or Fight()
            self.state.fight.repaired(_fought_over(write), time.monotonic())
        return result

    async def _send(self, child: Child, write: Write, situation: Situation) -> Result | Blocked:
        writer, before, now, claimed = self.writer, self.live, datetime.now(UTC), self.step.claimed
        if isinstance(write, Create):
            self.live = await writer.create(
                self.resource, moves.with_replicas(write.body, self.entry.replicas, claimed)
            )
            found = read_answer(child, self.live, claimed)
            return outcomes.created(self.entry, child, found, situation, now)
        assert before is not None
        if isinstance(write, Delete):
            evidence = Evidence(update=child.policy.update, orphans=moves.leaves_pods(child, before))
            if isinstance(answer := await writer.delete(self.resource, write, before, evidence), Blocked):
                return answer
            return outcomes.deleted(self.entry, write, before, now, left_pods=evidence.orphans)
        if isinstance(answer := await writer.update(self.resource, write, before), Blocked):
            return answer
        self.live, found = answer, read_answer(child, answer, claimed, write.kept)
        return outcomes.updated(self.entry, child, write, before, found, situation, now)

    def _heeded(self, answer: _Answer) -> _Answer:
        if isinstance(answer, Refusal) and answer.lacks_permission:
            self.state.read_as = None
        return answer

    # Not asking the same thing twice

    def _blocked(self, why: Blocked, refusal: Refusal | None = None) -> Result:
        result = Result(outcomes.blocked(self.entry, self.live, why))
        if why.reason is Reason.IMMUTABLE or (why.reason is Reason.NOT_OURS and not self.child.owner.adopt):
            return self._conclude(result)
        # No watch tells when a permission is granted, a quota is raised or another Render lets go.
        is_invalid = why.reason is Reason.INVALID
        retry_in = self.state.back_off(time.monotonic(), AFTER_REFUSAL if is_invalid else AFTER_FAILURE)
        result = replace(result, retry_in=retry_in, refusal=refusal if is_invalid else None)
        self.state.cached_result = None if why.reason is Reason.NOT_OURS else (self._question(), result)
        return result

    def _conclude(self, result: Result) -> Result:
        """This holds until the object or the Render changes."""
        self.state.cached_result, self.state.retry = (self._question(), result), None
        return result

    def _cached_result(self) -> Result | None:
        cached, retry, now = self.state.cached_result, self.state.retry, time.monotonic()
        if cached is None or cached[0] != self._question() or (retry and now >= retry.due):
            return None
        return replace(cached[1], retry_in=retry.due - now if retry else None)

    def _question(self) -> str:
        live, step = self.live or {"metadata": {}}, self.step
        metadata = {**live["metadata"], "resourceVersion": None, "managedFields": None}
        return digest(
            [
                {**live, "metadata": metadata, "status": None},
                step.defers_to,
                step.enforcing,
                step.claimed,
                self.server,
            ]
        )

    def _contested(self, write: Write) -> Result | None:
        fight = self.state.fight
        if fight is None or not (pause := fight.holds_back(_fought_over(write), time.monotonic())):
            return None
        drift = [] if isinstance(write, Create) else [it for it in write.drift if str(it) in fight.contested]
        entry = outcomes.contested(self.entry, self.live, drift)
        if self.entry.state is State.CONTESTED:
            return Result(entry, retry_in=pause)
        metrics.FIGHTS.inc()
        return Result(entry, [Event(Reason.CONTESTED, entry.message, warning=True)], retry_in=pause)


def _random_text() -> str:
    """192 bits, in characters that need no quoting anywhere."""
    return secrets.token_hex(24)


def _fought_over(write: Write) -> list[str]:
    """An object that keeps being deleted is fought over as a whole, which the empty path stands for."""
    return [""] if isinstance(write, Create) else [str(change) for change in write.drift]
