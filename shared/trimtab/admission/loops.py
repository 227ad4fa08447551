"""A write loop, or what Trimtab did about one: the webhook puts it in an Event for `trimtab loops`."""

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
    CHURN = "Churn"
    RECREATE = "Recreate"

    GAVE_WAY = "GaveWay"
    CONFIG = "Config"
    """A restart for a change of config, which the workload's template does not show."""
    OBSERVED = "Observed"


class Progress(StrEnum):
    """Of a restart that the restarter finishes."""

    REPLACING = "Replacing"
    WAITING = "Waiting"
    DONE = "Done"
    LOST = "Lost"


WRITE_LOOPS = (LoopType.NO_OP, LoopType.FLIP, LoopType.CHURN, LoopType.RECREATE)
_REASONS: dict[LoopType | Progress, str] = {
    **dict.fromkeys(WRITE_LOOPS, REASON),
    LoopType.GAVE_WAY: "GaveWay",
    LoopType.CONFIG: "ReplacingPods",
    LoopType.OBSERVED: "Observed",
    Progress.WAITING: "RestartWaiting",
    Progress.DONE: "RestartFinished",
    Progress.LOST: "RestartLost",
}
REASONS = tuple(dict.fromkeys(_REASONS.values()))
"""Of all the Events that hold one."""


@dataclass(frozen=True, slots=True)
class Loop:
    """It holds the names of fields, never their values."""

    type: LoopType
    writers: tuple[str, ...]
    fields: tuple[str, ...]
    """Those that flip, or those that a no-op would have changed but for admission."""
    rate: int
    """Writes a minute."""
    progress: Progress | None = None

    @property
    def reason(self) -> str:
        return _REASONS.get(self.progress or self.type) or _REASONS[self.type]

    def __str__(self) -> str:
        writers, fields = " and ".join(self.writers), name_fields(self.fields)
        if self.type is LoopType.FLIP:
            return (
                f"{fields}: changed back and forth about {self.rate} times a minute by {writers}. "
                "Leave each field to one writer, and have it write the same value every time."
            )
        if self.type is LoopType.CHURN:
            return (
                f"{fields}: set to an ever new value about {self.rate} times a minute by {writers}. "
                "Write a timestamp or a random value once, not on every pass."
            )
        if self.type is LoopType.RECREATE:
            return (
                f"Deleted and created again about {self.rate} times a minute; deleted by {writers}. "
                "Have the writer compare before it replaces, and give the object one owner."
            )
        if self.type is LoopType.OBSERVED:
            return f"Trimtab only observes here, or it would have changed {fields} in a write by {writers}."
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
            progress = Progress(found["progress"]) if found.get("progress") else None
            return cls(LoopType(found["type"]), writers, fields, int(found["rate"]), progress)
        except (KeyError, TypeError, ValueError):
            return None
