"""Which WorkloadDefaults select a workload, and filling them into its pod template."""

from collections.abc import Sequence
from typing import Any

from trimtab import names
from trimtab.admission.context import SITE_DEFAULTS, Admission
from trimtab.admission.reach import is_exempt
from trimtab.admission.site.defaults import WorkloadDefaults
from trimtab.admission.site.fillings import Filling, Places, less, recorded, with_record, without
from trimtab.admission.site.offers import offers
from trimtab.admission.site.selectors import matches
from trimtab.admission.workloads import differs_beyond_stamps, template_path
from trimtab.fields.managers import Owners
from trimtab.fields.objects import Key, Object, annotations_of, clone, controller_of, dig, labels_of
from trimtab.fields.paths import Named, name_of
from trimtab.kinds.kind import Fields
from trimtab.kinds.stamps import StampTable
from trimtab.kinds.template import CONTAINER_LISTS


def selecting(
    workload: Object, admission: Admission, namespace: Object | None = None
) -> list[WorkloadDefaults]:
    """The WorkloadDefaults for a workload's template."""
    is_owned = controller_of(workload) is not None
    candidates = [
        each
        for each in admission.context.defaults or ()
        if not each.for_pods and (each.include_owned or not is_owned)
    ]
    return matching(candidates, workload, admission, namespace)


def matching(
    candidates: Sequence[WorkloadDefaults], obj: Object, admission: Admission, namespace: Object | None = None
) -> list[WorkloadDefaults]:
    """Those whose selectors match, by name: where two have a value for one field, the first wins."""
    candidates = [each for each in candidates if matches(each.selector, labels_of(obj))]
    if not candidates or is_exempt(obj, admission.context):
        return []
    name = dig(obj, "metadata", "namespace") or "default"
    namespace = namespace or admission.read(Key("", "Namespace", "", name))
    labels = {**labels_of(namespace), "kubernetes.io/metadata.name": name}
    if labels.get(names.ADMISSION) == "disabled":
        return []
    selected = (each for each in candidates if matches(each.namespace_selector, labels))
    return sorted(selected, key=lambda each: each.name)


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
    places = Places(template)
    fillings = list(filter(places.holds, recorded(template)))
    injected = _injected(workload, template)
    for defaults in selected:
        offered = [each for each in offers(defaults, workload, template) if each.place[:3] not in injected]
        for filling in offered:
            places.put(filling)
        if offered:
            filled = ", ".join(str(filling) for filling in offered if not filling.is_holder)
            admission.step(SITE_DEFAULTS, path, f"WorkloadDefaults/{defaults.name} fills in {filled}")
        fillings += offered
    return with_record(template, fillings)


def _injected(workload: Object, template: Object) -> set[Fields]:
    """The containers that another webhook has added, which no field manager owns.

    They get nothing: they could not in a Render, and it would matter which webhook is called first.
    """
    owners = Owners.of(workload).at(*template_path(workload), "spec")
    is_owned = {
        ("spec", kind, name): bool(owners.at(kind, Named(name)).entries)
        for kind in CONTAINER_LISTS
        for name in filter(None, map(name_of, template["spec"].get(kind) or ()))
    }
    return {place for place, owned in is_owned.items() if not owned} if any(is_owned.values()) else set()


def unfill(template: Object, keep: Sequence[Filling] = ()) -> Object:
    """The template as it was before site defaults, but for the values to keep."""
    if names.SITE_DEFAULTS not in annotations_of(template):
        return template
    return without(template, less(recorded(template), keep))


def as_in(running: Object, template: Object) -> Object | None:
    """The template with the site defaults of a running one, unless it asks for pods of another spec.

    What others have added to the running one, such as a sidecar, makes no difference.
    """
    fillings = list(filter(Places(running).holds, recorded(running)))
    if not _is_within(without(template, fillings).get("spec"), without(running, fillings).get("spec")):
        return None
    template = clone(template)
    places = Places(template)
    kept = []
    for filling in sorted(fillings, key=lambda each: not each.is_holder):
        is_in_container = len(filling.place) > 2 and filling.place[1] in CONTAINER_LISTS
        if is_in_container and places.find(filling.place[:3]) is None:
            continue
        if not places.holds(filling) and (
            filling.key is None or filling.key not in (places.find(filling.place) or ())
        ):
            places.put(filling)
        kept.append(filling)
    return with_record(template, filter(places.holds, kept))


def _is_within(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_within(value, whole.get(key)) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list) and all(map(name_of, part)) and part != whole:
        by_name = {name_of(item): item for item in whole}
        return all(_is_within(item, by_name.get(name_of(item))) for item in part)
    return bool(part == whole)


def differs_only_in_defaults(template: Object, stored: Object, table: StampTable) -> bool:
    """For two templates that differ beyond their stamps: whether site defaults are all that sets them apart."""
    if names.SITE_DEFAULTS not in annotations_of(stored) and names.SITE_DEFAULTS not in annotations_of(
        template
    ):
        return False
    fillings = recorded(stored) + recorded(template)
    return not differs_beyond_stamps(without(template, fillings), without(stored, fillings), table)
