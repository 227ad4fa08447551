"""Warnings of keys that were meant for Trimtab and do nothing: misspelt, or in the wrong place."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from trimtab import names
from trimtab.admission.config_digest import opt_in_warnings
from trimtab.admission.refusals import place_of
from trimtab.admission.workloads import template_path
from trimtab.child.marks import is_child
from trimtab.fields.known_keys import Place, Stray, nearest, strays
from trimtab.fields.objects import Object, annotations_of, dig, labels_of
from trimtab.kinds import kind_of

_NAMED = 5  # the API server cuts the warnings of one request short at 4 KiB
_EXAMINED = 200

_ON_A_WORKLOAD = (Place.WORKLOAD, Place.RESOURCE, Place.LABEL)
_PLACE_OF_KIND = {
    ("v1", "Namespace"): Place.NAMESPACE,
    ("v1", "Pod"): Place.POD,
    (names.API_VERSION, names.RENDER_KIND): Place.RENDER,
}


def about_workload(workload: Object, template: Object) -> list[str]:
    """A workload may be meant for a Render later, so the keys of a resource are in place on it."""
    keys = chain(annotations_of(workload), labels_of(workload), annotations_of(template), labels_of(template))
    if not any(map(nearest, keys)):  # as in nearly every review
        return []
    found = [("", it) for it in islice(strays(workload, *_ON_A_WORKLOAD), _EXAMINED)]
    found += (("pod template: ", it) for it in islice(strays(template, Place.POD, Place.LABEL), _EXAMINED))
    return _worded(found) + opt_in_warnings(workload)


def about_render(render: Object, manifests: Sequence[Object] = ()) -> list[str]:
    as_child = (Place.RESOURCE,) if is_child(render) else ()
    own = (("the Render's ", stray) for stray in strays(render, Place.RENDER, Place.LABEL, *as_child))
    in_items = (found for item in enumerate(manifests) for found in _in_item(*item))
    bad_values = (
        f"{place_of(index, manifest)}: {warning}"
        for index, manifest in enumerate(manifests)
        if template_path(manifest)
        for warning in opt_in_warnings(manifest)
    )
    return _worded(list(islice(chain(own, in_items), _EXAMINED))) + list(islice(bad_values, _NAMED))


def _in_item(index: int, manifest: Object) -> Iterator[tuple[str, Stray]]:
    is_workload = bool(template_path(manifest))
    own = Place.WORKLOAD if is_workload else _PLACE_OF_KIND.get((manifest["apiVersion"], manifest["kind"]))
    for stray in strays(manifest, Place.RESOURCE, Place.LABEL, own or Place.RESOURCE):
        yield f"{place_of(index, manifest)}: ", stray
    if path := kind_of(manifest).template:
        for stray in strays(dig(manifest, *path), Place.POD, Place.LABEL):
            yield f"{place_of(index, manifest)}: pod template: ", stray


def _worded(found: list[tuple[str, Stray]]) -> list[str]:
    """Names the first few. A misspelt `prune` comes first, since it can cost a child that was to be kept."""
    found.sort(key=lambda each: each[1].meant != names.PRUNE)
    more = ["More keys have no effect. Mend these, and write again to see them."] if found[_NAMED:] else []
    return [f"{where}{stray}" for where, stray in found[:_NAMED]] + more
