"""Site defaults: which WorkloadDefaults select a workload, and filling them into its pod template."""

from collections.abc import Sequence

from trimtab import names
from trimtab.admission.context import SITE_DEFAULTS, Admission
from trimtab.admission.defaults import WorkloadDefaults
from trimtab.admission.fillings import Filling, put, recorded, with_record, without
from trimtab.admission.offers import offers
from trimtab.admission.selectors import matches
from trimtab.admission.templates import way_to_template
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Key, Object, annotations_of, clone, controller_of, dig, labels_of
from trimtab.fields.paths import Named, name_of
from trimtab.kinds.kind import Fields
from trimtab.kinds.template import CONTAINER_LISTS


def is_exempt(workload: Object, own_namespace: str) -> bool:
    """Whether the workload opts out, or lives where nothing may depend on this webhook."""
    is_system = dig(workload, "metadata", "namespace") in ("kube-system", own_namespace)
    return is_system or labels_of(workload).get(names.ADMISSION) == "disabled"


def selecting(
    workload: Object, admission: Admission, namespace: Object | None = None
) -> list[WorkloadDefaults]:
    """The WorkloadDefaults for a workload, by name: where two have a value for one field, the first wins."""
    context = admission.context
    is_owned = controller_of(workload) is not None
    candidates = [
        defaults
        for defaults in context.defaults or ()
        if (defaults.include_owned or not is_owned) and matches(defaults.selector, labels_of(workload))
    ]
    if not candidates or is_exempt(workload, context.own_namespace):
        return []
    name = dig(workload, "metadata", "namespace") or "default"
    namespace = namespace or admission.read(Key("", "Namespace", "", name))
    labels = {**labels_of(namespace), "kubernetes.io/metadata.name": name}
    if labels.get(names.ADMISSION) == "disabled":
        return []
    selected = (defaults for defaults in candidates if matches(defaults.namespace_selector, labels))
    return sorted(selected, key=lambda defaults: defaults.name)


def fill(
    template: Object,
    workload: Object,
    selected: Sequence[WorkloadDefaults],
    admission: Admission,
    path: tuple[str | int, ...],
) -> Object:
    """The template with all that it leaves out filled in, and added to its record."""
    if not selected or not isinstance(template.get("spec"), dict):
        return template
    template = clone(template)
    fillings = [filling for filling in recorded(template) if filling.is_in(template)]
    injected = _injected(workload, template)
    for defaults in selected:
        offered = [each for each in offers(defaults, workload, template) if each.place[:3] not in injected]
        for filling in offered:
            put(template, filling)
        if offered:
            places = ", ".join(str(filling) for filling in offered if not filling.is_holder)
            admission.step(SITE_DEFAULTS, path, f"WorkloadDefaults/{defaults.name} fills in {places}")
        fillings += offered
    return with_record(template, fillings)


def _injected(workload: Object, template: Object) -> set[Fields]:
    """The containers that another webhook has added, which no field manager owns.

    They get nothing: they could not in a Render, and it would matter which webhook is called first.
    """
    way = way_to_template(workload)
    is_owned = {
        ("spec", kind, name): bool(managers_of(workload, (*way, "spec", kind, Named(name))))
        for kind in CONTAINER_LISTS
        for name in filter(None, map(name_of, template["spec"].get(kind) or ()))
    }
    return {place for place, owned in is_owned.items() if not owned} if any(is_owned.values()) else set()


def unfill(template: Object, keep: Sequence[Filling] = ()) -> Object:
    """The template as it was before site defaults, but for the values to keep."""
    if names.SITE_DEFAULTS not in annotations_of(template):
        return template
    kept = [filling for filling in keep if filling.is_in(template)]
    return without(template, [filling for filling in recorded(template) if filling not in kept])


def as_in(live: Object | None, template: Object) -> Object | None:
    """The template with the site defaults of a live one, if those are all that sets their pods apart."""
    if live is None:
        return None
    fillings = [filling for filling in recorded(live) if filling.is_in(live)]
    if without(live, fillings).get("spec") != without(template, fillings).get("spec"):
        return None
    template = clone({**template, "spec": live["spec"]})
    for filling in fillings:
        is_metadata = filling.place in (("metadata", "labels"), ("metadata", "annotations"))
        if is_metadata and filling.key not in (dig(template, *filling.place) or ()):
            put(template, filling)
    return with_record(template, fillings)


def differs(template: Object, stored: Object) -> bool:
    """Whether a template asks for something other than the stored one, stamps and site defaults aside."""
    fillings = recorded(stored) + recorded(template)
    if fillings:
        template, stored = without(template, fillings), without(stored, fillings)
    return differs_beyond_stamps(template, stored)


def differs_beyond_stamps(template: Object, stored: Object) -> bool:
    return template.get("spec") != stored.get("spec") or _unstamped(template) != _unstamped(stored)


def _unstamped(template: Object) -> Object:
    metadata = template.get("metadata") or {}
    annotations = metadata.get("annotations") or {}
    return {
        **metadata,
        "annotations": {key: annotations[key] for key in annotations if key not in names.STAMPS},
    }
