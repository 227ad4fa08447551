"""A cluster that sends each write as a dry run, and answers as if the earlier ones had been carried out.

The API server knows nothing of those. So where an earlier write explains its refusal, as a new Namespace or a
deleted rival does, the write counts as accepted. If that proves wrong, the real write is refused, and the release
stops there.
"""

import re
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import TypeAlias

from trimtab import names
from trimtab.child.refusals import Refusal
from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.fields.quantity import amount
from trimtab.kinds import kind_for, kind_of
from trimtab.kinds.fields import each
from trimtab.kinds.kind import Stage
from trimtab.kube import REVISIONS, ApiError, Resource, UnknownKind
from trimtab_controller.cluster import Cluster, as_refusal, is_refusal
from trimtab_controller.gate import holds

Written: TypeAlias = dict[Key, tuple[Object | None, Object | None]]
"""Each object that would have been written, as it is and as it would be. None is absence."""

FORESEEN = "Foreseen"
"""The reason of a refusal that has taken the earlier writes into account already."""
_QUOTAS = Resource("", "v1", "ResourceQuota", "resourcequotas", True)
_OVER_QUOTA = "exceeded quota"
_OVER_QUOTA_OF_A_TYPE = "requested: services."  # node ports or load balancers
_UNNAMED_RULES = {
    "LimitRange": re.compile(r"(usage|limit to request ratio) per (Container|Pod|PersistentVolumeClaim) is"),
    "Namespace": re.compile("violates PodSecurity"),
    "StorageClass": re.compile("must support resize"),
}
"""Refusals of the API server's own admission that do not name the object which holds the rule, by its kind."""


