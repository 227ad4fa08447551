"""The gate that every delete and every scale-down passes, and the annotations that keep a child from it.

The gate opens on evidence that the author asked for the loss.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from trimtab import names
from trimtab.child import argo, marks, policy
from trimtab.child.decisions import Blocked, Delete, Nothing, Update, Wait
from trimtab.child.model import Child, Owner
from trimtab.fields.changes import name_fields
from trimtab.fields.known_keys import Place, strays
from trimtab.fields.managers import managers_of, without_managed_fields
from trimtab.fields.objects import Key, Object, annotations_of, dig, is_terminating, key_of
from trimtab.fields.paths import with_value
from trimtab.kinds import kind_of
from trimtab.kinds.claim_templates import ordinals_of
from trimtab.names import Reason, UpdatePolicy
from trimtab.render.status import Entry

SHARER = "trimtab-sharer"
"""The field manager of a keep annotation on a shared object that another Render enforces, and must leave on."""
_RETENTION = ("spec", "persistentVolumeClaimRetentionPolicy")


class Evidence(NamedTuple):
    """Why a Render would delete an object, and what would go with it."""

    dropped: bool = False
    """This Render listed it and has stopped, or is being deleted."""
    update: UpdatePolicy = UpdatePolicy.IN_PLACE
    """The policy of the manifest that lists it."""
    volume_claims: Sequence[Object] = ()
    """The PersistentVolumeClaims that could name it as owner. Their metadata is enough."""
    wanted: Collection[Key] = ()
    """The Render's children that are to stay."""
    orphans: bool = False
    """What it owns is left in place."""


def decide_removal(
    owner: Owner, entry: Entry, live: Object, *, listed_elsewhere: bool
) -> Nothing | Wait | Update | Delete:
    """What to do with an object that a Render has dropped. `listed_elsewhere`: another Render still wants it."""
    if not may_mark(owner, live, shared=entry.shared):
        return Nothing()
    if is_terminating(live):
        return waiting_for_finalizers(live)
    keep = entry.keep or asks_to_stay(live, entry)
    if not (keep or listed_elsewhere):
        return Delete()
    body = release_ownership(live, owner, keep=keep, shared=entry.shared)
    return Update(body, ()) if body else Nothing()


def asks_to_stay(live: Object, entry: Entry) -> bool:
    """Whether the live object itself says that it is not to be pruned."""
    if entry.confirm and annotations_of(live).get(names.PRUNE) == policy.CONFIRM:
        return False  # the plan has waited for the approval
    return not policy.may_prune(live) or keep_annotation(live) is not None


def waiting_for_finalizers(live: Object) -> Wait:
    finalizers = live["metadata"].get("finalizers")
    return Wait("it is being deleted" + (f", and waits for {name_fields(finalizers)}" if finalizers else ""))


def objection(step: Update | Delete, live: Object, evidence: Evidence) -> Blocked | None:
    """Why the step must not be taken, with the remedy."""
    why = _against_delete(live, evidence) if isinstance(step, Delete) else None
    if step.body and (isinstance(step, Update) or evidence.orphans):  # a successor scales what it adopts
        why = why or _against_scale_down(step.body, live)
    return Blocked(Reason.UNSAFE, why, step.drift) if why else None


def _against_delete(live: Object, evidence: Evidence) -> str | None:
    if not evidence.dropped and evidence.update not in (
        UpdatePolicy.RECREATE,
        UpdatePolicy.RECREATE_IF_IMMUTABLE,
    ):
        return "nothing asks for it to be deleted."
    if not evidence.dropped and names.GENERATE in annotations_of(live):
        return "it cannot change in place, and recreating it would lose its generated values. Give it a new name."
    if held := [key for key in evidence.wanted if holds(live, key)]:
        return f"deleting it would delete {name_fields(held)}. Remove those first, or list it again."
    claims = [
        key_of(claim)
        for claim in evidence.volume_claims
        if marks.refers_to(claim, Owner("", "", live["metadata"].get("uid", "")))
        and not is_terminating(claim)
        and not _gives_up(live, claim, dropped=evidence.dropped)
    ]
    if not claims or evidence.orphans:
        return None
    remedy = f', or annotate it with {names.PRUNE}: "true" to lose them' if evidence.dropped else ""
    return (
        f"deleting it would delete {name_fields(claims)}, which name it as their owner. "
        f"Take that owner reference off them{remedy}."
    )


