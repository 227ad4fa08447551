"""What a decision means to a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from trimtab import names
from trimtab.child import marks
from trimtab.child.decisions import Blocked, Create, Delete, Nothing, Update, Wait
from trimtab.child.traces import Kept
from trimtab.fields.changes import Change, diff
from trimtab.fields.objects import Key, Object, dig
from trimtab.fields.paths import overlaps
from trimtab.kinds import kind_of
from trimtab.kinds.rollout import why_held
from trimtab.names import State
from trimtab.render.status import Entry
from trimtab_controller.forecast import restarts_pods
from trimtab_controller.state import Account

_MARKS = (
    ("metadata", "annotations", names.RENDER),
    ("metadata", "annotations", names.APPLIED),
    ("metadata", "annotations", names.RUN),
    ("metadata", "labels", names.MANAGED),
    ("metadata", "ownerReferences"),
)


class Action(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    RECREATED = "recreated"
    PRUNED = "pruned"
    BLOCKED = "blocked"
    ADOPTED = "adopted"
    DROPPED = "dropped"
    """From its Render, and left in place."""
    RESTARTED = "restarted"
    """Unchanged itself, but it follows config that changes."""
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Effect:
    key: Key
    action: Action
    changes: Sequence[Change] = ()
    restarts: bool = False
    message: str = ""
    before: Object | None = field(default=None, repr=False)
    after: Object | None = field(default=None, repr=False)
    kept: Sequence[Kept] = ()
    """What stays as other writers have it."""
    is_held: bool = False
    """Its release waits for a person, so this will not be written yet."""

    def saying(self, more: str) -> "Effect":
        return replace(self, message="; ".join(filter(None, [self.message, more])))


def effect_of(key: Key, accounts: Sequence[Account], entry: Entry | None) -> Effect:
    """What the steps for one object come to. `entry` is how it stands in the end."""
    restarts = any(map(restarts_pods, accounts))
    if entry and entry.state is State.BLOCKED:
        refused = next((it for it in reversed(accounts) if isinstance(it.decision, Blocked)), None)
        if refused is None or refused.child is None or not isinstance(refused.decision, Blocked):
            return Effect(key, Action.BLOCKED, message=entry.message)
        changes, form = refused.decision.drift, refused.child.form
        return Effect(key, Action.BLOCKED, changes, restarts, entry.message, refused.before, form)
    if entry and entry.state is State.DEFERRED:
        return Effect(key, Action.UNCHANGED, message=entry.message)
    writes = [it for it in accounts if isinstance(it.decision, Create | Update | Delete)]
    if not accounts:
        return Effect(key, Action.UNCHANGED)
    is_pruned = accounts[-1].child is None
    effect = _of_account(key, writes[0] if writes and not is_pruned else accounts[-1])
    if effect.action is Action.DROPPED and any(it.child for it in writes):
        effect = effect.saying("it is first put back to its last form, while the others become Ready")
    return replace(effect, restarts=restarts)


def _of_account(key: Key, account: Account) -> Effect:
    decision, live, after, child = account
    if child is None:
        is_deleted = isinstance(decision, Delete)
        return (
            Effect(key, Action.PRUNED, before=live)
            if is_deleted
            else Effect(key, Action.DROPPED, message="it is left in place")
        )
    match decision:
        case Create():
            return Effect(key, Action.CREATED, after=child.form)
        case Wait(message):
            return Effect(key, Action.CREATED, message=message, after=child.form)
        case Delete(drift):
            return Effect(key, Action.RECREATED, _content(drift), before=live, after=child.form)
        case Update(body, drift) if live and after:
            changes, is_new = _content(drift), not marks.is_ours(child.owner, live)
            action = Action.ADOPTED if is_new else Action.UPDATED if changes else Action.UNCHANGED
            message = "" if restarts_pods(account) else _about_old_pods(live, after)
            return Effect(
                key, action, changes, message=message, before=live, after=body, kept=_news(decision.kept)
            )
    return Effect(key, Action.UNCHANGED, kept=_news(decision.kept) if isinstance(decision, Nothing) else ())


def _content(drift: Sequence[Change]) -> list[Change]:
    return [change for change in drift if not any(overlaps(change.path, mark) for mark in _MARKS)]


def _news(kept: Sequence[Kept]) -> list[Kept]:
    return [each for each in kept if each.is_news]


def _about_old_pods(before: Object, after: Object) -> str:
    template = kind_of(before).template
    is_changed = template and diff(dig(before, *template) or {}, dig(after, *template) or {})
    return (
        "running pods keep the old template until something else replaces them"
        if is_changed and why_held(after)
        else ""
    )
