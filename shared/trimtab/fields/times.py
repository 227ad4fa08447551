"""RFC 3339 times, as annotations carry them."""

import re
from datetime import UTC, datetime

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


def parse_time(text: object) -> datetime | None:
    """The instant that an RFC 3339 text names. None for anything else, or a year in UTC outside 1 to 9999."""
    if not isinstance(text, str) or not _RFC_3339.fullmatch(text):
        return None
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def format_time(instant: datetime) -> str:
    return instant.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def newest(stored: str | None, offered: str | None) -> str | None:
    """Of two restart stamps, the one to keep. Another spelling of the same instant is no new restart.

    Text that is no time has no order, and some tools restart with a counter, so there the offer wins.
    """
    if not stored or not offered or stored == offered:
        return stored or offered
    first, second = parse_time(stored), parse_time(offered)
    return stored if first and second and second <= first else offered