def holds(live: Object, key: Key) -> bool:
    """Whether an object goes with this Namespace or definition."""
    match key_of(live):
        case ("", "Namespace", _, name):
            return key.namespace == name
        case ("apiextensions.k8s.io", "CustomResourceDefinition", _, _):
            return key[:2] == (dig(live, "spec", "group"), dig(live, "spec", "names", "kind"))
    return False


def _gives_up(live: Object, claim: Object, *, dropped: bool) -> bool:
    """Whether the owner's own manifest says that this claim goes with it."""
    if annotations_of(claim).get(names.PRUNE, "true") != "true":
        return False
    if any(volume.get("ephemeral") for volume in _pod_volumes(live)):
        return True
    says_so = (
        dig(live, *_RETENTION, "whenDeleted") == "Delete" or annotations_of(live).get(names.PRUNE) == "true"
    )
    return dropped and says_so


def _pod_volumes(live: Object) -> list[Object]:
    return dig(live, "spec", "volumes") or [] if key_of(live)[:2] == ("", "Pod") else []


def _against_scale_down(body: Object, live: Object) -> str | None:
    """The author asks for the loss of a claim only by giving up a pod that the Render itself had asked for."""
    deletes_claims = any(dig(each, *_RETENTION, "whenScaled") == "Delete" for each in (body, live))
    if not deletes_claims or not dig(live, "spec", "volumeClaimTemplates"):
        return None
    before, after = ordinals_of(live), ordinals_of(body)
    if not before or (before[0] in after and before[-1] in after):
        return None
    changed = [
        path
        for path in (("spec", "replicas"), ("spec", "ordinals", "start"))
        if dig(live, *path) != dig(body, *path)
    ]
    if all(dig(live, *path) is None or names.FIELD_MANAGER in managers_of(live, path) for path in changed):
        return None
    return (
        f"another writer scaled it to {len(before)}, and scaling it back would delete the claims of those pods "
        "(whenScaled: Delete). Scale it yourself, or put the present size into the manifest."
    )


def keep_annotation(live: Object) -> str | None:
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


def with_protection(child: Child, live: Object | None, entry: Entry, *, is_target: bool) -> Child:
    """The child with the `prune` and `shared` annotations of the live object, or of a form that still waits.

    Without them, a repair would take the protection off again.
    """
    added, live_key = {}, keep_annotation(live) if live else None
    if live_key or ((entry.keep or entry.confirm) and child.policy.prune):
        added[names.PRUNE] = annotations_of(live)[live_key] if live_key == names.PRUNE else "false"
    if entry.shared and not (child.policy.shared or is_target):
        added[names.SHARED] = "true"
    if not added:
        return child
    form = with_value(child.form, ("metadata", "annotations"), annotations_of(child.form) | added)
    prune = child.policy.prune and names.PRUNE not in added
    shared = child.policy.shared or names.SHARED in added
    return replace(child, form=form, policy=replace(child.policy, prune=prune, shared=shared))


def may_mark(owner: Owner, live: Object, *, shared: bool) -> bool:
    """Whether a Render has a say in the object's fate."""
    is_shared = shared and policy.is_shared(live) and marks.holder_of(live) is not None
    is_foreign = marks.is_copy(live) or marks.other_controller(live, owner)
    return (is_shared or marks.is_ours(owner, live)) and not (is_foreign or owner.followed)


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
    return argo.shielded(body, owner.argo_application)
