"""Writes that leave an object's fields with Helm, so that its next upgrade meets no conflict.

Helm 3 patches, which never conflicts, so an update under its name will do. Helm 4 applies server-side, and
conflicts with any update, even one under its own name. There a repair is the apply that Helm itself would send,
with force. That cannot remove what a person added, and would drop or reset what is left to others. In those cases,
and when the apply would run into a write of the status, the repair is an update, after which `handing_over` moves its
fields into Helm's entry.
"""

from collections.abc import Collection
from functools import reduce
from typing import Any

from trimtab import names
from trimtab.child.followed import deployer_of
from trimtab.fields.changes import Change, diff
from trimtab.fields.encoding import loads
from trimtab.fields.managers import Owners, entries_of, without_managed_fields
from trimtab.fields.objects import Object, dig, same
from trimtab.fields.paths import value_at, with_value

_ENTRIES = "/metadata/managedFields"
# The server stores a Secret's stringData as data, but has an apply hold it under the name that it was sent by.
_STRING_DATA = "f:stringData"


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


def overruled(before: Object | None, after: Object) -> set[str]:
    """The managers whose values a repair has changed. An update takes those fields, unless they are `stringData`."""
    left = {(it.manager, it.operation): it.fields for it in entries_of(after) if not it.subresource}
    return {
        it.manager
        for it in entries_of(before)
        if (not it.subresource and left.get((it.manager, it.operation), it.fields) != it.fields)
        or any(
            _member(dig(before, "data"), key) != _member(after.get("data"), key)
            for key in it.fields.get(_STRING_DATA, ())
        )
    }


def handing_over(
    live: Object, manager: str, editors: Collection[str] = (), form: Object | None = None
) -> list[Object]:
    """A JSON patch that moves the fields of Trimtab's update to Helm's apply. It is empty if there are none.

    So go the fields that `editors` hold with the values of `form`. Whoever edits by applying or creating a whole
    copy holds even what they left unchanged, and an upgrade of any of that would conflict.

    It tests only the entries that it changes. A test of the resourceVersion would fail whenever a workload's
    controller has answered the repair.
    """
    entries = live["metadata"].get("managedFields") or ()
    helms, moved, rests = None, {}, {}
    for at, entry in enumerate(entries):
        if entry.get("subresource"):
            continue
        if (entry["manager"], entry["operation"]) == (manager, "Apply"):
            helms = at
        elif entry["manager"] == names.REPAIRER:
            moved[at] = entry["fieldsV1"]
        elif entry["manager"] in editors:
            releases, rest = _split(entry["fieldsV1"], live, form)
            if releases:
                moved[at], rests[at] = releases, rest
    if not moved:
        return []

    tested = [*moved] if helms is None else [*moved, helms]
    patch = [{"op": "test", "path": f"{_ENTRIES}/{at}", "value": entries[at]} for at in tested]
    fields = reduce(_union, moved.values())
    if helms is None:
        entry = entries[min(moved)] | {"manager": manager, "operation": "Apply", "fieldsV1": fields}
        patch.append({"op": "add", "path": f"{_ENTRIES}/-", "value": entry})
    else:
        fields = _union(entries[helms]["fieldsV1"], fields)
        patch.append({"op": "replace", "path": f"{_ENTRIES}/{helms}/fieldsV1", "value": fields})
    for at in reversed(moved):
        if rests.get(at):
            patch.append({"op": "replace", "path": f"{_ENTRIES}/{at}/fieldsV1", "value": rests[at]})
        else:
            patch.append({"op": "remove", "path": f"{_ENTRIES}/{at}"})
    return patch


def _split(tree: Object, live: Any, form: Any) -> tuple[Object, Object]:
    """Of a tree of fields: those that the live object has as the form has them, and the rest."""
    releases, rest = {}, {}
    for key, below in tree.items():
        found, wanted = _member(live, key), _member(form, key)
        if wanted is None or not (below or key == "." or same(found, wanted)):
            rest[key] = below
        elif not below:
            releases[key] = below
        else:
            for part, members in zip((releases, rest), _split(below, found, wanted), strict=True):
                if members:
                    part[key] = members
    return releases, rest


def _member(holder: Any, key: str) -> Any:
    """What a key of a tree of fields names in a map or list."""
    if key == ".":
        return holder
    if key.startswith("f:"):
        return dig(holder, "data" if key == _STRING_DATA else key[2:])
    identity = loads(key[2:].encode())
    for item in holder if isinstance(holder, list) else ():
        if identity == (item if key.startswith("v:") else {name: dig(item, name) for name in identity}):
            return item
    return None


def _union(one: Object, other: Object) -> Object:
    """Of two trees of fields. An empty tree holds the field itself, which `.` says in a tree that has members."""
    merged = one | other
    for name in one.keys() & other.keys():
        if one[name] or other[name]:
            merged[name] = _union(one[name] or {".": {}}, other[name] or {".": {}})
    return merged
