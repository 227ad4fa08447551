"""Finding out which form a child has when status does not say, as after a crash or a lost answer.

Status is written after the children, so it may name an earlier form than the one that was last written. Going by
status alone would put that form back, and restart pods. Every form that was written is in a stored revision, so the
live object is compared with those.
"""

from contextlib import suppress

from trimtab.child import marks
from trimtab.child.decide import decide
from trimtab.child.decisions import Nothing, Situation
from trimtab.child.generated import with_generated
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object
from trimtab.kube import Resource
from trimtab.render.item import Item
from trimtab.render.status import report
from trimtab_controller.plan import Apply, Step
from trimtab_controller.state import ChildState
from trimtab_controller.sync import Sync
from trimtab_controller.turn import Turn


async def unrecorded_revision(turn: Turn, resource: Resource, step: Step) -> int | None:
    """The revision whose form the child has, if that is a later one than its entry names."""
    entry = step.entry
    # The forms as they were stored: a restart that was asked for since need not have reached the child.
    forms = {at: it.items[entry.key] for at, it in turn.state.revisions.items() if entry.key in it.items}
    recorded = forms.get(entry.revision)
    # A child that is about to be given the target is compared with that anyway.
    target = step.target if isinstance(step, Apply) and step.enforcing else None
    compared = [item.text for item in (recorded, target) if item]
    later = [
        generation
        for generation, item in forms.items()
        if generation > entry.revision and item.run_on is None and item.text not in compared
    ]
    if not later or entry.pruning:
        return None
    live = await turn.as_render.get(resource, entry.key)
    if live is None or not marks.is_ours(turn.render.owner, live):
        return None

    scaled = step.claimed if isinstance(step, Apply) else turn.setup.claims.scaled(entry.key)
    looking = Apply(
        entry, None, recorded, enforcing=False, claimed=await turn.scaled_fields(resource, scaled)
    )
    if recorded and _is_explained_by(turn, looking, recorded, live):
        return None
    for generation in sorted(later, reverse=True):
        with suppress(InvalidInput):
            sync = Sync(turn, resource, looking, turn.child_of(forms[generation]), ChildState())
            await sync.run()
            if sync.is_in_sync:
                return generation
    return None


def _is_explained_by(turn: Turn, step: Apply, item: Item, live: Object) -> bool:
    """Whether the object has this form, or differs from it because someone else has edited it."""
    situation = Situation(enforcing=False, last_sync=step.entry.last_sync, claimed=step.claimed)
    try:
        found = decide(with_generated(turn.child_of(item), live, str), live, situation)
    except InvalidInput:
        return False
    if not isinstance(found, Nothing):
        return False
    return not found.drift or any("manager" in field for field in report(found.drift, live))