class DryRunCluster(Cluster):
    def __init__(self, base: Cluster, written: Written) -> None:
        self._base, self._written = base, written
        self._without_quota: set[str] = set()

    def acting_as(self, username: str) -> "DryRunCluster":
        return DryRunCluster(self._base.acting_as(username), self._written)

    def check(self) -> None:
        self._base.check()

    def saw(self, resource: Resource, key: Key, live: Object | None) -> None:
        """What is in the way of a release is watched, so that the release goes on once it changes."""
        if key not in self._written and self._new_definition(key) is None:
            self._base.saw(resource, key, live)

    async def server_version(self, resource: Resource) -> str:
        return await self._base.server_version(resource)

    async def definition(self, resource: Resource) -> Object | None:
        return self._new_definition(
            Key(resource.group, resource.kind, "", "")
        ) or await self._base.definition(resource)

    async def resource_in_any_version(self, group: str, kind: str) -> Resource | None:
        return await self._base.resource_in_any_version(group, kind)

    async def resource(self, api_version: str, kind: str) -> Resource:
        group, _, version = api_version.rpartition("/")
        definition = self._new_definition(Key(group, kind, "", ""))
        if definition is None or not any(
            it.get("name") == version for it in each(definition, "spec", "versions")
        ):
            return await self._base.resource(api_version, kind)
        spec = definition["spec"]
        return Resource(group, version, kind, spec["names"]["plural"], spec.get("scope") != "Cluster")

    async def list(
        self, resource: Resource, namespace: str = "", *, selector: str = "", metadata_only: bool = False
    ) -> Sequence[Object]:
        listed = await self._base.list(resource, namespace, selector=selector, metadata_only=metadata_only)
        return [obj for obj in listed if not self._is_deleted(key_of(obj))]

    async def get(self, resource: Resource, key: Key) -> Object | None:
        if key in self._written:
            return self._written[key][1]
        try:
            if self._new_definition(key):
                await self._base.resource(resource.api_version, resource.kind)
            return await self._base.get(resource, key)
        except UnknownKind:
            return None
        except ApiError as error:
            if not (is_refusal(error, key.name) and self._may_be_cured(key, as_refusal(error))):
                raise
            return None

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        key = key_of(body)
        # The replacement of a deleted object was tried before the delete. Only the controller may write a revision.
        is_asked = resource != REVISIONS and not self._is_deleted(key) and not self._new_definition(key)
        answer = (
            await self._answer(resource, body, self._base.create(resource, body, dry_run=True))
            if is_asked
            else None
        )
        # Only now, as the server does: this answer tells a recreate that its replacement is valid.
        if key in self._written and not self._is_deleted(key):
            raise ApiError(f"create {key}", 409, "AlreadyExists", about=key.name)
        if answer is not None and not dry_run:
            await self._check_quotas(resource, key)
        answer = answer or {**body, "metadata": {**body["metadata"], "uid": "dry-run"}}
        answer["metadata"].setdefault("resourceVersion", "")
        return answer if dry_run else self._write(key, None, answer)

    async def update(
        self,
        resource: Resource,
        body: Object,
        live: Object,
        *,
        manager: str = names.FIELD_MANAGER,
        dry_run: bool = False,
    ) -> Object:
        key, answer = key_of(body), None
        is_real = self._written.get(key, (live,))[0] is not None and live["metadata"].get("uid") != "dry-run"
        if is_real and resource != REVISIONS and not self._new_definition(key):
            answer = await self._answer(
                resource, body, self._base.update(resource, body, live, manager=manager, dry_run=True)
            )
        return (answer or body) if dry_run else self._write(key, live, answer or body)

    async def delete(self, resource: Resource, live: Object, *, orphans: bool = False) -> Object:
        await self._base.check_delete(resource, live)
        key = key_of(live)
        self._written[key] = self._written.get(key, (live,))[0], None
        return {"kind": "Status", "metadata": {}}

    async def check_delete(self, resource: Resource, live: Object) -> None:
        await self._base.check_delete(resource, live)

    def _write(self, key: Key, before: Object | None, after: Object) -> Object:
        self._written[key] = self._written.get(key, (before,))[0], after
        return after

    def _is_deleted(self, key: Key) -> bool:
        return key in self._written and self._written[key][1] is None

    def _new_definition(self, key: Key) -> Object | None:
        """A CRD that would have been written may bring an object's kind, its version or one of its fields."""
        if "." not in key.group:
            return None
        written = (after for it, (_, after) in self._written.items() if it.name.endswith(key.group))
        return next((it for it in written if it and it["kind"] != "Namespace" and holds(it, key)), None)

    async def _answer(self, resource: Resource, body: Object, request: Awaitable[Object]) -> Object | None:
        """The server's answer, or None if it refuses only for want of an earlier write."""
        key = key_of(body)
        try:
            return await request
        except ApiError as error:
            refusal = as_refusal(error)
            if self._may_be_cured(key, refusal):
                return None
            if is_refusal(error, key.name) and await self._has_been_given_room(resource, body, refusal):
                return None
            raise

    def _may_be_cured(self, key: Key, refusal: Refusal) -> bool:
        return any(after and _could_cure(it, key, refusal) for it, (_, after) in self._written.items())

    async def _has_been_given_room(self, resource: Resource, body: Object, refusal: Refusal) -> bool:
        key = key_of(body)
        for other, (before, after) in list(self._written.items()):
            if other[:2] != key[:2] or other == key or before is None:
                continue
            # An update can free a host name or a port, and does not free a place in a quota.
            # Only the quota of a type of Service has room again once one of them gets another type.
            is_retyped = dig(before, "spec", "type") != dig(after, "spec", "type")
            frees_quota = is_retyped and _OVER_QUOTA_OF_A_TYPE in refusal.message
            is_still_full = _OVER_QUOTA in refusal.message and not frees_quota
            if after and (is_still_full or kind_of(body).held(body, after)):
                continue
            if await is_in_the_way(self._base, resource, before, body, refusal):
                return True
        return False

    async def _check_quotas(self, resource: Resource, key: Key) -> None:
        """Each dry run is checked against a quota alone, so several can pass that do not fit together."""
        same_kind = [pair for it, pair in self._written.items() if it[:3] == key[:3]]
        added = 1 + sum((after is not None) - (before is not None) for before, after in same_kind)
        quotas: Sequence[Object] = ()
        if added > 1 and key.namespace and key.namespace not in self._without_quota:
            with suppress(ApiError):
                quotas = await self._base.list(_QUOTAS, key.namespace)
            if not quotas:
                self._without_quota.add(key.namespace)
        counted = f"count/{resource.plural}.{resource.group}".rstrip(".")
        for quota in quotas:
            for name in (counted, *(() if resource.group else (resource.plural,))):
                hard, used = (dig(quota, "status", part, name) for part in ("hard", "used"))
                if hard and not dig(quota, "spec", "scopes") and amount(used or "0") + added > amount(hard):
                    message = f"{_OVER_QUOTA}: {key_of(quota).name}, limited: {name}={hard}"
                    raise ApiError(f"create {key}", 403, "Forbidden", message, about=key.name)


