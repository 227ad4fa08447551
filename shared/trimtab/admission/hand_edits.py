"""Warnings for a person who edits or scales a Render's child. They name fields, and never values."""

from trimtab import names
from trimtab.child.drift import hand_edits
from trimtab.child.marks import holder_of, is_child
from trimtab.child.policy import policy_of
from trimtab.fields.managers import entries_of, is_person
from trimtab.fields.objects import Object, dig, key_of
from trimtab.fields.paths import format_path
from trimtab.kinds.stamps import StampTable
from trimtab.names import UpdatePolicy

_REPLICAS = ("spec", "replicas")
_UNLESS = "unless it is paused or only reports"
_IF_IT_SETS_REPLICAS = f"if its manifest sets replicas, {_UNLESS}"


def may_be_person(field_manager: str) -> bool:
    """`kubectl scale` and most consoles name no field manager in the request."""
    return not field_manager or is_person(field_manager)


def about_edit(new: Object, old: Object, stamps: StampTable) -> list[str]:
    if not (is_child(old) and is_child(new)):
        return []
    if edits := hand_edits(old, new, stamps):
        more = f" and {len(edits) - 1} more" if len(edits) > 1 else ""
        return [_worded(old, f"this edit of {format_path(edits[0].path)}{more}, {_UNLESS}")]
    # The object does not show whether its replicas are its manifest's or a default, so that is no certain edit.
    return about_scale(old) if dig(new, *_REPLICAS) != dig(old, *_REPLICAS) else []


def about_scale(scaled: Object) -> list[str]:
    """`scaled` is the object whose replicas change."""
    if not is_child(scaled):
        return []
    policy = policy_of(scaled)
    if policy.update is UpdatePolicy.CREATE_ONLY or {_REPLICAS, _REPLICAS[:1]} & set(policy.ignored_paths):
        return []
    return [_worded(scaled, f"this change of replicas {_IF_IT_SETS_REPLICAS}")]


def about_scale_alone(stored_scale: Object) -> list[str]:
    """For an object that the webhook may not read. Its Scale shows only who wrote the replicas last."""
    if not entries_of(stored_scale, [names.FIELD_MANAGER]):
        return []
    return [
        f"This object's Render will revert this change of replicas {_IF_IT_SETS_REPLICAS}. "
        f"The object's annotation {names.RENDER} names the Render."
    ]


def _worded(child: Object, reverted: str) -> str:
    render, key = holder_of(child) or "", key_of(child)
    namespace, _, name = render.partition("/")
    return (
        f"Render {render} will revert {reverted}. "
        f"Edit the Render, or the resource that owns it (trimtab status {name} -n {namespace} names it), "
        f"or run: trimtab pause {key.kind.lower()}/{key.name} -n {key.namespace or namespace} --only --for 2h"
    )
