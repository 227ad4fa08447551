"""Bringing one live object in line with one form: read it, ask `decide` what to do, and do that."""

import secrets
from contextlib import suppress
from dataclasses import replace

from trimtab import names
from trimtab.child import marks, restarts
from trimtab.child.decide import decide, only_collides
from trimtab.child.decisions import (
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
from trimtab.child.drift import Comparison, new_body, read_answer, remember
from trimtab.child.generated import with_generated
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.errors import InvalidInput
from trimtab.fields.digests import digest
from trimtab.fields.encoding import dumps
from trimtab.fields.objects import Object, is_terminating
from trimtab.kinds import claim_templates
from trimtab.kube import ApiError, Resource, is_newer
from trimtab.names import Reason, State
from trimtab.render.status import Entry
from trimtab_controller import gate, outcomes, recreating
from trimtab_controller.cluster import as_refusal, is_refusal
from trimtab_controller.outcomes import Write
from trimtab_controller.pacing import AFTER_FAILURE, AFTER_REFUSAL, CONFLICT_ATTEMPTS, Fight
from trimtab_controller.plan import Apply
from trimtab_controller.state import Account, ChildState, Event, Result, Verdict
from trimtab_controller.turn import Turn


class Sync:
    """Brings one live object in line with one form."""

    def __init__(self, turn: Turn, resource: Resource, step: Apply, child: Child, state: ChildState) -> None:
        self.turn, self.resource, self.step, self.child, self.state = turn, resource, step, child, state
        self.entry, self.server = step.entry, ""
        self.live: Object | None = None
        self.is_fresh = False  # read from the server in this step, not from the cache
        self.is_in_sync = False

    async def run(self) -> Result:
        self.server = await self.turn.cluster.server_version(self.resource)
        await self._read()
        for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
            try:
                # Another webhook rewrites this object. Annotating the live copy would send its output through it
                # again, so do the normal update first.
                is_rewritten = self.step.enforcing and self.entry.last_sync.admitted
                if not is_rewritten:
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
            self.turn.cluster.saw(self.resource, self.child.key, self.live)
        return result

    async def watch_hook(self) -> Result:
        """A hook that has been created for this release is only asked how it is doing."""
        await self._read()
        self._note_expiry()
        has_ended = self.entry.last_sync.finished or self.entry.state in (State.READY, State.FAILED)
        if self.live is None and not has_ended:
            return await self.run()
        self.is_in_sync = True
        if self.live is None:
            return Result(outcomes.finished(self.entry) if self.entry.last_sync.finished else self.entry)
        self.turn.cluster.saw(self.resource, self.child.key, self.live)
        return await self._synced(self.child, Comparison(self.live, []))

    async def _protect(self) -> None:
        self.live = await protect(self.turn, self.resource, self.entry, self.live)

    async def _settle(self) -> Result:
        step, answers = self.step, dict[Trial, Object | Refusal]()
        while True:
            child, live = self._prepared()
            match decision := decide(child, live, await self._situation(answers)):
                case Nothing(drift=()) if self.live is None:
                    self.is_in_sync = True
                    return Result(outcomes.finished(self.entry))
                case Nothing(drift=(), admitted=admitted, kept=kept) if self.live:
                    self.state.verdict = self.state.retry = None
                    found = Comparison(self.live, list(admitted), kept)
                    result = await self._synced(child, found)
                    if not self.is_fresh and result.entry.last_sync.kept not in (
                        (),
                        self.entry.last_sync.kept,
                    ):
                        await self._read_afresh()  # status names others' fields only to one who may read them
                    if self.live and not is_newer(self.live, than=found.body):
                        self.is_in_sync = True
                        return self._told(result, decision, child)
                case Wait(message):
                    if blocked := await self._refusal_of_successor(child):
                        return self._conclude(blocked, child, answers)
                    entry, held = self.entry.now(State.PROGRESSING, message), bool(step.unwritten_config)
                    result = Result(entry, held=held, awaits_config=held)
                    return self._told(result, decision, child)
                case Blocked():
                    return self._conclude(decision, child, answers)
                case _ if not answers and (verdict := self._standing_verdict()):
                    return self._result_of(verdict, child)
                case Nothing() if not (answers or self.is_fresh):
                    await self._read_afresh()  # no write will show that the identity still has its rights
                case Nothing():
                    return self._conclude(decision, child, answers)
                case Create() if not step.enforcing:
                    return Result(outcomes.left_alone(self.entry, None, (), step.defers_to))
                case DryRun():
                    answers[decision.trial] = await self._dry_run(decision.trial, decision.body)
                case Create() | Update() | Delete():
                    outcome = self._put_off(child, decision) or await self._write(child, decision)
                    if isinstance(outcome, Result):
                        return outcome
                    if isinstance(outcome, Blocked):
                        return self._conclude(outcome, child, answers)
                    trial = None if isinstance(decision, Delete) else decision.trial
                    is_final = trial is None or await self._only_a_real_write_is_refused(decision, outcome)
                    answers[trial or Trial.REPLACEMENT] = outcome
                    if is_final:
                        return self._conclude(blocked_by(outcome, child.form), child, answers)

    def _prepared(self) -> tuple[Child, Object | None]:
        """The child and the live object, with all that the Render as a whole adds to them."""
        child = with_generated(self.child, self.live, lambda: secrets.token_hex(24))
        child = gate.with_protection(child, self.live, self.entry, is_target=self.step.target is not None)
        return child, recreating.without_parent(self.turn.render, child, self.live)

    async def _situation(self, answers: dict[Trial, Object | Refusal]) -> Situation:
        self._note_expiry()
        last_sync = self.entry.last_sync
        if last_sync.applied and not last_sync.has_applied(self.child):
            last_sync = replace(last_sync, form=self._previous_form())
        return Situation(
            enforcing=self.step.enforcing,
            last_sync=last_sync,
            claimed=self.step.claimed,
            unwritten_config=self.step.unwritten_config,
            abandoned=await self.turn.is_abandoned(self.live),
            server=self.server,
            answers=answers,
        )

    def _previous_form(self) -> Object | None:
        """The form that the object was last in sync with. Restart stamps aside, that is its form in force."""
        if self.step.in_force is None or self.entry.state is State.DEFERRED:
            return None
        with suppress(InvalidInput):
            return self.turn.child_of(self.step.in_force).form
        return None

    def _note_expiry(self) -> None:
        """A Job can finish and remove itself between two passes."""
        shared = self.turn.state.children[self.entry.key]
        last_seen, shared.expired = shared.expired, None
        if last_seen and self.live is None and self.entry.last_sync.knows(last_seen):
            self.entry = outcomes.expired(self.entry, last_seen)

    async def _synced(self, child: Child, found: Comparison, entry: Entry | None = None) -> Result:
        last_sync = remember(child, found, self.step.claimed, self.server)
        entry = outcomes.in_sync(entry or self.entry, child, found, last_sync)
        if self.step.is_awaited and child.is_custom and entry.state is State.READY:
            definition = await self.turn.cluster.definition(self.resource)
            if seconds := outcomes.time_to_report(child, found.body, definition, self.turn.now):
                return Result(entry.now(State.PROGRESSING, "waiting for its first status"), retry_in=seconds)
        return Result(entry)

    def _told(self, result: Result, decision: Nothing | Wait | Blocked, child: Child) -> Result:
        return replace(result, accounts=[Account(decision, self.live, None, child)])

    async def _with_restart(self, result: Result) -> Result:
        """A restart waits for no blocked change. And what is not in sync must still know a new stamp from an old."""
        child, entry, before = self.child, result.entry, self.live
        is_blocked = entry.state is State.BLOCKED
        if not (before and marks.is_ours(child.owner, before) and (is_blocked or entry.drift)):
            return result
        live = before
        if (
            is_blocked
            and self.step.enforcing
            and (body := restarts.despite_block(child, before, entry.last_sync))
        ):
            self.live = live = await _unless_refused(self.turn, self.resource, body, before)
            result = replace(
                result, accounts=[*result.accounts, Account(Update(body, ()), before, live, child)]
            )
        last_sync = restarts.noted(child, live, entry.last_sync, is_blocked=is_blocked)
        return replace(result, entry=replace(entry, last_sync=last_sync))

    # Reading

    async def _read(self) -> None:
        child = self.child
        self.live = self.turn.cluster.cached(self.resource, child.key)
        if self.live is None:
            is_unshared = not (child.owner.adopt or child.policy.shared)
            if self.step.is_new and self.step.enforcing and is_unshared and self.turn.state.rehearsed is None:
                return  # a create is its own test of absence
        elif self._may_use_cache():
            return
        await self._read_afresh()

    async def _read_newer(self) -> None:
        """The watch has often brought the write that ours ran into."""
        cached = self.turn.cluster.cached(self.resource, self.child.key)
        if cached and self.live and is_newer(cached, than=self.live) and self._may_use_cache():
            self.live, self.is_fresh = cached, False
        else:
            await self._read_afresh()

    def _may_use_cache(self) -> bool:
        """The cache was filled with the controller's rights. Comparing it with a guess would tell what it holds."""
        return self.state.read_as == (self.turn.identity.username, self.child.digest)

    async def _read_afresh(self) -> None:
        self.live, self.is_fresh = await self.turn.as_render.get(self.resource, self.child.key), True
        dumps(self.live)  # refuses one that is too deep
        self.state.read_as = self.turn.identity.username, self.child.digest

    # Writing

    def _put_off(self, child: Child, write: Write) -> Result | Blocked | None:
        """Why a write is not sent now."""
        if contested := self._contested(write):
            return contested
        if not (isinstance(write, Delete) and self.live):
            return None
        refused, release = self.entry.refused_replacement, self.turn.state.release
        if refused and release and refused["release"] == release.number and self.step.target:
            remedy = "The last form was created again. To try once more, delete the object."
            return Blocked(Reason.IMMUTABLE, f"{refused['message']} {remedy}", write.drift)
        # Status must hold the count before a recreate deletes the only other record of it.
        self.entry = replace(
            self.entry, replicas=recreating.others_replicas(child, self.live, self.step.claimed)
        )
        saved = self.turn.render.status.entries.get(child.key)
        if self.entry.replicas is not None and (saved is None or saved.replicas is None):
            return Result(self.entry.now(State.PROGRESSING, "about to be recreated"), awaits_status=True)
        return None

    async def _write(self, child: Child, write: Write) -> Result | Blocked | Refusal:
        before = self.live
        try:
            result = await self._send(child, write)
        except ApiError as error:
            if not is_refusal(error, child.key.name):
                raise
            return self._heeded(as_refusal(error))
        if isinstance(result, Blocked):
            return result
        self.is_in_sync = not isinstance(write, Delete)
        self.state.replaced = (
            None if self.is_in_sync or self.step.in_force or child.kind.runs_once else before
        )
        self.state.verdict = self.state.retry = self.state.fallback = None
        self.state.read_as = (self.turn.identity.username, child.digest) if self.is_in_sync else None
        if outcomes.is_repair(self.entry, child):
            self.turn.state.tally["repairs"] += 1
            self.state.fight = self.state.fight or Fight()
            self.state.fight.repaired(_fought_over(write), self.turn.setup.clock())
        return replace(result, wrote=True, accounts=[Account(write, before, self.live, child)])

    async def _send(self, child: Child, write: Write) -> Result | Blocked:
        turn, before, claimed = self.turn, self.live, self.step.claimed
        if isinstance(write, Create):
            body = recreating.with_replicas(write.body, self.entry.replicas, claimed)
            if self.state.orphaning:
                body = recreating.with_stamps_of(self.state.orphaning, body, child)
            self.live = await turn.as_render.create(self.resource, body)
            self.state.orphaning = None
            entry, events = outcomes.created(self.entry, child, turn.now)
            return replace(
                await self._synced(child, read_answer(child, self.live, claimed), entry), events=events
            )
        assert before is not None
        if isinstance(write, Delete):
            evidence = gate.Evidence(
                update=child.policy.update, orphans=recreating.leaves_pods(child, before)
            )
            if isinstance(answer := await turn.delete(self.resource, write, before, evidence), Blocked):
                return answer
            self.state.orphaning = before if evidence.orphans else None
            # The live object tells, since one that is being adopted has no earlier form.
            if claim_templates.has_grown(before, child.form):
                self.entry = replace(self.entry, grows_claims=True)
            return outcomes.deleted(self.entry, child, write, before, turn.now, left_pods=evidence.orphans)
        if isinstance(answer := await turn.update(self.resource, write, before), Blocked):
            return answer
        self.live, found = answer, read_answer(child, answer, claimed, write.kept)
        entry, events = outcomes.updated(self.entry, child, write, before, found, turn.now)
        return replace(await self._synced(child, found, entry), events=events)

    async def _dry_run(self, trial: Trial, body: Object) -> Object | Refusal:
        answer = await self.turn.dry_run(self.resource, trial, body, self.live)
        return self._heeded(answer) if isinstance(answer, Refusal) else answer

    async def _refusal_of_successor(self, child: Child) -> Blocked | None:
        """A child that is being deleted cannot be written yet. Its new form is tried with the rest all the same."""
        if not (self.turn.state.is_trial and self.live and is_terminating(self.live)):
            return None
        answer = await self._dry_run(Trial.REPLACEMENT, body := new_body(child))
        if isinstance(answer, Refusal) and not only_collides(answer, child, self.live):
            return blocked_by(answer, body)
        return None

    async def _only_a_real_write_is_refused(self, write: Write, refusal: Refusal) -> bool:
        """A dry run skips some checks, such as a node port's range. What fails only those is invalid, not immutable."""
        if (
            not (isinstance(write, Update) and refusal.is_about_fields)
            or self.turn.state.rehearsed is not None
        ):
            return False
        return not isinstance(await self._dry_run(Trial.UPDATE, write.body), Refusal)

    def _heeded(self, refusal: Refusal) -> Refusal:
        if refusal.lacks_permission:
            self.state.read_as = None
        return refusal

    def _contested(self, write: Write) -> Result | None:
        fight = self.state.fight
        if fight is None or not (pause := fight.holds_back(_fought_over(write), self.turn.setup.clock())):
            return None
        drift = [] if isinstance(write, Create) else [it for it in write.drift if str(it) in fight.contested]
        entry = outcomes.contested(self.entry, self.live, drift)
        if self.entry.state is State.CONTESTED:
            return Result(entry, retry_in=pause)
        self.turn.state.tally["fights"] += 1
        return Result(entry, [Event(Reason.CONTESTED, entry.message, warning=True)], retry_in=pause)

    # Not asking the same thing twice

    def _conclude(
        self, decision: Nothing | Blocked, child: Child, answers: dict[Trial, Object | Refusal]
    ) -> Result:
        """The child stays as it is. That holds until the object or the Render changes, or a retry is due."""
        reason = decision.reason if isinstance(decision, Blocked) else None
        refusal = answers.get(Trial.UPDATE) or answers.get(Trial.REPLACEMENT)
        refusal = refusal if isinstance(refusal, Refusal) and reason is Reason.INVALID else None
        verdict = Verdict(self._question(decision), decision, refusal)
        self.state.verdict = None if reason is Reason.NOT_OURS else verdict
        if reason in (None, Reason.IMMUTABLE) or (reason is Reason.NOT_OURS and not child.owner.adopt):
            self.state.retry = None
        else:  # no watch tells when a permission is granted, a quota is raised or another Render lets go
            self.state.back_off(
                self.turn.setup.clock(), AFTER_REFUSAL if reason is Reason.INVALID else AFTER_FAILURE
            )
        return self._result_of(verdict, child)

    def _result_of(self, verdict: Verdict, child: Child) -> Result:
        decision, retry = verdict.decision, self.state.retry
        if isinstance(decision, Blocked):
            entry = outcomes.blocked(self.entry, self.live, decision)
        else:
            entry = outcomes.left_alone(self.entry, self.live, decision.drift, self.step.defers_to)
        retry_in = retry.due - self.turn.setup.clock() if retry else None
        return self._told(Result(entry, retry_in=retry_in, refusal=verdict.refusal), decision, child)

    def _standing_verdict(self) -> Verdict | None:
        verdict, retry = self.state.verdict, self.state.retry
        if verdict is None or (retry and self.turn.setup.clock() >= retry.due):
            return None
        return verdict if verdict.question == self._question(verdict.decision) else None

    def _question(self, decision: Nothing | Blocked) -> str:
        """A digest of all that was asked. A refusal's cause may lie in the status, as when a claim is not yet bound."""
        live, step = self.live or {"metadata": {}}, self.step
        metadata = {**live["metadata"], "resourceVersion": None, "managedFields": None}
        status = live.get("status") if isinstance(decision, Blocked) else None
        asked = step.defers_to, step.enforcing, step.claimed, self.server, self.child.digest
        return digest([{**live, "metadata": metadata, "status": status}, *asked])


def _fought_over(write: Write) -> list[str]:
    """An object that keeps being deleted is fought over as a whole, which the empty path stands for."""
    return [""] if isinstance(write, Create) else [str(change) for change in write.drift]


async def protect(turn: Turn, resource: Resource, entry: Entry, live: Object | None) -> Object | None:
    """Writes the marks that keep a child, if it lacks them. They wait for no pause and no blocked change."""
    owner, state, now = turn.render.owner, turn.state.children[entry.key], turn.setup.clock()
    if live is None:
        return None
    keep = entry.keep or entry.confirm or gate.keep_annotation(live) is not None
    body = (
        gate.release_ownership(live, owner, keep=keep, shared=entry.shared) if keep or entry.shared else None
    )
    if body is None:
        return live
    state.protecting = state.protecting or Fight()
    if state.protecting.holds_back([""], now):
        return live
    manager = names.FIELD_MANAGER if marks.is_ours(owner, live) else gate.SHARER
    answer = await _unless_refused(turn, resource, body, live, manager)
    if answer is not live:
        state.protecting.repaired([""], now)
    return answer


async def _unless_refused(
    turn: Turn, resource: Resource, body: Object, live: Object, manager: str = names.FIELD_MANAGER
) -> Object:
    """A write on the side. The decision about the child meets the same refusal, and reports it."""
    try:
        answer = await turn.update(resource, Update(body, ()), live, manager)
    except ApiError as error:
        if not is_refusal(error, live["metadata"]["name"]):
            raise
        return live
    return live if isinstance(answer, Blocked) else answer
