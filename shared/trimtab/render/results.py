"""What a step came to for one child."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from trimtab.child.refusals import Refusal
from trimtab.fields.objects import Key
from trimtab.names import Reason
from trimtab.render.inventory import Entry
from trimtab.render.model import Render

_NAMED_TOGETHER = 10


class Event(NamedTuple):
    reason: Reason
    detail: str = ""
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Result:
    entry: Entry
    events: Sequence[Event] = ()
    retry_in: float | None = None
    """Seconds, if no watch would tell when to look again."""
    wrote: bool = False
    gone: bool = False
    """It is no longer this Render's, and leaves the inventory."""
    behind: bool = False
    """It is this Render's to write, and its present form has not been written."""
    held: bool = False
    """It did not act, because the plan told it to wait."""
    refusal: Refusal | None = field(default=None, repr=False)
    """What the server had against its present form."""
    made_no_room_for: Key | None = None
    """The refused child in whose way it was found not to be."""


def carry_over(render: Render, results: Mapping[Key, Result]) -> dict[Key, Result]:
    """All that is known of a Render's children, as it lists them now.

    This is the inventory: what the Render lists or has listed, by its status or by admission's record.
    An object that merely carries its mark is never in it.
    """
    known = {key: Result(entry) for key, entry in render.status.entries.items()} | dict(results)
    listed = [entry for _, entry in render.dropped if entry.key not in render.items]
    listed += [Entry.of(item) for key, item in render.items.items() if key in known or render.deleting]
    for entry in listed:
        result = known.setdefault(entry.key, Result(entry))
        if (relisted := result.entry.listed_like(entry)) is not result.entry:
            known[entry.key] = replace(result, entry=relisted)
    return known


def in_words(events: Sequence[tuple[Key, Event]]) -> list[Event]:
    """Events with their children named. Those that say nothing more become one for each reason."""
    plain: dict[Reason, list[Key]] = {}
    detailed = []
    for key, event in events:
        if event.detail:
            detailed.append(event._replace(detail=f"{key}: {event.detail}"))
        else:
            plain.setdefault(event.reason, []).append(key)
    return detailed + [
        Event(reason, ", ".join(map(str, keys[start : start + _NAMED_TOGETHER])))
        for reason, keys in plain.items()
        for start in range(0, len(keys), _NAMED_TOGETHER)
    ]
