"""Which WorkloadDefaults select a workload, and filling them into its pod template."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from trimtab import names
from trimtab.admission.context import SITE_DEFAULTS, Admission
from trimtab.admission.opt_in import is_exempt
from trimtab.admission.site.applied import (
    FROM_SERVICE_ACCOUNT,
    AppliedDefault,
    Places,
    less,
    recorded,
    with_record,
    without,
)
from trimtab.admission.site.defaults import WorkloadDefaults
from trimtab.admission.site.offers import LeftOut, offers
from trimtab.admission.site.selectors import matches
from trimtab.admission.workloads import differs_beyond_stamps, template_path
from trimtab.fields.changes import name_fields
from trimtab.fields.managers import Owners
from trimtab.fields.objects import Key, Object, annotations_of, clone, controller_of, dig, labels_of
from trimtab.fields.paths import Named, name_of
from trimtab.kinds.kind import Fields
from trimtab.kinds.stamps import StampTable
from trimtab.kinds.template import CONTAINER_LISTS

_MOST_WARNINGS = 8  # the API server cuts the warnings of one request short at 4 KiB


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
    read: Callable[[Key], Object | None] | None = None,
) -> Object:
    """The template with all that it leaves out filled in, and a warning of each value that it cannot take.

    `read` gives the workload's ServiceAccount, for a caller that knows better than the cluster, as a Render may.
    """
    if not selected or not isinstance(template.get("spec"), dict):
        return template
    filled, left_out = filled_in(template, workload, selected, admission, path)
    if workload["kind"] != "Pod" and not template["spec"].get("imagePullSecrets"):
        filled = _with_accounts_pull_secrets(filled, workload, admission, read or admission.read)
    for words in in_words(left_out):
        _warn(admission, workload, words)
    return filled


def _warn(admission: Admission, workload: Object, words: str) -> None:
    text = f"{workload['kind']}/{workload['metadata'].get('name', '')}: {words}"
    warning = text[:400].encode("unicode_escape").decode()
    if len(admission.warnings) < _MOST_WARNINGS and warning not in admission.warnings:
        admission.warnings.append(warning)


def filled_in(
    template: Object,
    workload: Object,
    selected: Sequence[WorkloadDefaults],
    admission: Admission,
    path: tuple[str | int, ...] = (),
) -> tuple[Object, list[LeftOut]]:
    """A copy of the template with the values that it can take, added to its record; and those that it cannot."""
    template = clone(template)
    places = Places(template)
    applied, left_out = list(filter(places.holds, recorded(template))), []
    injected = _injected(workload, template)
    for defaults in selected:
        offered, refused = offers(defaults, workload, template, applied)
        offered = [each for each in offered if each.place[:3] not in injected]
        left_out += [each for each in refused if each.default.place[:3] not in injected]
        for default in offered:
            places.put(default)
        if offered:
            filled = ", ".join(str(default) for default in offered if not default.is_holder)
            admission.step(SITE_DEFAULTS, path, f"WorkloadDefaults/{defaults.name} fills in {filled}")
        applied += offered
    return with_record(template, applied), left_out


def in_words(left_out: Iterable[LeftOut]) -> list[str]:
    """One sentence for each WorkloadDefaults and reason. It names fields, and never values."""
    fields = defaultdict(list)
    for default, reason in left_out:
        fields[default.source, reason].append(default)
    return [
        f"{names.WORKLOAD_DEFAULTS_KIND}/{source} leaves out {name_fields(each)}, because {reason}"
        for (source, reason), each in fields.items()
    ]


def _with_accounts_pull_secrets(
    template: Object, workload: Object, admission: Admission, read: Callable[[Key], Object | None]
) -> Object:
    """A pod gets its ServiceAccount's pull secrets only if it has none, so a default alone would displace them."""
    spec = template["spec"]
    if not spec.get("imagePullSecrets"):
        return template
    namespace = dig(workload, "metadata", "namespace") or "default"
    key = Key("", "ServiceAccount", namespace, spec.get("serviceAccountName") or "default")
    account = read(key)
    # A new namespace's `default` comes a moment later, and has no pull secrets.
    if account is None and key in admission.context.objects and key.name != "default":
        _warn(
            admission,
            workload,
            f"there is no {key} yet, so a site default's pull secret displaces any that it will have. "
            "If it has some, create it first, or restart the workload afterwards.",
        )
    names_there = dict.fromkeys(map(name_of, dig(account, "imagePullSecrets") or ()))
    copies = [
        AppliedDefault(FROM_SERVICE_ACCOUNT, ("spec", "imagePullSecrets"), None, {"name": name})
        for name in names_there
        if name and {"name": name} not in spec["imagePullSecrets"]
    ]
    spec["imagePullSecrets"] += [each.value for each in copies]
    return with_record(template, [*recorded(template), *copies]) if copies else template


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


def unfill(template: Object, keep: Sequence[AppliedDefault] = ()) -> Object:
    """The template as it was before site defaults, but for the values to keep."""
    if names.SITE_DEFAULTS not in annotations_of(template):
        return template
    return without(template, less(recorded(template), keep))


def with_defaults_of(running: Object, template: Object) -> Object | None:
    """The template with the site defaults of a running one, unless it asks for pods of another spec.

    What others have added to the running one, such as a sidecar, makes no difference.
    """
    values = list(filter(Places(running).holds, recorded(running)))
    if not _is_within(without(template, values).get("spec"), without(running, values).get("spec")):
        return None
    template = clone(template)
    places = Places(template)
    kept = []
    for default in sorted(values, key=lambda each: not each.is_holder):
        is_in_container = len(default.place) > 2 and default.place[1] in CONTAINER_LISTS
        if is_in_container and places.find(default.place[:3]) is None:
            continue
        if not places.holds(default) and (
            default.key is None or default.key not in (places.find(default.place) or ())
        ):
            places.put(default)
        kept.append(default)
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
    if not (names.SITE_DEFAULTS in annotations_of(stored) or names.SITE_DEFAULTS in annotations_of(template)):
        return False
    values = recorded(stored) + recorded(template)
    return not differs_beyond_stamps(without(template, values), without(stored, values), table)
