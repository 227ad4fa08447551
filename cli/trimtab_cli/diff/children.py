"""One object's effect: the controller's own decision, with every write tried as a dry run."""

from collections.abc import Sequence
from dataclasses import replace

from trimtab import names
from trimtab.child import marks, restarts
from trimtab.child.decisions import decide
from trimtab.child.model import Child, child_of
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Blocked, Create, Delete, DryRun, Situation, Trial, Update
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, annotations_of, clone
from trimtab.kinds.autoscaling import scaled_field
from trimtab.manifests import parse
from trimtab.normal import normalize
from trimtab.normal.custom import definition_of
from trimtab.render import gate
from trimtab.render.moves import leaves_pods
from trimtab_cli.diff.effects import Effect, effect_of, with_restart
from trimtab_cli.diff.world import World

_INVALID = (400, 422)  # any other refusal may be for want of something that is created along with it


async def effect_on(world: World, child: Child, live: Object | None, situation: Situation) -> Effect:
    """A child whose owner has no name is a plain manifest."""
    is_plain = not child.owner.name
    if is_plain and live is not None:
        child, live = _as_if_managed(child, live)

    if situation.claimed and child.is_custom:
        definitions = await world.list("apiextensions.k8s.io/v1", "CustomResourceDefinition", "")
        definition = definition_of(child.key.group, child.key.kind, definitions)
        situation = replace(situation, claimed=[scaled_field(definition, child.form["apiVersion"])])

    async def try_out(trial: Trial, body: Object) -> Object | Refusal:
        # With marks on it, the webhook would take it for a child and leave out the site's defaults.
        return await world.try_out(trial, _unmarked(body) if is_plain else body, live)

    answers: dict[Trial, Object | Refusal] = {}
    while True:
        decision = decide(child, live, replace(situation, answers=answers))
        if not isinstance(decision, DryRun | Update) or decision.trial is None or decision.trial in answers:
            break
        answers[decision.trial] = await try_out(decision.trial, decision.body)
    assert not isinstance(decision, DryRun), "decide never asks the same twice"

    if isinstance(decision, Create):
        answer = await try_out(Trial.REPLACEMENT, decision.body)
        if isinstance(answer, Refusal) and answer.status in _INVALID:
            decision = decide(child, None, replace(situation, answers={Trial.REPLACEMENT: answer}))
            if isinstance(decision, Blocked):
                return replace(effect_of(child, live, decision, None), refusal=answer)
            assert isinstance(decision, Create), "it leaves out what the server does not know"
    if isinstance(decision, Update | Delete) and live is not None and not is_plain:
        is_delete = isinstance(decision, Delete)
        claims = await world.list("v1", "PersistentVolumeClaim", child.key.namespace) if is_delete else ()
        evidence = gate.Evidence(
            update=child.policy.update, volume_claims=claims, orphans=leaves_pods(child, live)
        )
        decision = gate.objection(decision, live, evidence) or decision
    stored = answers[decision.trial] if isinstance(decision, Update) and decision.trial else None
    effect = effect_of(child, live, decision, None if isinstance(stored, Refusal) else stored)
    if (
        isinstance(decision, Blocked)
        and live
        and (body := restarts.despite_block(child, live, situation.memory))
    ):
        return with_restart(effect, live, body)
    return effect


def _as_if_managed(child: Child, live: Object) -> tuple[Child, Object]:
    """No Render owns a plain manifest's object, so ownership is no obstacle.

    Where kubectl recorded the last manifest, that tells a label that was removed from one that others added.
    """
    references = live["metadata"].get("ownerReferences")
    form = {**child.form, "metadata": {**child.form["metadata"], "ownerReferences": references}}
    child = replace(child, form=form)
    try:
        previous: Sequence[Object] = parse(annotations_of(live).get(names.LAST_APPLIED, ""))
        applied = normalize(previous[0]) if previous else form
        applied["metadata"] = {**applied["metadata"], "name": child.key.name}
        earlier = child_of(child.owner, applied, applied, namespaced=bool(child.key.namespace))
    except InvalidInput:
        earlier = child
    return child, marks.marked(live, earlier)


def _unmarked(body: Object) -> Object:
    body = clone(body)
    for name in (names.RENDER, names.APPLIED):
        body["metadata"].get("annotations", {}).pop(name, None)
    body["metadata"].get("labels", {}).pop(names.MANAGED, None)
    return body
