"""What the API servers' answers depend on: which processes serve, and how each custom kind is defined."""

from collections.abc import Callable

from trimtab.fields.digests import digest
from trimtab.fields.objects import Object, dig
from trimtab.fields.paths import Path
from trimtab.kinds.autoscaling import scaled_field
from trimtab.kube import CRDS, LEASES, Cache, Client, Resource


class Servers:
    """`on_change` is told the API group of a CRD that has changed, or None when an API server has come or gone."""

    def __init__(self, client: Client, on_change: Callable[[str | None], None]) -> None:
        self._client = client
        self._scaled: dict[Resource, tuple[str, Path]] = {}
        # Each API server holds a Lease under a new identity. So a new version is seen with no polling.
        self._leases = Cache(
            client,
            LEASES,
            namespace="kube-system",
            selector="apiserver.kubernetes.io/identity=kube-apiserver",
            keep=lambda lease: {"is": dig(lease, "spec", "holderIdentity")},
            on_change=lambda old, new: on_change(None),
        )
        self._definitions = Cache(
            client,
            CRDS,
            metadata_only=True,
            keep=lambda crd: {name: crd["metadata"].get(name) for name in ("name", "uid", "generation")},
            on_change=lambda old, new: on_change((new or old or {})["name"].partition(".")[2]),
        )
        self.caches = [self._leases, self._definitions]

    def version(self, resource: Resource) -> str:
        serving = sorted(str(lease["is"]) for lease in self._leases.values())
        return digest([serving, self._definitions.get("", _definition_name(resource))])[:8]

    async def scaled_field(self, resource: Resource) -> Path:
        """What an autoscaler writes in an object of this kind."""
        name, version = _definition_name(resource), self.version(resource)
        if self._scaled.get(resource, ("",))[0] != version:
            is_custom = self._definitions.get("", name) is not None
            definition: Object | None = await self._client.get(CRDS, "", name) if is_custom else None
            self._scaled[resource] = version, scaled_field(definition, resource.api_version)
        return self._scaled[resource][1]


def _definition_name(resource: Resource) -> str:
    return f"{resource.plural}.{resource.group}"
