"""The marks that make an object a Render's child, and what they say about a live one.

The annotation `trimtab.dev/render` is the mark that counts: unlike a UID or a status, it is written with the
object itself and survives a restore from backup.
"""

import orjson

from trimtab import names
from trimtab.child import argo, policy
from trimtab.child.model import Child, Owner
from trimtab.fields.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    dig,
    group_of,
    key_of,
    labels_of,
)
from trimtab.names import UpdatePolicy

# Annotations that say how an object is kept, not what it is. They follow the Render but are never drift,
# so that choosing `Recreate` recreates nothing.
ANNOTATIONS = frozenset({names.RENDER, names.APPLIED, *policy.ANNOTATIONS})


def holder_of(live: Object) -> str | None:
    """NAMESPACE/NAME of the Render whose mark the object carries."""
    return annotations_of(live).get(names.RENDER)


def is_ours(owner: Owner, live: Object) -> bool:
    if (holder := holder_of(live)) is not None:
        return holder == str(owner)
    if owner.followed:
        return owner.followed.other_release(live) is None
    # An operator that overwrites annotations, or `rollout undo`, takes the mark off and leaves the reference.
    return bool(owner.uid) and dig(controller_of(live), "uid") == owner.uid


def is_copy(live: Object) -> bool:
    """Whether its marks were made for another object, as when a child is exported and applied under a new name."""
    marked_for = _record(live).get("object")
    if marked_for is None:
        return False
    return not live["metadata"].get("name") or marked_for != _identity(key_of(live))


def is_child(obj: Object) -> bool:
    """Whether it has a Render's marks in its own right. Operators copy a parent's annotations to what they make."""
    return holder_of(obj) is not None and not is_copy(obj)


def other_controller(live: Object, owner: Owner, listed: list[Object] | None = None) -> Object | None:
    """The reference to whatever controls the object, unless that is this Render or its manifest lists it."""
    reference = controller_of(live)
    if reference is None or _names(reference, owner, live):
        return None
    own = [*keys_once_set(live, "owners"), *(each.get("uid") for each in listed or ())]
    return None if reference["uid"] in own else reference


def obstacle(child: Child, live: Object, *, abandoned: bool) -> str | None:
    """Why the object may not be written, with the remedy. `abandoned`: its holder no longer lists it."""
    if reference := other_controller(live, child.owner, child.form["metadata"].get("ownerReferences")):
        return (
            f"it exists and {reference['kind']}/{reference['name']} controls it. "
            "Give this one another name, or remove it from one of the two."
        )
    if policy.is_back_with_helm(child.form, live):
        return "Helm has taken it back. Run trimtab release on this Render."
    holder = None if (is_copied := is_copy(live)) else holder_of(live)
    if followed := child.owner.followed:
        other = (
            f"Render {holder}" if holder else (it := followed.other_release(live)) and f"Helm release {it}"
        )
        return other and f"it belongs to {other}. Remove it from one of the two, or add it to spec.ignore."
    is_shared = holder and child.policy.shared and policy.is_shared(live)
    if is_shared or (is_ours(child.owner, live) and not is_copied):
        return None
    if child.owner.adopt and (holder is None or abandoned):
        return None
    if holder is None:
        return (
            "it exists and is not this Render's. Set spec.adopt: true to take it over, or use another name."
        )
    return (
        f'it belongs to Render {holder}. Set {names.SHARED}: "true" on it in both, '
        "or remove it there and set spec.adopt: true here."
    )


def keys_once_set(live: Object, where: str) -> frozenset[str]:
    """The keys that the Render set in one of the places where others may add their own."""
    keys = _record(live).get(where)
    return frozenset(key for key in keys if isinstance(key, str)) if isinstance(keys, list) else frozenset()


def left_to_others(live: Object) -> dict[str, str]:
    """What a write of the Render's carried for others, in the lists that it thereby took over."""
    others = _record(live).get("others")
    return (
        {name: it for name, it in others.items() if isinstance(it, str)} if isinstance(others, dict) else {}
    )


def marked(body: Object, child: Child, kept: dict[str, str] | None = None) -> Object:
    """`body` with the marks of this child, and no others. `kept` replaces its `left_to_others`."""
    if child.owner.followed:
        return body
    metadata = dict(body["metadata"])
    metadata["labels"] = {**labels_of(body), names.MANAGED: child.owner.shard}
    metadata["annotations"] = {
        **{key: value for key, value in annotations_of(body).items() if key not in ANNOTATIONS},
        **{key: value for key, value in annotations_of(child.form).items() if key in policy.ANNOTATIONS},
        names.RENDER: str(child.owner),
        names.APPLIED: _record_for(child, body, left_to_others(body) if kept is None else kept),
    }
    references = metadata.pop("ownerReferences", None) or []
    others = [reference for reference in references if not _names(reference, child.owner, body)]
    ours = []
    if child.is_dependent and child.owner.uid and not any(other.get("controller") for other in others):
        ours = [_reference(child.owner)]
    if [reference for reference in references if _names(reference, child.owner, body)] != ours:
        references = others + ours
    if references:
        metadata["ownerReferences"] = references
    return argo.shielded({**body, "metadata": metadata}, child.owner.argo_application)


def without_reference(live: Object, owner: Owner) -> Object:
    """`live`, out of the garbage collector's way."""
    references = live["metadata"].get("ownerReferences") or ()
    others = [reference for reference in references if not _names(reference, owner, live)]
    return {**live, "metadata": {**live["metadata"], "ownerReferences": others or None}}


def refers_to(obj: Object, owner: Owner) -> bool:
    return any(
        reference.get("uid") == owner.uid for reference in obj["metadata"].get("ownerReferences") or ()
    )


def _names(reference: Object, owner: Owner, dependent: Object) -> bool:
    """By name, not UID: after a restore the reference still means this Render."""
    return (
        reference.get("kind") == names.RENDER_KIND
        and group_of(reference.get("apiVersion", "")) == names.GROUP
        and (dependent["metadata"].get("namespace"), reference.get("name")) == (owner.namespace, owner.name)
    )


def _reference(owner: Owner) -> Object:
    # No blockOwnerDeletion: where it is enforced, it needs a right on renders/finalizers of every identity.
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.RENDER_KIND,
        "name": owner.name,
        "uid": owner.uid,
        "controller": True,
    }


def _identity(key: Key) -> str:
    return "/".join(key)


def _record_for(child: Child, body: Object, others: dict[str, str]) -> str:
    identity = _identity(child.key)
    if child.policy.update is UpdatePolicy.CREATE_ONLY and _record(body).get("object") == identity:
        return annotations_of(body)[names.APPLIED]  # it still has the keys that it was created with
    template = dig(child.form, *child.kind.template) if child.kind.template else None
    record = {
        "object": identity,
        "labels": sorted(labels_of(child.form).keys() - {names.MANAGED}),
        "annotations": sorted(annotations_of(child.form).keys() - ANNOTATIONS),
        # Not the stamps: taking one off would restart the pods.
        "template": sorted(annotations_of(template).keys() - names.STAMPS),
        "finalizers": child.form["metadata"].get("finalizers"),
        "owners": [each.get("uid") for each in child.form["metadata"].get("ownerReferences") or ()],
        "others": others,
    }
    return orjson.dumps({where: keys for where, keys in record.items() if keys}).decode()


def _record(live: Object) -> Object:
    try:
        record = orjson.loads(annotations_of(live).get(names.APPLIED, "{}"))
    except orjson.JSONDecodeError:
        return {}
    return record if isinstance(record, dict) else {}
