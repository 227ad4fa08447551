"""Stamps: the annotations of a pod template whose only purpose is to restart its pods by changing."""

from typing import TypeAlias

from trimtab import names
from trimtab.fields.objects import Object, annotations_of
from trimtab.fields.times import parse_time

Stamps: TypeAlias = dict[str, str | None]
"""Has every key of `names.STAMPS`."""


def stamps_of(template: Object | None) -> Stamps:
    annotations = annotations_of(template)
    return {name: annotations.get(name) for name in names.STAMPS}


def newest(stored: str | None, offered: str | None) -> str | None:
    """Of two restart stamps, the one to keep. Another spelling of the same instant is no new restart.

    Text that is no time has no order, and some tools restart with a counter, so there the write wins.
    """
    if not stored or not offered or stored == offered:
        return stored or offered
    first, second = parse_time(stored), parse_time(offered)
    return stored if first and second and second <= first else offered
