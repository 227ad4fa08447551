"""What to do about one child, given the live object.

This is pure. Where only the API server can tell, the decision is a `DryRun`, and the caller asks again with the
answer. A prediction alone may lead to an update, which the server checks. It never leads to a delete.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from trimtab import names
from trimtab.child import marks, policy, restarts
from trimtab.child.decisions import (
    Blocked,
    Create,
    Decision,
    Delete,
    DryRun,
    Nothing,
    Situation,
    Trial,
    Update,
    Wait,
    blocked_by,
)
from trimtab.child.drift import compare, new_body, read_answer
from trimtab.child.last_sync import MOST_SINGLY, LastSync, is_sticky, outside_settled_templates, unexplained
from trimtab.child.model import BOOKKEEPING, Child
from trimtab.child.policy import AddedFields
from trimtab.child.refusals import Refusal
from trimtab.child.traces import Kept, taken_over
from trimtab.fields.changes import Change, diff, name_fields, without
from trimtab.fields.encoding import TooDeep
from trimtab.fields.managers import Owners, without_managed_fields
from trimtab.fields.objects import Key, Object, dig, is_terminating
from trimtab.fields.paths import Named, graft, overlaps, value_at, without_fields
from trimtab.kinds.fields import REPLICAS
from trimtab.kinds.sources import sources_of
from trimtab.names import Reason, UpdatePolicy

_BOOKKEEPING_PATHS = {("metadata", "annotations", name) for name in BOOKKEEPING}
_DATA = ("data", "binaryData")


def decide(child: Child, live: Object | None, situation: Situation) -> Decision:
    """`live` is None only if the server said NotFound. A caller that is not enforcing gets no write but `Create`."""
    last_sync = situation.last_sync
    if live is None:
        return Nothing() if last_sync.finished and last_sync.has_applied(child) else _create(child, situation)
    if is_terminating(live):
        if child.kind.expires(live) and last_sync.recalls(child, live):
            return Nothing()
        return Wait("it is being deleted, and will be created anew once it is gone")
    obstacle = marks.obstacle(child, live, abandoned=situation.abandoned)
    if obstacle and situation.enforcing:
        return Blocked(Reason.NOT_OURS, obstacle)

    is_create_only = child.policy.update is UpdatePolicy.CREATE_ONLY
    try:
        return _restart_only(child, live, situation) if is_create_only else _update(child, live, situation)
    except TooDeep as error:
        return Blocked(Reason.INVALID, str(error))


def _create(child: Child, situation: Situation) -> Create | Blocked:
    body = new_body(child)
    if not isinstance(refusal := situation.answers.get(Trial.REPLACEMENT), Refusal):
        return Create(body, Trial.REPLACEMENT)
    lean = unwritten_in(refusal, child, body) if refusal.unknown_fields else body
    return blocked_by(refusal, body) if lean is body else Create(lean)


def _restart_only(child: Child, live: Object, situation: Situation) -> Decision:
    if (body := restarts.alone(child, live, situation.last_sync)) is None:
        return DriftCheck(child, live, situation, live, [], ()).in_sync()
    drift = diff(without_managed_fields(live), body)
    return Update(marks.marked(body, child), drift) if situation.enforcing else Nothing(drift)


def _update(child: Child, live: Object, situation: Situation) -> Decision:
    if policy.is_create_only(live):  # it counted as in sync without being compared
        last_sync = situation.last_sync
        situation = replace(situation, last_sync=LastSync(last_sync.uid, stamps=last_sync.stamps))
    body, changes, kept = compare(child, live, situation.claimed, situation.last_sync)
    drift = _drift_in(changes, child, live, situation)
    is_new_form = situation.enforcing and not situation.last_sync.recalls(child, live)
    if drift and is_new_form and (awaited := _awaited(child, situation)):
        return Wait(f"waiting for {awaited}, or its new pods would start with the old config")
    if changes:
        body = marks.marked(body, child, taken_over(child, kept))
    return DriftCheck(child, live, situation, body, changes, kept).decide(drift)


def _drift_in(changes: list[Change], child: Child, live: Object, situation: Situation) -> list[Change]:
    """Less what the server is remembered to have made of this form, or of its pod templates."""
    last_sync = situation.last_sync
    if not last_sync.knows(live):
        return changes
    excuse = unexplained if last_sync.has_applied(child) else outside_settled_templates
    drift = excuse(child, changes, last_sync.admitted)
    is_fixed = child.kind.runs_once or child.key[:2] == ("", "Pod")  # a new field would have them run again
    if is_fixed or not (last_sync.server and situation.server) or last_sync.server == situation.server:
        return drift
    # Another server may store what that one dropped.
    paths = {change.path for change in drift}
    return [change for change in changes if change.path in paths or change.before is None]


def _awaited(child: Child, situation: Situation) -> Key | None:
    """The first ConfigMap or Secret that the child's pods use, and whose new form is not written yet."""
    if not (situation.unwritten_config and child.kind.template):
        return None
    sources = sources_of(dig(child.form, *child.kind.template), child.key.namespace)
    return next((source.object for source in sources if source.object in situation.unwritten_config), None)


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
class DriftCheck:
    """Tells real drift from what the API server and other webhooks change, by dry runs.

    `changes` is all that differs between `body` and the live object. Each method takes `drift`, the part of that
    which is not yet known to be the server's doing.
    """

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
            return self.without_what_is_refused(drift, answer) or self.after_refusal(drift, answer)
        if answer is not None:
            return self.after_acceptance(drift, answer)
        is_doubtful = self.may_be_admissions(drift)
        if not (situation.enforcing or is_doubtful) and situation.last_sync.recalls(self.child, self.live):
            return Nothing(drift)
        needs_care = is_doubtful or self.recreates_for(drift) or any(is_sticky(self.child, c) for c in drift)
        if situation.enforcing and not needs_care and (update := self.update(drift)):
            return update
        return DryRun(Trial.UPDATE, self.body)

    def in_sync(self) -> Decision:
        """No content differs. Missing marks go on the object as it is, so that adopting it restarts no pod."""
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

    def without_what_is_refused(self, drift: list[Change], refusal: Refusal) -> Decision | None:
        """Tries a refused update again without the defaults and others' additions that the server objects to.

        The author's values outrank both. None if the server refuses the update even so.
        """
        child, situation = self.child, self.situation
        additions = [
            each
            for each in self.kept
            if refusal.is_about_fields
            and each.wanted is None
            and each.manager not in child.policy.ignored_managers
        ]
        blamed = [
            each for each in additions if each.parent_missing or not each.is_news or refusal.blames(each.path)
        ]
        refused = {each.path for each in blamed or additions}
        body, changes, kept = compare(child, self.live, situation.claimed, situation.last_sync, refused)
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
        decision = DriftCheck(child, self.live, situation, body, changes, kept).after_acceptance(
            drift, answer
        )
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
        """Decides on a recreate, once a dry run has shown the replacement to be valid.

        Neither a 422 nor any word marks an immutable change. Only a refused update of a valid object does.
        """
        kind, replacement = self.child.kind, new_body(self.child)
        if (answer := self.situation.answers.get(Trial.REPLACEMENT)) is None:
            return DryRun(Trial.REPLACEMENT, replacement)
        if isinstance(answer, Refusal) and not only_collides(answer, self.child, self.live):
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
        elif self.child.owner.followed:
            remedy = "Delete the object, and it is created again as the release has it."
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
        if restarts.pending(child, self.live, self.situation.last_sync):
            drift = self.never_admitted(drift)
        return any(
            change.path not in _BOOKKEEPING_PATHS and not child.is_stamp(change.path) for change in drift
        )

    def may_be_admissions(self, drift: list[Change]) -> bool:
        """Whether nothing is known of the object, or some of this was admission's under an earlier form."""
        last_sync = self.situation.last_sync
        if not last_sync.knows(self.live) or (last_sync.admitted and len(drift) > MOST_SINGLY):
            return True
        return len(self.never_admitted(drift)) < len(drift)

    def never_admitted(self, drift: list[Change]) -> list[Change]:
        admitted = self.situation.last_sync.for_object(self.live).admitted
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
        is_repair = self.situation.last_sync.applied == self.child.digest and self.situation.last_sync.knows(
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
        if self.situation.last_sync.knows(self.live):
            return drift
        again = {change.path: change for change in remaining}
        return [change for change in drift if not _is_extended_alike(change, again.get(change.path))]

    def twin(self) -> Object:
        body = new_body(self.child)
        body["metadata"]["name"] = f"{self.child.key.name[:40].rstrip('.-')}-dry-run"
        return body


def only_collides(refusal: Refusal, child: Child, live: Object) -> bool:
    """Whether all that is wrong with a replacement is that the old object is still there."""
    if refusal.reason == "AlreadyExists":
        return True
    return bool(refusal.fields) and set(child.kind.held(child.form, live)).issuperset(refusal.fields)


def _is_extended_alike(change: Change, again: Change | None) -> bool:
    """Whether admission has once before extended this very text, as a digest extends a tag."""
    if again is None or not all(
        isinstance(each, str) for each in (change.before, change.after, again.before)
    ):
        return False
    start, found, rest = change.before.partition(change.after or "\0")
    return bool(rest) and again.before.startswith(start + found + rest[0])
