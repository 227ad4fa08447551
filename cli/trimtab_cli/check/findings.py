"""What a check is asked, and what it finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import InvalidInput
from trimtab.fields.changes import Change
from trimtab_cli.report.accepted import Accepted

DEFAULT_BUDGET = 180.0


class CheckError(RuntimeError):
    """The operator could not be checked. The message names the cause."""


class Probe(StrEnum):
    AT_REST = "at-rest"
    RESTORE = "restore"
    UPDATE = "update"
    PRUNE = "prune"
    RESTART = "restart"
    SHARED = "shared"


FIELD_PROBES = (Probe.UPDATE, Probe.PRUNE)
"""The probes that go through the fields of the schema. The others go through the children."""


@dataclass(frozen=True)
class Finding:
    probe: Probe
    sample: str
    object: str
    """As KIND/NAME."""
    message: str
    steps: Sequence[str]
    changes: Sequence[Change] = ()
    """From what was expected to what was found, with secret values hidden."""
    field: str = ""
    """The field of the sample that was varied, if one was."""
    cause: str = ""
    """What the probe learnt about the reason, in a sentence. Findings that share it are one bug."""
    also: Sequence["Finding"] = ()
    """The other findings that have the same cause."""

    @property
    def keys(self) -> dict[str, str]:
        """What a file of accepted findings knows it by."""
        return {"probe": str(self.probe), "object": self.object, "field": self.field}


class PodLabel(NamedTuple):
    """A label that a pod's program would set on its own pod."""

    pods: str
    """A shell pattern for the pod's name."""
    key: str
    value: str


@dataclass(frozen=True, kw_only=True)
class Options:
    probes: Sequence[Probe] = tuple(Probe)
    fields: Sequence[str] = ()
    skipped_fields: Sequence[str] = ()
    changed_fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By sample, the fields that are tried first."""
    accepted: Accepted = field(default_factory=Accepted)
    min_coverage: float | None = None
    """The percentage of a sample's fields that must be covered. `coverage.doubts` has the default rule."""
    budget: float = DEFAULT_BUDGET
    patience: float | None = None
    """Seconds. By default it follows the budget."""
    seed: int = 0
    webhook_port: int = 9443
    pod_labels: Sequence[PodLabel] = ()
    keep: Path | None = None
    """A folder for the operator's log and its writes."""

    def __post_init__(self) -> None:
        if self.budget <= 0:
            raise InvalidInput("the budget must be more than nothing. Try 3m.")
        if self.min_coverage is not None and not 0 <= self.min_coverage <= 100:
            raise InvalidInput("the minimum coverage is a percentage, from 0 to 100.")


def level_of(path: str) -> int:
    """How far a field lies below `spec`: 1 for `spec.env`, and 2 for `spec.env[*].name`."""
    return max(1, path.count(".") + path.count('["'))
