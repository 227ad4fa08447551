"""RFC 3339 times, as annotations carry them."""

import re
from datetime import UTC, datetime

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


def parse_time(text: object) -> datetime | None:
    """The instant that an RFC 3339 text names, or None for anything else."""
    if not isinstance(text, str) or not _RFC_3339.fullmatch(text):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def format_time(instant: datetime) -> str:
    return instant.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_older(stamp: str | None, than: str | None) -> bool:
    """Whether a restart stamp is missing or names an earlier instant. Text that is no time has no order."""
    if stamp is None or than is None:
        return than is not None
    first, second = parse_time(stamp), parse_time(than)
    return first is not None and second is not None and first < second
