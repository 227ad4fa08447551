"""Lengths of time as kubectl writes them: `90s`, `2h`, `1h30m`."""

from datetime import timedelta

import durationpy

from trimtab.errors import InvalidInput

_LONGEST = timedelta(days=3650)


def parse_duration(text: str, flag: str) -> timedelta:
    try:
        duration: timedelta = durationpy.from_str(text)
    except ValueError:
        duration = timedelta.min
    if duration < timedelta(0):
        raise InvalidInput(f"{flag}: {text!r} is not a duration. Write it with units, like 90s, 1h30m or 2d.")
    if duration > _LONGEST:
        raise InvalidInput(f"{flag}: {text} is more than ten years. Choose a shorter time.")
    return duration
