"""Trying a release by dry run before any of it is written."""

import re
from collections.abc import Sequence

from trimtab.child.decisions import decide
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Create, Decision, DryRun, Situation, Trial, Update, blocked_by
from trimtab.fields.objects import Key, Object
from trimtab.kinds import kind_for
from trimtab.kinds.kind import Stage
from trimtab.names import State
from trimtab.render.gate import holds
from trimtab.render.item import Item
from trimtab.render.results import Result
from trimtab.render.steps import Try


def foresee(child: Child, live: Object | None, situation: Situation) -> Decision:
    """`decide`, with every write that the server could refuse asked as a dry run first."""
    decision = decide(child, live, situation)
    if isinstance(decision, Update) and decision.trial and decision.trial not in situation.answers:
        return DryRun(decision.trial, decision.body)
    if isinstance(decision, Create):
        if (answer := situation.answers.get(Trial.REPLACEMENT)) is None:
            return DryRun(Trial.REPLACEMENT, decision.body)
        if isinstance(answer, Refusal):
            return blocked_by(answer, decision.body)
    return decision


def awaits_earlier(key: Key, refusals: Sequence[Refusal], earlier: Sequence[Item]) -> bool:
    """Whether a child cannot be judged yet, since an earlier change of the same release may be what it lacks."""
    return any(
        _defines(item, key) or any(_could_cure(item, key, refusal) for refusal in refusals)
        for item in earlier
    )


def _defines(item: Item, key: Key) -> bool:
    """A changed definition may bring the child's kind, its version or one of its fields."""
    return item.key.kind == "CustomResourceDefinition" and holds(item.form, key)


def _could_cure(item: Item, key: Key, refusal: Refusal) -> bool:
    if refusal.lacks_permission:
        return item.rank.stage in (Stage.IDENTITY, Stage.BINDING) and item.key.group.startswith("rbac.")
    if refusal.status == 404 and key.kind.endswith("RoleBinding") and item.key.kind.endswith("Role"):
        # The server reports a binding's missing role under the binding's own resource.
        return f'"{item.key.name}" not found' in refusal.message
    if "failed calling webhook" in refusal.message:
        return kind_for(*item.key[:2]).template is not None  # it may be what serves that webhook
    kind, name = re.escape(item.key.kind), re.escape(item.key.name)
    names_it = re.search(rf"\b{kind}(e?s)?\b.*(?<![\w.-]){name}(?![\w-])", refusal.message, re.IGNORECASE)
    return item.key.kind != key.kind and not refusal.is_about_fields and names_it is not None


def passed(trial: Try, *, is_change: bool = True) -> Result:
    """The result of a child that does not hold the release."""
    return Result(trial.entry.now(State.READY), behind=is_change)
