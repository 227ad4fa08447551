"""Trimtab's annotation and label keys: where each has an effect, and which one a stray key was meant to be."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from trimtab import names
from trimtab.fields.objects import Object, dig


class Place(Enum):
    """Where a key can stand: the map of the metadata, and whose metadata it is."""

    RENDER = "annotations", "a Render"
    RESOURCE = "annotations", "a resource in spec.resources"
    WORKLOAD = "annotations", "a workload"
    POD = "annotations", "a pod template"
    LABEL = "labels", "a workload"
    NAMESPACE = "labels", "a namespace"

    def __str__(self) -> str:
        field, holder = self.value
        return f"{'a label' if field == 'labels' else 'an annotation'} on {holder}"


_ON_A_RESOURCE = (
    names.ADDED_FIELDS,
    names.FAILED_WHEN,
    names.GENERATE,
    names.IGNORE,
    names.PRUNE,
    names.READY_WHEN,
    names.REPORT,
    names.RUN_ON,
    names.SHARED,
    names.UPDATE,
    names.WAVE,
)
PLACES: dict[str, tuple[Place, ...]] = {
    **dict.fromkeys(_ON_A_RESOURCE, (Place.RESOURCE,)),
    **dict.fromkeys((names.PAUSE_UNTIL, names.PAUSE_REASON), (Place.RENDER,)),
    names.RESTARTED_AT: (Place.RENDER, Place.WORKLOAD, Place.POD),
    names.RESTART_ON_CHANGE: (Place.RENDER, Place.WORKLOAD, Place.NAMESPACE),
    names.RESTART_ON: (Place.WORKLOAD,),
    names.ADMISSION: (Place.LABEL, Place.NAMESPACE),
    names.POD_DEFAULTS: (Place.NAMESPACE,),
    names.RESTARTS: (Place.NAMESPACE,),
}
"""The keys that people write."""

_PREFIX = f"{names.GROUP}/"
_MARKS = (
    {name for name in vars(names).values() if str(name).startswith(_PREFIX)}
    - PLACES.keys()
    - {names.API_VERSION}
)
"""Those that Trimtab writes. They come along with any export, and are no wish of the author's."""

_BY_NAME = {key.removeprefix(_PREFIX): key for key in PLACES}
_LONGEST_KEY = 317


class Stray(NamedTuple):
    """A key that was meant for Trimtab, and has no effect as it stands."""

    field: str
    """`annotations` or `labels`."""

    key: str
    meant: str
    """The nearest known key. It equals `key` if only the place is wrong."""

    def __str__(self) -> str:
        found = f"{self.field.removesuffix('s')} {ascii(self.key[:80])[1:-1]}"
        places = " or ".join(map(str, PLACES[self.meant]))
        if self.key == self.meant:
            return f"{found} has no effect here. It must be {places}."
        return f"{found} is unknown, and has no effect. The nearest known key is {self.meant}, {places}."


def strays(obj: Object | None, *places: Place) -> Iterator[Stray]:
    """The stray keys of an object or a pod template that is all of these places."""
    for field in ("annotations", "labels"):
        keys = dig(obj, "metadata", field)
        for key in keys if isinstance(keys, dict) else ():
            meant = nearest(key)
            if meant and not (
                meant == key and any(it in places and it.value[0] == field for it in PLACES[key])
            ):
                yield Stray(field, key, meant)


def nearest(key: str) -> str | None:
    """The known key that this one is, or was meant to be. None for another program's, or for one of our marks."""
    return _nearest(key) if len(key) <= _LONGEST_KEY else None


@lru_cache(maxsize=4096)
def _nearest(key: str) -> str | None:
    if key in _MARKS:
        return None
    if key.startswith(_PREFIX):
        return _nearest_name(key.removeprefix(_PREFIX), cutoff=0)
    # Under any other domain, both halves must come close: trimtab.io/prune, trimtap.dev/prun, trimtab.dev.prune.
    domain, slash, name = key.lower().rpartition("/")
    words = re.split(r"[-_.]", domain or name)
    if not get_close_matches("trimtab", words, cutoff=0.75):
        return None
    endings = [name] if slash else ["-".join(words[at:]) for at in range(1, min(len(words), 4))]
    return next(filter(None, (_nearest_name(ending, cutoff=0.75) for ending in endings)), None)


def _nearest_name(name: str, *, cutoff: float) -> str | None:
    name = name.lower()
    synonym = names.PRUNE if re.search("prun|keep|retain|orphan|delet", name) else None
    close = get_close_matches(name, _BY_NAME, n=1, cutoff=0.75 if synonym else cutoff)
    return _BY_NAME[close[0]] if close else synonym
