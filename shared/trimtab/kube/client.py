"""The API server's verbs, on plain JSON."""

import builtins
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from copy import copy
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlencode

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object
from trimtab.kube.discovery import Discovery, Survey
from trimtab.kube.errors import ApiError
from trimtab.kube.login import Login
from trimtab.kube.resources import Resource
from trimtab.kube.transport import Transport
from trimtab.names import FIELD_MANAGER

logger = logging.getLogger(__name__)

_PAGE = 100  # a decoded page is the peak of a program's memory
_WATCH_GRACE = 5
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"


class Page(NamedTuple):
    items: list[Object]
    version: str
    """The resourceVersion of the whole listing."""
    next: str
    """Empty on the last page."""


class Client:
    """Every method raises `ApiError` when the server refuses or does not answer in time."""

    def __init__(self, transport: Transport, namespace: str, field_manager: str) -> None:
        self.namespace = namespace
        """The namespace of the kubeconfig's context, or of the Pod."""
        self._transport = transport
        self._discovery = Discovery(transport)
        self._write_query = _write_query(field_manager)
        self._headers = {
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "Content-Type": "application/json",
            "User-Agent": "trimtab",
        }

    def acting_as(self, username: str) -> Self:
        """A client that impersonates a user, on the same connections."""
        # The server reads an empty header as no impersonation at all.
        if not username.strip() or not username.isprintable():
            raise InvalidInput(f"Cannot act as {username!r}: a user's name must be printable and not blank.")
        other = copy(self)
        other._headers = {**self._headers, "Impersonate-User": username}
        return other

    def writing_as(self, field_manager: str, *, strict: bool = True) -> Self:
        """A client whose writes carry another field manager. Unless `strict`, the server drops unknown fields."""
        other = copy(self)
        other._write_query = _write_query(field_manager, strict)
        return other

    def for_metadata(self) -> Self:
        """A client that is answered with only the metadata of an object, on the same connections."""
        other = copy(self)
        other._headers = {**self._headers, "Accept": _METADATA.format("")}
        return other

    async def resource(self, api_version: str, kind: str) -> Resource:
        """Asks the server only about a kind that it has not seen. Raises `UnknownKind`."""
        return await self._discovery.resource(api_version, kind)

    async def resource_in_any_version(self, group: str, kind: str) -> Resource | None:
        """Asks anew. None proves that the kind is gone from the cluster: any doubt is an `ApiError`."""
        return await self._discovery.in_any_version(group, kind)

    async def resources(self) -> builtins.list[Resource]:
        """The kinds that can be listed and watched, in their preferred versions. An API that is down has none."""
        survey = await self.survey()
        for api_version in survey.unavailable:
            logger.warning("skipping an unavailable API: %s", api_version)
        return survey.resources

    async def survey(self) -> Survey:
        """The same kinds, and the APIs that are down."""
        return await self._discovery.survey()

    async def openapi(self, resource: Resource) -> Object:
        """The OpenAPI document of a kind's group and version, which anyone who is logged in may read."""
        path = "/openapi/v3" + resource.collection_path().rpartition("/")[0]
        return await self._transport.request(f"read {path}", "GET", path, self._headers)

    async def server_version(self) -> Object:
        version: Object = await self._transport.request("read the version", "GET", "/version", self._headers)
        return version

    def forget_discovery(self) -> None:
        self._discovery.forget()

    @property
    def restores(self) -> int:
        """How often the cluster has been seen to go back in time. Each cache lists again when this rises."""
        return self._transport.restores

    def note_restore(self) -> None:
        logger.warning("resource versions have gone backwards, as after a restore of etcd; reading all anew")
        self._transport.restores += 1
        self.forget_discovery()

    async def present_version(self, resource: Resource, namespace: str, field_selector: str) -> str:
        """The resourceVersion that a listing would have now, for the price of one object's metadata."""
        path = _with_query(
            resource.collection_path(namespace), {"fieldSelector": field_selector, "limit": "1"}
        )
        headers = {**self._headers, "Accept": _METADATA.format("List")}
        page = await self._transport.request(f"list {resource.plural}", "GET", path, headers)
        return str(page["metadata"].get("resourceVersion", ""))

    async def get(self, resource: Resource, namespace: str, name: str) -> Object | None:
        """None if the server says that this very object does not exist. A 404 for its kind is an error."""
        path = resource.object_path(namespace, name)
        try:
            return await self._transport.request(f"get {resource.kind}/{name}", "GET", path, self._headers)
        except ApiError as error:
            if error.status == 404 and error.about == name:
                return None
            raise

    async def list(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        selector: str = "",
        field_selector: str = "",
        metadata_only: bool = False,
    ) -> AsyncIterator[Object]:
        async for _, items in self.pages(
            resource, namespace, selector=selector, field_selector=field_selector, metadata_only=metadata_only
        ):
            for item in items:
                yield item

    async def pages(
        self, resource: Resource, namespace: str, *, selector: str, field_selector: str, metadata_only: bool
    ) -> AsyncIterator[tuple[str, builtins.list[Object]]]:
        """One consistent listing in pieces, each with the listing's resourceVersion."""
        after = ""
        while True:
            page = await self.page(
                resource,
                namespace,
                after=after,
                selector=selector,
                field_selector=field_selector,
                metadata_only=metadata_only,
            )
            yield page.version, page.items
            if not (after := page.next):
                return

    async def page(
        self,
        resource: Resource,
        namespace: str,
        *,
        limit: int = _PAGE,
        after: str = "",
        selector: str = "",
        field_selector: str = "",
        metadata_only: bool = False,
    ) -> Page:
        """One piece of a listing. `after` is the `next` of the piece before."""
        headers = {**self._headers, "Accept": _METADATA.format("List")} if metadata_only else self._headers
        query = {"labelSelector": selector, "fieldSelector": field_selector, "limit": str(limit)}
        path = _with_query(resource.collection_path(namespace), query | {"continue": after})
        answer = await self._transport.request(f"list {resource.plural}", "GET", path, headers)
        items = [_typed(item, resource) for item in answer["items"] or ()]
        return Page(
            items, answer["metadata"].get("resourceVersion", ""), answer["metadata"].get("continue", "")
        )

    async def watch(
        self,
        resource: Resource,
        namespace: str,
        *,
        since: str,
        seconds: int,
        selector: str,
        field_selector: str,
        metadata_only: bool,
    ) -> AsyncGenerator[tuple[str, Object], None]:
        """Events since a resourceVersion, bookmarks too, until the server ends the watch after `seconds`.

        A watch that stays silent for longer than it was to last has stalled, and fails.
        """
        headers = {**self._headers, "Accept": _METADATA.format("")} if metadata_only else self._headers
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "timeoutSeconds": str(seconds),
            "labelSelector": selector,
            "fieldSelector": field_selector,
        }
        action = f"watch {resource.plural}"
        path = _with_query(resource.collection_path(namespace), query)
        async with aclosing(self._transport.stream(action, path, headers, seconds + _WATCH_GRACE)) as events:
            async for event in events:
                if event["type"] == "ERROR":
                    raise ApiError.from_answer(action, event["object"].get("code", 500), event["object"])
                yield event["type"], _typed(event["object"], resource)

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        metadata = body["metadata"]
        path = resource.collection_path(metadata.get("namespace") or "") + self._query(dry_run)
        action = f"create {resource.kind}/{metadata.get('name', '')}"
        return await self._transport.request(action, "POST", path, self._headers, body)

    async def update(
        self, resource: Resource, body: Object, *, subresource: str = "", dry_run: bool = False
    ) -> Object:
        namespace, name = _place(body)
        path = resource.object_path(namespace, name, subresource) + self._query(dry_run)
        return await self._transport.request(
            f"update {resource.kind}/{name}", "PUT", path, self._headers, body
        )

    async def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: Object | builtins.list[Object],
        *,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Object:
        """A map is a merge patch, and a list a JSON patch."""
        style = "merge" if isinstance(patch, dict) else "json"
        headers = {**self._headers, "Content-Type": f"application/{style}-patch+json"}
        path = resource.object_path(namespace, name, subresource) + self._query(dry_run)
        return await self._transport.request(f"patch {resource.kind}/{name}", "PATCH", path, headers, patch)

    async def apply(self, resource: Resource, body: Object) -> Object:
        """A server-side apply that takes conflicting fields from their managers."""
        namespace, name = _place(body)
        headers = {**self._headers, "Content-Type": "application/apply-patch+yaml"}
        path = f"{resource.object_path(namespace, name)}{self._write_query}&force=true"
        return await self._transport.request(f"apply {resource.kind}/{name}", "PATCH", path, headers, body)

    async def delete(
        self,
        resource: Resource,
        live: Object,
        *,
        propagation: str = "Background",
        grace_seconds: int | None = None,
    ) -> Object:
        """Deletes the object only if it is still exactly `live`. The answer is a Status, or the object."""
        namespace, name = _place(live)
        options = {
            "preconditions": {field: live["metadata"][field] for field in ("uid", "resourceVersion")},
            "propagationPolicy": propagation,
            "gracePeriodSeconds": grace_seconds,
        }
        path = resource.object_path(namespace, name)
        return await self._transport.request(
            f"delete {resource.kind}/{name}", "DELETE", path, self._headers, options
        )

    def _query(self, dry_run: bool) -> str:
        return f"{self._write_query}&dryRun=All" if dry_run else self._write_query


@asynccontextmanager
async def connect(
    kubeconfig: Path | None = None, context: str | None = None, *, field_manager: str = FIELD_MANAGER
) -> AsyncIterator[Client]:
    """Uses `kubeconfig`, else the usual look-up. Raises `InvalidInput` if there is no usable one."""
    login = await Login.find(kubeconfig, context)
    transport = Transport(login)
    try:
        yield Client(transport, login.namespace, field_manager)
    finally:
        await transport.close()


def _write_query(field_manager: str, strict: bool = True) -> str:
    return _with_query(
        "", {"fieldManager": field_manager, "fieldValidation": "Strict" if strict else "Ignore"}
    )


def _place(obj: Object) -> tuple[str, str]:
    return obj["metadata"].get("namespace") or "", obj["metadata"]["name"]


def _typed(obj: Object, resource: Resource) -> Object:
    """The items of a list come without their type, and metadata alone comes as a type of its own."""
    obj["apiVersion"], obj["kind"] = resource.api_version, resource.kind
    return obj


def _with_query(path: str, query: dict[str, str]) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}"
