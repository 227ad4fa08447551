"""Pauses and suspensions, in words: what holds a Render back at a given time."""

from datetime import datetime

from trimtab.fields.objects import Key
from trimtab.names import State
from trimtab.render.model import Render


def restraint_on(render: Render, child: Key, time: datetime) -> str | None:
    """Why a child is not written, in words that follow "it is"."""
    own = render.paused(time).get(child)
    return render.restraint(time) or (str(own) if own else None)


def why_never_ready(render: Render, time: datetime) -> str | None:
    """What will keep a Render from becoming Ready, unless someone acts. A pause does not while nothing differs."""
    remedy = f"End that with: trimtab resume {render.owner.name} -n {render.owner.namespace}"
    if render.suspended:
        return f"{render.key} is suspended, so it cannot become Ready. {remedy}"
    if not render.is_observed or not render.is_active:
        return None
    for key, entry in render.status.entries.items():
        if entry.state is State.DRIFTED and (why := restraint_on(render, key, time)):
            return f"{key} differs, and waits: it is {why}. {remedy}"
    return None
