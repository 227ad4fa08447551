"""What was tried on a sample, and whether that is enough for a pass."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from trimtab.fields.changes import name_fields
from trimtab_cli.check.findings import FIELD_PROBES, Options, Probe, level_of
from trimtab_cli.report.accepted import is_within

NEAR_LEVELS = 2


class Outcome(StrEnum):
    """How far a field was tried, from the least to the furthest. Only the last two count as covered."""

    NOT_REACHED = "not reached"
    IN_A_BATCH = "edited with others, with no effect of its own seen"
    NO_VALUE = "no valid value found"
    IGNORED = "the operator created nothing, and gave no reason"
    NOT_ACCEPTED = "value not accepted by the operator"
    NO_EFFECT = "no effect on children"
    IMMUTABLE = "cannot be edited"
    UNSTEADY = "children differ from one creation to the next"
    DIFFERS = "seemed to differ, which could not be confirmed"
    TOGETHER = "edited with others"
    ALONE = "edited alone"

    @property
    def covered(self) -> bool:
        """Whether the field's effect on a child was seen, and compared after an edit."""
        return self in (Outcome.TOGETHER, Outcome.ALONE)


@dataclass
class Coverage:
    sample: str
    children: list[str] = field(default_factory=list)
    probed: dict[Probe, list[str]] = field(default_factory=dict)
    """What each probe has come to a verdict on."""
    fields: dict[str, Outcome] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unfinished: list[tuple[Probe, str]] = field(default_factory=list)
    """What each probe has set out to try, and has no verdict on yet. For `update`, the suspected fields."""
    obstacle: str = ""
    """Why the probes could not go on, if they could not."""
    under_way: Counter[str] = field(default_factory=Counter)
    """The fields that are being varied just now: the suspects, should the operator crash."""

    def plan(self, probe: Probe, subject: str) -> None:
        self.unfinished.append((probe, subject))

    def finish(self, probe: Probe, subject: str, *tried: str) -> None:
        """Ends what `plan` began. `tried` is what the report lists, and is empty if there was nothing to try."""
        self.unfinished.remove((probe, subject))
        if tried:
            self.probed.setdefault(probe, []).extend(tried)

    def record(self, path: str, outcome: Outcome) -> None:
        """A field keeps the furthest of its outcomes."""
        if (known := self.fields.get(path)) is not None:
            self.fields[path] = max(known, outcome, key=list(Outcome).index)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def counts(self) -> dict[Outcome, int]:
        counted = Counter(self.fields.values())
        return {outcome: counted[outcome] for outcome in reversed(Outcome) if counted[outcome]}

    def names_with(self, outcome: Outcome) -> list[str]:
        """Of the fields that were not covered, an object stands for those inside it that fared the same."""
        names: list[str] = []
        for name, each in self.fields.items():
            if each is outcome and (outcome.covered or not (names and is_within(name, names[-1]))):
                names.append(name)
        return names

    @property
    def covered(self) -> int:
        return sum(outcome.covered for outcome in self.fields.values())


def doubts(coverage: Coverage, options: Options) -> Iterator[str]:
    """The reasons why a lack of findings on this sample is no pass, each with its remedy."""
    if coverage.obstacle:
        yield coverage.obstacle
        return
    if not coverage.children:
        return  # it only serves another sample
    for probe in Probe:
        subjects = [subject for each, subject in coverage.unfinished if each is probe]
        if probe is Probe.UPDATE:
            subjects = [name for name in subjects if not _is_accepted(name, options)]
        if subjects:
            remedy = "Raise --budget, or pass --skip-field" if probe is Probe.UPDATE else "Raise --budget"
            yield f"`{probe}` came to no verdict on {name_fields(sorted(set(subjects)))}. {remedy}."
    if coverage.fields:
        yield from _shortfall(coverage, options)
    elif not coverage.probed and not coverage.unfinished:
        yield "The chosen probes had nothing to try."


def _is_accepted(name: str, options: Options) -> bool:
    """Whether a suspicion about a field needs no verdict. An entry for a whole child says nothing of the field."""
    named = (
        it["field"] for it in options.accepted.entries if it["probe"] in FIELD_PROBES and it.get("field")
    )
    return options.accepted.covers(probe=Probe.UPDATE) or any(is_within(name, each) for each in named)


def _shortfall(coverage: Coverage, options: Options) -> Iterator[str]:
    covered, total = coverage.covered, len(coverage.fields)
    untried = [name for name, it in coverage.fields.items() if it in (Outcome.NOT_REACHED, Outcome.IGNORED)]
    changed = options.changed_fields.get(coverage.sample, ())
    if missed := [name for name in untried if name in changed]:
        yield f"Changed fields were not tried: {name_fields(missed)}. Raise --budget, or pass --skip-field."
    if options.min_coverage is not None:
        if 100 * covered < options.min_coverage * total:
            yield f"{covered} of {total} fields were covered, which is less than {options.min_coverage:g}%."
    elif near := [name for name in untried if level_of(name) <= NEAR_LEVELS and name not in missed]:
        yield (
            f"Fields near the top of the schema were not tried: {name_fields(near)}. "
            "Raise --budget, or pass --skip-field or --min-coverage."
        )
    elif not covered and not missed:
        yield f"None of {total} fields was seen to have an effect. Give a sample that uses them."
