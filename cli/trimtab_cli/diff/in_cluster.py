"""A real cluster, which is only ever read and sent dry runs."""

from collections.abc import Sequence

from trimtab.admission import admit_render
from trimtab.child.refusals import Refusal, describe
from trimtab.child.steps import Trial
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kube import NAMESPACES, RENDERS, ApiError, Client, UnknownKind
from trimtab.render.storage import is_admitted
from trimtab_cli.diff.in_files import forecast
from trimtab_cli.diff.world import Stale
from trimtab_cli.installation import Installation, read_installation
from trimtab_cli.output import note
from trimtab_cli.rbac.needs import Permission
from trimtab_cli.rbac.reviews import Reviews
from trimtab_cli.reading import Reader


class LiveCluster:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._listed: dict[tuple[str, str, str], Sequence[Object]] = {}
        self._warned: set[str] = set()
        self._reviews, self._unreviewed = Reviews(client), set[str]()

    async def is_namespaced(self, api_version: str, kind: str) -> bool | None:
        try:
            return (await self._client.resource(api_version, kind)).namespaced
        except UnknownKind:
            return None

    async def plural(self, api_version: str, kind: str) -> str | None:
        try:
            return (await self._client.resource(api_version, kind)).plural
        except UnknownKind:
            return None

    async def allows(self, user: str, permission: Permission) -> bool | None:
        answer = await self._reviews.allows(user, permission)
        if answer is None and user not in self._unreviewed:
            self._unreviewed.add(user)
            where = f"in namespace {permission.namespace}" if permission.namespace else "cluster-wide"
            note(
                f"warning: you may not ask what {user} may do {where}, so a right that it lacks is not foreseen."
            )
        return answer

    async def get(self, api_version: str, key: Key) -> Object | None:
        try:
            resource = await self._client.resource(api_version, key.kind)
        except UnknownKind:
            return None
        return await self._client.get(resource, key.namespace, key.name)

    async def list(self, api_version: str, kind: str, namespace: str) -> Sequence[Object]:
        listing = api_version, kind, namespace
        if listing not in self._listed:
            self._listed[listing] = []
            try:
                resource = await self._client.resource(api_version, kind)
                self._listed[listing] = [obj async for obj in self._client.list(resource, namespace)]
            except ApiError as error:
                if error.status != 403:
                    raise
                note(f"warning: you may not list {kind} objects, so their part in this is left out.")
        return self._listed[listing]

    async def namespace(self, name: str) -> Object | None:
        return await Reader(self._client).get(NAMESPACES, "", name)

    async def installation(self) -> Installation:
        return await read_installation(self._client)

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
            self._warn_of_forecast(error, render)
            return local
        return answer if is_admitted(answer) else local

    async def try_out(self, trial: Trial, body: Object, live: Object | None) -> Object | Refusal:
        resource = await self._client.resource(body["apiVersion"], body["kind"])
        write = self._client.create if trial.creates else self._client.update
        try:
            return await write(resource, body, dry_run=True)
        except ApiError as error:
            refusal = Refusal(error.status, error.reason, error.message, error.causes)
            if error.transient:
                raise
            if error.status in (404, 409) and not trial.creates:
                raise Stale from None
            if not (refusal.lacks_permission or _lacks_namespace(error)):
                return refusal
            self._warn_of_forecast(error, body)
            return forecast(trial, body, live)

    def _warn_of_forecast(self, error: ApiError, body: Object) -> None:
        """Once for each missing namespace, and once for all other causes."""
        missing = key_of(body).namespace if _lacks_namespace(error) else ""
        if missing in self._warned:
            return
        self._warned.add(missing)
        if missing:
            note(f"warning: there is no namespace {missing}, so the API server has not checked its objects.")
        else:
            note(f"warning: a dry run failed ({error}), so site defaults and other webhooks may be left out.")


def _lacks_namespace(error: ApiError) -> bool:
    return error.status == 404 and error.message.startswith('namespaces "')
