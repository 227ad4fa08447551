"""Helm's and Argo CD's hooks, in a Render's terms."""

from trimtab.fields.objects import Object, dig

HELM_HOOK = "helm.sh/hook"
ARGO_HOOK = "argocd.argoproj.io/hook"

_RELEASE_EVENTS = {
    "pre-install",
    "pre-upgrade",
    "post-install",
    "post-upgrade",
    "crd-install",
    "presync",
    "sync",
    "postsync",
}


def is_never_run(manifest: Object) -> bool:
    """Whether it is a hook for some other occasion than a release: a test, a deletion, a rollback, a failure."""
    events = _events(manifest)
    return bool(events) and events.isdisjoint(_RELEASE_EVENTS)


def _events(manifest: Object) -> set[str]:
    return _words(manifest, HELM_HOOK) or _words(manifest, ARGO_HOOK)


def _words(manifest: Object, key: str) -> set[str]:
    text = dig(manifest, "metadata", "annotations", key)
    return {word.strip().lower() for word in text.split(",")} - {""} if isinstance(text, str) else set()
