"""Admission of a Render: it seals Secrets' values, and writes `spec.normalized` and `spec.digest`."""

from dataclasses import replace
from functools import cached_property

from trimtab import names
from trimtab.admission import shapes, strays, succession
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
from trimtab.admission.refusals import (
    blaming,
    check_annotations,
    check_follower,
    check_not_helms,
    check_sealable,
    checked_manifests,
    place_of,
)
from trimtab.admission.workloads import template_of
from trimtab.errors import InvalidInput
from trimtab.fields.managers import entries_of
from trimtab.fields.objects import Key, Object, annotations_of, dig, is_terminating, same
from trimtab.fields.paths import with_value, without_fields
from trimtab.fields.times import parse_time
from trimtab.normal import normalize
from trimtab.normal.misspelt import misspelling_warnings
from trimtab.render import revisions, storage
from trimtab.render.item import Item, check_form, reported_bytes
from trimtab.render.model import Render, parse_render
from trimtab.render.pauses import pauses_of
from trimtab.render.revisions import Revision
from trimtab.render.sealing import Keyring, split_sealed


def admit_render(new: Object, old: Object | None = None, context: Context = OFFLINE) -> Admitted:
    """What to store for a write of `new` over `old`. Raises InvalidInput for a Render that must be refused."""
    admission = Admission(context)
    for field in ("metadata", "spec"):
        shapes.MAP(new.get(field) or {}, field)
    shapes.MAP(annotations_of(new), "metadata.annotations")
    keyring, namespace = Keyring(context.key), dig(new, "metadata", "namespace") or ""
    if old is not None and is_terminating(old):
        new = _without_pruning_if_orphaned(new, old, admission)
        if all(
            same(dig(new, "spec", it), dig(old, "spec", it)) for it in ("resources", storage.PACKED_RESOURCES)
        ):
            # Nothing may hold up a deletion. Only the copies in its annotations can be new.
            sealed = keyring.seal({**new, "spec": {}}, namespace)
            return admission.result({**new, "metadata": sealed["metadata"]})

    check_annotations(new)
    new = _as_follower(new, admission) if dig(new, "spec", "helmRelease") else new
    if any(
        annotations_of(new).get(it) != annotations_of(old).get(it)
        for it in (names.PAUSE_UNTIL, names.PAUSED_CHILDREN)
    ):
        shapes.TEXT(annotations_of(new).get(names.PAUSE_UNTIL, ""), f"annotation {names.PAUSE_UNTIL}")
        pauses_of(new)
    checked_manifests(storage.unpacked(new))
    sent = keyring.seal(storage.without_computed(new), namespace)
    admitted = storage.without_computed(storage.unpacked(sent))
    manifests = storage.manifests_in(admitted)
    if old is None:
        check_not_helms(new, manifests)
    admission.warnings += strays.about_render(admitted, manifests)
    allowance = storage.status_allowance(len(manifests), sum(map(reported_bytes, manifests)))
    check_size(sent, manifests, allowance)  # before the work, if the manifests alone are too much

    stored = Contents.stored_in(old, keyring)
    backup = Contents.stored_in(None if stored.render else new, keyring)
    forms = _normalized(Contents(admitted, {}, keyring), stored, backup, admission)
    admitted["spec"]["normalized"] = forms
    admitted["spec"]["digest"] = storage.render_digest(admitted)
    admission.step(
        CANONICAL_FORM, ("spec", "normalized"), "spec.resources, as the API server will store them"
    )
    admission.step(STAMPS, ("spec", "digest"), "ties spec.normalized to what it was made from")
    if old is not None:
        is_same = stored.render and admitted["spec"]["digest"] == dig(old, "spec", "digest")
        if is_same and keyring.seal(old, namespace) is old:
            return admission.result(storage.with_computed_of(old, sent))
        if not dig(new, "spec", "helmRelease"):
            admitted = _succeeding(admitted, old, keyring, admission)
    admitted = storage.packed(admitted, sent, allowance)
    check_size(admitted, manifests, allowance)
    return admission.result(admitted)


