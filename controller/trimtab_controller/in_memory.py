"""A cluster in a dict. It knows the defaults and the immutable fields of Trimtab's tables, and no validation.

tests/controller/test_clusters.py holds it to the real API server's answers.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any

from trimtab import names
from trimtab.admission import admit_workload
from trimtab.fields.objects import Key, Object, clone, dig, is_terminating, key_of, labels_of, same
from trimtab.fields.paths import format_path
from trimtab.kinds import kind_of
from trimtab.kube import ApiError, Resource
from trimtab.normal import is_namespaced, normalize
from trimtab.normal.custom import definition_of
from trimtab_controller.cluster import Cluster

LONG_AGO = "1970-01-01T00:00:00Z"
_SERVERS_OWN = ("uid", "creationTimestamp", "deletionTimestamp", "generation", "resourceVersion")


class InMemoryCluster(Cluster):
    def __init__(self, definitions: Sequence[Object] = ()) -> None:
        self.objects: dict[Key, Object] = {}
        self._definitions, self._serial = definitions, count(1)

    def acting_as(self, username: str) -> Cluster:
        return self

    async def resource(self, api_version: str, kind: str) -> Resource:
        group, _, version = api_version.rpartition("/")
        namespaced = is_namespaced(group, kind, self._definitions) is not False
        return Resource(group, version, kind, f"{kind.lower()}s", namespaced)

    async def definition(self, resource: Resource) -> Object | None:
        return definition_of(resource.group, resource.kind, self._definitions)

    async def get(self, resource: Resource, key: Key) -> Object | None:
        # Only a server can convert between versions. Fields that the two spell differently will differ.
        return (
            {**clone(self.objects[key]), "apiVersion": resource.api_version} if key in self.objects else None
        )

    async def list(
        self, resource: Resource, namespace: str = "", *, selector: str = "", metadata_only: bool = False
    ) -> Sequence[Object]:
        label, _, value = selector.partition("=")
        return [
            clone(obj)
            for key, obj in self.objects.items()
            if key[:2] == (resource.group, resource.kind) and namespace in ("", key.namespace)
            if not selector or labels_of(obj).get(label) == value
        ]

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        if (key := key_of(body)) in self.objects:
            raise ApiError(f"create {key}", 409, "AlreadyExists", about=key.name)
        return self.put(self.stored_as(body, None), dry_run=dry_run)

    async def update(
        self,
        resource: Resource,
        body: Object,
        live: Object,
        *,
        manager: str = names.FIELD_MANAGER,
        dry_run: bool = False,
    ) -> Object:
        return self.put(self.stored_as(body, self._unchanged("update", body), manager), dry_run=dry_run)

    async def delete(self, resource: Resource, live: Object, *, orphans: bool = False) -> Object:
        stored = self._unchanged(
            "delete", {"apiVersion": resource.api_version, "kind": resource.kind, **live}
        )
        answer = self.put({**stored, "metadata": {**stored["metadata"], "deletionTimestamp": LONG_AGO}})
        return answer if key_of(answer) in self.objects else {"kind": "Status", "metadata": {}}

    def put(self, obj: Object, *, dry_run: bool = False) -> Object:
        """Stores an object as it is. One that is being deleted goes once it has no finalizer."""
        key, obj = key_of(obj), clone(obj)
        obj["metadata"].setdefault("uid", f"uid-{next(self._serial)}")
        if not dry_run and not same(obj, self.objects.get(key)):
            obj["metadata"]["resourceVersion"] = str(next(self._serial))
            self.objects[key] = clone(obj)
            if is_terminating(obj) and not obj["metadata"].get("finalizers"):
                del self.objects[key]
        return obj

    def stored_as(self, body: Object, live: Object | None, manager: str = names.FIELD_MANAGER) -> Object:
        """What the API server would make of a write, as far as the tables tell."""
        obj = (
            body
            if body["apiVersion"] == names.API_VERSION
            else normalize(body, definitions=self._definitions)
        )
        if live is not None and (fixed := kind_of(body).immutable(obj, live)):
            causes = tuple({"field": format_path(fields)} for fields in fixed)
            raise ApiError(f"update {key_of(body)}", 422, "Invalid", causes=causes, about=key_of(body).name)
        own = {name: value for name in _SERVERS_OWN if (value := dig(live, "metadata", name))}
        obj = {**obj, "metadata": {"creationTimestamp": LONG_AGO, **obj["metadata"], **own}}
        if live is not None:
            obj = admit_workload(obj, live, field_manager=manager).object
            obj |= {"status": live["status"]} if "status" in live else {}
        return {**obj, "metadata": {**obj["metadata"], "managedFields": _managed_fields(live, obj, manager)}}

    def _unchanged(self, verb: str, sent: Object) -> Object:
        key = key_of(sent)
        if (stored := self.objects.get(key)) is None:
            raise ApiError(f"{verb} {key}", 404, "NotFound", about=key.name)
        if sent["metadata"].get("resourceVersion") not in (None, stored["metadata"].get("resourceVersion")):
            raise ApiError(f"{verb} {key}", 409, "Conflict", about=key.name)
        return stored


def _managed_fields(before: Object | None, after: Object, manager: str) -> list[Object]:
    """A writer takes over the fields that it changes. Here a list counts as one field."""

    def content(obj: Object | None) -> Object:
        metadata = {name: dig(obj, "metadata", name) for name in ("labels", "annotations")}
        return {
            name: it for name, it in (obj or {}).items() if name not in ("apiVersion", "kind", "status")
        } | {"metadata": metadata}

    def held(tree: Any, old: Any, new: Any, is_writer: bool) -> Object | None:
        if isinstance(new, dict) and new:
            members = {
                f"f:{name}": held(dig(tree, f"f:{name}"), dig(old, name), value, is_writer)
                for name, value in new.items()
                if value is not None
            }
            return {name: member for name, member in members.items() if member is not None} or None
        return {} if (tree is not None if same(old, new) else is_writer) else None

    trees = {it["manager"]: it["fieldsV1"] for it in dig(before, "metadata", "managedFields") or ()}
    trees = {
        name: held(trees.get(name), content(before), content(after), name == manager)
        for name in {*trees, manager}
    }
    return [
        {"manager": name, "operation": "Update", "fieldsV1": tree}
        for name, tree in sorted(trees.items())
        if tree
    ]
