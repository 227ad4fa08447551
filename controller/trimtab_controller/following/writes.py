"""Writes that leave an object's fields with Helm, so that its next upgrade meets no conflict.

Helm 3 patches, which never conflicts, so an update under its name will do. Helm 4 applies server-side, and
conflicts with any update, even one under its own name. There a repair is the apply that Helm itself would send,
with force. That cannot remove what a person added, and would drop or reset what is left to others. In those cases,
and when the apply would run into a write of the status, the repair is an update, after which `handing_over` moves its
fields into Helm's entry.
"""

from trimtab import names
from trimtab.child.followed import deployer_of
from trimtab.fields.changes import Change, diff
from trimtab.fields.managers import Owners, entries_of, without_managed_fields
from trimtab.fields.objects import Object, dig
from trimtab.fields.paths import value_at, with_value

_ENTRIES = "/metadata/managedFields"


def if_absent(manifest: Object) -> Object:
    """An apply that can only create: an object that exists has another resourceVersion."""
    return with_value(manifest, ("metadata", "resourceVersion"), "1")


def if_unchanged(manifest: Object, live: Object) -> Object:
    """With the UID, since an apply would otherwise create an object that Helm has just deleted."""
    conditions = {name: live["metadata"][name] for name in ("uid", "resourceVersion")}
    return {**manifest, "metadata": manifest["metadata"] | conditions}


def awaits_status(live: Object) -> bool:
    """Whether the object's controller has yet to answer its latest spec. That write would beat an apply."""
    observed = dig(live, "status", "observedGeneration")
    return observed is not None and observed != live["metadata"].get("generation")


def apply_gives(body: Object, live: Object, manifest: Object, form: Object) -> bool:
    """Whether a forced apply of the manifest, as Helm, is certain to turn `live` into `body`."""
    owners, helms = Owners.of(live), Owners.of(live, entries_of(live, [deployer_of(live) or ""]))

    def is_set_by_apply(change: Change) -> bool:
        if isinstance(change.after, dict | list | None) or value_at(manifest, *change.path) is None:
            return False
        # An item whose key was edited, such as a port's number, is another item to the server, and would stay.
        items = (change.path[: end + 1] for end, it in enumerate(change.path) if not isinstance(it, str))
        return all(helms.at(*item).naming for item in items)

    def survives_apply(change: Change) -> bool:
        is_replaced = owners.at(*change.path).around or helms.at(*change.path).naming
        return value_at(manifest, *change.path) is None and not is_replaced

    repairs = diff(without_managed_fields(live), body)
    kept = diff({**form, "status": None}, {**body, "status": None})
    return all(map(is_set_by_apply, repairs)) and all(map(survives_apply, kept))


def handing_over(live: Object, manager: str) -> list[Object]:
    """A JSON patch that moves the fields of Trimtab's update to Helm's apply. It is empty if there are none.

    It tests only the two entries. A test of the resourceVersion would fail whenever a workload's controller has
    answered the repair.
    """
    entries = live["metadata"].get("managedFields") or ()
    places = {
        (it["manager"], it["operation"]): at for at, it in enumerate(entries) if not it.get("subresource")
    }
    if (ours := places.get((names.REPAIRER, "Update"))) is None:
        return []
    patch = [{"op": "test", "path": f"{_ENTRIES}/{ours}", "value": entries[ours]}]
    if (helms := places.get((manager, "Apply"))) is None:
        renamed = entries[ours] | {"manager": manager, "operation": "Apply"}
        return [*patch, {"op": "replace", "path": f"{_ENTRIES}/{ours}", "value": renamed}]
    fields = _union(entries[helms]["fieldsV1"], entries[ours]["fieldsV1"])
    return [
        *patch,
        {"op": "test", "path": f"{_ENTRIES}/{helms}", "value": entries[helms]},
        {"op": "replace", "path": f"{_ENTRIES}/{helms}/fieldsV1", "value": fields},
        {"op": "remove", "path": f"{_ENTRIES}/{ours}"},
    ]


def _union(one: Object, other: Object) -> Object:
    """Of two trees of fields. An empty tree holds the field itself, which `.` says in a tree that has members."""
    merged = one | other
    for name in one.keys() & other.keys():
        if one[name] or other[name]:
            merged[name] = _union(one[name] or {".": {}}, other[name] or {".": {}})
    return merged
