"""The Render's own settings that belong to a release. The wrong file takes them away along with the manifests."""

from trimtab import names
from trimtab.fields.objects import Object, clone, dig, ensure

_PLACES = {
    "atomic": ("spec", "atomic"),
    "pruneLimit": ("spec", "pruneLimit"),
    "serviceAccountName": ("spec", "serviceAccountName"),
    "restartOnChange": ("metadata", "annotations", names.RESTART_ON_CHANGE),
}


def settings_of(render: Object) -> Object:
    return {name: value for name, place in _PLACES.items() if (value := dig(render, *place)) is not None}


def with_lost_settings(render: Object, earlier: Object) -> Object:
    """One that it has stays as it is: someone may have narrowed its rights since."""
    restored = clone(render)
    for name in _PLACES.keys() & earlier.keys() - settings_of(render).keys():
        *parents, field = _PLACES[name]
        ensure(restored, *parents)[field] = earlier[name]
    return restored
