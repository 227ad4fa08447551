"""From `kubectl get -o yaml` back to a manifest.

A Render enforces whatever it lists. Listing what the cluster wrote on an object would start a fight with the
controller that wrote it, or tie the manifest to one cluster.
"""

from trimtab import names
from trimtab.fields.objects import Object, annotations_of, clone, controller_of, dig, group_of, key_of
from trimtab.kinds import kind_of
from trimtab.manifests import Located
from trimtab.normal import canonical
from trimtab_cli import inputs

_AUTHORED_METADATA = ("name", "namespace", "labels", "annotations")
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_DIGESTS = (names.CONFIG_DIGEST, names.EXTERNAL_CONFIG_DIGEST)
_CLUSTER_ANNOTATIONS = (
    names.LAST_APPLIED,
    names.REVISION,
    names.RENDER,
    names.APPLIED,
    names.CONFIG_IN_RENDER,
    *_DIGESTS,
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/bind-completed",
    _BOUND_BY_CONTROLLER,
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
    # The previous manager's claim on the object.
    "argocd.argoproj.io/tracking-id",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
)
_CLUSTER_LABELS = (names.MANAGED, "kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace")
_JOB_LABELS = (
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
)


def is_export(manifest: Object) -> bool:
    return any(dig(manifest, "metadata", field) for field in ("uid", "resourceVersion"))


def maker_of(manifest: Object) -> str | None:
    """What made an exported object and will make it again, as a Deployment does its ReplicaSets."""
    if not is_export(manifest):
        return None
    if (owner := controller_of(manifest)) is not None:
        kind = group_of(owner.get("apiVersion", "")), owner.get("kind")
        return (
            None if kind == (names.GROUP, names.RENDER_KIND) else f"{owner.get('kind')}/{owner.get('name')}"
        )
    # These two have no owner reference, and `kubectl get all,configmaps` lists both.
    match key_of(manifest):
        case ("", "ConfigMap", _, "kube-root-ca.crt") | ("", "Service", "default", "kubernetes"):
            return "Kubernetes"
    return None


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
    _drop_allocations(manifest)
    _drop(manifest["metadata"], "annotations", _CLUSTER_ANNOTATIONS)
    _drop(manifest["metadata"], "labels", _CLUSTER_LABELS)
    if (template := kind_of(manifest).template) is not None:
        _drop(dig(manifest, *template, "metadata"), "annotations", _DIGESTS)
    return manifest


def _drop_allocations(manifest: Object) -> None:
    """Node ports stay: things outside the cluster come to depend on them."""
    spec = manifest.get("spec")
    match group_of(manifest["apiVersion"]), manifest["kind"]:
        case "", "Service" if dig(spec, "clusterIP") != "None":
            _drop(manifest, "spec", ("clusterIP", "clusterIPs"))
        case "", "PersistentVolumeClaim" if _BOUND_BY_CONTROLLER in annotations_of(manifest):
            _drop(manifest, "spec", ("volumeName",))
        case "batch", "Job" if not dig(spec, "manualSelector"):
            _drop(manifest, "spec", ("selector",))
            _drop(manifest["metadata"], "labels", _JOB_LABELS)
            _drop(dig(spec, "template", "metadata"), "labels", _JOB_LABELS)


def _drop(parent: Object | None, field: str, keys: tuple[str, ...]) -> None:
    if parent and parent.get(field):
        parent[field] = {key: value for key, value in parent[field].items() if key not in keys}
        if not parent[field]:
            del parent[field]
