"""A live object that seems to differ from its form: which questions to put to the server, and what follows.

A prediction alone may lead to an update, which the server checks. It never leads to a delete.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from trimtab import names
from trimtab.child import marks, restarts
from trimtab.child.answers import read_answer
from trimtab.child.drift import compare, new_body
from trimtab.child.memory import MOST_SINGLY, is_sticky, unexplained
from trimtab.child.model import BOOKKEEPING, Child
from trimtab.child.policy import AddedFields
from trimtab.child.refusals import Refusal
from trimtab.child.steps import (
    Blocked,
    Decision,
    Delete,
    DryRun,
    Nothing,
    Situation,
    Trial,
    Update,
    blocked_by,
)
from trimtab.child.traces import Kept, taken_over
from trimtab.fields.changes import Change, diff, name_fields, without
from trimtab.fields.managers import Owners, without_managed_fields
from trimtab.fields.objects import Object
from trimtab.fields.paths import Named, graft, overlaps, value_at, without_fields
from trimtab.kinds.fields import REPLICAS
from trimtab.names import Reason, UpdatePolicy

_BOOKKEEPING_PATHS = {("metadata", "annotations", name) for name in BOOKKEEPING}
_DATA = ("data", "binaryData")


def unwritten_in(refusal: Refusal, child: Child, body: Object) -> Object:
    """`body` without the defaults that the server refuses, since it has others or none. Itself, if there is none."""
    paths = refusal.unknown_fields or (refusal.paths if child.is_custom else [])
    defaults = [
        path
        for path in paths
        if value_at(child.form, *path) is not None and value_at(child.manifest, *path) is None
    ]
    return without_fields(body, defaults) if defaults else body


@dataclass(frozen=True, slots=True)
class Differing:
    """Each method is one step further from an easy answer. `drift` is what of `changes` is not yet excused."""

    child: Child
    live: Object
    situation: Situation
    body: Object
    changes: list[Change]
    kept: Sequence[Kept]

    def decide(self, drift: list[Change]) -> Decision:
        situation = self.situation
        if not drift:
            return self.in_sync()
        answer = situation.answers.get(Trial.UPDATE)
        if isinstance(answer, Refusal):
            return self.giving_way(drift, answer) or self.after_refusal(drift, answer)
        if answer is not None:
            return self.after_acceptance(drift, answer)
        is_doubtful = self.may_be_admissions(drift)
        if not (situation.enforcing or is_doubtful) and situation.memory.recalls(self.child, self.live):
            return Nothing(drift)
        needs_care = is_doubtful or self.recreates_for(drift) or any(is_sticky(self.child, c) for c in drift)
        if situation.enforcing and not needs_care and (update := self.update(drift)):
            return update
        return DryRun(Trial.UPDATE, self.body)

    def in_sync(self) -> Decision:
        """Marks go on the object as it is, so that adopting it restarts no pod."""
        if not (marking := self.marking()):
            return Nothing(admitted=self.changes, kept=self.kept)
        update = self.update(marking) if self.changes else None
        body = marks.marked(without_managed_fields(self.live), self.child)
        return update or Update(body, marking, kept=self.kept)

    def marking(self) -> list[Change]:
        if not self.situation.enforcing:
            return []
        bare = {"metadata": without_managed_fields(self.live)["metadata"]}
        marked = marks.marked(bare, self.child)
        return [] if marked == bare else diff(bare, marked)

    def after_acceptance(self, drift: list[Change], answer: Object) -> Decision:
        remaining = self.left_in(answer)
        drift = self.not_in(remaining, drift)
        if drift and (self.recreates_for(drift) or self.may_be_admissions(drift)):
            if Trial.TWIN not in self.situation.answers:
                return DryRun(Trial.TWIN, self.twin())
            # What admission redoes on an update, such as a newer sidecar, is not kept from the creation.
            stands = {change.path for change in (*remaining, *self.not_from_creation(drift))}
            drift = [change for change in drift if change.path in stands]
        if settled := self.settled(drift):
            return settled
        ignored = without(drift, without(drift, remaining))
        if ignored or self.recreates_for(drift):
            return self.replace(drift, name_fields(ignored))
        return self.update(drift) or Update(self.body, drift, Trial.UPDATE, self.kept)

    def giving_way(self, drift: list[Change], refusal: Refusal) -> Decision | None:
        """What the author did not write gives way to what they did. None if that is not the trouble."""
        child, situation = self.child, self.situation
        additions = [
            each
            for each in self.kept
            if refusal.is_about_fields
            and each.wanted is None
            and each.manager not in child.policy.ignored_managers
        ]
        blamed = [
            each for each in additions if each.is_stranded or not each.is_news or refusal.blames(each.path)
        ]
        refused = {each.path for each in blamed or additions}
        body, changes, kept = compare(child, self.live, situation.claimed, situation.memory, refused)
        lean = unwritten_in(refusal, child, body)
        if lean is body and not refused:
            return None
        body, answer = (
            marks.marked(lean, child, taken_over(child, kept)),
            situation.answers.get(Trial.LEAN_UPDATE),
        )
        if answer is None:
            return DryRun(Trial.LEAN_UPDATE, body)
        if isinstance(answer, Refusal) or (additions and not situation.enforcing):
            return None
        if additions and not blamed:
            why = blocked_by(refusal, self.body).message.removesuffix("Correct the manifest.")
            remedy = f"Remove that, or set {names.ADDED_FIELDS}: {AddedFields.REMOVE}."
            culprit = f"{additions[0].manager} has added {name_fields(additions)}"
            return Blocked(Reason.INVALID, f"{why}It is valid but for this: {culprit}. {remedy}", drift)
        situation = replace(situation, answers={**situation.answers, Trial.UPDATE: answer})
        drift = without(changes, without(self.changes, drift))
        decision = Differing(child, self.live, situation, body, changes, kept).after_acceptance(drift, answer)
        is_plain = isinstance(decision, Update) and decision.trial is Trial.UPDATE
        return replace(cast(Update, decision), trial=Trial.LEAN_UPDATE) if is_plain else decision

    def after_refusal(self, drift: list[Change], refusal: Refusal) -> Decision:
        answers = self.situation.answers
        if Trial.TWIN not in answers:
            return DryRun(Trial.TWIN, self.twin())
        drift = self.not_from_creation(drift)
        if settled := self.settled(drift):
            return settled
        if self.recreates_for(drift):
            return self.replace(drift, "")
        if refusal.is_about_fields and len(drift) < len(self.changes):
            if update := self.update(drift):
                return update
            refusal = cast(Refusal, answers[Trial.NARROW_UPDATE])
        if not refusal.is_about_fields:
            return blocked_by(refusal, self.body, drift)
        fixed = self.child.kind.immutable(self.body, self.live)
        known = [change for change in drift if any(overlaps(change.path, fields) for fields in fixed)]
        return self.replace(drift, name_fields(known or refusal.fields))

    def replace(self, drift: list[Change], fixed: str) -> Decision:
        """Neither 422 nor any word marks an immutable change. A refused update of a valid object does."""
        kind, replacement = self.child.kind, new_body(self.child)
        if (answer := self.situation.answers.get(Trial.REPLACEMENT)) is None:
            return DryRun(Trial.REPLACEMENT, replacement)
        if isinstance(answer, Refusal) and not self.only_collides(answer):
            blocked = blocked_by(answer, replacement, drift)
            if "exceeded quota" in answer.message:
                hint = "If the old object is what fills the quota, delete it yourself."
                return Blocked(blocked.reason, f"{blocked.message} {hint}", drift)
            return blocked

        problem = f"{fixed} cannot change in place" if fixed else f"{name_fields(drift)} differs"
        if kind.precious:
            remedy = (
                f"Restore it: Trimtab never recreates a {kind.name}, since that would lose what it holds."
            )
        elif hazard := kind.recreate_hazard(replacement, self.live):
            remedy = f"It is not recreated: {hazard.rstrip('.')}."
        elif data := [it for it in self.kept if it.path[0] in _DATA and it.value]:
            remedy = (
                f"It is not recreated, since that would lose {name_fields(data)}, which {data[0].manager} wrote. "
                "Remove that, or give the object a new name."
            )
        elif self.child.policy.update is UpdatePolicy.IN_PLACE:
            effect = "its pods will be replaced" if kind.template else "it will be deleted and created anew"
            remedy = f"Restore it, or set {names.UPDATE}: {UpdatePolicy.RECREATE_IF_IMMUTABLE} ({effect})."
        else:
            return Delete(drift, self.body)
        return Blocked(Reason.IMMUTABLE, f"{problem}. {remedy}", drift)

    def recreates_for(self, drift: list[Change]) -> bool:
        """Whether the policy alone calls for a new object. Neither a restart nor a mutator's new answer does."""
        child = self.child
        if child.policy.update is not UpdatePolicy.RECREATE or child.kind.precious:
            return False
        if restarts.pending(child, self.live, self.situation.memory):
            drift = self.never_admitted(drift)
        return any(
            change.path not in _BOOKKEEPING_PATHS and not child.is_stamp(change.path) for change in drift
        )

    def may_be_admissions(self, drift: list[Change]) -> bool:
        """Whether nothing is known of the object, or some of this was admission's under an earlier form."""
        memory = self.situation.memory
        if not memory.knows(self.live) or (memory.admitted and len(drift) > MOST_SINGLY):
            return True
        return len(self.never_admitted(drift)) < len(drift)

    def never_admitted(self, drift: list[Change]) -> list[Change]:
        admitted = self.situation.memory.about(self.live).admitted
        new = {change.path for change in unexplained(self.child, self.changes, admitted)}
        return [change for change in unexplained(self.child, drift, admitted) if change.path in new]

    def update(self, drift: list[Change]) -> Update | DryRun | None:
        """Ends this drift and keeps the other differences, which are admission's. None once that is refused.

        Where admission would answer as it did, it gets the author's value: a rewriter must not be fed its own
        output. Where it would not, as when it acts only on creation or pins a tag that has moved, it gets the
        live value.
        """
        answers = self.situation.answers
        answer, narrow = answers.get(Trial.UPDATE), answers.get(Trial.NARROW_UPDATE)
        admitted = without(self.changes, drift)
        if admitted and answer is None and not self.has_passed_admission(drift):
            return DryRun(Trial.UPDATE, self.body)
        if isinstance(answer, dict):
            admitted = without(admitted, self.left_in(answer))
        if not admitted:
            return None if isinstance(answer, Refusal) else Update(self.body, drift, Trial.UPDATE, self.kept)
        if isinstance(narrow, Refusal):
            return None
        rewritten = [change for change in admitted if change.before is not None and change.after is not None]
        if rewritten and isinstance(answer, dict):
            if narrow is None:
                return DryRun(Trial.NARROW_UPDATE, self.with_live(admitted))
            admitted = without(admitted, without(rewritten, self.left_in(narrow)))
        return Update(self.with_live(admitted), drift, Trial.NARROW_UPDATE, self.kept)

    def with_live(self, changes: list[Change]) -> Object:
        body: Object = graft(self.body, self.live, *(change.path for change in changes))
        return body

    def has_passed_admission(self, drift: list[Change]) -> bool:
        """Whether this is someone's edit, which showed that admission leaves its own output alone. Scaling skips it."""
        scaled = (REPLICAS, *self.situation.claimed)
        is_repair = self.situation.memory.applied == self.child.digest and self.situation.memory.knows(
            self.live
        )
        return is_repair and any(change.path not in scaled for change in drift)

    def not_from_creation(self, drift: list[Change]) -> list[Change]:
        """Less what a new object would get as well, by the twin's answer."""
        twin = self.situation.answers[Trial.TWIN]
        new = {change.path for change in self.never_admitted(drift)}
        if isinstance(twin, Refusal):
            return [change for change in drift if change.path in new or change.before is None]
        remaining, owners = self.left_in(twin), Owners.of(self.live)
        touched = {change.path: change for change in remaining}

        def is_made_anew(change: Change) -> bool:
            """Admission may give each object a value of its own, such as a generated name."""
            if change.path not in touched or is_sticky(self.child, change):
                return False
            is_injected = isinstance(change.path[-1], Named) or not owners.at(*change.path).entries
            return change.path not in new or (change.after is None and is_injected)

        return [change for change in self.not_in(remaining, drift) if not is_made_anew(change)]

    def settled(self, drift: list[Change]) -> Decision | None:
        if not drift:
            return self.in_sync()
        return None if self.situation.enforcing else Nothing(drift)

    def left_in(self, answer: Object) -> list[Change]:
        """How the server's answer differs from the form that it was sent."""
        answer = {**answer, "metadata": {**answer["metadata"], "name": self.child.key.name}}
        return read_answer(self.child, answer, self.situation.claimed, self.kept).changes

    def not_in(self, remaining: list[Change], drift: list[Change]) -> list[Change]:
        """Less what the server does again. Of an unknown object, also what it would only do differently today."""
        drift = without(drift, [change for change in remaining if not is_sticky(self.child, change)])
        if self.situation.memory.knows(self.live):
            return drift
        again = {change.path: change for change in remaining}
        return [change for change in drift if not _is_extended_alike(change, again.get(change.path))]

    def twin(self) -> Object:
        body = new_body(self.child)
        body["metadata"]["name"] = f"{self.child.key.name[:40].rstrip('.-')}-dry-run"
        return body

    def only_collides(self, refusal: Refusal) -> bool:
        """Whether all that is wrong with the replacement is that the old object is still there."""
        if refusal.reason == "AlreadyExists":
            return True
        held = set(self.child.kind.held(self.child.form, self.live))
        return bool(refusal.fields) and held.issuperset(refusal.fields)


def _is_extended_alike(change: Change, again: Change | None) -> bool:
    """Whether admission has once before extended this very text, as a digest extends a tag."""
    if again is None or not all(
        isinstance(each, str) for each in (change.before, change.after, again.before)
    ):
        return False
    start, found, rest = change.before.partition(change.after or "\0")
    return bool(rest) and again.before.startswith(start + found + rest[0])
