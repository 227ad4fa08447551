"""Admission of a Render: `spec.normalized` and `spec.digest`, whatever the client sent for them."""

from collections.abc import Sequence
from dataclasses import replace

from trimtab import names
from trimtab.admission import shapes, strays
from trimtab.admission.context import (
    API_DEFAULTS,
    CANONICAL_FORM,
    OFFLINE,
    STAMPS,
    Admission,
    Admitted,
    Context,
)
from trimtab.admission.items import Contents, ListedResource, key_in
from trimtab.admission.limits import check_size
from trimtab.admission.listed import ListedWorkload
from trimtab.admission.refusals import blaming, check_annotations, checked_manifests, place_of
from trimtab.admission.workloads import replaced, template_of
from trimtab.errors import InvalidInput
from trimtab.fields.managers import entries_of
from trimtab.fields.objects import Key, Object, annotations_of, dig, is_terminating, same
from trimtab.fields.times import parse_time
from trimtab.kinds import kind_of
from trimtab.normal import normalize
from trimtab.normal.misspelt import misspelling_warnings
from trimtab.render import storage, succession
from trimtab.render.item import check_form, reported_bytes
from trimtab.render.model import parse_render
from trimtab.render.pauses import pauses_of
from trimtab.render.warnings import about_write

_SECRETS_NAMED = 5


def admit_render(new: Object, old: Object | None = None, context: Context = OFFLINE) -> Admitted:
    """What to store for a write of `new` over `old`. Raises InvalidInput for a Render that must be refused."""
    admission = Admission(context)
    for field in ("metadata", "spec"):
        shapes.MAP(new.get(field) or {}, field)
    shapes.MAP(annotations_of(new), "metadata.annotations")
    if old is not None and is_terminating(old):
        new = _without_pruning_if_orphaned(new, old, admission)
        if all(
            same(dig(new, "spec", it), dig(old, "spec", it)) for it in ("resources", storage.PACKED_RESOURCES)
        ):
            return admission.result(new)  # nothing may hold up a deletion

    check_annotations(new)
    if any(
        annotations_of(new).get(it) != annotations_of(old).get(it)
        for it in (names.PAUSE_UNTIL, names.PAUSED_CHILDREN)
    ):
        shapes.TEXT(annotations_of(new).get(names.PAUSE_UNTIL, ""), f"annotation {names.PAUSE_UNTIL}")
        pauses_of(new)
    plain, sent = storage.unpacked(new), storage.without_computed(new)
    manifests = checked_manifests(plain)
    admission.warnings += strays.about_render(plain, manifests)
    allowance = storage.status_allowance(len(manifests), sum(map(reported_bytes, manifests)))
    check_size(sent, manifests, allowance)  # before the work, if the manifests alone are too much

    admitted = storage.without_computed(plain)
    admitted["spec"]["normalized"] = _normalized(plain, manifests, Contents.stored_in(old), admission)
    admitted["spec"]["digest"] = storage.render_digest(admitted)
    admission.step(
        CANONICAL_FORM, ("spec", "normalized"), "spec.resources, as the API server will store them"
    )
    admission.step(STAMPS, ("spec", "digest"), "ties spec.normalized to what it was made from")
    if (
        old is not None
        and admitted["spec"]["digest"] == dig(old, "spec", "digest")
        and storage.is_admitted(old)
    ):
        return admission.result(storage.with_computed_of(old, sent))
    if old is not None:
        admitted = _succeeding(admitted, old, admission)
    admitted = storage.packed(admitted, sent, allowance)
    check_size(admitted, manifests, allowance)
    return admission.result(admitted)


