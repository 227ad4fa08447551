"""Carries plans out against a cluster. The controller, the trial of a release, `diff` and `admit` all run this."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import datetime

from trimtab.child.decisions import blocked_by
from trimtab.child.refusals import describe
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key
from trimtab.kube import ApiError, Resource, UnknownKind
from trimtab.names import Reason, State
from trimtab.render.status import Entry, Status
from trimtab_controller import outcomes
from trimtab_controller.apply import apply, may_fall_back, with_form_in_force
from trimtab_controller.cluster import Cluster, Outdated, as_refusal, is_refusal
from trimtab_controller.dry_run import DryRunCluster
from trimtab_controller.pacing import LASTING_FAILURES
from trimtab_controller.plan import Apply, Plan, Protect, Prune, Step, plan, to_try
from trimtab_controller.prune import prune, served_as
from trimtab_controller.recovery import unrecorded_revision
from trimtab_controller.state import RenderState, Result
from trimtab_controller.sync import protect
from trimtab_controller.turn import Setup, Turn

logger = logging.getLogger(__name__)


class Executor:
    """By itself it rehearses: it saves nothing, and takes whatever it writes to become Ready."""

    def __init__(self, turn: Turn, budget: float = math.inf) -> None:
        self.turn, self.state, self.budget = turn, turn.state, budget
        self.on_result: Callable[[Result], None] = lambda result: None

    async def run(self) -> Plan | None:
        """Takes steps until none is left, and gives the last plan. None if the budget of steps ran out first."""
        state, turn = self.state, self.turn
        if state.refused is None and not await self._try_release():
            return None
        while True:
            next_plan = plan(state, turn.setup.claims, turn.now)
            if next_plan.steps:
                if self.budget <= 0:
                    return None
                self.budget -= len(next_plan.steps)
                if next_plan.finalizer:
                    await self.set_finalizer(True)
                await self._take_all(next_plan.steps)
            elif next_plan.to_save:
                for entry in next_plan.to_save:
                    state.results[entry.key] = Result(entry)
                    state.pending.add(entry.key)
                await self.save(next_plan)
            elif state.would_wait:
                state.would_wait = False
            elif not state.retry_refused():
                return next_plan

    async def save(self, last: Plan) -> None:
        """Puts the results so far into the Render's status."""
        entries = {key: result.entry for key, result in self.state.results.items()}
        self.state.render = replace(self.state.render, status=Status(entries=entries))

    async def set_finalizer(self, wanted: bool) -> None:
        pass

    def expected(self, result: Result) -> Result:
        """A step's result, as the next plan is to see it."""
        entry = result.entry
        if result.held or result.failed or result.again or result.awaits_status or entry.pruning:
            return result
        has_failed = entry.state is State.FAILED and not (result.wrote or self.state.is_trial)
        if has_failed or entry.state not in (State.PROGRESSING, State.FAILED):
            return result
        self.state.would_wait = not self.state.is_trial
        # A rollout that is under way will end, and its old pods with it.
        return replace(
            result, entry=replace(entry.now(State.READY), still_uses=entry.still_uses or frozenset())
        )

    async def _try_release(self) -> bool:
        """Rehearses the release by dry run, and notes what would be refused. False if the budget ran out first."""
        state, turn = self.state, self.turn
        keys = to_try(state, turn.now)
        if keys:
            trial = state.trial = state.trial or state.for_trial(keys)
            rehearsal = rehearse(turn.cluster, trial, turn.setup, turn.now, self.budget)
            try:
                last = await rehearsal.run()
            finally:
                state.scopes |= trial.scopes
            if last is None:
                return False
            self.budget = rehearsal.budget
        state.refused, state.trial = _refused_in(state.trial, keys), None
        return True

    async def _take_all(self, steps: Sequence[Step]) -> None:
        queue, spare = iter(steps), self.turn.setup.spare_workers

        async def work() -> None:
            for step in queue:
                key = step.entry.key
                self.state.pending.add(key)  # until it has a result
                result = self.expected(await self.take(step))
                self.on_result(result)
                self.state.record(key, result, self.turn.setup.clock())
                if result.gone:
                    self.turn.cluster.forget(key)

        if spare is None or len(steps) == 1:
            return await work()

        async def help_out() -> None:
            if not spare.locked():
                async with spare:
                    await work()

        helpers: list[Awaitable[None]] = [help_out() for _ in steps[1:]]
        for error in filter(None, await asyncio.gather(work(), *helpers, return_exceptions=True)):
            raise error  # only now, so that no step outlives its turn
        return None

    async def take(self, step: Step) -> Result:
        """Whatever goes wrong becomes that child's result, so that it holds up no other."""
        turn, entry = self.turn, step.entry
        turn.cluster.check()
        try:
            return await self._take(step)
        except InvalidInput as error:
            return await self._unsent(step, Result(entry.now(State.BLOCKED, str(error), Reason.INVALID)))
        except UnknownKind as error:
            return await self._unsent(step, self._failed(step, error))
        except ApiError as error:
            result = self._failed(step, error)
        except Exception as error:
            if isinstance(error, Outdated) or not turn.setup.outlives_bugs:
                raise
            self.state.tally["errors"] += 1
            logger.exception("failed on %s", entry.key, extra={"render": turn.render.name})
            blocked = entry.now(
                State.BLOCKED, "Trimtab failed on it: see the controller's log.", Reason.INVALID
            )
            result = Result(blocked, retry_in=turn.back_off(entry.key))
        return _unfinished(step, result)

    async def _unsent(self, step: Step, result: Result) -> Result:
        """The child's form could not even be sent. If that is its new form, the one in force is kept true."""
        if not (isinstance(step, Apply) and may_fall_back(self.turn, step, result.entry)):
            return _unfinished(step, result)
        child = self.state.children[step.entry.key]
        retry = child.retry
        kept = await self.take(step._replace(target=None, unwritten_config=()))
        child.retry = retry  # all may be well with the form in force, which must not end the back-off
        return with_form_in_force(result, kept)

    async def _take(self, step: Step) -> Result:
        turn, entry, key = self.turn, step.entry, step.entry.key
        item = step.target or step.in_force if isinstance(step, Apply) else None
        if isinstance(step, Apply) and item and item.is_never_run and not entry.last_sync.uid:
            return Result(outcomes.never_run(entry))  # its kind need not even be served
        if isinstance(step, Prune):
            resource = await served_as(turn, entry)
        else:
            resource = await turn.cluster.resource(item.api_version if item else entry.api_version, key.kind)
        turn.cluster.check()
        if resource is None:
            return Result(entry, gone=True)
        if resource.namespaced != bool(key.namespace):
            self.state.scopes[key[:2]] = resource.namespaced  # it comes back under its right key
            if isinstance(step, Prune):
                return Result(entry, gone=True)
            raise Outdated
        if objection := turn.identity.objection(key):
            return _unfinished(step, Result(entry.now(State.BLOCKED, objection, Reason.FORBIDDEN)))
        child = self.state.children[key]
        if not child.is_known and (revision := await unrecorded_revision(turn, resource, step)):
            child.is_known = True
            return Result(replace(entry, revision=revision), again=True)
        child.is_known = False  # a write may be carried out though its answer is lost
        result = await self._carry_out(resource, step)
        child.is_known = True
        return result

    async def _carry_out(self, resource: Resource, step: Step) -> Result:
        turn, entry = self.turn, step.entry
        match step:
            case Apply():
                return await apply(turn, resource, step)
            case Prune():
                return await prune(turn, resource, step)
            case Protect():
                await protect(turn, resource, entry, turn.cluster.cached(resource, entry.key))
                return Result(entry, gone=entry.key not in self.state.results)

    def _failed(self, step: Step, error: ApiError | UnknownKind) -> Result:
        """The child could not be read or written. What is known of it holds, and it is tried again."""
        turn, entry, child = self.turn, step.entry, self.state.children[step.entry.key]
        asked = error.retry_after if isinstance(error, ApiError) else None
        retry_in = turn.back_off(entry.key, at_least=asked or 0)
        item = step.target or step.in_force if isinstance(step, Apply) else self.state.in_force(entry.key)
        sent = item.form if item else None
        if isinstance(error, UnknownKind):
            # A definition in the same Render takes a moment to be served. That is no reason to call for a person.
            is_coming = turn.render.resources.defines and self.state.rehearsed is None
            if is_coming and child.retry and child.retry.attempts <= LASTING_FAILURES:
                return Result(
                    entry.now(State.PROGRESSING, "waiting for its kind to be served"), retry_in=retry_in
                )
            is_dropped = isinstance(step, Prune)
            remedy = (
                "Serve it again, or delete its CRD."
                if is_dropped
                else "Install its CRD, or correct the manifest."
            )
            return Result(
                entry.now(State.BLOCKED, f"{error}. {remedy}", Reason.UNKNOWN_KIND), retry_in=retry_in
            )
        if is_refusal(error, entry.key.name):
            child.read_as = None
            blocked = blocked_by(as_refusal(error), sent)
            return Result(entry.now(State.BLOCKED, blocked.message, blocked.reason), retry_in=retry_in)
        self.state.tally["errors"] += 1
        logger.warning("%s; trying again", error, extra={"render": turn.render.name})
        detail = f" ({describe(error.message, error.causes, sent)})" if error.status == 500 else ""
        return Result(
            entry.now(State.PROGRESSING, f"{error}{detail}; trying again"), retry_in=retry_in, failed=True
        )


