"""What counts as drift.

The body of an update is the normalized form plus all that belongs to others, taken from the live object.
Drift is then simply the difference between that body and the live object: one definition serves both the
comparison and the repair, so a repair always ends the drift that it was made for.
"""

from collections.abc import Iterable, Sequence

from trimtab import names
from trimtab.child import marks
from trimtab.child.model import Child, Owner, child_of
from trimtab.errors import InvalidInput
from trimtab.fields.changes import Change, diff
from trimtab.fields.managers import Owners
from trimtab.fields.managers import without_managed_fields as without_managed_fields
from trimtab.fields.objects import Object, annotations_of, clone, dig, ensure, labels_of
from trimtab.fields.paths import Path, graft
from trimtab.fields.times import newest
from trimtab.names import UpdatePolicy


def compare(child: Child, live: Object, claimed: Sequence[Path] = ()) -> tuple[Object, list[Change]]:
    """The body that would put `live` right, and how it differs from `live`. `claimed` fields are others'."""
    body = clone(child.form)
    child.kind.allocated(body, live)
    body["metadata"] = _metadata(body, live)
    if child.kind.template:
        _keep_template_annotations(body, live, child.kind.template)
    if "status" in live:
        body["status"] = live["status"]  # a kind with no status subresource would lose it
    body = as_in(live, body, (*child.unasked, *claimed, *child.policy.ignored_paths))

    changes = diff(without_managed_fields(live), body)
    if managers := child.policy.ignored_managers:
        owners = Owners.of(live)
        theirs = {
            each.path: None for each in changes if not managers.isdisjoint(owners.at(*each.path).managers)
        }
        body = as_in(live, body, theirs)
        changes = [change for change in changes if change.path not in theirs]
    return body, changes


def admitted_in(answer: Object, child: Child, claimed: Sequence[Path] = ()) -> list[Change]:
    """What the server changed in the form, by its answer to a write. An update under CreateOnly sends no form."""
    return [] if child.policy.update is UpdatePolicy.CREATE_ONLY else compare(child, answer, claimed)[1]


def new_body(child: Child) -> Object:
    """The body that creates it. What the author left open stays open: admission may know better than a default."""
    return marks.marked(as_in({}, child.form, child.unasked), child)


def as_in(live: Object, body: Object, paths: Iterable[Path]) -> Object:
    """`body` with these fields as they are in `live`."""
    for path in paths:
        body = graft(body, live, path)
    return body


def hand_edits(old: Object, new: Object) -> list[Change]:
    """The changes from `old` to `new` that the controller would revert, if `old` was in sync."""
    metadata = {
        **{name: value for name, value in old["metadata"].items() if name in ("name", "namespace")},
        "ownerReferences": [
            each
            for each in old["metadata"].get("ownerReferences") or ()
            if each["uid"] in marks.keys_once_set(old, "owners")
        ],
        "finalizers": marks.keys_once_set(old, "finalizers"),
        "labels": _only(labels_of(old), marks.keys_once_set(old, "labels")),
        "annotations": _only(
            annotations_of(old), [*marks.keys_once_set(old, "annotations"), *marks.ANNOTATIONS]
        ),
    }
    form = clone({**old, "metadata": metadata, "status": None})
    try:
        child = child_of(Owner("", ""), {}, form, namespaced="namespace" in metadata)
    except InvalidInput:
        return []
    if child.policy.update is UpdatePolicy.CREATE_ONLY:
        return []
    if child.kind.template:
        template = ensure(child.form, *child.kind.template)
        set_by_render = _only(annotations_of(template), marks.keys_once_set(old, "template"))
        _put(template.get("metadata", {}), "annotations", set_by_render)
    return [Change(change.path, change.after, change.before) for change in compare(child, new)[1]]


def _only(entries: dict[str, str], keys: list[str]) -> dict[str, str]:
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
    dropped = [name for name in marks.keys_once_set(live, "finalizers") if name not in finalizers]
    kept = [name for name in metadata.get("finalizers") or () if name not in dropped]
    listed = [reference.get("uid") for reference in wanted.get("ownerReferences") or ()]
    former = [uid for uid in marks.keys_once_set(live, "owners") if uid not in listed]
    references = [each for each in metadata.get("ownerReferences") or () if each["uid"] not in former]
    owners = {reference["uid"] for reference in references}

    _put(metadata, "labels", _beside_others(labels, labels_of(live), live, "labels"))
    _put(metadata, "annotations", _beside_others(annotations, annotations_of(live), live, "annotations"))
    _put(metadata, "finalizers", kept + [name for name in finalizers if name not in kept])
    added = [
        reference for reference in wanted.get("ownerReferences") or () if reference.get("uid") not in owners
    ]
    _put(metadata, "ownerReferences", references + added)
    return dict(metadata)


def _keep_template_annotations(body: Object, live: Object, where: tuple[str, ...]) -> None:
    wanted, stored = annotations_of(dig(body, *where)), annotations_of(dig(live, *where))
    annotations = _beside_others(wanted, stored, live, "template")
    if annotations:
        ensure(body, *where, "metadata")["annotations"] = annotations


def _beside_others(wanted: dict[str, str], stored: dict[str, str], live: Object, where: str) -> Object:
    """The Render's keys, and those of the stored ones that it never set. Of two restarts the newer stands."""
    once_set = marks.keys_once_set(live, where)
    merged = {key: value for key, value in stored.items() if key not in once_set or key == names.REVISION}
    merged |= wanted
    for key in names.RESTART_STAMPS:
        if key in wanted and key in stored:
            merged[key] = newest(stored[key], wanted[key]) or ""
    return merged


def _put(metadata: Object, name: str, value: object) -> None:
    if value:
        metadata[name] = value
    else:
        metadata.pop(name, None)
