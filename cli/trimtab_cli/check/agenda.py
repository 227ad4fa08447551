"""Which fields to try next.

A field is known to be compared only once it has been edited alone: one that the operator does compare makes it
rewrite the child, and so hides one that it forgets. There is no time to do that for a thousand fields. So the
nearest go alone, and meanwhile batches from all over the schema clear those that have no effect, and move up
those that seem to differ.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab_cli.check.edits import Edit, Pointer
from trimtab_cli.check.files import strings_in

_BATCH = 48
_NEAR = 1.0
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
    """The lowest goes first. Each object that has to be made up adds about 1."""


def rank_of(edit: Edit, distance: float, *, is_first: bool) -> float:
    """`is_first` of the things to try with its field."""
    field = edit.field
    if field.is_item:  # another value for a member of a list or a map seldom shows more than the whole does
        return distance + 2
    if not is_first or edit.value == {}:
        return distance + 0.6
    if _BESIDE_THE_CONTAINER.search(field.name):
        return distance - 1
    if _HANDED_ON.search(field.name):
        return distance - 0.5
    return distance + (0.6 if _REFERENCE.search(field.name) else 0)  # what it names will not be there


def setup_of(trials: Sequence[Trial]) -> list[Edit]:
    """Outermost first, and each once."""
    return list({edit.field.pointer: edit for trial in trials for edit in trial.setup}.values())


class Agenda:
    def __init__(self) -> None:
        self._open: list[Trial] = []
        self._unbatched: set[Trial] = set()
        self._retries: list[list[Trial]] = []

    def add(self, trial: Trial) -> None:
        self._open.append(trial)
        self._unbatched.add(trial)

    @property
    def next_rank(self) -> float | None:
        return min((trial.rank for trial in self._open), default=None)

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
        batch = max([*self._retries, fresh], key=len)
        if len(batch) < 2:
            return []
        self._retries = [retry for retry in self._retries if retry and retry is not batch]
        self._unbatched -= set(batch)
        return batch

    def close(self, trials: Sequence[Trial]) -> None:
        self._open = [each for each in self._open if each not in trials]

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

    def put_off(self, outer: Pointer) -> None:
        """The fields inside one that differs are likely to differ for the same reason."""
        for trial in self._open:
            if trial.edit.field.pointer[: len(outer)] == outer:
                trial.rank += 2
                self._unbatched.discard(trial)

    def _in_order(self) -> list[Trial]:
        return sorted(self._open, key=lambda trial: trial.rank)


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
