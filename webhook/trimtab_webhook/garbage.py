"""The route that keeps the garbage collector from a child while its Render is still pruning.

A foreground deletion has the collector take every dependent at once. That would skip the controller's order, and its
check that no volume claim goes along. The collector tries a refused delete again, and the Render does not wait for it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeAlias

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from trimtab import names
from trimtab.child.marks import holder_of
from trimtab.fields.objects import Object, dig, is_terminating
from trimtab_webhook import bodies
from trimtab_webhook.reviews import Answer, for_api_server, read_review, refusal

if TYPE_CHECKING:
    from trimtab.kube import Client

RenderReader: TypeAlias = Callable[[str, str], Awaitable[Object | None]]
"""Is given a namespace and a name. Gives that Render's metadata, or None if it is gone."""

_READ_SECONDS = 5  # the API server waits ten, and then lets the delete pass


def is_pruning(render: Object | None) -> bool:
    """Whether the controller has yet to deal with a deleted Render's children."""
    if render is None or not is_terminating(render):
        return False
    return names.FINALIZER in (dig(render, "metadata", "finalizers") or ())


class HoldBackCollector:
    def __init__(self, read_render: RenderReader) -> None:
        self._read_render = read_render

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            bodies.check_length(bodies.declared_length(scope), bodies.MAX_REVIEW_BYTES)
            body = await bodies.read_promptly(receive, bodies.MAX_REVIEW_BYTES)
            review = read_review(bodies.parse_json(body))
            answer = await self._answer(review.request)
            response = Response(for_api_server(review, answer), media_type="application/json")
        except bodies.BadRequest as error:
            response = error.response()
        await response(scope, receive, send)

    async def _answer(self, request: Object) -> Answer:
        from trimtab.kube import ApiError  # here, so that --offline starts without the cluster client

        # Not by the owner reference: the controller may have taken that off since the collector looked.
        namespace, _, name = (holder_of(request["oldObject"]) or "").partition("/")
        if not name or namespace != request["namespace"]:
            return Answer()
        try:
            render = await self._read_render(namespace, name)
        except (ApiError, TimeoutError):
            return refusal(503, "ServiceUnavailable", f"Render {name} could not be read. Try again.")
        if is_pruning(render):
            return refusal(403, "Forbidden", f"Render {name} prunes its children itself.")
        return Answer()


async def read_render(client: "Client", namespace: str, name: str) -> Object | None:
    from trimtab.kube import RENDERS

    async with asyncio.timeout(_READ_SECONDS):
        return await client.for_metadata().get(RENDERS, namespace, name)
