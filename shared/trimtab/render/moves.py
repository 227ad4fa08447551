"""What a child keeps when it changes its owner or is recreated: its pods, and their number."""

from collections.abc import Sequence

from trimtab.child.model import Child
from trimtab.fields.objects import Object, controller_of, dig, labels_of
from trimtab.fields.paths import Path, overlaps, with_value
from trimtab.kinds.fields import REPLICAS, each
from trimtab.render.model import Render


def without_parent(render: Render, child: Child, live: Object | None) -> Object | None:
    """The object as free to be adopted, if what controls it is the adopting Render's own controller."""
    parent = controller_of(live) if live and render.owner.adopt else None
    listed = [reference.get("uid") for reference in child.form["metadata"].get("ownerReferences") or ()]
    if not (live and parent) or parent["uid"] != render.controller or parent["uid"] in listed:
        return live
    metadata = {name: value for name, value in live["metadata"].items() if name != "ownerReferences"}
    others = [reference for reference in live["metadata"]["ownerReferences"] if reference is not parent]
    return {**live, "metadata": metadata | ({"ownerReferences": others} if others else {})}


def leaves_pods(child: Child, live: Object) -> bool:
    """Whether a recreate can orphan the pods, for the new StatefulSet to adopt."""
    if child.key[:2] != ("apps", "StatefulSet"):
        return False
    selector, labels = dig(child.form, "spec", "selector") or {}, labels_of(dig(live, "spec", "template"))
    selects = selector == dig(live, "spec", "selector") or (
        not selector.get("matchExpressions") and (selector.get("matchLabels") or {}).items() <= labels.items()
    )
    # Its controller gets stuck on a pod that lacks one of its claims.
    return selects and _claim_names(child.form) <= _claim_names(live)


def others_replicas(child: Child, live: Object, claimed: Sequence[Path]) -> int | None:
    """The count that the successor must start with, since it is not the Render's to set. Zero is the author's."""
    path = _count_path(claimed)
    is_others = any(overlaps(path, it) for it in (*claimed, *child.unasked, *child.policy.ignored_paths))
    count = dig(live, *path)
    is_switched = bool(claimed) and 0 in (count, dig(child.form, *path))
    return count if is_others and type(count) is int and not is_switched else None


def with_replicas(body: Object, count: int | None, claimed: Sequence[Path]) -> Object:
    return body if count is None else with_value(body, _count_path(claimed), count)


def _count_path(claimed: Sequence[Path]) -> tuple[str, ...]:
    return tuple(map(str, claimed[0])) if claimed else REPLICAS


def _claim_names(stateful_set: Object) -> set[str]:
    return {dig(claim, "metadata", "name") for claim in each(stateful_set, "spec", "volumeClaimTemplates")}
