"""Fields that a built-in kind does not have. They earn a warning, not a refusal: the server may be newer."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from trimtab.fields.objects import Object
from trimtab.fields.paths import Path, format_path
from trimtab.normal.scalars import READERS
from trimtab.normal.schema import built_ins, fields_of

_NAMED = 5  # the API server cuts the warnings of one request short at 4 KiB
_LONGEST_NAME = 64
_LONGEST_PATH = 160


class UnknownField(NamedTuple):
    path: Path
    known: Iterable[str]
    """The fields that may stand in its place."""

    def nearest(self) -> str | None:
        by_letters = {field.lower(): field for field in self.known}
        close = get_close_matches(str(self.path[-1])[:_LONGEST_NAME].lower(), by_letters, n=1, cutoff=0.7)
        return by_letters[close[0]] if close else None

    def __str__(self) -> str:
        where = ascii(format_path(self.path)[-_LONGEST_PATH:])[1:-1]
        nearest = self.nearest()
        hint = f"Did you mean {nearest}?" if nearest else "Check its spelling and its indentation."
        return f"unknown field {where}. {hint} A server that does not know it will refuse the object."


def unknown_fields(manifest: Object) -> Iterator[UnknownField]:
    """In the order written, for a manifest that `canonical` accepts. Of a custom kind only metadata is known."""
    if built_in := built_ins().get((manifest["apiVersion"], manifest["kind"])):
        return _within({**manifest, "status": None}, built_in.type, ())
    return _within(manifest.get("metadata"), "meta.v1.ObjectMeta", ("metadata",))


def misspelling_warnings(manifests: Iterable[tuple[str, Object]]) -> list[str]:
    """For manifests, each with the words that say where it is. Only the first few fields are looked for."""
    every = ((place, field) for place, manifest in manifests for field in unknown_fields(manifest))
    found = list(islice(every, _NAMED + 1))
    more = ["More fields are unknown. Mend these, and write again to see them."] if found[_NAMED:] else []
    return [f"{place}: {field}" for place, field in found[:_NAMED]] + more


def _within(value: object, shape: str, path: Path) -> Iterator[UnknownField]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _within(item, shape.removeprefix("[]"), (*path, index))
    elif not isinstance(value, dict) or (shape := shape.removeprefix("?")) in READERS:
        return
    elif shape.startswith("{}"):
        if shape[2:] not in READERS:
            for key, item in value.items():
                yield from _within(item, shape[2:], (*path, key))
    else:
        shapes = fields_of(shape)
        for field, item in value.items():
            if field not in shapes:
                if item is not None:  # a null is dropped before the server sees it
                    yield UnknownField((*path, field), shapes)
            elif isinstance(item, dict | list):
                yield from _within(item, shapes[field].lstrip("*!"), (*path, field))
