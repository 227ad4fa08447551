"""A write loop, as the webhook reports it in an Event and `trimtab loops` reads it back."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Self

import orjson

from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Object, annotations_of
from trimtab.names import LOOP

REASON = "WriteLoop"

CURRENT_SECONDS = 360
"""A loop that goes on is reported again within this time. An older report is of one that has ended."""


class LoopType(StrEnum):
    NO_OP = "NoOp"
    FLIP = "Flip"


@dataclass(frozen=True, slots=True)
class Loop:
    """It holds the names of fields, never their values."""

    type: LoopType
    writers: tuple[str, ...]
    fields: tuple[str, ...]
    """Those that flip, or those that a no-op would have changed but for admission."""
    rate: int
    """Writes a minute."""

    def __str__(self) -> str:
        writers, fields = " and ".join(self.writers), name_fields(self.fields)
        if self.type is LoopType.FLIP:
            return (
                f"{fields}: changed back and forth about {self.rate} times a minute by {writers}. "
                "Leave each field to one writer, and have it write the same value every time."
            )
        return (
            f"Written about {self.rate} times a minute, with no change, by {writers}. "
            + (f"Admission puts back {fields}. " if fields else "")
            + "Have the writer compare before it writes."
        )

    def annotations(self) -> dict[str, str]:
        return {LOOP: orjson.dumps(asdict(self)).decode()}

    @classmethod
    def from_event(cls, event: Object) -> Self | None:
        """None for an Event that is not the radar's: anybody can write one with the same reason."""
        try:
            found = orjson.loads(annotations_of(event)[LOOP])
            writers, fields = (tuple(map(str, found[name])) for name in ("writers", "fields"))
            return cls(LoopType(found["type"]), writers, fields, int(found["rate"]))
        except (KeyError, TypeError, ValueError):
            return None
