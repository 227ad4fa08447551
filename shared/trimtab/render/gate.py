"""The gate that every delete and every scale-down passes. It opens on evidence that the author asked for it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from trimtab import names
from trimtab.child import marks, policy
from trimtab.child.model import Owner
from trimtab.child.steps import Blocked, Delete, Nothing, Update, Wait
from trimtab.fields.changes import name_fields
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Key, Object, annotations_of, dig, is_terminating, key_of
from trimtab.names import Reason, State, UpdatePolicy
from trimtab.render.inventory import Entry
from trimtab.render.keeping import may_mark, others_wish, release_ownership
from trimtab.render.results import Result
from trimtab.render.steps import Prune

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
    owner: Owner, entry: Entry, live: Object, *, has_heir: bool
) -> Nothing | Wait | Update | Delete:
    """What to do with an object that a Render has dropped. `has_heir`: another Render still wants it."""
    if not may_mark(owner, live, shared=entry.shared):
        return Nothing()
    if is_terminating(live):
        return waiting_for_finalizers(live)
    keep = entry.keep or _asks_to_stay(live)
    if not (keep or has_heir):
        return Delete()
    body = release_ownership(live, owner, keep=keep, shared=entry.shared)
    return Update(body, ()) if body else Nothing()


def left_in_place(owner: Owner, step: Prune, live: Object) -> Result:
    """A wish that only the live object shows is reported first, so that the planner keeps what holds it."""
    entry = step.entry
    is_news = not entry.keep and _asks_to_stay(live) and may_mark(owner, live, shared=entry.shared)
    if is_news and step.is_inside:
        return Result(replace(entry, keep=True).now(State.PROGRESSING), held=True)
    return Result(entry, gone=True)


def _asks_to_stay(live: Object) -> bool:
    return not policy.may_prune(live) or others_wish(live) is not None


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
    before, after = _ordinals(live), _ordinals(body)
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


def _ordinals(stateful_set: Object) -> range:
    start, replicas = (
        dig(stateful_set, "spec", "ordinals", "start") or 0,
        dig(stateful_set, "spec", "replicas"),
    )
    return range(start, start + (1 if replicas is None else replicas))
