"""Applying one child: which form it is to have, the target's or the one in force. `sync` then writes that."""

from dataclasses import replace

from trimtab.child.decisions import Create
from trimtab.fields.objects import Object
from trimtab.kinds import claim_templates
from trimtab.kube import ApiError, Resource
from trimtab.names import Reason, State
from trimtab.render.item import Item
from trimtab.render.status import Entry
from trimtab_controller import outcomes, recreating
from trimtab_controller.plan import Apply
from trimtab_controller.state import ChildState, Result
from trimtab_controller.sync import Sync, protect
from trimtab_controller.turn import Turn

_AUTHORED_METADATA = ("namespace", "name", "labels", "annotations", "ownerReferences", "finalizers")


async def apply(turn: Turn, resource: Resource, step: Apply) -> Result:
    step = step._replace(claimed=await turn.scaled_fields(resource, step.claimed))
    if step.target is None:
        return outcomes.held(await _keep_in_force(turn, resource, step))
    result = await _move(turn, resource, step, step.target)
    if may_fall_back(turn, step, result.entry):
        return await _fall_back(turn, resource, step, result)
    if result.refusal and (replaced := turn.state.children[step.entry.key].replaced):
        return await _put_back(turn, resource, replaced, result)
    return result


def may_fall_back(turn: Turn, step: Apply, entry: Entry) -> bool:
    """Whether the step has left a child blocked that has another form in force, to be kept true meanwhile."""
    if not (step.target and step.in_force and step.enforcing) or turn.state.is_trial:
        return False
    is_refused = entry.state is State.BLOCKED and entry.reason != Reason.NOT_OURS
    has_moved = entry.revision == (turn.state.release.revision if turn.state.release else 0)
    return is_refused and not has_moved and step.in_force.text != step.target.text


async def _move(turn: Turn, resource: Resource, step: Apply, target: Item) -> Result:
    """Brings a child to the target. Once it is in sync, the target is its form in force."""
    state, child = turn.state, turn.child_of(target)
    assert state.release is not None
    if target.run_on is not None:
        if state.release.type not in target.run_on:
            return await _pass_over(turn, resource, step, target, state.release.revision)
        child = recreating.as_run(child, f"{turn.render.owner.uid}/{state.release.number}")
    sync = Sync(turn, resource, step, child, state.children[child.key])
    if target.run_on is not None and not state.moves(target):
        result = await sync.watch_hook()
    else:
        result = await sync.run()
    entry = result.entry
    if not (sync.is_in_sync or entry.state is State.DEFERRED):
        return result
    if (entry.revision, entry.shared) != (state.release.revision, target.shared):
        has_grown = step.in_force and claim_templates.has_grown(step.in_force.form, child.form)
        entry = replace(
            entry,
            revision=state.release.revision,
            shared=target.shared,
            refused_replacement=None,
            grows_claims=entry.grows_claims or bool(has_grown),
        )
        result = replace(result, entry=entry)
    if entry.grows_claims and sync.live and step.enforcing:
        return await recreating.grow_claims(turn, result, sync.live)
    return result


async def _pass_over(turn: Turn, resource: Resource, step: Apply, target: Item, revision: int) -> Result:
    """A hook that does not run in this release. Its new form may still ask to keep an earlier release's object."""
    entry = replace(step.entry, revision=revision)
    is_changed = step.in_force is None or step.in_force.text != target.text
    if is_changed and entry.last_sync.uid and (entry.keep or entry.confirm):
        live = turn.cluster.cached(resource, entry.key) or await turn.as_render.get(resource, entry.key)
        await protect(turn, resource, entry, live)
    return Result(outcomes.never_run(entry) if target.is_never_run else outcomes.not_run(entry))


async def _keep_in_force(
    turn: Turn, resource: Resource, step: Apply, state: ChildState | None = None
) -> Result:
    entry, item = step.entry, step.in_force
    if item and item.run_on is not None:  # a hook is not kept true between its runs
        return Result(entry)
    if item is None:
        await protect(turn, resource, entry, turn.cluster.cached(resource, entry.key))
        return Result(entry.now(State.PROGRESSING))
    return await Sync(
        turn, resource, step, turn.child_of(item), state or turn.state.children[entry.key]
    ).run()


async def _fall_back(turn: Turn, resource: Resource, step: Apply, refused: Result) -> Result:
    """The server refuses the child's new form, so the one in force is kept true. Status shows the refusal."""
    state, blocked = turn.state.children[step.entry.key], refused.entry
    state.fallback = state.fallback or ChildState()
    kept = await _keep_in_force(
        turn, resource, step._replace(entry=blocked, unwritten_config=()), state.fallback
    )
    is_created_again = any(isinstance(it.decision, Create) for it in kept.accounts)
    if refused.refusal and is_created_again and turn.state.release:
        # The old object was deleted for this one. That must not happen again at every retry.
        in_vain = {"release": turn.state.release.number, "message": blocked.message}
        kept = replace(kept, entry=replace(kept.entry, refused_replacement=in_vain))
    return with_form_in_force(refused, kept)


async def _put_back(turn: Turn, resource: Resource, replaced: Object, refused: Result) -> Result:
    """The server refuses the replacement of an object that had no form in force, so that is created as it was."""
    entry, release = refused.entry, turn.state.release
    assert release is not None
    metadata = {name: value for name, value in replaced["metadata"].items() if name in _AUTHORED_METADATA}
    try:
        await turn.as_render.create(resource, {**replaced, "metadata": metadata, "status": None})
    except ApiError as error:
        if error.transient:
            raise
    turn.state.children[entry.key].replaced = None
    in_vain = {"release": release.number, "message": entry.message}
    return replace(refused, entry=replace(entry, refused_replacement=in_vain))


def with_form_in_force(refused: Result, kept: Result) -> Result:
    """One result of the refusal of a child's new form, and of what was done for its form in force."""
    blocked = refused.entry
    entry = kept.entry.now(blocked.state, blocked.message, blocked.reason, blocked.drift)
    return replace(
        refused,
        entry=replace(
            entry,
            last_sync=replace(entry.last_sync, stamps=blocked.last_sync.stamps or entry.last_sync.stamps),
        ),
        events=[*refused.events, *kept.events],
        accounts=[*refused.accounts, *kept.accounts],
        again=kept.again,
        awaits_status=kept.awaits_status,
        retry_in=min(filter(None, (refused.retry_in, kept.retry_in)), default=None),
    )
