"""Warnings for a person who edits or scales a Render's child. They name fields, and never values."""

from collections.abc import Sequence
from datetime import datetime

from trimtab import names
from trimtab.child.drift import hand_edits
from trimtab.child.followed import deployer_of
from trimtab.child.marks import holder_of, is_child, marked
from trimtab.child.model import Owner, child_of
from trimtab.child.policy import policy_of
from trimtab.fields.changes import Change
from trimtab.fields.managers import Owners, entries_of, is_person
from trimtab.fields.objects import Key, Object, annotations_of, dig, key_of
from trimtab.fields.paths import format_path
from trimtab.kinds.stamps import StampTable
from trimtab.names import Reason, UpdatePolicy
from trimtab.render.following import ignored_in
from trimtab.render.model import Render

_REPLICAS = ("spec", "replicas")
_UNLESS = "unless it is paused or only reports"
_IF_IT_SETS_REPLICAS = f"if its manifest sets replicas, {_UNLESS}"


def may_be_person(field_manager: str) -> bool:
    """`kubectl scale` and most consoles name no field manager in the request."""
    return not field_manager or is_person(field_manager)


def _is_kept_true(live: Object) -> bool:
    """A hook is not repaired between its runs."""
    return is_child(live) and names.RUN not in annotations_of(live)


def is_left_alone(render: Render | None, child: Key) -> bool:
    """Whether the Render that an object's mark names has let go of it. A kept child keeps its marks."""
    if render is None:
        return True
    item = render.items.get(child)
    return item.is_never_run if item else not (render.lists(child) or child in render.status.entries)


def about_edit(new: Object, old: Object, stamps: StampTable) -> list[str]:
    if not (_is_kept_true(old) and is_child(new)):
        return []
    if edits := hand_edits(old, new, stamps):
        return [_worded(old, f"this edit of {_first_of(edits)}, {_UNLESS}")]
    # The object does not show whether its replicas are its manifest's or a default, so that is no certain edit.
    return about_scale(old) if dig(new, *_REPLICAS) != dig(old, *_REPLICAS) else []


def about_scale(scaled: Object) -> list[str]:
    """`scaled` is the object whose replicas change."""
    if not _is_kept_true(scaled):
        return []
    policy = policy_of(scaled)
    if policy.update is UpdatePolicy.CREATE_ONLY or {_REPLICAS, _REPLICAS[:1]} & set(policy.ignored_paths):
        return []
    return [_worded(scaled, f"this change of replicas {_IF_IT_SETS_REPLICAS}")]


def may_revert(new: Object, old: Object, stamps: StampTable) -> bool:
    """Whether an edit of a Helm release's object is one that a Render would revert, if one follows the release."""
    is_scaled = dig(new, *_REPLICAS) != dig(old, *_REPLICAS)
    return is_scaled or bool(hand_edits(*_as_children(old, new, ()), stamps))


def about_followed(render: Render, new: Object, old: Object, stamps: StampTable, now: datetime) -> list[str]:
    """For an object of the Helm release that the Render follows. Here the Render is at hand, so its state counts."""
    key = key_of(old)
    entry = render.status.entries.get(key)
    ignored = [it for it in ignored_in(render.ignore) if it.covers(key)]
    is_kept = entry and entry.last_sync.uid and entry.reason not in (Reason.HELD, Reason.NOT_OURS)
    if (
        not is_kept
        or render.restraint(now)
        or key in render.paused(now)
        or not all(it.fields for it in ignored)
    ):
        return []
    before, after = _as_children(old, new, [line for each in ignored for line in each.fields])
    if edits := hand_edits(before, after, stamps):
        reverted = f"this edit of {_first_of(edits)}"
    elif dig(new, *_REPLICAS) != dig(old, *_REPLICAS) and about_scale(before):
        reverted = "this change of replicas if the chart sets them and no autoscaler does"
    else:
        return []
    return [
        f"Render {render.name} will revert {reverted}. Change Helm release {render.helm_release} with helm "
        f"upgrade, or run: {_pause_command(key, render.owner.namespace)}"
    ]


def _as_children(old: Object, new: Object, ignored_fields: Sequence[str]) -> tuple[Object, Object]:
    """Both with the marks that they would have as children of a Render that listed what Helm wrote."""
    helms = Owners.of(old, entries_of(old, [deployer_of(old) or ""])).at("metadata")
    metadata = {name: value for name, value in old["metadata"].items() if name in ("name", "namespace")}
    for where in ("labels", "annotations"):
        entries = old["metadata"].get(where) or {}
        metadata[where] = {name: value for name, value in entries.items() if helms.at(where, name).naming}
    lines = [metadata["annotations"].get(names.IGNORE, ""), *ignored_fields]
    metadata["annotations"][names.IGNORE] = "\n".join(lines)
    child = child_of(Owner("", ""), {}, {**old, "metadata": metadata}, namespaced="namespace" in metadata)
    return marked(old, child), marked(new, child)


def _first_of(edits: Sequence[Change]) -> str:
    return format_path(edits[0].path) + (f" and {len(edits) - 1} more" if len(edits) > 1 else "")


def _pause_command(child: Key, namespace: str) -> str:
    return (
        f"trimtab pause {child.kind.lower()}/{child.name} -n {child.namespace or namespace} --only --for 2h"
    )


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
        f"or run: {_pause_command(key, namespace)}"
    )
