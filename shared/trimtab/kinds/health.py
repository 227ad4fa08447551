"""Whether a live object is ready, by its own status."""

from trimtab.fields.objects import Object, is_terminating
from trimtab.kinds import kind_of
from trimtab.kinds.kind import Health
from trimtab.kinds.status import by_convention, progressing

__all__ = ["Health", "health"]


def health(live: Object) -> Health:
    """`Ready`, or else `Progressing` or `Failed` with the cause."""
    kind = kind_of(live)
    if is_terminating(live) and not kind.expires(live):
        return progressing("it is being deleted")
    return (kind.health or by_convention)(live)
