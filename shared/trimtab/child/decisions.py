"""What to do about one child, given the live object. Pure: where the server must be asked, that is the decision."""

from dataclasses import replace

from trimtab.child import marks, policy, restarts
from trimtab.child.drift import compare, new_body
from trimtab.child.memory import Memory, outside_settled_templates, unexplained
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Blocked, Create, Decision, Nothing, Situation, Trial, Update, Wait, blocked_by
from trimtab.child.traces import taken_over
from trimtab.child.trials import Differing, unwritten_in
from trimtab.fields.changes import Change, diff
from trimtab.fields.managers import without_managed_fields
from trimtab.fields.objects import Key, Object, dig, is_terminating
from trimtab.kinds.sources import sources_of
from trimtab.names import Reason, UpdatePolicy


def decide(child: Child, live: Object | None, situation: Situation) -> Decision:
    """`live` is None only if the server said NotFound. A caller that is not enforcing gets no write but `Create`."""
    memory = situation.memory
    if live is None:
        return Nothing() if memory.finished and memory.has_applied(child) else _create(child, situation)
    if is_terminating(live):
        if child.kind.expires(live) and memory.recalls(child, live):
            return Nothing()
        return Wait("it is being deleted, and will be created anew once it is gone")
    obstacle = marks.obstacle(child, live, abandoned=situation.abandoned)
    if obstacle and situation.enforcing:
        return Blocked(Reason.NOT_OURS, obstacle)

    is_create_only = child.policy.update is UpdatePolicy.CREATE_ONLY
    return _restart_only(child, live, situation) if is_create_only else _update(child, live, situation)


def _create(child: Child, situation: Situation) -> Create | Blocked:
    body = new_body(child)
    if not isinstance(refusal := situation.answers.get(Trial.REPLACEMENT), Refusal):
        return Create(body, Trial.REPLACEMENT)
    lean = unwritten_in(refusal, child, body) if refusal.unknown_fields else body
    return blocked_by(refusal, body) if lean is body else Create(lean)


def _restart_only(child: Child, live: Object, situation: Situation) -> Decision:
    if (body := restarts.alone(child, live, situation.memory)) is None:
        return Differing(child, live, situation, live, [], ()).in_sync()
    drift = diff(without_managed_fields(live), body)
    return Update(marks.marked(body, child), drift) if situation.enforcing else Nothing(drift)


def _update(child: Child, live: Object, situation: Situation) -> Decision:
    if policy.is_create_only(live):  # it counted as in sync without being compared
        memory = situation.memory
        situation = replace(situation, memory=Memory(memory.uid, stamps=memory.stamps))
    body, changes, kept = compare(child, live, situation.claimed, situation.memory)
    drift = _drift_in(changes, child, live, situation)
    is_new_form = situation.enforcing and not situation.memory.recalls(child, live)
    if drift and is_new_form and (awaited := _awaited(child, situation)):
        return Wait(f"waiting for {awaited}, or its new pods would start with the old config")
    if changes:
        body = marks.marked(body, child, taken_over(child, kept))
    return Differing(child, live, situation, body, changes, kept).decide(drift)


def _drift_in(changes: list[Change], child: Child, live: Object, situation: Situation) -> list[Change]:
    """Less what the server is remembered to have made of this form, or of its pod templates."""
    memory = situation.memory
    if not memory.knows(live):
        return changes
    excuse = unexplained if memory.has_applied(child) else outside_settled_templates
    drift = excuse(child, changes, memory.admitted)
    is_fixed = child.kind.runs_once or child.key[:2] == ("", "Pod")  # a new field would have them run again
    if is_fixed or not (memory.server and situation.server) or memory.server == situation.server:
        return drift
    # Another server may store what that one dropped.
    paths = {change.path for change in drift}
    return [change for change in changes if change.path in paths or change.before is None]


def _awaited(child: Child, situation: Situation) -> Key | None:
    """Config that the child's pods use, and that is not yet as the Render has it."""
    if not (situation.behind and child.kind.template):
        return None
    sources = sources_of(dig(child.form, *child.kind.template), child.key.namespace)
    return next((source.object for source in sources if source.object in situation.behind), None)
