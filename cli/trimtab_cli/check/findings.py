"""What a check is asked, and what it answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import yaml

from trimtab.errors import InvalidInput
from trimtab.fields.changes import Change

DEFAULT_BUDGET = 180.0


class CheckError(RuntimeError):
    """The operator could not be checked. The message names the cause."""


class Probe(StrEnum):
    AT_REST = "at-rest"
    RESTORE = "restore"
    UPDATE = "update"
    PRUNE = "prune"
    RESTART = "restart"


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


@dataclass(frozen=True)
class Accepted:
    """An entry of the file of accepted findings. What it leaves out matches anything."""

    probe: Probe
    object: str = ""
    field: str = ""

    def matches(self, finding: Finding) -> bool:
        return (
            self.probe == finding.probe
            and self.object in ("", finding.object)
            and is_within(finding.field, self.field)
        )


@dataclass(frozen=True, kw_only=True)
class Options:
    probes: Sequence[Probe] = tuple(Probe)
    fields: Sequence[str] = ()
    skipped_fields: Sequence[str] = ()
    accepted: Sequence[Accepted] = ()
    budget: float = DEFAULT_BUDGET
    patience: float | None = None
    """Seconds. By default it follows the budget."""
    seed: int = 0
    webhook_port: int = 9443

    def __post_init__(self) -> None:
        if self.budget <= 0:
            raise InvalidInput("the budget must be more than nothing. Try 3m.")


class Outcome(StrEnum):
    """How far a field was tried, from the least to the furthest."""

    NOT_REACHED = "not reached"
    NO_VALUE = "no valid value found"
    NOT_ACCEPTED = "value not accepted by the operator"
    IMMUTABLE = "cannot be edited"
    UNSTEADY = "children differ from one creation to the next"
    DIFFERS = "seemed to differ when the budget ran out"
    NO_EFFECT = "no effect on children"
    TOGETHER = "edited with others"
    ALONE = "edited alone"

    @property
    def covered(self) -> bool:
        return self in (Outcome.NO_EFFECT, Outcome.TOGETHER, Outcome.ALONE)


@dataclass
class Coverage:
    """What was tried on one sample."""

    sample: str
    children: list[str] = field(default_factory=list)
    probed: dict[Probe, list[str]] = field(default_factory=dict)
    """The objects or fields that each probe has looked at."""
    fields: dict[str, Outcome] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    under_way: Counter[str] = field(default_factory=Counter)
    """The fields that are being varied just now: the suspects, should the operator crash."""

    def add(self, probe: Probe, subject: str) -> None:
        if subject not in self.probed.setdefault(probe, []):
            self.probed[probe].append(subject)

    def record(self, path: str, outcome: Outcome) -> None:
        """A field keeps the furthest of its outcomes, but a suspicion stands until the next word on it."""
        if (known := self.fields.get(path)) is not None:
            is_news = Outcome.DIFFERS in (known, outcome)
            self.fields[path] = outcome if is_news else max(known, outcome, key=list(Outcome).index)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def counts(self) -> dict[Outcome, int]:
        counted = Counter(self.fields.values())
        return {outcome: counted[outcome] for outcome in reversed(Outcome) if counted[outcome]}


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]
    accepted: Sequence[Finding]
    coverage: Sequence[Coverage]
    probes: Sequence[Probe]
    seed: int
    seconds: float


def is_within(path: str, outer: str) -> bool:
    """Whether a field is `outer` or lies inside it. `[*]` may be left out of either."""
    path, outer = path.replace("[*]", ""), outer.replace("[*]", "")
    return not outer or path == outer or path.startswith((f"{outer}.", f"{outer}["))


def distinct(findings: Sequence[Finding]) -> list[Finding]:
    """In the order of the probes, and without those that a finding about an enclosing field explains."""
    kept: list[Finding] = []
    for finding in sorted(
        findings, key=lambda each: (list(Probe).index(each.probe), each.field, each.object)
    ):
        if not any(_explains(earlier, finding) for earlier in kept):
            kept.append(finding)
    return kept


def _explains(outer: Finding, inner: Finding) -> bool:
    if (outer.probe, outer.sample, outer.object) != (inner.probe, inner.sample, inner.object):
        return False
    if not outer.field:
        return inner.probe is Probe.AT_REST or outer == inner
    # A list that is never updated shows as one missing item, or as another, or as a change inside one.
    known = [_up_to_a_list(change) for change in outer.changes]
    return is_within(inner.field, outer.field) and all(
        any(change.path[: len(path)] == path for path in known) for change in inner.changes
    )


def _up_to_a_list(change: Change) -> tuple[object, ...]:
    return change.path if not change.path or isinstance(change.path[-1], str) else change.path[:-1]


def read_accepted(path: Path) -> list[Accepted]:
    try:
        entries = yaml.safe_load(path.read_bytes()) or []
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InvalidInput(f"{path} is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(entries, list):
        raise InvalidInput(
            f"{path} must hold a list, with entries like `- {{probe: update, field: spec.x}}`."
        )
    return [_accepted(entry, f"{path}: entry {number}") for number, entry in enumerate(entries, start=1)]


def _accepted(entry: object, place: str) -> Accepted:
    if not isinstance(entry, dict) or entry.get("probe") not in list(Probe):
        raise InvalidInput(f"{place} needs a `probe`: one of {', '.join(Probe)}.")
    for key, value in entry.items():
        if key not in ("probe", "object", "field", "reason"):
            raise InvalidInput(f"{place} has `{key}`. An entry takes probe, object, field and reason.")
        if not isinstance(value, str):
            raise InvalidInput(f"{place}: `{key}` must be text.")
    return Accepted(Probe(entry["probe"]), entry.get("object", ""), entry.get("field", ""))