def _could_cure(written: Key, refused: Key, refusal: Refusal) -> bool:
    """Whether a written object may be what a refused one lacks."""
    kind = kind_for(*written[:2])
    if refusal.reason == FORESEEN:
        return False
    if refusal.lacks_permission:
        return kind.stage in (Stage.IDENTITY, Stage.BINDING) and written.group.startswith("rbac.")
    if refusal.status == 404 and refused.kind.endswith("RoleBinding") and written.kind.endswith("Role"):
        # The server reports a binding's missing role under the binding's own resource.
        return f'"{written.name}" not found' in refusal.message
    if "failed calling webhook" in refusal.message:
        return kind.template is not None  # it may be what serves that webhook
    if written.kind == refused.kind or refusal.is_about_fields:
        return False
    if written.kind == _QUOTAS.kind:
        return f"{_OVER_QUOTA}: {written.name}," in refusal.message
    if (rule := _UNNAMED_RULES.get(written.kind)) and rule.search(refusal.message):
        reach = written.name if written.kind == "Namespace" else written.namespace
        return reach in ("", refused.namespace)
    pattern = rf"\b{re.escape(written.kind)}(e?s)?\b.*(?<![\w.-]){re.escape(written.name)}(?![\w-])"
    return re.search(pattern, refusal.message, re.IGNORECASE) is not None


async def is_in_the_way(
    cluster: Cluster, resource: Resource, old: Object, new: Object, refusal: Refusal
) -> bool:
    """Whether `new` is refused only because `old` is there, as with a host name, a node port or a full quota.

    The new content must be acceptable in the old object's place, which rules out that it is invalid in itself. A
    second copy of the old object must not be, which rules out a refusal that is only about the new name.
    """
    if refusal.is_about_fields:
        return set(refusal.fields) <= set(kind_of(new).held(new, old))
    metadata = old["metadata"]

    async def refusal_of(request: Awaitable[Object]) -> Refusal | None:
        try:
            await request
        except ApiError as error:
            if error.transient:
                raise
            return as_refusal(error)
        return None

    def named(obj: Object, name: str, **more: str) -> Object:
        kept = {field: obj["metadata"].get(field) for field in ("labels", "annotations")}
        place = {"name": name, "namespace": metadata.get("namespace")}
        return {**obj, "apiVersion": resource.api_version, "metadata": kept | place | more}

    if _OVER_QUOTA in refusal.message:  # an update is charged only for what it adds
        body = named(new, metadata["name"], resourceVersion=metadata["resourceVersion"])
        answer = await refusal_of(cluster.update(resource, body, old, dry_run=True))
        fits = answer is None or answer.is_about_fields
    else:
        answer = await refusal_of(cluster.create(resource, named(new, metadata["name"]), dry_run=True))
        fits = answer is not None and answer.reason == "AlreadyExists"
    twin = named(old, metadata["name"][:40].rstrip(".-") + "-dry-run")
    return fits and await refusal_of(cluster.create(resource, twin, dry_run=True)) is not None