def _succeeding(admitted: Object, old: Object, admission: Admission) -> Object:
    """The Render with what the controller must still know of the version that it replaces."""
    after, before = parse_render(admitted), parse_render(old)
    # There is no clock here, but the server has already noted the time of this write.
    written = max(filter(None, (parse_time(entry.time) for entry in entries_of(admitted))), default=None)
    admission.warnings += about_write(after, before, written)
    for field, records, reason in (
        ("dropped", succession.dropped_by(after, before), "the evidence for pruning them"),
        (
            "superseded",
            succession.superseded_by(after, before, admission.context.key),
            "in force until replaced",
        ),
    ):
        if records:
            admitted = replaced(admitted, ("spec", field), records)
            admission.step(STAMPS, ("spec", field), reason)
    if succession.has_new_wish(after, before) and not (after.has_finalizer or before.deleting):
        admission.step(STAMPS, ("metadata", "finalizers"), "until the wish to keep a child has reached it")
        admitted = replaced(admitted, ("metadata", "finalizers"), [*after.finalizers, names.FINALIZER])
    return admitted


def _without_pruning_if_orphaned(new: Object, old: Object, admission: Admission) -> Object:
    """Once `orphan` is gone, nothing else would tell the controller that the children are to stay."""
    finalizers = dig(new, "metadata", "finalizers") or []
    was_orphaning = names.ORPHAN_FINALIZER in (dig(old, "metadata", "finalizers") or ())
    if not was_orphaning or names.ORPHAN_FINALIZER in finalizers or names.FINALIZER not in finalizers:
        return new
    admission.step(STAMPS, ("metadata", "finalizers"), "an orphaning delete prunes nothing")
    return replaced(new, ("metadata", "finalizers"), [each for each in finalizers if each != names.FINALIZER])


def _normalized(
    render: Object, manifests: Sequence[Object], stored: Contents, admission: Admission
) -> list[Object]:
    own = [manifest for manifest in manifests if manifest["kind"] == "CustomResourceDefinition"]
    admission.context = replace(admission.context, definitions=[*own, *admission.context.definitions])

    contents = Contents(render, {})
    indexes: dict[Key, int] = {}
    secrets, changed = [], []
    for index, manifest in enumerate(manifests):
        with blaming(index, manifest):
            item = stored.items.get(key_in(render, manifest))
            if item is None or not same(item.manifest, manifest):
                item = _fresh(index, manifest, render, admission)
                changed.append((place_of(index, manifest), manifest))
                secrets += [place_of(index, manifest)] if kind_of(manifest).secret else []
            # By its normal form: there, a cluster-scoped object has lost the namespace that it was given.
            if (first := indexes.setdefault(key_in(render, item.form), index)) != index:
                raise InvalidInput(f"is a duplicate of spec.resources[{first}]. Remove one of the two.")
            contents.items[key_in(render, manifest)] = item
    admission.warnings += misspelling_warnings(changed)
    _warn_of_secrets(secrets, admission)

    # Workloads come second: their stamps depend on the config among the other items.
    backup = Contents.stored_in(None if stored.render else render)
    forms = []
    for index, (key, item) in enumerate(contents.items.items()):
        with blaming(index, item.manifest):
            is_workload = dig(template_of(item.form), "spec")
            forms.append(
                ListedWorkload(index, key, contents, stored, admission).form(backup)
                if is_workload
                else item.form
            )
    return forms


def _fresh(index: int, manifest: Object, render: Object, admission: Admission) -> ListedResource:
    namespace = dig(render, "metadata", "namespace")
    form = normalize(manifest, namespace=namespace, definitions=admission.context.definitions)
    check_annotations(form)
    check_form(form)
    admission.step(
        API_DEFAULTS, ("spec", "normalized", index), f"{place_of(index, manifest)} is new or changed"
    )
    return ListedResource(manifest, form)


def _warn_of_secrets(places: Sequence[str], admission: Admission) -> None:
    if len(places) > _SECRETS_NAMED:
        places = [f"each of {len(places)} Secrets in spec.resources"]
    admission.warnings += (
        f"{place} is stored in the Render, outside Secret encryption, and whoever can read the Render can read "
        "it. Prefer a Secret made by other means."
        for place in places
    )
