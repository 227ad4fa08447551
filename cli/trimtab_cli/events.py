"""Reading Events: their order, and the loops that the webhook reports in them."""

from collections.abc import Iterable
from datetime import datetime

from trimtab.admission.loops import CURRENT_SECONDS, Loop
from trimtab.fields.objects import Object, dig
from trimtab.fields.times import format_time, parse_time


def current_loops(events: Iterable[Object], now: datetime) -> list[Object]:
    """The latest report for each object and type of loop, the fastest first."""
    latest: dict[tuple[str, ...], Object] = {}
    for event in sorted(events, key=event_order):
        if (loop := Loop.from_event(event)) and (reported := time_if_current(event, now)):
            about = {part: dig(event, "involvedObject", part) or "" for part in ("namespace", "kind", "name")}
            # A workload has one restart at a time, whatever its cause.
            latest[*about.values(), "restart" if loop.progress else loop.type] = {
                **about,
                "type": loop.type.value,
                "writers": list(loop.writers),
                "fields": list(loop.fields),
                "rate": loop.rate,
                "reported": format_time(reported),
                **({"restart": loop.progress.value} if loop.progress else {}),
            }
    return sorted(latest.values(), key=lambda loop: -loop["rate"])


def event_order(event: Object) -> tuple[str, str]:
    """A sort key. An Event's time has whole seconds, so ties go by the name, which Trimtab ends in nanoseconds."""
    return event.get("lastTimestamp") or "", dig(event, "metadata", "name") or ""


def time_if_current(event: Object, now: datetime) -> datetime | None:
    """When a loop was reported. None if that is so long ago that the loop must have ended."""
    reported = parse_time(event.get("lastTimestamp"))
    return reported if reported and (now - reported).total_seconds() <= CURRENT_SECONDS else None
