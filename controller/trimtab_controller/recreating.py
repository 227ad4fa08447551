"""What a child keeps when it is recreated or changes its owner: its pods, their number and their claims."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from trimtab import names
from trimtab.child.decisions import blocked_by
from trimtab.child.model import Child, digest_of
from trimtab.fields.managers import without_managed_fields
from trimtab.fields.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    dig,
    is_terminating,
    key_of,
    labels_of,
)
from trimtab.fields.paths import Path, overlaps, with_value
from trimtab.fields.times import newest
from trimtab.kinds import claim_templates
from trimtab.kinds.fields import REPLICAS
from trimtab.kinds.stamps import annotated, stamped
from trimtab.kube import ApiError
from trimtab.names import State, UpdatePolicy
from trimtab.render.model import Render
from trimtab_controller.cluster import as_refusal, is_refusal
from trimtab_controller.pacing import AFTER_REFUSAL
from trimtab_controller.state import Result
from trimtab_controller.turn import VOLUME_CLAIMS, Turn


def as_run(hook: Child, run: str) -> Child:
    """A hook as it is written for one release. The annotation makes it differ from the last run's object."""
    form = with_value(hook.form, ("metadata", "annotations", names.RUN), run)
    policy = replace(hook.policy, update=UpdatePolicy.RECREATE)
    return replace(hook, form=form, policy=policy, digest=digest_of(form, hook.digest_key))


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
    return selects and claim_templates.sizes_of(child.form).keys() <= claim_templates.sizes_of(live).keys()


def with_stamps_of(predecessor: Object, body: Object, child: Child) -> Object:
    """The body of a StatefulSet that adopts its predecessor's pods. With other stamps, it would replace them."""
    template, digest = ("spec", "template"), names.EXTERNAL_CONFIG_DIGEST
    wanted = child.stamps_on(body)
    stamps = {name: newest(stamp, wanted.get(name)) for name, stamp in child.stamps_on(predecessor).items()}
    stamps[digest] = annotations_of(dig(predecessor, *template)).get(digest)
    body = with_value(body, template, stamped(dig(body, *template), stamps))
    return annotated(body, {digest: annotations_of(predecessor).get(digest)})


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


async def grow_claims(turn: Turn, result: Result, stateful_set: Object) -> Result:
    """Gives a StatefulSet's claims the size of their templates. If that is refused, it is not Ready."""
    entry = result.entry
    for key, size in (await _claims_of(turn, stateful_set)).items():
        claim = None
        try:
            claim = await turn.as_render.get(VOLUME_CLAIMS, key)
            if claim and (body := claim_templates.grown(without_managed_fields(claim), size)):
                await turn.as_render.update(VOLUME_CLAIMS, body, claim)
        except ApiError as error:
            retry_in = turn.back_off(key, AFTER_REFUSAL)
            if not is_refusal(error, key.name):
                return replace(
                    result, entry=entry.now(State.PROGRESSING, f"growing {key}"), retry_in=retry_in
                )
            why = blocked_by(as_refusal(error), claim)
            still = f"is still {claim_templates.size_of(claim)}" if claim else "cannot be read"
            message = f"{key} {still}, and its template asks for {size}: {why.message}"
            return replace(result, entry=entry.now(State.BLOCKED, message, why.reason), retry_in=retry_in)
    return replace(result, entry=replace(entry, grows_claims=False))


async def _claims_of(turn: Turn, stateful_set: Object) -> dict[Key, str]:
    """Each claim with its template's size. One that a scale-down has left counts, since a pod may get it back."""
    claims, (_, _, namespace, name) = claim_templates.claims_of(stateful_set), key_of(stateful_set)
    sizes = {f"{template}-{name}": size for template, size in claim_templates.sizes_of(stateful_set).items()}
    with suppress(ApiError):  # the identity may have rights only to the claims of the present pods
        for claim in await turn.as_render.list(VOLUME_CLAIMS, namespace, metadata_only=True):
            key = Key("", VOLUME_CLAIMS.kind, namespace, claim["metadata"]["name"])
            stem, _, ordinal = key.name.rpartition("-")
            if stem in sizes and ordinal.isdigit() and not is_terminating(claim):
                claims[key] = sizes[stem]
    return claims
