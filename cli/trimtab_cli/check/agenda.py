"""Which fields to try next.

A field is known to be compared only once it has been edited alone: one that the operator does compare makes it
rewrite the child, and so hides one that it forgets. There is no time to do that for a thousand fields. So the
nearest go alone, and meanwhile batches from all over the schema clear those that have no effect, and move up
those that seem to differ.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab_cli.check.coverage import NEAR_LEVELS
from trimtab_cli.check.edits import Edit, Field, Pointer
from trimtab_cli.check.files import strings_in
from trimtab_cli.check.findings import level_of

LATER = 1.4
"""Added to the rank of a field's further edits, so that they follow the first edits of the next level."""

_BATCH = 32
_NEAR = 1.5
_LEVEL_OF_SET_FIELDS = 2.5  # however deep they lie, the fields that the sample sets are in use
# A hand-written comparison starts with the container, so it most often forgets what lies beside that in a pod.
_BESIDE_THE_CONTAINER = re.compile(
    r"(?i)(pullsecrets?|tolerations|nodeselector|affinity|priorityclassname|securitycontext|spreadconstraints)$"
)
_HANDED_ON = re.compile(r"(?i)(pullpolicy|serviceaccount(name)?|resources|env|volumes|labels|annotations)$")
_REFERENCE = re.compile(r"(?i)(refs?|secret|configmap)(name)?$")


@dataclass(eq=False)
class Trial:
    """One edit of the sample."""

    setup: tuple[Edit, ...]
    """They add the objects that the field lies in."""
    edit: Edit
    rank: float
    """The lowest goes first."""
    spares: Sequence[Edit] = ()
    """Other values for the field, one of which is tried if this one shows nothing."""


def rank_of(edit: Edit, *, is_first: bool, is_set: bool) -> float:
    """About the field's level below `spec`. The edit `is_first` of those of its field, which the sample `is_set`."""
    field = edit.field
    level = min(level_of(field.name), _LEVEL_OF_SET_FIELDS) if is_set else level_of(field.name)
    if field.is_item:  # another value for a member of a list or a map seldom shows more than the whole does
        return level + 2
    if not is_first:
        return level + LATER
    if _BESIDE_THE_CONTAINER.search(field.name):
        return max(level - 1.5, 0.5)
    if _HANDED_ON.search(field.name) or is_set:
        return level - 0.3
    return level + (0.3 if is_reference(field) else 0)


def is_reference(field: Field) -> bool:
    """Whether it names another object. That will not be there, so the operator is likely to stop at it."""
    is_key_selector = set(field.schema.get("properties", ())) == {"name", "key", "optional"}
    return is_key_selector or bool(_REFERENCE.search(field.name))


def setup_of(trials: Sequence[Trial]) -> list[Edit]:
    """Outermost first, and each once."""
    return list({edit.field.pointer: edit for trial in trials for edit in trial.setup}.values())


class Agenda:
    def __init__(self) -> None:
        self._open: list[Trial] = []
        self._unbatched: set[Trial] = set()
        self._retries: list[list[Trial]] = []

    def add(self, trial: Trial, *, alone: bool = False) -> None:
        self._open.append(trial)
        if not alone and not any(is_reference(edit.field) for edit in (*trial.setup, trial.edit)):
            self._unbatched.add(trial)

    @property
    def next_rank(self) -> float | None:
        return min((trial.rank for trial in self._open), default=None)

    @property
    def near_unbatched(self) -> int:
        """How many trials near the top of the schema have been in no batch yet."""
        return sum(_is_near(trial) and trial in self._unbatched for trial in self._open)

    def take_one(self) -> list[Trial]:
        taken = self._in_order()[:1]
        self.close(taken)
        return taken

    def take_batch(self, spare: int) -> list[Trial]:
        """Edits that can be made at once. The `spare` nearest are left out, since their own turn is near."""
        later = self._in_order()[spare:]
        fresh: list[Trial] = []
        for trial in (each for each in later if each in self._unbatched):
            if len(fresh) < _BATCH and not any(_overlap(trial, other) for other in fresh):
                fresh.append(trial)
        waiting = set(later)
        self._retries = [[each for each in retry if each in waiting] for retry in self._retries]
        batch = max([*self._retries, fresh], key=lambda each: (sum(map(_is_near, each)) > 1, len(each)))
        if len(batch) < 2:
            return []
        self._retries = [retry for retry in self._retries if retry and retry is not batch]
        self._unbatched -= set(batch)
        return batch

    def close(self, trials: Sequence[Trial]) -> None:
        closed = set(trials)
        self._open = [each for each in self._open if each not in closed]

    def narrow(self, batch: Sequence[Trial], evidence: str, *, differs: bool) -> None:
        """Splits a batch that differed, or was refused. `evidence` may name the culprits or their values."""
        blamed = [trial for trial in batch if _is_named(trial, evidence)]
        rest = sorted((each for each in batch if each not in blamed), key=lambda each: each.edit.field.name)
        if blamed and rest:
            self._retries.append(rest)
        else:
            blamed = list(batch) if len(batch) < 4 else []
            ordered = sorted(batch, key=lambda each: each.edit.field.name)
            self._retries += [] if blamed else [ordered[: len(batch) // 2], ordered[len(batch) // 2 :]]
        for trial in blamed:
            # A suspect never goes before the near fields: one bug deep down makes dozens of suspects.
            trial.rank = min(trial.rank, _NEAR) if differs else trial.rank + 1

    def note_edited(self, batch: Sequence[Trial]) -> None:
        """These still go alone, but after the fields of the next level that have not been edited at all."""
        for trial in batch:
            trial.rank += LATER

    def put_off(self, outer: Pointer) -> None:
        """The fields inside one that differs are likely to differ for the same reason."""
        for trial in self._open:
            if trial.edit.field.pointer[: len(outer)] == outer:
                trial.rank += 2
                self._unbatched.discard(trial)

    def _in_order(self) -> list[Trial]:
        return sorted(self._open, key=lambda trial: trial.rank)


def shown_by(batch: Sequence[Trial], effects: str) -> list[Trial]:
    """The trials of a batch whose effect is certain: a value that no other one has turns up in a child."""
    texts = {trial: {text for text in strings_in(trial.edit.value) if len(text) > 5} for trial in batch}
    uses = Counter(text for each in texts.values() for text in each)
    return [
        trial
        for trial in batch
        if any(
            uses[text] == 1 and re.search(rf"(?<![\w-]){re.escape(text)}(?![\w-])", effects)
            for text in texts[trial]
        )
    ]


def _is_near(trial: Trial) -> bool:
    return trial.rank < NEAR_LEVELS + 0.5


def _overlap(first: Trial, second: Trial) -> bool:
    return all(
        ours == theirs
        for ours, theirs in zip(first.edit.field.pointer, second.edit.field.pointer, strict=False)
    )


def _is_named(trial: Trial, evidence: str) -> bool:
    """By its last step, since a child seldom has a field under the same path, or by a value."""
    steps = [step for step in trial.edit.field.pointer if isinstance(step, str)]
    name = ".".join(steps[-2:]) if steps[-1] in ("name", "type", "key") else steps[-1]
    words = name, *(text for text in strings_in(trial.edit.value) if len(text) > 5)
    plain = re.sub(r"\[[^]]*\]", "", evidence)
    return any(re.search(rf"\b{re.escape(word)}\b", f"{plain} {evidence}") for word in words)
