"""What counts as drift.

The body of an update is the normalized form plus all that belongs to others, taken from the live object.
Drift is then simply the difference between that body and the live object: one definition serves both the
comparison and the repair, so a repair always ends the drift that it was made for.
"""

from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from trimtab import names
from trimtab.child import marks, ownership, restarts, traces
from trimtab.child.generated import named_as_generated
from trimtab.child.last_sync import LastSync, admit, ending_of
from trimtab.child.model import Child, Owner, child_of
from trimtab.child.traces import Kept
from trimtab.errors import InvalidInput
from trimtab.fields.changes import Change, diff
from trimtab.fields.managers import without_managed_fields
from trimtab.fields.objects import Object, annotations_of, clone, dig, ensure, labels_of
from trimtab.fields.paths import Path, graft, value_at, with_value
from trimtab.kinds.fields import REPLICAS
from trimtab.kinds.stamps import RESTART_STAMPS, StampTable
from trimtab.names import UpdatePolicy
from trimtab.normal.form import respelt_template

_NOTHING_KNOWN = LastSync()
_MOST_SHOWN = 5
_LONGEST_PATH = 120


class Comparison(NamedTuple):
    body: Object
    """What would put the live object right."""
    changes: list[Change]
    """How that differs from it."""
    kept: Sequence[Kept] = ()
    """What is in it for other writers."""


def compare(
    child: Child,
    live: Object,
    claimed: Sequence[Path] = (),
    last_sync: LastSync = _NOTHING_KNOWN,
    refused: Collection[Path] = (),
) -> Comparison:
    """`claimed` fields are an autoscaler's. `refused` are additions of others that the server will not take."""
    bare, offered = without_managed_fields(live), restarts.pending(child, live, last_sync)
    body = clone(child.form)
    child.kind.allocated(body, live)
    body["metadata"] = _metadata(body, live)
    if child.kind.template:
        _keep_template_annotations(body, live, child.kind.template)
    if "status" in live:
        body["status"] = live["status"]  # a kind with no status subresource would lose it
    body = graft(body, live, *_left_open(child, live, claimed, last_sync))
    body = _spelt_as_live(restarts.as_live(body, child, live, offered), child, live)
    if not ((changes := diff(bare, body)) and ownership.needs_merge(child, changes)):
        return Comparison(body, changes)

    body, kept = ownership.merge(child, body, live, last_sync, refused)
    body = _spelt_as_live(restarts.as_live(without_managed_fields(body), child, live, offered), child, live)
    return Comparison(body, diff(bare, body), kept)


def new_body(child: Child) -> Object:
    """The body that creates it. What the author left open stays open: admission may know better than a default."""
    form = child.form
    if child.is_custom:  # its definition may have lost a default since the form was made
        form = {name: child.manifest[name] for name in form if name in child.manifest}
        form["metadata"] = child.form["metadata"]
    return marks.marked(graft(form, {}, *child.unasked), child)


def hand_edits(old: Object, new: Object, stamps: StampTable = RESTART_STAMPS) -> list[Change]:
    """The changes from `old` to `new` that the controller would revert, if `old` was in sync."""
    owners = marks.keys_once_set(old, "owners")
    metadata = {
        **{name: value for name, value in old["metadata"].items() if name in ("name", "namespace")},
        "ownerReferences": [
            each for each in old["metadata"].get("ownerReferences") or () if each["uid"] in owners
        ],
        "finalizers": sorted(marks.keys_once_set(old, "finalizers")),
        "labels": _only(labels_of(old), marks.keys_once_set(old, "labels")),
        "annotations": _only(
            annotations_of(old), marks.keys_once_set(old, "annotations") | marks.ANNOTATIONS
        ),
    }
    form = clone({**old, "metadata": metadata, "status": None})
    try:
        child = child_of(Owner("", "", stamps=stamps), {}, form, namespaced="namespace" in metadata)
    except InvalidInput:
        return []
    if child.policy.update is UpdatePolicy.CREATE_ONLY:
        return []
    for key in named_as_generated(old) if child.kind.secret else ():
        if value := dig(new, "data", key):  # a generated value may be rotated
            ensure(child.form, "data")[key] = value
    if child.kind.template:
        template = ensure(child.form, *child.kind.template)
        set_by_render = _only(annotations_of(template), marks.keys_once_set(old, "template"))
        _put(template.get("metadata", {}), "annotations", set_by_render)
    last_sync = LastSync(new["metadata"].get("uid", ""), stamps=LastSync.of_stamps(child))
    return [Change(each.path, each.after, each.before) for each in compare(child, new, (), last_sync).changes]


