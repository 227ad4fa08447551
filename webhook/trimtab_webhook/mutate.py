"""The route that admits. It sits on every workload write in the cluster, so it is plain ASGI: bytes in, bytes out."""

import asyncio
from collections.abc import Callable
from typing import TypeAlias
from urllib.parse import parse_qs

import orjson
from starlette.types import Receive, Scope, Send

from trimtab import names
from trimtab.admission import Admitted
from trimtab.fields.objects import Object
from trimtab_webhook import bodies, metrics
from trimtab_webhook.reviewer import Surroundings, answer
from trimtab_webhook.reviews import for_api_server, for_people, read_review

Observer: TypeAlias = Callable[[Object, Admitted], None]
"""Is given each answered request about a workload, and what admission made of it."""

_SMALL_BYTES = 256 * 1024


class Mutate:
    def __init__(
        self,
        surroundings: Surroundings,
        observe: Observer | None = None,
        *,
        only_own_kinds: bool = False,
        may_explain: bool = False,
    ) -> None:
        self._surroundings, self._observe = surroundings, observe
        self._only_own_kinds, self._may_explain = only_own_kinds, may_explain
        self._large = asyncio.Semaphore(2)  # bounds memory: the others wait in their sockets

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            length = bodies.declared_length(scope)
            if length is not None and length <= _SMALL_BYTES:
                await self._answer(await bodies.read_body(receive, _SMALL_BYTES), scope, send)
            else:
                bodies.check_length(length, bodies.MAX_REVIEW_BYTES)
                async with self._large:
                    await self._answer(
                        await bodies.read_promptly(receive, bodies.MAX_REVIEW_BYTES), scope, send
                    )
        except bodies.BadRequest as error:
            metrics.count_malformed()
            await error.response()(scope, receive, send)

    async def _answer(self, body: bytes, scope: Scope, send: Send) -> None:
        review = read_review(bodies.parse_json(body))
        if self._only_own_kinds and review.new.get("apiVersion") != names.API_VERSION:
            raise bodies.BadRequest(f"this path admits only the kinds of {names.API_VERSION}", 403)
        result, admitted = await answer(review, self._surroundings)
        explains = self._may_explain and _explains(scope["query_string"])
        try:
            text = (for_people if explains else for_api_server)(review, result)
        except orjson.JSONEncodeError:
            raise bodies.BadRequest("the review is nested more deeply than any workload or Render") from None
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(text))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": text})
        if self._observe and review.new.get("apiVersion") not in (names.API_VERSION, "v1"):
            self._observe(review.request, admitted)


def _explains(query: bytes) -> bool:
    return b"explain" in query and parse_qs(query.decode("latin-1")).get("explain", [""])[-1] in ("1", "true")
