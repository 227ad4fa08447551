"""Trying one child of an atomic release by dry run."""

from dataclasses import replace

from trimtab.child.refusals import Refusal
from trimtab.child.steps import Blocked, Delete, DryRun, Trial, Update
from trimtab.fields.objects import Object
from trimtab.kube import ApiError, Resource
from trimtab.names import Reason, State
from trimtab.render.gate import Evidence
from trimtab.render.moves import leaves_pods
from trimtab.render.preparing import prepared
from trimtab.render.results import Result
from trimtab.render.steps import Try
from trimtab.render.trials import awaits_earlier, foresee, passed
from trimtab_controller.delete import is_in_the_way
from trimtab_controller.writer import Writer, as_refusal


async def try_out(writer: Writer, resource: Resource, trial: Try) -> Result:
    step, key, answers = trial.step, trial.entry.key, dict[Trial, Object | Refusal]()
    child = step.item.child(writer.render.owner, writer.store.digest_key)
    if not step.enforcing or step.entry.memory.has_applied(child):
        return passed(trial, is_change=False)
    try:
        live = await writer.client.get(resource, key.namespace, key.name)
        writer.store.watches.saw(writer.render.name, resource, key, live)
        child, live = prepared(writer.render, step, child, live, lambda: "generated")
        situation = replace(step.situation(step.entry, answers), abandoned=await writer.is_abandoned(live))
        while isinstance(decision := foresee(child, live, situation), DryRun):
            answers[decision.trial] = await writer.dry_run(resource, decision.trial, decision.body)
    except ApiError as error:
        if awaits_earlier(key, [as_refusal(error)], trial.earlier):
            return passed(trial)
        raise
    if live and isinstance(decision, Update | Delete):
        evidence = Evidence(update=child.policy.update, orphans=leaves_pods(child, live))
        decision = await writer.objection(decision, live, evidence) or decision
    if not isinstance(decision, Blocked):
        return passed(trial)
    refusals = [answer for answer in answers.values() if isinstance(answer, Refusal)]
    if refusals and decision.reason is not Reason.IMMUTABLE:
        if awaits_earlier(key, refusals, trial.earlier):
            return passed(trial)
        for entry in trial.dropped:
            old = await writer.client.get(resource, *entry.key[2:])
            if old and await is_in_the_way(writer, resource, old, step.item, refusals[0]):
                return passed(trial)
    return Result(step.entry.now(State.BLOCKED, decision.message, decision.reason))