def rehearse(
    cluster: Cluster, state: RenderState, setup: Setup, now: datetime, budget: float = math.inf
) -> Executor:
    """An executor that sends each write to `cluster` as a dry run."""
    state.rehearsed = {} if state.rehearsed is None else state.rehearsed
    return Executor(Turn(DryRunCluster(cluster, state.rehearsed), state, setup, now), budget)


def _refused_in(trial: RenderState | None, keys: Sequence[Key]) -> dict[Key, Entry]:
    refused = {}
    for key in keys if trial else ():
        assert trial is not None
        result = trial.results[key]
        # An operator of an earlier wave may be what defines the kind.
        may_come = (
            result.entry.reason == Reason.UNKNOWN_KIND
            and result.entry.wave > trial.results[keys[0]].entry.wave
        )
        if result.failed or (result.entry.state is State.BLOCKED and not may_come):
            refused[key] = result.entry
    return refused


def _unfinished(step: Step, result: Result) -> Result:
    """The result of a step that could not get at its object."""
    entry = result.entry
    if isinstance(step, Protect):
        return replace(result, entry=step.entry)
    if isinstance(step, Apply):
        return replace(result, held=step.target is None)
    # What this identity was never allowed to read, it has not written either.
    is_moot = entry.state is State.BLOCKED and entry.reason != Reason.UNKNOWN_KIND and not entry.last_sync.uid
    entry = replace(entry, message=f"it cannot be pruned: {entry.message}")
    return replace(result, entry=entry, gone=is_moot, held=step.held, made_no_room_for=step.successor)
