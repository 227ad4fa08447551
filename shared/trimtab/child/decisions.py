"""What to do about one child, given the live object. Pure: where the server must be asked, that is the decision.

A prediction alone may lead to an update, which the server checks. It never leads to a delete.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from trimtab import names
from trimtab.child import marks, policy
from trimtab.child.drift import as_in, compare, new_body, without_managed_fields
from trimtab.child.memory import Memory, is_sticky, unexplained
from trimtab.child.model import BOOKKEEPING, Child, Owner
from trimtab.child.refusals import Refusal, describe
from trimtab.child.steps import Blocked, Create, Decision, Delete, DryRun, Nothing, Trial, Update, Wait
from trimtab.fields.changes import Change, diff, name_fields
from trimtab.fields.objects import Key, Object, dig, is_terminating
from trimtab.fields.paths import Named, Path, overlaps
from trimtab.kinds.sources import sources_of
from trimtab.names import Reason, UpdatePolicy

_BOOKKEEPING_PATHS = {("metadata", "annotations", name) for name in BOOKKEEPING}


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    """All that a decision rests on, apart from the child and the live object."""

    enforcing: bool = True
    """False to find drift and write nothing."""
    memory: Memory = field(default_factory=Memory)
    claimed: Sequence[Path] = ()
    """Fields that another object, such as an autoscaler, has taken over."""
    behind: Collection[Key] = ()
    """The Render's earlier children whose present form could not be written."""
    abandoned: bool = False
    """The live object is marked by another Render, which is gone or no longer lists it."""
    answers: Mapping[Trial, Object | Refusal] = field(default_factory=dict, repr=False)
    """What the server said to each `DryRun` so far."""


def decide(child: Child, live: Object | None, situation: Situation) -> Decision:
    """`live` is None only if the server said NotFound. A caller that is not enforcing gets no write but `Create`."""
    memory = situation.memory
    if live is None:
        done = memory.finished and memory.has_applied(child)
        return Nothing() if done else Create(new_body(child))
    if is_terminating(live):
        if child.kind.expires(live) and memory.recalls(child, live):
            return Nothing()
        return Wait("it is being deleted, and will be created anew once it is gone")
    obstacle = marks.obstacle(child, live, abandoned=situation.abandoned)
    if obstacle and situation.enforcing:
        return Blocked(Reason.NOT_OURS, obstacle)
    if child.policy.update is UpdatePolicy.CREATE_ONLY:
        return _in_sync(child, live, situation, ())
    if policy.is_create_only(live):
        memory = Memory()  # it counted as in sync without being compared
        situation = replace(situation, memory=memory)

    body, changes = compare(child, live, situation.claimed)
    drift = unexplained(child, changes, memory.admitted if memory.recalls(child, live) else "")
    if not drift:
        return _in_sync(child, live, situation, changes)
    if situation.enforcing and not memory.recalls(child, live) and (awaited := _awaited(child, situation)):
        return Wait(f"waiting for {awaited}, or its new pods would start with the old config")
    return _Drifted(child, live, situation, marks.marked(body, child), changes).decide(drift)


def decide_prune(
    owner: Owner, live: Object, *, listed_elsewhere: bool, keep: bool = False, shared: bool = False
) -> Nothing | Update | Delete:
    """What to do with an object that its Render no longer wants.

    `keep` and `shared` are as the Render last listed it, which may never have reached the object.
    """
    is_shared = policy.is_shared(live) and marks.holder_of(live) is not None
    ours = marks.is_ours(owner, live) or (shared and is_shared)
    if not ours or is_terminating(live) or marks.is_copy(live) or marks.other_controller(live, owner):
        return Nothing()
    keep = keep or not policy.may_prune(live)
    shared = shared or is_shared
    if not (keep or (listed_elsewhere and shared)):
        return Delete()
    body = marks.spared(without_managed_fields(live), owner, keep=keep, shared=shared)
    return Update(body, ()) if body else Nothing()


def decide_sparing(child: Child, live: Object) -> Update | None:
    """The marks that save a child from deletion. They must not wait for a change that is blocked or deferred."""
    keep, shared = not child.policy.prune, child.policy.shared
    if not (keep or shared) or marks.obstacle(child, live, abandoned=False):
        return None
    bare = without_managed_fields(live)
    body = marks.spared(bare, child.owner, keep=keep, shared=shared)
    return Update(body, diff(bare, body)) if body else None


def blocked_by(refusal: Refusal, sent: Object | None, drift: Sequence[Change] = ()) -> Blocked:
    why = describe(refusal.message, refusal.causes, sent)
    if refusal.lacks_permission:
        remedy = "Grant that, or set spec.serviceAccountName to a ServiceAccount that has it."
        return Blocked(Reason.FORBIDDEN, f"{why}. {remedy}")
    remedy = (
        "Correct the manifest."
        if refusal.status == 400 or refusal.is_about_fields
        else "It will be tried again."
    )
    return Blocked(Reason.INVALID, f"the API server refuses it: {why}. {remedy}", drift)


def _awaited(child: Child, situation: Situation) -> Key | None:
    """Config that the child's pods use, and that is not yet as the Render has it."""
    if not (situation.behind and child.kind.template):
        return None
    sources = sources_of(dig(child.form, *child.kind.template), child.key.namespace)
    return next((source.object for source in sources if source.object in situation.behind), None)


def _in_sync(child: Child, live: Object, situation: Situation, admitted: Sequence[Change]) -> Decision:
    """Marks go on the object as it is, so that adopting it restarts no pod."""
    if situation.enforcing:
        bare = without_managed_fields(live)
        body = marks.marked(bare, child)
        if body["metadata"] != bare["metadata"]:
            return Update(body, diff(bare, body))
    elif sparing := decide_sparing(child, live):
        return Nothing(sparing.drift)  # or the Render would be Ready, and its deletion take the child along
    return Nothing(admitted=admitted)


