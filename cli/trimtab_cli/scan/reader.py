"""Every request of a scan. It only reads, a few requests at a time, and notes what it could not read."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from math import ceil

from trimtab.fields.encoding import dumps
from trimtab.fields.objects import Object
from trimtab.kube import ApiError, Client, Resource, UnknownKind, retrying
from trimtab.kube.client import Page
from trimtab.kube.errors import NO_ANSWER
from trimtab_cli.scan.findings import Unread

PATIENCE = 15.0
"""Seconds for the first page of a kind, which is small. An aggregated API may never answer."""

_AT_ONCE = 3
# A parsed page is the peak of memory, and objects range from 100 bytes to a megabyte. So the first page is
# short, and each later one is sized by the page before.
_FIRST_PAGE = 20
_LONGEST_PAGE = 250
_PAGE_BYTES = 2 * 2**20
_SHORTEST_PAGE = 5
_RETRY_SECONDS = 1


def name_of(resource: Resource) -> str:
    """As kubectl and RBAC errors spell it."""
    return f"{resource.plural}.{resource.group}".rstrip(".")


class Reader:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._silent: set[str] = set()  # the groups that have timed out
        self._unread: dict[str, dict[str, None]] = defaultdict(dict)
        self.resources: dict[tuple[str, str], Resource] = {}
        """By group and kind."""
        self._unavailable: set[str] = set()

    @property
    def unread(self) -> list[Unread]:
        return [Unread(what, "; ".join(reasons)) for what, reasons in sorted(self._unread.items())]

    def note_unread(self, what: str, reason: str) -> None:
        self._unread[what][reason] = None

    async def discover(self) -> None:
        """Raises ApiError: without discovery there is no scan."""
        survey = await self._client.survey()
        self.resources = {(each.group, each.kind): each for each in survey.resources}
        for api_version in survey.unavailable:
            self._unavailable.add(api_version.partition("/")[0])
            self.note_unread(api_version, "this aggregated API is unavailable")

    def is_unavailable(self, group: str) -> bool:
        return group in self._unavailable

    async def in_version(self, api_version: str, kind: str) -> Resource | None:
        try:
            return await self._client.resource(api_version, kind)
        except (ApiError, UnknownKind):
            return None

    async def lacks(self, resource: Resource, name: str) -> bool:
        """Whether a cluster-scoped object is known not to exist."""
        try:
            return await self._client.get(resource, "", name) is None
        except ApiError:
            return False

    async def openapi(self, resource: Resource) -> Object:
        try:
            return await self._client.openapi(resource)
        except ApiError as error:
            self.note_unread(
                f"the schema of {resource.api_version}", f"{_cause(error)}, so no removal is found"
            )
            return {}

    async def each(
        self,
        resource: Resource,
        namespace: str,
        take: Callable[[Object], None],
        *,
        selector: str = "",
        field_selector: str = "",
        metadata_only: bool = False,
        what: str = "",
        is_optional: bool = False,
    ) -> bool:
        """Passes each object of a listing to `take`, and returns whether the listing was whole.

        If it was not, it is noted as unread under the name `what`, unless it `is_optional`.
        """
        limit, after = _FIRST_PAGE, ""

        async def next_page() -> Page:
            async with asyncio.timeout(None if after else PATIENCE):
                return await self._client.page(
                    resource,
                    namespace,
                    limit=limit,
                    after=after,
                    selector=selector,
                    field_selector=field_selector,
                    metadata_only=metadata_only,
                )

        async with self._turns:
            try:
                if resource.group in self._silent:
                    raise TimeoutError
                while True:
                    page = await retrying(next_page, when=_is_passing, attempts=2)
                    limit, after = _next_limit(page), page.next
                    while page.items:
                        take(page.items.pop())
                    if not after:
                        return True
            except TimeoutError:
                if "." in resource.group:  # the others are never aggregated
                    self._silent.add(resource.group)
                cause = f"no answer within {PATIENCE:.0f} s"
            except ApiError as error:
                cause = _cause(error)
        if not is_optional:
            self.note_unread(what or name_of(resource), cause)
        return False

    async def watch(
        self, resource: Resource, namespace: str, seconds: float, take: Callable[[str, Object], None]
    ) -> bool:
        """Passes on the events of the next `seconds`, and returns whether it could watch at all."""
        has_begun = False
        try:
            async with self._turns, asyncio.timeout(PATIENCE):
                version = await self._client.present_version(resource, namespace, "")
            has_begun = True
            async with asyncio.timeout(seconds):
                while True:  # a server or a proxy may end a watch at any time
                    version = await self._watch_once(resource, namespace, version, seconds, take)
                    await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            if has_begun:
                return True
            cause = f"no answer within {PATIENCE:.0f} s"
        except ApiError as error:
            cause = _cause(error)
        self.note_unread(name_of(resource), f"not watched: {cause}")
        return False

    async def _watch_once(
        self,
        resource: Resource,
        namespace: str,
        since: str,
        seconds: float,
        take: Callable[[str, Object], None],
    ) -> str:
        events = self._client.watch(
            resource,
            namespace,
            since=since,
            seconds=ceil(seconds) + 1,
            selector="",
            field_selector="",
            metadata_only=False,
        )
        has_events = False
        try:
            async with aclosing(events):
                async for event, obj in events:
                    since, has_events = obj["metadata"].get("resourceVersion", since), True
                    if event != "BOOKMARK":
                        take(event, obj)
        except ApiError as error:
            if not (has_events and error.status == NO_ANSWER):
                raise
        return since


def _next_limit(page: Page) -> int:
    if not (page.next and page.items):
        return _FIRST_PAGE
    fitting = _PAGE_BYTES * len(page.items) // len(dumps(page.items))
    return max(_SHORTEST_PAGE, min(fitting, _LONGEST_PAGE))


def _is_passing(error: ApiError) -> bool:
    return error.transient and error.status != 401


def _cause(error: ApiError) -> str:
    """The server's own message is left out, since it can quote an object."""
    return "forbidden" if error.status == 403 else f"{error.status or 'no answer:'} {error.reason}"
