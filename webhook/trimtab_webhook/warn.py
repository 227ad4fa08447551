"""The route that only warns: of a hand edit of a Render's child, and of a Render's keys that do nothing.

It changes and refuses nothing, so the API server goes on without it whenever it is down.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeAlias

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from trimtab import helm, names
from trimtab.admission import hand_edits, strays
from trimtab.child.marks import is_child
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.fields.paths import with_value
from trimtab.kinds.stamps import StampTable
from trimtab.render.model import marked_render, parse_render
from trimtab_webhook import bodies
from trimtab_webhook.reviews import Answer, Review, for_api_server, read_review

if TYPE_CHECKING:
    from trimtab.kube import Client

logger = logging.getLogger(__name__)

ParentReader: TypeAlias = Callable[[Object], Awaitable[Object | None]]
"""Is given a request for a subresource. Gives the object that has it, or None if that cannot be read."""

FollowerReader: TypeAlias = Callable[[str, str], Awaitable[list[Object]]]
"""Is given the namespace and name of a Helm release. Gives the Renders that follow it, as far as they can be read."""

HolderReader: TypeAlias = Callable[[Key], Awaitable[Object | None]]
"""Is given a Render's key. Gives None if there is no such Render, and an empty map if it cannot be read."""

_READ_SECONDS = 1  # the API server waits two for the answer


class Warn:
    def __init__(
        self,
        stamps: StampTable,
        read_parent: ParentReader,
        read_followers: FollowerReader,
        read_holder: HolderReader,
    ) -> None:
        self._stamps, self._read_parent, self._read_followers = stamps, read_parent, read_followers
        self._read_holder = read_holder
        self._seats = asyncio.Semaphore(4)  # bounds memory: the others wait in their sockets

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            bodies.check_length(bodies.declared_length(scope), bodies.MAX_REVIEW_BYTES)
            async with self._seats:
                body = await bodies.read_promptly(receive, bodies.MAX_REVIEW_BYTES)
                response = await self._answer(read_review(bodies.parse_json(body)))
        except bodies.BadRequest as error:
            response = error.response()
        await response(scope, receive, send)

    async def _answer(self, review: Review) -> Response:
        try:
            warnings = await self._warnings(review)
        except Exception as error:
            # The type only: the text of an exception can quote a value, and the object may be a Secret.
            logger.error("no warning could be worked out, because of %s", type(error).__name__)
            warnings = []
        return Response(for_api_server(review, Answer(warnings=warnings)), media_type="application/json")

    async def _warnings(self, review: Review) -> list[str]:
        request, warnings = review.request, []
        if (review.new.get("apiVersion"), review.new.get("kind")) == (names.API_VERSION, names.RENDER_KIND):
            warnings += strays.about_render(review.new)
        if not hand_edits.may_be_person(dig(request, "options", "fieldManager") or ""):
            return warnings
        if request.get("subResource") == "scale":
            if scaled := await self._read_parent(request):
                rescaled = with_value(scaled, ("spec", "replicas"), dig(review.new, "spec", "replicas") or 0)
                of_render = await self._unless_left_alone(scaled, hand_edits.about_scale(scaled))
                return of_render or await self._about_release(rescaled, scaled)
            return hand_edits.about_scale_alone(request["oldObject"])
        if review.old:
            of_render = hand_edits.about_edit(review.new, review.old, self._stamps)
            warnings += await self._unless_left_alone(review.old, of_render)
            warnings += await self._about_release(review.new, review.old)
        return warnings

    async def _unless_left_alone(self, child: Object, warnings: list[str]) -> list[str]:
        """The Render is read only for an edit that it would revert. If it cannot be read, the marks are believed."""
        holder = marked_render(child) if warnings else None
        if holder is None or (stored := await self._read_holder(holder)) == {}:
            return warnings
        render = parse_render(stored) if stored else None
        return [] if hand_edits.is_left_alone(render, key_of(child)) else warnings

    async def _about_release(self, new: Object, old: Object) -> list[str]:
        """Renders are read only for an edit that one would revert."""
        release = None if is_child(old) else helm.release_of(old)
        if release is None or not hand_edits.may_revert(new, old, self._stamps):
            return []
        renders, now = map(parse_render, await self._read_followers(*release)), datetime.now(UTC)
        return [
            it for render in renders for it in hand_edits.about_followed(render, new, old, self._stamps, now)
        ]


async def read_followers(client: "Client", namespace: str, release: str) -> list[Object]:
    from trimtab.kube import RENDERS, ApiError

    if not namespace:  # that would be a listing of all namespaces
        return []
    try:
        async with asyncio.timeout(_READ_SECONDS):
            page = await client.page(RENDERS, namespace, selector=f"{names.FOLLOWS}={release}", limit=5)
    except (ApiError, InvalidInput, TimeoutError):
        return []
    return [it for it in page.items if dig(it, "spec", "helmRelease") == release]


async def read_holder(client: "Client", key: Key) -> Object | None:
    from trimtab.kube import RENDERS, ApiError

    try:
        async with asyncio.timeout(_READ_SECONDS / 2):  # a scale has had another read before this one
            return await client.get(RENDERS, key.namespace, key.name)
    except (ApiError, InvalidInput, TimeoutError):
        return {}


async def read_parent(client: "Client", request: Object) -> Object | None:
    from trimtab.kube import ApiError, Resource  # here, so that --offline starts without the cluster client

    named, namespace = request["resource"], request.get("namespace", "")
    resource = Resource(
        named["group"], named["version"], named["resource"], named["resource"], bool(namespace)
    )
    try:
        async with asyncio.timeout(_READ_SECONDS):
            return await client.get(resource, namespace, request["name"])
    except (ApiError, TimeoutError):
        return None
