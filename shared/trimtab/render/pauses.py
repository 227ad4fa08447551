"""Pauses, of a whole Render or of single children, as the Render's annotations hold them."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import orjson

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, annotations_of
from trimtab.fields.times import format_time, parse_time

LONGEST_REASON = 200


class Pause(NamedTuple):
    until: datetime
    reason: str = ""

    def __str__(self) -> str:
        return f"paused until {format_time(self.until)}" + (f" ({self.reason})" if self.reason else "")


def pauses_of(render: Object) -> dict[Key | None, Pause]:
    """By child, with None for the whole Render. Those that have run out are among them."""
    annotations, pauses = annotations_of(render), dict[Key | None, Pause]()
    if (text := annotations.get(names.PAUSE_UNTIL)) is not None:
        if (until := parse_time(text)) is None:
            raise InvalidInput(
                f"annotation {names.PAUSE_UNTIL} is {str(text)[:60]!r}, which is no RFC 3339 time. "
                "Write one such as 2026-01-05T10:00:00Z, or remove it."
            )
        pauses[None] = Pause(until, str(annotations.get(names.PAUSE_REASON, ""))[:LONGEST_REASON])
    try:
        for each in orjson.loads(annotations.get(names.PAUSED_CHILDREN, "[]")):
            key, until = Key(*(str(each.get(field, "")) for field in Key._fields)), parse_time(each["until"])
            if until is None:
                raise ValueError
            pauses[key] = Pause(until, str(each.get("reason", ""))[:LONGEST_REASON])
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InvalidInput(
            f"annotation {names.PAUSED_CHILDREN} cannot be read. Remove it with trimtab resume, and write it "
            "with trimtab pause --only."
        ) from None
    return pauses


def as_annotations(pauses: Mapping[Key | None, Pause]) -> dict[str, str | None]:
    """For a merge patch: None removes an annotation."""
    whole = pauses.get(None)
    children = [
        {**key._asdict(), "until": format_time(pause.until), "reason": pause.reason}
        for key, pause in pauses.items()
        if key is not None
    ]
    return {
        names.PAUSE_UNTIL: format_time(whole.until) if whole else None,
        names.PAUSE_REASON: (whole and whole.reason) or None,
        names.PAUSED_CHILDREN: orjson.dumps(children).decode() if children else None,
    }
