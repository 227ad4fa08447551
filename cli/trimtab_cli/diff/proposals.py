"""A Render as it would reach admission."""

from collections.abc import Mapping

from trimtab import names
from trimtab.fields.objects import Key, Object, annotations_of, dig, group_of, labels_of
from trimtab.render import storage


def applied(manifest: Object, stored: Object | None) -> Object:
    """`kubectl apply` leaves alone what others set: a restart, a pause, a suspension."""
    if stored is None:
        return manifest
    annotations = {
        key: value for key, value in annotations_of(stored).items() if key != names.RESTART_ON_CHANGE
    }
    metadata = {
        **stored["metadata"],
        "annotations": annotations | annotations_of(manifest),
        "labels": labels_of(stored) | labels_of(manifest),
    }
    kept = {
        field: stored["spec"][field] for field in ("suspend", *storage.COMPUTED) if field in stored["spec"]
    }
    spec = manifest.get("spec")
    return {**manifest, "metadata": metadata, "spec": kept | spec if isinstance(spec, dict) else spec}


def edited(stored: Object, replacements: Mapping[Key, Object]) -> Object:
    """The Render with other manifests for some of its children."""

    def current(item: Object) -> Object:
        namespace = item["metadata"].get("namespace") or stored["metadata"]["namespace"]
        key = Key(group_of(item["apiVersion"]), item["kind"], namespace, item["metadata"]["name"])
        if (replacement := replacements.get(key) or replacements.get(key._replace(namespace=""))) is None:
            return item
        # Both name the same object. Spelt the same way, an unchanged one keeps its stored form.
        metadata = {field: value for field, value in replacement["metadata"].items() if field != "namespace"}
        if "namespace" in item["metadata"]:
            metadata["namespace"] = item["metadata"]["namespace"]
        return {**replacement, "metadata": metadata}

    return storage.with_manifests(stored, [current(item) for item in storage.manifests_in(stored)])


def settings(render: Object) -> Object:
    """All that a Render says beyond its resources."""
    annotations = {key: value for key, value in annotations_of(render).items() if key != names.LAST_APPLIED}
    spec = {
        "mode": dig(render, "spec", "mode") or names.Mode.ENFORCE.value,
        "suspend": bool(dig(render, "spec", "suspend")),
        "adopt": bool(dig(render, "spec", "adopt")),
        "atomic": dig(render, "spec", "atomic"),
        "pruneLimit": dig(render, "spec", "pruneLimit"),
        "serviceAccountName": dig(render, "spec", "serviceAccountName") or None,
    }
    return {"metadata": {"annotations": annotations, "labels": labels_of(render)}, "spec": spec}
