"""An update that does not run into the status writes of the object's own controller."""

from trimtab import names
from trimtab.fields.managers import without_managed_fields
from trimtab.fields.objects import Object, annotations_of

_HOLDER = "/metadata/annotations/" + names.RENDER.replace("/", "~1")


def spec_patch(live: Object, body: Object) -> list[Object] | None:
    """A JSON patch from `live` to `body`, if they differ in nothing but a spec whose changes are counted.

    A Deployment's controller answers each edit within milliseconds, so an update on the resourceVersion would
    always conflict once. The generation says just as well that nothing unseen is overwritten.
    """
    metadata, holder = live["metadata"], annotations_of(live).get(names.RENDER)
    if not (holder and "generation" in metadata and "spec" in live and "spec" in body):
        return None
    if {**without_managed_fields(live), "spec": None} != {**body, "spec": None}:
        return None
    tests = {
        "/metadata/uid": metadata["uid"],
        "/metadata/generation": metadata["generation"],
        _HOLDER: holder,
    }
    return [
        *({"op": "test", "path": path, "value": value} for path, value in tests.items()),
        {"op": "replace", "path": "/spec", "value": body["spec"]},
    ]
