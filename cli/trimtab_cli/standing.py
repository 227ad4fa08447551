"""What several commands ask about Renders: whose child an object is, and whether a Render writes at present."""

from datetime import UTC, datetime

from trimtab import names
from trimtab.child.marks import holder_of
from trimtab.fields.objects import Key, Object, annotations_of, dig
from trimtab.fields.times import parse_time


def marked_render(live: Object) -> Key | None:
    """The Render that an object's mark names. Marks get copied, as to ReplicaSets, so see that it lists the object."""
    namespace, _, name = (holder_of(live) or "").partition("/")
    return Key(names.GROUP, names.RENDER_KIND, namespace, name) if namespace and name else None


def restraint_of(render: Object) -> str | None:
    """Why the controller writes no child, in words that follow "it is"."""
    if dig(render, "spec", "suspend"):
        return "suspended"
    if dig(render, "spec", "mode") == names.Mode.REPORT:
        return "only reporting"
    until = annotations_of(render).get(names.PAUSE_UNTIL)
    return f"paused until {until}" if (end := parse_time(until)) and end > datetime.now(UTC) else None
