"""What a decision means to a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from trimtab import names
from trimtab.child import marks
from trimtab.child.model import Child
from trimtab.child.refusals import Refusal
from trimtab.child.steps import Blocked, Create, Delete, Nothing, Update, Wait
from trimtab.child.traces import Kept
from trimtab.fields.changes import Change, diff
from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.fields.paths import overlaps
from trimtab.kinds import kind_of
from trimtab.render.moves import leaves_pods

_MARKS = (
    ("metadata", "annotations", names.RENDER),
    ("metadata", "annotations", names.APPLIED),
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
    refusal: Refusal | None = field(default=None, repr=False)
    """What the server had against it, if that is why it is blocked."""
    kept: Sequence[Kept] = ()
    """What stays as other writers have it."""
    is_vetoed: bool = False
    """Another child of its atomic release is blocked, so this will not be written."""


def effect_of(
    child: Child,
    live: Object | None,
    decision: Nothing | Create | Update | Delete | Wait | Blocked,
    stored: Object | None,
) -> Effect:
    """`stored` is what the server would make of an update, if it was asked."""
    key = child.key
    match decision:
        case Create():
            return Effect(key, Action.CREATED, after=child.form)
        case Wait(message):
            return Effect(key, Action.CREATED, message=message, after=child.form)
        case Blocked(_, message, drift):
            return Effect(key, Action.BLOCKED, drift, message=message, before=live, after=child.form)
        case Delete(drift):
            restarts = (
                _restarts(live, child.form)[0] if live and leaves_pods(child, live) else _has_pods(live)
            )
            return Effect(key, Action.RECREATED, drift, restarts, before=live, after=child.form)
        case Update(body, drift) if live is not None:
            changes = [change for change in drift if not any(overlaps(change.path, mark) for mark in _MARKS)]
            is_new = not marks.is_ours(child.owner, live)
            action = Action.ADOPTED if is_new else Action.UPDATED if changes else Action.UNCHANGED
            restarts, message = _restarts(live, stored or body)
            return Effect(
                key, action, changes, restarts, message, before=live, after=body, kept=_news(decision.kept)
            )
        case Nothing():
            return Effect(key, Action.UNCHANGED, kept=_news(decision.kept))
    return Effect(key, Action.UNCHANGED)


def with_restart(blocked: Effect, live: Object, body: Object) -> Effect:
    """A restart is written although the rest is not."""
    return replace(blocked, restarts=_restarts(live, body)[0])


def _news(kept: Sequence[Kept]) -> list[Kept]:
    return [each for each in kept if each.is_news]


def _restarts(live: Object, updated: Object) -> tuple[bool, str]:
    kind = kind_of(live)
    if _is_pod(live):
        return _images(live) != _images(updated), ""
    if kind.template is None or not diff(dig(live, *kind.template), dig(updated, *kind.template)):
        return False, ""
    if not (_has_pods(live) and _has_pods(updated)):
        return False, ""
    if rolls_by_itself(updated):
        return True, ""
    return False, "running pods keep the old template until something else replaces them"


def rolls_by_itself(workload: Object) -> bool:
    waits = dig(workload, "spec", "paused") or dig(workload, "spec", "updateStrategy", "type") == "OnDelete"
    return kind_of(workload).rolls and _has_pods(workload) and not waits


def _has_pods(obj: Object | None) -> bool:
    if obj is None:
        return False
    return _is_pod(obj) or (
        kind_of(obj).template == ("spec", "template") and dig(obj, "spec", "replicas") != 0
    )


def _is_pod(obj: Object) -> bool:
    return key_of(obj)[:2] == ("", "Pod")


def _images(pod: Object) -> list[str | None]:
    return [container.get("image") for container in dig(pod, "spec", "containers") or ()]