@dataclass(frozen=True, slots=True)
class _Drifted:
    """A live object that seems to differ from its form. Each method is one step further from an easy answer."""

    child: Child
    live: Object
    situation: Situation
    body: Object
    changes: list[Change]

    def decide(self, drift: list[Change]) -> Decision:
        situation = self.situation
        answer = situation.answers.get(Trial.UPDATE)
        if isinstance(answer, Refusal):
            return self.after_refusal(drift, answer)
        if answer is not None:
            return self.after_acceptance(drift, answer)
        if not situation.enforcing and situation.memory.recalls(self.child, self.live):
            return Nothing(drift)
        is_sticky_drift = any(is_sticky(self.child, change) for change in drift)
        needs_care = is_sticky_drift or self.recreates_for(drift) or self.may_be_admissions(drift)
        if situation.enforcing and not needs_care and (update := self.narrow_update(drift)):
            return update
        return DryRun(Trial.UPDATE, self.body)

    def after_acceptance(self, drift: list[Change], answer: Object) -> Decision:
        remaining = self.left_in(answer)
        drift = self.not_in(remaining, drift)
        if drift and (self.recreates_for(drift) or self.may_be_admissions(drift)):
            if Trial.TWIN not in self.situation.answers:
                return DryRun(Trial.TWIN, self.twin())
            # What admission redoes on an update, such as a newer sidecar, is not kept from the creation.
            redone, unexcused = [change.path for change in remaining], self.not_from_creation(drift)
            drift = [change for change in drift if change in unexcused or change.path in redone]
        if settled := self.settled(drift):
            return settled
        ignored = [change for change in drift if change in remaining]
        if ignored or self.recreates_for(drift):
            return self.replace(drift, name_fields(ignored))
        return self.narrow_update(drift) or Update(self.body, drift, Trial.UPDATE)

    def after_refusal(self, drift: list[Change], refusal: Refusal) -> Decision:
        answers = self.situation.answers
        if Trial.TWIN not in answers:
            return DryRun(Trial.TWIN, self.twin())
        drift = self.not_from_creation(drift)
        if settled := self.settled(drift):
            return settled
        if self.recreates_for(drift):
            return self.replace(drift, "")
        if refusal.is_about_fields and drift != self.changes:
            if update := self.narrow_update(drift):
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
        elif self.child.policy.update is UpdatePolicy.IN_PLACE:
            effect = "its pods will be replaced" if kind.template else "it will be deleted and created anew"
            remedy = f"Restore it, or set {names.UPDATE}: {UpdatePolicy.RECREATE_IF_IMMUTABLE} ({effect})."
        else:
            return Delete(drift)
        return Blocked(Reason.IMMUTABLE, f"{problem}. {remedy}", drift)

    def recreates_for(self, drift: list[Change]) -> bool:
        """Whether the policy alone calls for a new object."""
        always = self.child.policy.update is UpdatePolicy.RECREATE and not self.child.kind.precious
        return always and any(change.path not in _BOOKKEEPING_PATHS for change in drift)

    def may_be_admissions(self, drift: list[Change]) -> bool:
        """Whether nothing is known of the object, or some of this was admission's under an earlier form."""
        memory = self.situation.memory
        return not memory.knows(self.live) or unexplained(self.child, drift, memory.admitted) != drift

    def narrow_update(self, drift: list[Change]) -> Update | None:
        """Ends this drift and leaves the other differences, which admission might not redo. None once refused."""
        if drift == self.changes:
            return Update(self.body, drift, Trial.UPDATE)
        if isinstance(self.situation.answers.get(Trial.NARROW_UPDATE), Refusal):
            return None
        admitted = (change.path for change in self.changes if change not in drift)
        return Update(as_in(self.live, self.body, admitted), drift, Trial.NARROW_UPDATE)

    def not_from_creation(self, drift: list[Change]) -> list[Change]:
        """Less what a new object would get as well, by the twin's answer."""
        twin = self.situation.answers[Trial.TWIN]
        if isinstance(twin, Refusal):
            return drift
        remaining = self.left_in(twin)
        # An injected container or volume is admission's as a whole, and may hold a generated name.
        injected = [c.path for c in remaining if c.after is None and isinstance(c.path[-1], Named)]
        return [c for c in self.not_in(remaining, drift) if c.path not in injected or c.after is not None]

    def settled(self, drift: list[Change]) -> Decision | None:
        if not drift:
            return _in_sync(self.child, self.live, self.situation, self.changes)
        return None if self.situation.enforcing else Nothing(drift)

    def left_in(self, answer: Object) -> list[Change]:
        """How the server's answer differs from the form that it was sent."""
        answer = {**answer, "metadata": {**answer["metadata"], "name": self.child.key.name}}
        return compare(self.child, answer, self.situation.claimed)[1]

    def not_in(self, remaining: list[Change], drift: list[Change]) -> list[Change]:
        return [change for change in drift if change not in remaining or is_sticky(self.child, change)]

    def twin(self) -> Object:
        body = new_body(self.child)
        body["metadata"]["name"] = f"{self.child.key.name[:40].rstrip('.-')}-dry-run"
        return body

    def only_collides(self, refusal: Refusal) -> bool:
        """Whether all that is wrong with the replacement is that the old object is still there."""
        if refusal.reason == "AlreadyExists":
            return True
        held = self.child.kind.held(self.child.form, self.live)
        return bool(refusal.fields) and all(blamed in held for blamed in refusal.fields)