def _as_follower(new: Object, admission: Admission) -> Object:
    """A Render that follows a Helm release, with the label by which the release's objects lead to it."""
    check_follower(new)
    admission.warnings += [
        f"spec.{name} has no effect beside spec.helmRelease: Helm runs the release."
        for name in ("adopt", "atomic", "pruneLimit")
        if new["spec"].get(name) is not None and new["spec"][name] is not False
    ]
    admission.step(STAMPS, ("metadata", "labels", names.FOLLOWS), "names the Helm release")
    return with_value(new, ("metadata", "labels", names.FOLLOWS), new["spec"]["helmRelease"])


def _succeeding(admitted: Object, old: Object, keyring: Keyring, admission: Admission) -> Object:
    """The Render with what the controller must still know of the version that it replaces."""
    after, before = parse_render(admitted), parse_render(old, keyring=keyring)
    # There is no clock here, but the server has already noted the time of this write.
    written = max(filter(None, (parse_time(entry.time) for entry in entries_of(admitted))), default=None)
    admission.warnings += succession.about_write(after, before, written, _paused_forms(before, admission))
    if dropped := succession.dropped_by(after, before):
        admitted = with_value(admitted, ("spec", "dropped"), dropped)
        admission.step(STAMPS, ("spec", "dropped"), "how they were last listed")
    if before.status.release is None and (earlier := succession.unstored_forms(after, before, keyring)):
        admitted = with_value(admitted, ("spec", "superseded"), earlier)
        admission.step(STAMPS, ("spec", "superseded"), "in force, and not yet in a revision")
    if after.rolled_back_to and after.rolled_back_to != revisions.release_digest(after.items):
        # Otherwise a later upgrade to those manifests would count as a rollback, and run the wrong hooks.
        path = ("metadata", "annotations", names.ROLLED_BACK_TO)
        admission.step(STAMPS, path, "a later release replaces the rollback")
        admitted = without_fields(admitted, [path])
    if succession.newly_keeps_a_child(after, before) and not (after.has_finalizer or before.deleting):
        admission.step(STAMPS, ("metadata", "finalizers"), "until the wish to keep a child has reached it")
        admitted = with_value(admitted, ("metadata", "finalizers"), [*after.finalizers, names.FINALIZER])
    return admitted


def _paused_forms(render: Render, admission: Admission) -> dict[Key, Item]:
    """The forms in force of the children whose change waits for a pause of their own."""
    release, entries = render.status.release, render.status.entries
    earlier = {entries[key].revision for key in render.pauses if key and key in entries}
    earlier -= {0, release.revision if release else 0}
    stored = [admission.read(revisions.key_for(render, generation)) for generation in earlier]
    return revisions.forms_in_force(render, filter(None, stored)) if stored else {}


def _without_pruning_if_orphaned(new: Object, old: Object, admission: Admission) -> Object:
    """Once `orphan` is gone, nothing else would tell the controller that the children are to stay."""
    finalizers = dig(new, "metadata", "finalizers") or []
    was_orphaning = names.ORPHAN_FINALIZER in (dig(old, "metadata", "finalizers") or ())
    if not was_orphaning or names.ORPHAN_FINALIZER in finalizers or names.FINALIZER not in finalizers:
        return new
    admission.step(STAMPS, ("metadata", "finalizers"), "an orphaning delete prunes nothing")
    return with_value(
        new, ("metadata", "finalizers"), [each for each in finalizers if each != names.FINALIZER]
    )


