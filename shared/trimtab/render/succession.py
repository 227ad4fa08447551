"""What admission records of the version of a Render that a write replaces.

It sees every version, which the controller does not: that may be down, or the Render suspended. So this record,
with status, is the evidence for a prune. A mark on an object is none.
"""

from itertools import islice

from trimtab.fields.objects import Key, Object
from trimtab.render.inventory import Entry
from trimtab.render.item import Item
from trimtab.render.model import Render


def dropped_by(new: Render, old: Render) -> list[Object]:
    """`spec.dropped`: the children that this write drops, and earlier ones that status does not reflect yet.

    Under a limit it also has those that still wait to be pruned, since the record is all that holds that limit.
    """
    unpruned = () if old.prune_limit is None else old.status.entries.values()
    earlier = {entry.key: (old.status.observed_generation, entry) for entry in unpruned}
    earlier |= {entry.key: (generation, entry) for generation, entry in old.dropped}
    now = {key: (old.version.generation + 1, Entry.of(item)) for key, item in old.items.items()}
    limit = {} if old.prune_limit is None else {"pruneLimit": old.prune_limit}
    return [
        entry.listing() | {"generation": generation} | limit
        for key, (generation, entry) in (earlier | now).items()
        if not new.lists(key)
    ]


def superseded_by(new: Render, old: Render, digest_key: bytes) -> list[Object]:
    """`spec.superseded`: the forms that stay in force for as long as their successors are held back."""
    first_wave = min((item.rank.wave for item in new.items.values()), default=0)
    in_force = (
        earlier
        for key in ({**old.items, **old.resources.superseded} if old.resources.admitted else ())
        if new.atomic or (key in new.items and new.items[key].rank.wave > first_wave)
        for earlier in _maybe_applied(old, key, digest_key)
        if key not in new.items or earlier.form != new.items[key].form
    )
    return [{"manifest": item.manifest, "form": item.form} for item in in_force]


def has_new_wish(new: Render, old: Render) -> bool:
    """Whether a child that the garbage collector would take along with the Render is to be kept from now on."""
    return any(
        (item.keep or item.shared) and not (before.keep or before.shared)
        for key, item in new.items.items()
        if (before := old.items.get(key)) and key in old.status.entries
    )


def _maybe_applied(render: Render, key: Key, digest_key: bytes) -> list[Item]:
    """The form that status names as applied, and the latest, which status may not reflect yet."""
    entry = render.status.entries.get(key)
    applied = (
        item
        for item in render.resources.superseded.get(key, ())
        if entry and not item.problem and entry.memory.has_applied(item.child(render.owner, digest_key))
    )
    return [*islice(applied, 1), *filter(None, [render.items.get(key)])]
