"""Wishes to keep a child, wherever they are made, and the marks that put it out of the garbage collector's way."""

from dataclasses import replace

from trimtab import names
from trimtab.child import marks, policy
from trimtab.child.model import Child, Owner
from trimtab.fields.known_keys import Place, strays
from trimtab.fields.managers import managers_of, without_managed_fields
from trimtab.fields.objects import Object, annotations_of, dig, is_terminating
from trimtab.kinds import kind_of

SHARER = "trimtab-sharer"
"""The field manager of a wish that a Render puts on a shared object of another's, which must not take it off."""


def others_wish(live: Object) -> str | None:
    """The key on a live object by which anyone but its Render asks to keep it. A misspelt one counts."""
    if annotations_of(live).get(names.PRUNE, "true") != "true" and names.FIELD_MANAGER not in managers_of(
        live, ("metadata", "annotations", names.PRUNE)
    ):
        return names.PRUNE
    template = kind_of(live).template
    for holder, place in ((live, Place.RESOURCE), (template and dig(live, *template), Place.POD)):
        for field, key, meant in strays(holder or None, place):
            if meant == names.PRUNE and (key, dig(holder, "metadata", field, key)) != (names.PRUNE, "true"):
                return key
    return None


def honouring(child: Child, live: Object | None, *, keep: bool) -> Child:
    """The child as if its form asked to keep it, if someone has asked that on the live object or in a later form."""
    wish = others_wish(live) if live else None
    if wish is None and not (keep and child.policy.prune):
        return child
    value = annotations_of(live)[wish] if wish == names.PRUNE else "false"
    metadata = {**child.form["metadata"], "annotations": {**annotations_of(child.form), names.PRUNE: value}}
    return replace(
        child, form={**child.form, "metadata": metadata}, policy=replace(child.policy, prune=False)
    )


def may_mark(owner: Owner, live: Object, *, shared: bool) -> bool:
    """Whether a Render has a say in the object's fate."""
    is_shared = shared and policy.is_shared(live) and marks.holder_of(live) is not None
    is_foreign = marks.is_copy(live) or marks.other_controller(live, owner)
    return (is_shared or marks.is_ours(owner, live)) and not is_foreign


def release_ownership(live: Object, owner: Owner, *, keep: bool, shared: bool) -> Object | None:
    """`live` with only those marks changed that save it from going with its Render. None if it needs none."""
    if is_terminating(live) or not may_mark(owner, live, shared=shared):
        return None
    wanted = {names.PRUNE: "false"} if keep and policy.may_prune(live) else {}
    wanted |= {names.SHARED: "true"} if shared and not policy.is_shared(live) else {}
    if not wanted and not marks.refers_to(live, owner):
        return None
    body = marks.without_reference(without_managed_fields(live), owner)
    body["metadata"]["annotations"] = {names.RENDER: str(owner), **annotations_of(live), **wanted}
    return body
