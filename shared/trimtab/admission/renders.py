"""Admission of a Render: `spec.normalized` and `spec.digest`, whatever the client sent for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from trimtab import names
from trimtab.admission import shapes
from trimtab.admission.context import (
    API_DEFAULTS,
    CANONICAL_FORM,
    OFFLINE,
    STAMPS,
    Admission,
    Admitted,
    Context,
)
from trimtab.admission.items import Item, Listing, key_in
from trimtab.admission.limits import check_depth, check_size
from trimtab.admission.rendered import RenderedWorkload
from trimtab.admission.templates import replaced, way_to_template
from trimtab.child.policy import policy_of
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, annotations_of, dig, is_terminating, same
from trimtab.fields.times import parse_time
from trimtab.kinds import kind_of
from trimtab.normal import normalize
from trimtab.render.model import MAX_ITEMS, is_admitted, is_identified, paused_until, render_digest

_TIME = shapes.must(parse_time, "be an RFC 3339 time, such as 2026-01-05T10:00:00Z")
_SWITCH = shapes.must(lambda value: value in ("true", "false"), 'be "true" or "false", in quotes')
_API_VERSION = shapes.text(r"([a-z0-9][-a-z0-9.]{0,252}/)?[a-z][-a-z0-9]{0,62}", "like v1 or apps/v1")
_KIND = shapes.text(r"[A-Za-z][-A-Za-z0-9]{0,62}", "a kind, such as Deployment")
# What the server asks of any name. Most kinds ask more, which their own write then reports.
_NAME = shapes.text(r"(?!\.\.?$)[^/%\x00-\x1f\x7f-\x9f]{1,253}", "at most 253 characters, without '/' or '%'")
_NAMESPACE = shapes.text(r"([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?", "the name of a namespace")
_SECRETS_NAMED = 5


def admit_render(new: Object, old: Object | None = None, context: Context = OFFLINE) -> Admitted:
    """What to store for a write of `new` over `old`. Raises InvalidInput for a Render that must be refused."""
    admission = Admission(context)
    for field in ("metadata", "spec"):
        shapes.MAP(new.get(field) or {}, field)
    shapes.MAP(annotations_of(new), "metadata.annotations")
    if old is not None and is_terminating(old):
        new = _without_pruning_if_orphaned(new, old, admission)
        if same(dig(new, "spec", "resources"), dig(old, "spec", "resources")):
            return admission.result(new)  # nothing may stand in the way of a deletion

    _check_annotations(new)
    if annotations_of(new).get(names.PAUSE_UNTIL) != annotations_of(old).get(names.PAUSE_UNTIL):
        shapes.TEXT(annotations_of(new).get(names.PAUSE_UNTIL, ""), f"annotation {names.PAUSE_UNTIL}")
        paused_until(new)
    manifests = _manifests_of(new)
    admitted = replaced(new, ("spec", "normalized"), None)
    check_size(admitted, len(manifests))  # before the work, if the manifests alone are too much

    admitted["spec"]["normalized"] = _normalized(new, manifests, _listing_of(old), admission)
    admitted["spec"]["digest"] = render_digest(admitted)
    if admitted["spec"]["digest"] != dig(old, "spec", "digest"):
        check_size(admitted, len(manifests))
    admission.step(
        CANONICAL_FORM, ("spec", "normalized"), "spec.resources, as the API server will store them"
    )
    admission.step(STAMPS, ("spec", "digest"), "ties spec.normalized to what it was made from")
    return admission.result(admitted)


def _without_pruning_if_orphaned(new: Object, old: Object, admission: Admission) -> Object:
    """Once `orphan` is gone, nothing else would tell the controller that the children are to stay."""
    finalizers = dig(new, "metadata", "finalizers") or []
    was_orphaning = names.ORPHAN_FINALIZER in (dig(old, "metadata", "finalizers") or ())
    if not was_orphaning or names.ORPHAN_FINALIZER in finalizers or names.FINALIZER not in finalizers:
        return new
    admission.step(STAMPS, ("metadata", "finalizers"), "an orphaning delete prunes nothing")
    return replaced(new, ("metadata", "finalizers"), [each for each in finalizers if each != names.FINALIZER])


def _check_annotations(obj: Object) -> None:
    for name, shape in ((names.RESTARTED_AT, _TIME), (names.RESTART_ON_CHANGE, _SWITCH)):
        if (value := annotations_of(obj).get(name)) is not None:
            shape(value, f"annotation {name}")


def _manifests_of(render: Object) -> list[Object]:
    manifests = dig(render, "spec", "resources")
    if manifests is None:
        return []
    shapes.LIST(manifests, "spec.resources")
    if len(manifests) > MAX_ITEMS:
        raise InvalidInput(
            f"spec.resources has {len(manifests)} items, and a Render takes {MAX_ITEMS}. Split it into several."
        )
    for index, manifest in enumerate(manifests):
        with _blaming(index, manifest):
            _check_identity(manifest)
            check_depth(manifest)
            if _is_itself(manifest, render):
                raise InvalidInput("a Render cannot hold itself. Apply it as it is, or leave it out.")
    return list(manifests)


def _check_identity(manifest: object) -> None:
    if not isinstance(manifest, dict):
        raise InvalidInput("must be a whole manifest, with apiVersion, kind and metadata.name")
    if isinstance(manifest.get("items"), list) and str(manifest.get("kind")).endswith("List"):
        raise InvalidInput("is a list. Put its items into spec.resources one by one, as trimtab wrap does.")
    for way, shape in ((("apiVersion",), _API_VERSION), (("kind",), _KIND), (("metadata", "name"), _NAME)):
        if not dig(manifest, *way):
            raise InvalidInput(f"has no {'.'.join(way)}. Give it one.")
        shape(dig(manifest, *way), ".".join(way))
    _NAMESPACE(manifest["metadata"].get("namespace") or "", "metadata.namespace")
    for field in ("annotations", "labels"):
        shapes.MAP(manifest["metadata"].get(field) or {}, f"metadata.{field}")


def _is_itself(manifest: Object, render: Object) -> bool:
    """As when a folder is wrapped that holds the last Render. Applying that would prune every child."""
    group, kind, namespace, name = key_in(render, manifest)
    is_namesake = (group, kind, name) == (names.GROUP, names.RENDER_KIND, dig(render, "metadata", "name"))
    return is_namesake and dig(render, "metadata", "namespace") in (None, namespace)


@contextmanager
def _blaming(index: int, manifest: object) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{_place(index, manifest)}: {error}") from None


def _place(index: int, manifest: object) -> str:
    kind, name = dig(manifest, "kind"), dig(manifest, "metadata", "name")
    label = f"{kind}/{name}" if isinstance(kind, str) and isinstance(name, str) else ""
    return f"spec.resources[{index}]" + (
        f" ({label})" if label.isprintable() and 0 < len(label) < 320 else ""
    )


def _listing_of(render: Object | None) -> Listing:
    """The items of a stored Render, if its normalized forms can be believed."""
    if render is None or not is_admitted(render):
        return Listing({}, {})
    pairs = zip(dig(render, "spec", "resources") or (), dig(render, "spec", "normalized") or (), strict=False)
    items = {
        key_in(render, manifest): Item(manifest, form)
        for manifest, form in pairs
        if is_identified(manifest) and is_identified(form)
    }
    return Listing(render, items)


def _normalized(
    render: Object, manifests: Sequence[Object], stored: Listing, admission: Admission
) -> list[Object]:
    own = [manifest for manifest in manifests if manifest["kind"] == "CustomResourceDefinition"]
    admission.context = replace(admission.context, definitions=[*own, *admission.context.definitions])

    listing = Listing(render, {})
    indexes: dict[Key, int] = {}
    secrets = []
    for index, manifest in enumerate(manifests):
        with _blaming(index, manifest):
            item = stored.items.get(key_in(render, manifest))
            if item is None or not same(item.manifest, manifest):
                item = _fresh(index, manifest, render, admission)
                secrets += [_place(index, manifest)] if kind_of(manifest).secret else []
            # By its normal form: there, a cluster-scoped object has lost the namespace that it was given.
            if (first := indexes.setdefault(key_in(render, item.form), index)) != index:
                raise InvalidInput(f"is a duplicate of spec.resources[{first}]. Remove one of the two.")
            listing.items[key_in(render, manifest)] = item
    _warn_of_secrets(secrets, admission)

    # Workloads come second: their stamps depend on the config among the other items.
    forms = []
    for index, (key, item) in enumerate(listing.items.items()):
        with _blaming(index, item.manifest):
            is_workload = way_to_template(item.form) and dig(item.form, *way_to_template(item.form), "spec")
            forms.append(
                RenderedWorkload(index, key, listing, stored, admission).form() if is_workload else item.form
            )
    return forms


def _fresh(index: int, manifest: Object, render: Object, admission: Admission) -> Item:
    namespace = dig(render, "metadata", "namespace")
    form = normalize(manifest, namespace=namespace, definitions=admission.context.definitions)
    _check_annotations(form)
    policy_of(form)
    admission.step(
        API_DEFAULTS, ("spec", "normalized", index), f"{_place(index, manifest)} is new or changed"
    )
    return Item(manifest, form)


def _warn_of_secrets(places: Sequence[str], admission: Admission) -> None:
    if len(places) > _SECRETS_NAMED:
        places = [f"each of {len(places)} Secrets in spec.resources"]
    admission.warnings += (
        f"{place} is stored in the Render, outside Secret encryption, and whoever can read the Render can read "
        "it. Prefer a Secret made by other means."
        for place in places
    )
