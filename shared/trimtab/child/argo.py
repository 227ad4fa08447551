"""Keeps Argo CD from pruning a Render's children.

With label tracking, an Application owns every object that has its name in a label and no owner reference. Charts put
their release's name into that same label, and a kept child has no owner reference. Argo CD would find such a claim
missing from Git, and delete it.
"""

from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Object, annotations_of, labels_of

TRACKING_ID = "argocd.argoproj.io/tracking-id"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"

_LABEL = "app.kubernetes.io/instance"
_HANDS_OFF = {
    SYNC_OPTIONS: "Prune=false,Delete=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}


def application_of(render: Object) -> str:
    """The Application that tracks the Render by label, or "". Tracking by annotation takes no child by mistake."""
    name = labels_of(render).get(_LABEL)
    if not name or TRACKING_ID in annotations_of(render):
        return ""
    writers = managers_of(render, ("metadata", "labels", _LABEL))
    return name if any(writer.startswith("argocd") for writer in writers) else ""


def shielded(child: Object, application: str) -> Object:
    """The child, with Argo CD's own words for "leave it alone" if the Application would take it. Its author's stay."""
    metadata = child["metadata"]
    if not application or labels_of(child).get(_LABEL) != application or metadata.get("ownerReferences"):
        return child
    return {**child, "metadata": {**metadata, "annotations": _HANDS_OFF | annotations_of(child)}}