def _spelt_as_live(body: Object, child: Child, live: Object) -> Object:
    """A custom workload's template that its own controller has only respelt is no drift."""
    path = child.kind.template
    if not (child.kind.custom_plural and path and (stored := dig(live, *path))):
        return body
    is_same = respelt_template(stored) == respelt_template(dig(body, *path) or {})
    return with_value(body, path, stored) if is_same else body


def _left_open(child: Child, live: Object, claimed: Sequence[Path], last_sync: LastSync) -> list[Path]:
    """An autoscaler neither goes to zero nor leaves it, so the author's step to or from zero is written."""
    paths = [*child.unasked, *claimed]
    if not last_sync.knows(live) or last_sync.has_applied(child):
        return paths

    def is_authors(path: Path) -> bool:
        wanted = value_at(child.form, *path)
        if last_sync.stopped:
            return bool(wanted) and not value_at(live, *path)
        return bool(wanted == 0)

    steps = [path for path in claimed if is_authors(path)]
    return [path for path in paths if path not in steps]


def _only(entries: dict[str, str], keys: Collection[str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if key in keys}


def _metadata(body: Object, live: Object) -> Object:
    wanted, metadata = body["metadata"], without_managed_fields(live)["metadata"]
    labels = {key: value for key, value in labels_of(body).items() if key != names.MANAGED}
    annotations = {
        key: value
        for key, value in annotations_of(body).items()
        if key not in marks.ANNOTATIONS and key != names.REVISION  # the Deployment controller's
    }
    finalizers = wanted.get("finalizers") or []
    dropped = marks.keys_once_set(live, "finalizers").difference(finalizers)
    kept = [name for name in metadata.get("finalizers") or () if name not in dropped]
    listed = wanted.get("ownerReferences") or ()
    former = marks.keys_once_set(live, "owners").difference(reference.get("uid") for reference in listed)
    references = [each for each in metadata.get("ownerReferences") or () if each["uid"] not in former]
    owners = {reference["uid"] for reference in references}

    _put(metadata, "labels", _beside_others(labels, labels_of(live), live, "labels"))
    _put(metadata, "annotations", _beside_others(annotations, annotations_of(live), live, "annotations"))
    present = set(kept)
    _put(metadata, "finalizers", kept + [name for name in finalizers if name not in present])
    _put(metadata, "ownerReferences", references + [each for each in listed if each.get("uid") not in owners])
    return dict(metadata)


def _keep_template_annotations(body: Object, live: Object, where: tuple[str, ...]) -> None:
    wanted, stored = annotations_of(dig(body, *where)), annotations_of(dig(live, *where))
    annotations = _beside_others(wanted, stored, live, "template")
    if annotations:
        ensure(body, *where, "metadata")["annotations"] = annotations


def _beside_others(wanted: dict[str, str], stored: dict[str, str], live: Object, where: str) -> Object:
    """The Render's keys, and those of the stored ones that it never set."""
    once_set = marks.keys_once_set(live, where) - {names.REVISION}
    return {key: value for key, value in stored.items() if key not in once_set} | wanted


def _put(metadata: Object, name: str, value: object) -> None:
    if value:
        metadata[name] = value
    else:
        metadata.pop(name, None)


def read_answer(
    child: Child, answer: Object, claimed: Sequence[Path] = (), kept: Sequence[Kept] = ()
) -> Comparison:
    """Compares the server's answer to a write with the form. `kept` is what the write carried for others."""
    if child.policy.update is UpdatePolicy.CREATE_ONLY:
        return Comparison(answer, [])  # an update of it sends no form
    uid, others = answer["metadata"].get("uid", ""), traces.carried(child, kept)
    last_sync = LastSync(uid, child.digest, stamps=LastSync.of_stamps(child), others=others)
    return compare(child, answer, claimed, last_sync)._replace(body=answer)


def remember(child: Child, found: Comparison, claimed: Sequence[Path] = (), server: str = "") -> LastSync:
    """The record of an object, `found.body`, that is in sync. Whatever still differs is the server's doing."""
    live, admitted, kept = found
    shown = islice((each for each in kept if each.is_news), _MOST_SHOWN)
    return LastSync(
        uid=live["metadata"].get("uid", ""),
        applied=child.digest,
        admitted=admit(child, admitted),
        finished=ending_of(live),
        stamps=LastSync.of_stamps(child),
        server=server if any(change.before is None for change in admitted) else "",
        stopped=any(value_at(child.form, *path) == 0 for path in claimed or [REPLICAS]),
        kept=[{"path": str(each)[:_LONGEST_PATH], "manager": each.manager} for each in shown] or (),
        others=traces.others_of(child, live, kept),
    )
