"""A real cluster, which is only ever read and sent dry runs."""

from collections.abc import Sequence
from copy import copy

from trimtab import helm, names
from trimtab.admission import admit_render
from trimtab.child.refusals import describe
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kinds import custom_workload_kinds
from trimtab.kube import CRDS, NAMESPACES, RENDERS, ApiError, Client, Resource, UnknownKind
from trimtab.render.identity import identity_of
from trimtab.render.model import Render
from trimtab.render.storage import is_admitted
from trimtab_cli import helm_releases
from trimtab_cli.diff.effects import Effect
from trimtab_cli.diff.helm_release import repairs_of
from trimtab_cli.diff.rights import Rights
from trimtab_cli.diff.survey import Survey
from trimtab_cli.diff.world import Stale
from trimtab_cli.installation import Installation, read_installation
from trimtab_cli.output import Failure, note
from trimtab_cli.reading import Reader
from trimtab_controller.cluster import Cluster, as_refusal
from trimtab_controller.in_memory import InMemoryCluster


class UsersCluster(Cluster):
    """Requests are sent as the user. What a Render's identity may do is asked for with access reviews."""

    def __init__(self, client: Client) -> None:
        self._client, self._identity = client, ""
        self._rights = Rights(client, self)
        self._listed: dict[tuple[Resource, str, str], Sequence[Object]] = {}
        self._warned: set[str] = set()

    def acting_as(self, username: str) -> "UsersCluster":
        other = copy(self)
        other._identity = username
        return other

    async def resource(self, api_version: str, kind: str) -> Resource:
        return await self._client.resource(api_version, kind)

    async def resource_in_any_version(self, group: str, kind: str) -> Resource | None:
        return await self._client.resource_in_any_version(group, kind)

    async def definition(self, resource: Resource) -> Object | None:
        is_custom = "." in resource.group
        return (
            await Reader(self._client).get(CRDS, "", f"{resource.plural}.{resource.group}")
            if is_custom
            else None
        )

    async def get(self, resource: Resource, key: Key) -> Object | None:
        await self._rights.check(self._identity, "get", resource, key)
        try:
            return await self._client.get(resource, key.namespace, key.name)
        except ApiError as error:  # the user's own lack of a right says nothing about the controller
            raise Failure(f"cannot read {key}: {describe(error.message) or error}") from None

    async def list(
        self, resource: Resource, namespace: str = "", *, selector: str = "", metadata_only: bool = False
    ) -> Sequence[Object]:
        """As many as may be seen."""
        listing = resource, namespace, selector
        if listing not in self._listed:
            self._listed[listing] = []
            try:
                self._listed[listing] = [
                    obj async for obj in self._client.list(resource, namespace, selector=selector)
                ]
            except ApiError as error:
                if error.status != 403:
                    raise
                note(f"warning: you may not list {resource.kind} objects, so their part in this is left out.")
        return self._listed[listing]

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        assert dry_run, "diff writes nothing"
        return await self._try("create", resource, body, None)

    async def update(
        self,
        resource: Resource,
        body: Object,
        live: Object,
        *,
        manager: str = names.FIELD_MANAGER,
        dry_run: bool = False,
    ) -> Object:
        assert dry_run, "diff writes nothing"
        return await self._try("update", resource, body, live)

    async def delete(self, resource: Resource, live: Object, *, orphans: bool = False) -> Object:
        raise AssertionError("diff writes nothing")

    async def check_delete(self, resource: Resource, live: Object) -> None:
        await self._rights.check(self._identity, "delete", resource, key_of(live))

    async def _try(self, verb: str, resource: Resource, body: Object, live: Object | None) -> Object:
        await self._rights.check(self._identity, verb, resource, key_of(body), body)
        try:
            answer = await (self._client.update if live else self._client.create)(
                resource, body, dry_run=True
            )
        except ApiError as error:
            if not (as_refusal(error).lacks_permission or _lacks_namespace(error)):
                raise
            self.warn_of_forecast(error, body)
            answer = InMemoryCluster().stored_as(body, live)
        self._rights.expect(key_of(body), body)
        return answer

    def warn_of_forecast(self, error: ApiError, body: Object) -> None:
        """Once for each missing namespace, and once for all other causes."""
        missing = key_of(body).namespace if _lacks_namespace(error) else ""
        if missing in self._warned:
            return
        self._warned.add(missing)
        if missing:
            note(f"warning: there is no namespace {missing}, so the API server has not checked its objects.")
        else:
            note(f"warning: a dry run failed ({error}), so site defaults and other webhooks may be left out.")


class LiveWorld:
    def __init__(self, client: Client) -> None:
        self._client, self.cluster = client, UsersCluster(client)
        self._installation: Installation | None = None

    async def is_namespaced(self, api_version: str, kind: str) -> bool | None:
        try:
            return (await self._client.resource(api_version, kind)).namespaced
        except UnknownKind:
            return None

    async def get(self, api_version: str, key: Key) -> Object | None:
        try:
            resource = await self._client.resource(api_version, key.kind)
        except UnknownKind:
            return None
        return await self._client.get(resource, key.namespace, key.name)

    async def list(self, api_version: str, kind: str, namespace: str) -> Sequence[Object]:
        try:
            return await self.cluster.list(await self._client.resource(api_version, kind), namespace)
        except UnknownKind:
            return []

    async def custom_workloads(self, namespace: str) -> Sequence[Object]:
        kinds = custom_workload_kinds()
        served = [await self._client.resource_in_any_version(kind.group, kind.name) for kind in kinds]
        return [
            obj for resource in served if resource for obj in await self.cluster.list(resource, namespace)
        ]

    async def namespace(self, name: str) -> Object | None:
        return await Reader(self._client).get(NAMESPACES, "", name)

    async def installation(self) -> Installation:
        self._installation = self._installation or await read_installation(self._client)
        return self._installation

    async def effects_on_release(self, render: Render) -> tuple[Render, Sequence[Effect]]:
        cluster = UsersCluster(self._client.writing_as(helm.FIELD_MANAGER, strict=False))
        reading = await helm_releases.read(self._client, cluster, render, identity_of(render))
        claims = await Survey(self, ()).claims(reading.render.items)
        return reading.render, await repairs_of(cluster, reading, claims)

    async def admit(self, render: Object, stored: Object | None) -> Object:
        """By the webhook where possible, since it knows the site's defaults and CRDs."""
        local = admit_render(render, stored).object  # whose complaints say more than a relayed one
        resource = await self._client.resource(RENDERS.api_version, RENDERS.kind)
        write = self._client.update if stored else self._client.create
        try:
            answer = await write(resource, render, dry_run=True)
        except ApiError as error:
            if error.status == 409:
                raise Stale from None
            if error.status in (400, 422):
                why = describe(error.message, error.causes, render)
                raise InvalidInput(f"the API server refuses {key_of(render)}: {why}.") from None
            if error.status not in (403, 404, 500):  # read-only, a namespace yet to be made, a webhook down
                raise
            self.cluster.warn_of_forecast(error, render)
            return local
        return answer if is_admitted(answer) else local


def _lacks_namespace(error: ApiError) -> bool:
    return error.status == 404 and error.message.startswith('namespaces "')
