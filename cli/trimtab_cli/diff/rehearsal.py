"""The controller's plan for a Render, carried out by dry run. Whatever is not blocked is taken to become Ready."""

from dataclasses import replace
from datetime import UTC, datetime

from trimtab.child.refusals import Refusal
from trimtab.child.steps import Delete, DryRun, Trial, Update
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object
from trimtab.names import Reason, State
from trimtab.render import gate, keeping, outcomes
from trimtab.render.claims import Claims
from trimtab.render.identity import identity_of
from trimtab.render.model import Render
from trimtab.render.plan import plan
from trimtab.render.preparing import prepared
from trimtab.render.replacing import is_in_the_way
from trimtab.render.results import Result, carry_over
from trimtab.render.steps import Apply, Prune
from trimtab_cli.diff.children import effect_on
from trimtab_cli.diff.effects import Action, Effect
from trimtab_cli.diff.survey import Survey, afresh
from trimtab_cli.restraints import restraint_on

_UNMOVED = (Action.BLOCKED, Action.UNCHANGED)


class Rehearsal:
    def __init__(self, survey: Survey, render: Render, claims: Claims) -> None:
        self._survey, self._world, self._claims = survey, survey.world, claims
        self._render = replace(render, suspended=False, reports_only=False, pauses={}, atomic=False)
        self._as_given = render
        self._identity = identity_of(render)
        self._results = carry_over(render, {})
        self._effects: dict[Key, Effect] = {}

    async def effects(self) -> list[Effect]:
        render, now = self._render, datetime.now(UTC)
        pending = {*render.items, *self._results}
        while (next_plan := plan(render, self._results, self._claims, pending, now)).steps:
            for step in next_plan.steps:
                pending.discard(key := step.entry.key)
                assert isinstance(step, Apply | Prune), "it is not suspended"
                self._results[key] = await afresh(self._take, step)
                if self._results[key].gone:
                    del self._results[key]
        for key, hold in next_plan.waiting.items():
            action = Action.PRUNED if hold.reason == Reason.UNAPPROVED else self._effects[key].action
            self._effects[key] = replace(self._effects[key], action=action, message=hold.message)
        effects = list(self._effects.values())
        veto = next(
            (it.key for it in effects if it.action is Action.BLOCKED and it.key in render.items), None
        )
        if self._as_given.atomic and veto:
            message = f"not until {veto} is mended: the release is atomic"
            return [
                it if it.action in _UNMOVED else replace(it, message=message, restarts=False, is_vetoed=True)
                for it in effects
            ]
        return [self._with_restraint(effect, now) for effect in effects]

    def _with_restraint(self, effect: Effect, now: datetime) -> Effect:
        if effect.action in _UNMOVED or not (why := restraint_on(self._as_given, effect.key, now)):
            return effect
        return replace(effect, message="; ".join(filter(None, [f"not while it is {why}", effect.message])))

    async def _take(self, step: Apply | Prune) -> Result:
        if isinstance(step, Prune):
            return await self._prune(step)
        effect = self._effects[step.entry.key] = await self._within_rights(step, await self._apply(step))
        if effect.action is Action.BLOCKED:
            return Result(step.entry.now(State.BLOCKED), behind=True, refusal=effect.refusal)
        if step.held and effect.action is not Action.UNCHANGED:
            return Result(step.entry.now(State.PROGRESSING), held=True, behind=True)
        return Result(step.entry.now(State.READY))

    async def _apply(self, step: Apply) -> Effect:
        key = step.entry.key
        if step.item.is_never_run:
            return Effect(key, Action.UNCHANGED, message=outcomes.never_run(step.entry).message)
        if objection := self._identity.objection(key):
            return Effect(key, Action.BLOCKED, message=objection)
        if step.defers_to:
            return Effect(key, Action.UNCHANGED, message=f"Render {step.defers_to} enforces it")
        try:
            child = step.item.child(self._render.owner)
        except InvalidInput as error:
            return Effect(key, Action.BLOCKED, message=str(error))
        if unserved := await self._survey.unserved(child):
            return unserved
        live = await self._world.get(step.entry.api_version, key)
        abandoned = child.owner.adopt and await self._survey.holder(live) is None
        situation = replace(step.situation(step.entry, {}), abandoned=abandoned, behind=())
        return await effect_on(
            self._world, *prepared(self._render, step, child, live, lambda: "generated"), situation
        )

    async def _prune(self, step: Prune) -> Result:
        entry, key = step.entry, step.entry.key
        if (live := await self._world.get(entry.api_version, key)) is None:
            return Result(entry, gone=True)
        # Only the controller can ask whether a Render that has never read it has the right to.
        has_heir = step.has_heir or any(it.active and not it.refused for it in step.claimants)
        decision = gate.decide_removal(self._render.owner, entry, live, has_heir=has_heir)
        if not isinstance(decision, Delete):
            if isinstance(decision, Update) or keeping.may_mark(
                self._render.owner, live, shared=entry.shared
            ):
                self._effects[key] = Effect(key, Action.DROPPED, message="it is left in place")
            return gate.left_in_place(self._render.owner, step, live)
        if step.held and not await self._makes_room(step, live):
            self._effects[key] = Effect(key, Action.DROPPED)
            return Result(entry, held=True, made_no_room_for=step.blocks[0].key if step.blocks else None)
        claims = await self._world.list("v1", "PersistentVolumeClaim", key.namespace)
        evidence = gate.Evidence(dropped=True, volume_claims=claims, wanted=step.wanted)
        blocked = gate.objection(decision, live, evidence)
        if why := self._identity.objection(key) or (blocked and blocked.message):
            self._effects[key] = Effect(key, Action.BLOCKED, message=f"it is not pruned: {why}")
            return Result(entry.now(State.BLOCKED))
        effect = self._effects[key] = await self._within_rights(step, Effect(key, Action.PRUNED, before=live))
        return (
            Result(entry, gone=True) if effect.action is Action.PRUNED else Result(entry.now(State.BLOCKED))
        )

    async def _within_rights(self, step: Apply | Prune, effect: Effect) -> Effect:
        if isinstance(step, Apply) and step.item.is_never_run:
            return effect
        return await self._survey.rights.checked(self._identity.username, step.entry.api_version, effect)

    async def _makes_room(self, step: Prune, live: Object) -> bool:
        if step.blocks is None:
            return False
        item, refusal = step.blocks
        child, answers = item.child(self._render.owner), dict[Trial, Object | Refusal]()
        while isinstance(verdict := is_in_the_way(live, child, refusal, answers), DryRun):
            answers[verdict.trial] = await self._world.try_out(verdict.trial, verdict.body, live)
        if verdict:
            message = f"once {step.entry.key} has made room for it"
            self._effects[item.key] = Effect(item.key, Action.CREATED, message=message, after=child.form)
            self._results[item.key] = Result(self._results[item.key].entry.now(State.READY))
        return verdict
