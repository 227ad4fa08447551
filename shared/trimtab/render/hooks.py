"""Other tools' hooks in a Render that was written by hand."""

from trimtab import names
from trimtab.fields.objects import Object, annotations_of

_OF_A_RELEASE = {"crd-install", "pre-install", "pre-upgrade", "post-install", "post-upgrade"}
_OF_A_SYNC = {"presync", "sync", "postsync"}


def is_never_run(manifest: Object) -> bool:
    """Whether it is a hook for a test, a deletion, a rollback or a failure, which would do harm at an install."""
    annotations = annotations_of(manifest)
    text = f"{annotations.get('helm.sh/hook') or ''},{annotations.get('argocd.argoproj.io/hook') or ''}"
    events = {word.strip().lower() for word in text.split(",")} - {""}
    return bool(events) and events.isdisjoint(_OF_A_RELEASE | _OF_A_SYNC) and names.RUN_ON not in annotations
