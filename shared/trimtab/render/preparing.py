"""What `decide` is given for a step: the child and the live object, with all that the Render as a whole adds."""

from collections.abc import Callable

from trimtab.child.generated import with_generated
from trimtab.child.model import Child
from trimtab.fields.objects import Object
from trimtab.render import keeping, moves
from trimtab.render.model import Render
from trimtab.render.steps import Apply


def form_in_force(render: Render, step: Apply, digest_key: bytes) -> Child | None:
    """The listed form or, while that is held back, the earlier one that was applied. None if there is none."""
    child = step.item.child(render.owner, digest_key)
    if not step.held or step.entry.memory.has_applied(child):
        return child
    earlier = (
        item.child(render.owner, digest_key) for item in render.resources.superseded.get(child.key, ())
    )
    return next(filter(step.entry.memory.has_applied, earlier), None)


def prepared(
    render: Render, step: Apply, child: Child, live: Object | None, new_value: Callable[[], str]
) -> tuple[Child, Object | None]:
    child = keeping.honouring(with_generated(child, live, new_value), live, keep=step.item.keep)
    return child, moves.without_parent(render, child, live)
