"""Who wrote what, as far as an admission request shows it."""

import json
from enum import Enum, auto
from typing import Any

from trimtab import names
from trimtab.admission.fillings import Filling, recorded
from trimtab.admission.site import differs_beyond_stamps
from trimtab.admission.templates import replaced
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab.kinds.kind import Fields
from trimtab.kinds.template import CONTAINER_LISTS

_ROLLOUT = "kubectl-rollout"
# `rollout undo` names no field manager, so the server derives one from the name of the program.
_PROGRAMS = ("kubectl", "kubectl.exe", "oc", "oc.exe")


class Rollout(Enum):
    """The commands whose word is final."""

    RESTART = auto()
    UNDO = auto()


def rollout_of(new: Object, old: Object, way: Fields, field_manager: str) -> Rollout | None:
    """Which `kubectl rollout` command made this write, if one did."""
    writer = field_manager or _kubectl_that_wrote(new, old, way)
    if writer == _ROLLOUT:
        return Rollout.UNDO if differs_beyond_stamps(dig(new, *way), dig(old, *way)) else Rollout.RESTART
    return Rollout.UNDO if writer and not field_manager else None


def _kubectl_that_wrote(new: Object, old: Object, way: Fields) -> str | None:
    """managedFields already reflects the write, and a writer becomes the only owner of what it changes.

    So the entry that owns a changed field is the writer's. Its time alone would not do: that counts seconds.
    """
    for entry in _entries(new, "Update"):
        if (manager := entry.get("manager")) == _ROLLOUT or manager in _PROGRAMS:
            times = [each.get("time") for each in _entries(old, "Update") if each.get("manager") == manager]
            owned = _template_fields(entry, way)
            if _owns_change(owned, dig(new, *way), dig(old, *way), is_recent=entry.get("time") not in times):
                return str(manager)
    return None


def _entries(obj: Object, operation: str) -> list[Object]:
    entries = obj["metadata"].get("managedFields") or ()
    return [each for each in entries if each.get("operation") == operation and not each.get("subresource")]


def _template_fields(entry: Object, way: Fields) -> Object | None:
    owned: Object | None = dig(entry, "fieldsV1", *(f"f:{field}" for field in way))
    return owned


def _owns_change(owned: Object | None, new: Any, old: Any, *, is_recent: bool) -> bool:
    if owned is None or new is None or new == old:
        return False
    if old is None:
        return True
    if not owned:
        # An atomic map or list, or else one that this manager once made and whose members others own now.
        return is_recent or not isinstance(new, dict | list)
    return any(
        _owns_change(inner, _member(new, name), _member(old, name), is_recent=is_recent)
        for name, inner in owned.items()
    )


def _member(value: Any, name: str) -> Any:
    """What one key of a FieldsV1 set names: `f:FIELD` in a map, `k:{...}` in a list."""
    if name.startswith("f:") and isinstance(value, dict):
        return value.get(name[2:])
    if name.startswith("k:") and isinstance(value, list):
        identity = json.loads(name[2:]).items()
        return next((item for item in value if identity <= item.items()), None)
    return None


def adopted_by_author(workload: Object, way: Fields) -> list[Filling]:
    """Site defaults that the author has since written into the manifest that they apply."""
    fillings = recorded(dig(workload, *way))
    if not fillings:
        return []
    applied = _last_applied(workload, way)
    owned = [_template_fields(entry, way) for entry in _entries(workload, "Apply")]
    return [
        filling
        for filling in fillings
        if filling.is_in(applied) or any(dig(each, *_field_set_path(filling)) is not None for each in owned)
    ]


def _last_applied(workload: Object, way: Fields) -> Object:
    try:
        return dig(json.loads(annotations_of(workload).get(names.LAST_APPLIED, "{}")), *way) or {}
    except (ValueError, RecursionError):
        return {}


def _field_set_path(filling: Filling) -> list[str]:
    def item(name: object) -> str:
        return "k:" + json.dumps({"name": name}, separators=(",", ":"))

    holders = ("", *filling.place)
    path = [
        item(name) if holders[at] in CONTAINER_LISTS else f"f:{name}" for at, name in enumerate(filling.place)
    ]
    return [*path, item(dig(filling.value, "name")) if filling.key is None else f"f:{filling.key}"]


def as_no_op(admitted: Object, old: Object, field_manager: str) -> Object:
    """A write of which nothing is left, with the stored managedFields, so that the server stores nothing.

    The server has already taken the fields that the write dropped from their owners. That alone would be a
    new resourceVersion, and so an event for the operator to answer.
    """
    metadata, stored = admitted["metadata"], old["metadata"]
    if "managedFields" not in metadata or metadata["managedFields"] == stored.get("managedFields"):
        return admitted
    written = ("labels", "annotations", "finalizers", "ownerReferences")
    is_same = admitted["spec"] == old["spec"] and all(metadata.get(it) == stored.get(it) for it in written)
    # An apply that changes no value still says which fields its manager claims.
    is_apply = any(entry.get("manager") == field_manager for entry in _entries(admitted, "Apply"))
    if not is_same or is_apply or "managedFields" not in stored:
        return admitted
    return replaced(admitted, ("metadata", "managedFields"), stored["managedFields"])
