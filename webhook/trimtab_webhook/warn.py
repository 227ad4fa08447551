"""The route that only warns: of a hand edit of a Render's child, and of a Render's keys that do nothing.

It changes and refuses nothing, so the API server goes on without it whenever it is down.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeAlias

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from trimtab import names
from trimtab.admission import hand_edits, strays
from trimtab.fields.objects import Object, dig
from trimtab.kinds.stamps import StampTable
from trimtab_webhook import bodies
from trimtab_webhook.reviews import Answer, Review, for_api_server, read_review

if TYPE_CHECKING:
    from trimtab.kube import Client

logger = logging.getLogger(__name__)

ParentReader: TypeAlias = Callable[[Object], Awaitable[Object | None]]
"""Is given a request for a subresource. Gives the object that has it, or None if that cannot be read."""

_READ_SECONDS = 1  # the API server waits two for the answer


class Warn:
    def __init__(self, stamps: StampTable, read_parent: ParentReader) -> None:
        self._stamps, self._read_parent = stamps, read_parent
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
                return hand_edits.about_scale(scaled)
            return hand_edits.about_scale_alone(request["oldObject"])
        return warnings + (hand_edits.about_edit(review.new, review.old, self._stamps) if review.old else [])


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