def _normalized(contents: Contents, stored: Contents, backup: Contents, admission: Admission) -> list[Object]:
    """`stored` is the Render before this write. `backup` holds the forms that a restored Render arrives with."""
    render, manifests = contents.render, storage.manifests_in(contents.render)
    own = [manifest for manifest in manifests if manifest["kind"] == "CustomResourceDefinition"]
    admission.context = replace(admission.context, definitions=[*own, *admission.context.definitions])

    indexes: dict[Key, int] = {}
    changed = []
    for index, manifest in enumerate(manifests):
        with blaming(index, manifest):
            item = stored.items.get(key_in(render, manifest))
            if item is None or not same(item.manifest, manifest):
                item = _fresh(manifest, render, admission)
                place = place_of(index, manifest)
                admission.step(API_DEFAULTS, ("spec", "normalized", index), f"{place} is new or changed")
                changed.append((place, manifest))
            # By its normal form: there, a cluster-scoped object has lost the namespace that it was given.
            if (first := indexes.setdefault(key_in(render, item.form), index)) != index:
                raise InvalidInput(f"is a duplicate of spec.resources[{first}]. Remove one of the two.")
            contents.items[key_in(render, manifest)] = item
    admission.warnings += misspelling_warnings(changed)

    # Workloads come second: their stamps depend on the config among the other items.
    forms, in_force = [], _FormsInForce(stored, admission)
    for index, (key, item) in enumerate(contents.items.items()):
        with blaming(index, item.manifest):
            form = item.form
            if dig(template_of(form), "spec"):
                form = ListedWorkload(index, key, contents, stored, admission).form(backup)
                if template_of(form) != template_of(stored.form(key)):
                    form = in_force.form_on_return(index, key, contents) or form
            forms.append(form)
    return forms


class _FormsInForce:
    """Reads the revisions that are in force while the stored Render's release waits."""

    def __init__(self, stored: Contents, admission: Admission) -> None:
        self._stored, self._admission = stored, admission
        self._read: dict[int, Contents] = {}

    @cached_property
    def _render(self) -> Render:
        return parse_render(self._stored.render)

    def form_on_return(self, index: int, key: Key, contents: Contents) -> Object | None:
        """The workload's new form, if this write returns to the pod template that is in force.

        Judged against a release that never ran, going back would be an edit. It would bring today's site defaults
        and a config digest along, and so replace pods that nothing has touched.
        """
        earlier = self._contents_for(key)
        if earlier is None or (running := template_of(earlier.form(key))) is None:
            return None
        scratch, item = Admission(self._admission.context), contents.items[key]
        workload = ListedWorkload(
            index, key, contents, earlier, scratch, _fresh(item.manifest, contents.render, scratch)
        )
        form = workload.form(Contents({}, {}))
        self._admission.unread |= scratch.unread
        return form if template_of(form) == running and not self._has_moved_on(key, running) else None

    def _contents_for(self, key: Key) -> Contents | None:
        if not dig(self._stored.render, "status", "release"):
            return None
        render = self._render
        release, entry = render.status.release, render.status.entries.get(key)
        if not (release and entry and entry.revision):
            return None
        if (entry.revision, render.version.generation) == (release.revision, release.generation):
            return None  # the stored Render's own form is in force
        if entry.revision not in self._read:
            if (found := self._admission.read(revisions.key_for(render, entry.revision))) is None:
                return None
            self._read[entry.revision] = self._stored.in_force(Revision.from_stored(found, render), render)
        return self._read[entry.revision]

    def _has_moved_on(self, key: Key, running: Object) -> bool:
        """Whether the pods have a later release's config already. Status trails the controller's writes."""
        live = self._admission.read(key) if key.namespace == self._render.owner.namespace else None
        live_digest = annotations_of(template_of(live)).get(names.CONFIG_DIGEST)
        return live_digest not in (None, annotations_of(running).get(names.CONFIG_DIGEST))


def _fresh(manifest: Object, render: Object, admission: Admission) -> ListedResource:
    namespace, (rest, sealed) = dig(render, "metadata", "namespace"), split_sealed(manifest)
    form = normalize(rest, namespace=namespace, definitions=admission.context.definitions)
    if sealed:
        form["data"] = form.get("data", {}) | sealed
    check_sealable(manifest)
    check_annotations(form)
    check_form(form)
    return ListedResource(manifest, form)
