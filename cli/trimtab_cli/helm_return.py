"""Giving a child back to the Helm release that holds its Render.

`trimtab wrap` was once a post-renderer for Helm, and such releases hold one Render in place of their objects.
After `trimtab release`, a plain `helm upgrade` must find each object as if Helm had kept it all along.
"""

from trimtab import helm, names
from trimtab.child import marks
from trimtab.fields.objects import Object, annotations_of


def returning(patch: Object, live: Object, render: Object) -> Object:
    """`patch`, a merge patch of the child's metadata, with what gives it back. For any other child, as it is."""
    claim = {key: annotations_of(render).get(key) for key in (names.HELM_RELEASE, helm.RELEASE_NAMESPACE)}
    if names.YIELD_TO_HELM not in annotations_of(live) or not all(claim.values()):
        return patch
    annotations = {**patch["annotations"], **claim, names.YIELD_TO_HELM: None}
    if helm.RESOURCE_POLICY not in marks.keys_once_set(live, "annotations"):
        annotations[helm.RESOURCE_POLICY] = (
            None  # moving in needed `keep`, under which Helm would never prune it
        )
    return patch | {
        "annotations": annotations,
        "labels": {**patch["labels"], helm.MANAGED_BY: "Helm"},
        "managedFields": [_disowned(entry) for entry in live["metadata"].get("managedFields", ())],
    }


def _disowned(entry: Object) -> Object:
    """Helm 4 applies server-side, and could not change a field that Trimtab still owns.

    Trimtab's entry is emptied rather than dropped, because the API server takes an empty list for no change.
    """
    return entry | {"fieldsV1": {"f:metadata": {}}} if entry.get("manager") == names.FIELD_MANAGER else entry
