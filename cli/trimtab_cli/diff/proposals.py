"""A Render as it would reach admission."""

from collections.abc import Mapping

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.managers import Owners, entries_of
from trimtab.fields.objects import Key, Object, annotations_of, dig, group_of, labels_of
from trimtab.manifests import parse
from trimtab.render import storage

# What a Render's spec says beyond its manifests, each with the value that its absence stands for.
_SETTINGS: Object = {
    "mode": names.Mode.ENFORCE.value,
    "suspend": False,
    "adopt": False,
    "atomic": None,
    "pruneLimit": None,
    "serviceAccountName": None,
    "helmRelease": None,
    "ignore": None,
}
_WRITTEN_BY_COMMANDS = (
    names.APPROVED,
    names.PAUSE_REASON,
    names.PAUSE_UNTIL,
    names.PAUSED_CHILDREN,
    names.RESTARTED_AT,
    names.ROLLED_BACK_TO,
)


def applied(manifest: Object, stored: Object | None) -> Object:
    """The Render after `kubectl apply`, which removes only what an earlier apply set.

    So a restart, a pause, or a setting that someone patched in stays, though the manifest lacks it.
    """
    if stored is None:
        return manifest
    owners, last = Owners.of(stored), last_applied(stored)

    def is_from_an_apply(*path: str) -> bool:
        if not entries_of(stored):  # it comes from a file, which does not say who wrote what
            return path[-1] not in _WRITTEN_BY_COMMANDS
        operations = {entry.operation for entry in owners.at(*path).entries}
        return operations == {"Apply"} or dig(last, *path) is not None

    def staying(*path: str) -> Object:
        fields = dig(stored, *path) or {}
        return {name: value for name, value in fields.items() if not is_from_an_apply(*path, name)}

    metadata = {
        **stored["metadata"],
        "annotations": staying("metadata", "annotations") | annotations_of(manifest),
        "labels": staying("metadata", "labels") | labels_of(manifest),
    }
    kept = {name: value for name, value in staying("spec").items() if name in _SETTINGS}
    kept |= {name: value for name, value in stored["spec"].items() if name in storage.COMPUTED}
    spec = manifest.get("spec")
    return {**manifest, "metadata": metadata, "spec": kept | spec if isinstance(spec, dict) else spec}


def last_applied(live: Object) -> Object | None:
    """The manifest that a client-side `kubectl apply` recorded on an object, if that can be read."""
    try:
        return next(iter(parse(annotations_of(live).get(names.LAST_APPLIED, ""))), None)
    except InvalidInput:
        return None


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
    records = (names.LAST_APPLIED, names.ROLLED_BACK_TO)
    annotations = {key: value for key, value in annotations_of(render).items() if key not in records}
    given = {name: dig(render, "spec", name) for name in _SETTINGS}
    spec = _SETTINGS | {name: value for name, value in given.items() if value not in (None, "", [])}
    return {"metadata": {"annotations": annotations, "labels": labels_of(render)}, "spec": spec}
