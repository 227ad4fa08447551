"""What the API servers' answers depend on: their version, and how each custom kind is defined."""

import asyncio
from collections.abc import Callable

from trimtab.fields.digests import digest
from trimtab.fields.objects import Object, dig
from trimtab.fields.times import parse_time
from trimtab.kinds.fields import each
from trimtab.kube import CRDS, LEASES, Cache, Client, Resource, retrying

_STEADY = (9.9, 11)  # seconds


class Servers:
    """`on_change` is told the API group of a CRD that has changed, or None for a new server version."""

    def __init__(self, client: Client, on_change: Callable[[str | None], None]) -> None:
        self._client = client
        self._subresources: dict[Resource, tuple[str, Object]] = {}
        self._on_change, self._version = on_change, ""
        self._reading: asyncio.Task[None] | None = None
        self._leases = Cache(
            client,
            LEASES,
            namespace="kube-system",
            selector="apiserver.kubernetes.io/identity=kube-apiserver",
            keep=lambda lease: {"renewed": dig(lease, "spec", "renewTime")},
            on_change=self._lease_changed,
        )
        self._definitions = Cache(
            client,
            CRDS,
            metadata_only=True,
            keep=lambda crd: {name: crd["metadata"].get(name) for name in ("name", "uid", "generation")},
            on_change=lambda old, new: on_change((new or old or {})["name"].partition(".")[2]),
        )
        self.caches = [self._leases, self._definitions]

    async def version(self, resource: Resource) -> str:
        if not self._version:
            self._reading = self._reading or asyncio.create_task(self._read_version())
            await asyncio.wait([self._reading])
        return digest([self._version, self._definitions.get("", _definition_name(resource))])[:8]

    def _lease_changed(self, old: Object | None, new: Object | None) -> None:
        """Each API server renews a Lease at a steady pace. A break in that, and no polling, tells of a restart."""
        before, after = (parse_time(dig(lease, "renewed")) for lease in (old, new))
        is_steady = before and after and _STEADY[0] < (after - before).total_seconds() < _STEADY[1]
        if not is_steady and self._reading and self._reading.done():
            self._reading = asyncio.create_task(self._read_version())

    async def _read_version(self) -> None:
        before, self._version = self._version, digest(await retrying(self._client.server_version))
        if before not in ("", self._version):
            self._on_change(None)

    async def definition(self, resource: Resource) -> Object | None:
        """The subresources in the CRD of a custom kind."""
        name, version = _definition_name(resource), await self.version(resource)
        if self._subresources.get(resource, ("",))[0] != version:
            is_custom = self._definitions.get("", name) is not None
            found = await self._client.get(CRDS, "", name) if is_custom else None
            versions = [
                {part: it.get(part) for part in ("name", "subresources")}
                for it in each(found, "spec", "versions")
            ]
            self._subresources[resource] = version, {"spec": {"versions": versions}}
        return self._subresources[resource][1]


def _definition_name(resource: Resource) -> str:
    return f"{resource.plural}.{resource.group}"
