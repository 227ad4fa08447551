"""Keeping one child: read it, ask the library what to do, and do that."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from trimtab.child.decisions import Situation, blocked_by, decide, decide_sparing
from trimtab.child.drift import admitted_in
from trimtab.child.marks import holder_of, refers_to
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Blocked, Create, Delete, DryRun, Nothing, Trial, Update, Wait
from trimtab.fields.changes import Change
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object
from trimtab.kube import RENDERS, ApiError, Resource, is_newer
from trimtab.names import Reason, State
from trimtab.render.claims import enforcer
from trimtab.render.model import lists
from trimtab_controller import metrics, outcomes
from trimtab_controller.inventory import Entry
from trimtab_controller.outcomes import Write, Written
from trimtab_controller.pacing import AFTER_FAILURE, AFTER_REFUSAL, CONFLICT_ATTEMPTS, Fight
from trimtab_controller.visit import Visit, refusal_in


class Keeper:
    def __init__(self, visit: Visit, resource: Resource, child: Child, entry: Entry) -> None:
        self.visit, self.resource, self.child, self.entry = visit, resource, child, entry
        self.notes = visit.notes.of(child.key)
        self.claimed = visit.cluster.claims.on(child.key)
        self.defers_to = None
        if child.policy.shared and visit.enforcing:
            oldest = enforcer(visit.cluster.sharers.of(child.key), visit.name)
            self.defers_to = None if oldest == visit.name else oldest
        self.enforcing = visit.enforcing and not self.defers_to
        self.live: Object | None = None
        self.is_fresh = False  # read from the server in this pass, not from the cache

    async def keep(self) -> Entry:
        await self._read()
        for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
            try:
                await self._spare()
                entry = await self._settle()
                break
            except ApiError as error:
                if error.status not in (404, 409) or not attempts_left:
                    raise
                await self._read_newer()  # it is not as it was read: decide again, so no restart is lost
        # What is missing and ours to create will come with our label. Anything else may not have it.
        if self.live is not None or not self.enforcing:
            self.visit.saw(self.resource, self.child.key, self.live)
        return entry

    async def _settle(self) -> Entry:
        answers: dict[Trial, Object | Refusal] = {}
        while True:
            match decide(self.child, self.live, await self._situation(answers)):
                case Nothing(drift=(), admitted=admitted):
                    self.notes.verdict = self.notes.retry = None
                    return outcomes.in_sync(self.entry, self.child, self.live, admitted)
                case Wait(message):
                    return self.entry.now(State.PROGRESSING, message)
                case Blocked() as why:
                    return self._blocked(why)
                case _ if not answers and (verdict := self._standing_verdict()):
                    return verdict
                case Nothing() if not (answers or self.is_fresh):
                    await self._read_afresh()  # no write will show that the identity still has its rights
                case Nothing(drift=drift):
                    return self._conclude(outcomes.left_alone(self.entry, self.live, drift, self.defers_to))
                case Create() if not self.enforcing:
                    return outcomes.left_alone(self.entry, None, (), self.defers_to)
                case DryRun(trial, body):
                    answers[trial] = await self._dry_run(trial, body)
                case Create() | Update() | Delete() as step:
                    outcome = self._contested(step) or await self._write(step)
                    if isinstance(outcome, Entry):
                        return outcome
                    if not isinstance(step, Update) or step.trial is None:
                        return self._blocked(blocked_by(outcome, self.child.form))
                    answers[step.trial] = outcome

    # Reading

    async def _read(self) -> None:
        visit, child = self.visit, self.child
        self.live = visit.cached(self.resource, child.key)
        if self.live is None:
            is_new = child.key not in visit.inventory and not (child.owner.adopt or child.policy.shared)
            if is_new and self.enforcing:
                return  # a create is its own test of absence
        elif self._may_use_cache():
            return
        await self._read_afresh()

    async def _read_newer(self) -> None:
        """The watch has often brought the write that ours ran into."""
        cached = self.visit.cached(self.resource, self.child.key)
        if cached and self.live and is_newer(cached, than=self.live) and self._may_use_cache():
            self.live, self.is_fresh = cached, False
        else:
            await self._read_afresh()

    def _may_use_cache(self) -> bool:
        """It was filled with the controller's rights. Comparing it with a guess would tell what it holds."""
        return self.notes.read_as == (self.visit.identity.username, self.child.digest)

    async def _read_afresh(self) -> None:
        key = self.child.key
        self.live, self.is_fresh = await self.visit.client.get(self.resource, key.namespace, key.name), True
        self.notes.read_as = self.visit.identity.username, self.child.digest

    async def _situation(self, answers: dict[Trial, Object | Refusal]) -> Situation:
        last_seen, self.notes.expired = self.notes.expired, None
        if last_seen and self.live is None and self.entry.memory.knows(last_seen):
            self.entry = outcomes.expired(self.entry, last_seen)
        return Situation(
            enforcing=self.enforcing,
            memory=self.entry.memory,
            claimed=self.claimed,
            behind=self.visit.behind,
            abandoned=self.child.owner.adopt
            and self.live is not None
            and await self._is_abandoned(self.live),
            answers=answers,
        )

    async def _is_abandoned(self, live: Object) -> bool:
        holder = holder_of(live)
        if holder is None or holder == self.visit.name or self.defers_to:
            return False
        namespace, _, name = holder.partition("/")
        other = await self.visit.cluster.client.get(RENDERS, namespace, name) if namespace and name else None
        return other is None or not lists(other, live)

    # Writing

    async def _spare(self) -> None:
        """Once for each form, so that it is no way round the limit on fights."""
        if not self.visit.enforcing or self.live is None or self.notes.spared == self.child.digest:
            return
        if step := decide_sparing(self.child, self.live):
            metrics.WRITES.labels("update").inc()
            try:
                self.live = await self.visit.client.update(self.resource, step.body)
            except ApiError as error:
                self._refusal(error)  # the decision that follows meets the same refusal, and reports it
                return
            self.notes.spared = self.child.digest

    async def _dry_run(self, trial: Trial, body: Object) -> Object | Refusal:
        metrics.WRITES.labels("dry_run").inc()
        send = self.visit.client.create if trial.creates else self.visit.client.update
        try:
            return await send(self.resource, body, dry_run=True)
        except ApiError as error:
            if error.reason == "AlreadyExists":
                return Refusal(error.status, error.reason, error.message)
            return self._refusal(error)

    async def _write(self, step: Write) -> Entry | Refusal:
        metrics.WRITES.labels(type(step).__name__.lower()).inc()
        try:
            entry, event = await self._send(step)
        except ApiError as error:
            return self._refusal(error)
        self.notes.verdict = self.notes.retry = None
        self.notes.read_as = self.visit.identity.username, self.child.digest
        if event:
            self.visit.event(event[0], self.child.key, event[1])
        if outcomes.is_repair(self.entry, self.child):
            metrics.REPAIRS.inc()
            self.notes.fight = self.notes.fight or Fight()
            self.notes.fight.repaired(_fought_over(step), time.monotonic())
        return entry

    async def _send(self, step: Write) -> Written:
        client, child, before, now = self.visit.client, self.child, self.live, datetime.now(UTC)
        if isinstance(step, Create):
            self.live = await client.create(self.resource, step.body)
            return outcomes.created(self.entry, child, self.live, self._admitted(self.live), now)
        assert before is not None
        if isinstance(step, Delete):
            await self.visit.confirm()
            await client.delete(self.resource, before)
            return outcomes.deleted(self.entry, step, before, now)
        if refers_to(step.body, child.owner) and not refers_to(before, child.owner):
            await self.visit.confirm()  # or it was an orphaning delete that took the reference off
        self.live = await client.update(self.resource, step.body)
        return outcomes.updated(self.entry, child, step, before, self.live, self._admitted(self.live), now)

    def _admitted(self, answer: Object) -> Sequence[Change]:
        return admitted_in(answer, self.child, self.claimed)

    def _refusal(self, error: ApiError) -> Refusal:
        refusal = refusal_in(error, self.child.key.name)
        if refusal is None:
            raise error
        if refusal.lacks_permission:
            self.notes.read_as = None
        return refusal

    # Not asking the same thing twice

    def _blocked(self, why: Blocked) -> Entry:
        entry = outcomes.blocked(self.entry, self.live, why)
        if why.reason is Reason.IMMUTABLE or (why.reason is Reason.NOT_OURS and not self.child.owner.adopt):
            return self._conclude(entry)
        # No watch tells when a permission is granted, a quota is raised or another Render lets go.
        self.visit.retry(self.child.key, AFTER_REFUSAL if why.reason is Reason.INVALID else AFTER_FAILURE)
        self.notes.verdict = None if why.reason is Reason.NOT_OURS else (self._question(), entry)
        return entry

    def _conclude(self, entry: Entry) -> Entry:
        """This stands until the object or the Render changes."""
        self.notes.verdict, self.notes.retry = (self._question(), entry), None
        return entry

    def _standing_verdict(self) -> Entry | None:
        verdict, retry, now = self.notes.verdict, self.notes.retry, time.monotonic()
        if verdict is None or verdict[0] != self._question() or (retry and now >= retry.due):
            return None
        if retry:
            self.visit.come_back_in(retry.due - now)
        return verdict[1]

    def _question(self) -> str:
        live = self.live or {"metadata": {}}
        metadata = {**live["metadata"], "resourceVersion": None, "managedFields": None}
        return digest(
            [{**live, "metadata": metadata, "status": None}, self.defers_to, self.enforcing, self.claimed]
        )

    def _contested(self, step: Write) -> Entry | None:
        fight = self.notes.fight
        if fight is None or not (pause := fight.holds_back(_fought_over(step), time.monotonic())):
            return None
        self.visit.come_back_in(pause)
        drift = (
            [] if isinstance(step, Create) else [each for each in step.drift if str(each) in fight.contested]
        )
        entry = outcomes.contested(self.entry, self.live, drift)
        if self.entry.state is not State.CONTESTED:
            metrics.FIGHTS.inc()
            self.visit.event(Reason.CONTESTED, self.child.key, entry.message, warning=True)
        return entry


def _fought_over(step: Write) -> list[str]:
    """An object that keeps being deleted is fought over as a whole, which the empty path stands for."""
    return [""] if isinstance(step, Create) else [str(change) for change in step.drift]
