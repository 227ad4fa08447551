"""From `kubectl get -o yaml` back to a manifest.

A Render enforces whatever it lists. Listing what the cluster wrote on an object would start a fight with the
controller that wrote it, or tie the manifest to one cluster.
"""

from trimtab import names
from trimtab.admission.workloads import DIGESTS
from trimtab.child import argo
from trimtab.fields.objects import Object, clone, controller_of, dig, group_of, key_of
from trimtab.kinds import kind_of
from trimtab.manifests import Located
from trimtab.normal import canonical
from trimtab_cli import inputs

_AUTHORED_METADATA = ("name", "namespace", "labels", "annotations")
# What deployment tools write on an object. What the cluster itself writes is in each kind's `filled_in`.
_TOOL_ANNOTATIONS = (
    names.LAST_APPLIED,
    names.RENDER,
    names.APPLIED,
    names.RUN,
    names.CONFIG_IN_RENDER,
    *DIGESTS,
    argo.TRACKING_ID,
    "kapp.k14s.io/identity",
    "kapp.k14s.io/original",
    "kapp.k14s.io/original-diff-md5",
    names.HELM_RELEASE,
    "meta.helm.sh/release-namespace",
)
_TOOL_LABELS = (names.MANAGED, "kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace")


def is_export(manifest: Object) -> bool:
    return any(dig(manifest, "metadata", field) for field in ("uid", "resourceVersion"))


def maker_of(manifest: Object) -> str | None:
    """What made an exported object and will make it again, as a Deployment does its ReplicaSets."""
    if not is_export(manifest):
        return None
    if (owner := controller_of(canonical(manifest))) is not None:
        kind = group_of(owner.get("apiVersion", "")), owner.get("kind")
        return (
            None if kind == (names.GROUP, names.RENDER_KIND) else f"{owner.get('kind')}/{owner.get('name')}"
        )
    return "Kubernetes" if kind_of(manifest).is_clusters_own(key_of(manifest)) else None


def authored(located: Located) -> Object:
    """An export without what the cluster wrote on it, all of which adoption keeps on the live object.

    Any other manifest comes back as it is.
    """
    if not is_export(located.manifest):
        return located.manifest
    with inputs.at(located.place):
        canonical(located.manifest)  # only to refuse a field of the wrong type
    manifest = clone(located.manifest)
    manifest.pop("status", None)
    metadata = manifest["metadata"]
    manifest["metadata"] = {field: metadata[field] for field in _AUTHORED_METADATA if field in metadata}
    for *holder, field, key in kind_of(manifest).filled_in(located.manifest):
        _drop(dig(manifest, *holder), field, (key,))
    _drop(manifest["metadata"], "annotations", _TOOL_ANNOTATIONS)
    _drop(manifest["metadata"], "labels", _TOOL_LABELS)
    if (template := kind_of(manifest).template) is not None:
        _drop(dig(manifest, *template, "metadata"), "annotations", DIGESTS)
    return manifest


def _drop(parent: Object | None, field: str, keys: tuple[str, ...]) -> None:
    if parent and parent.get(field):
        parent[field] = {key: value for key, value in parent[field].items() if key not in keys}
        if not parent[field]:
            del parent[field]
