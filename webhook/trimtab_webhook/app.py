"""The webhook's routes."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from trimtab import manifests
from trimtab.admission import preview, shapes, strays
from trimtab.errors import InvalidInput
from trimtab.fields.objects import annotations_of
from trimtab_webhook import bodies
from trimtab_webhook.bodies import BadRequest
from trimtab_webhook.mutate import Mutate, Observer
from trimtab_webhook.reviewer import Surroundings
from trimtab_webhook.reviews import Answer, for_api_server, read_review


def create_app(
    surroundings: Surroundings,
    *,
    unready: Callable[[], str | None] = lambda: None,
    observe: Observer | None = None,
) -> FastAPI:
    """`unready` says why this replica should get no requests, or None."""
    app = _App(Mutate(surroundings, observe))
    one_at_a_time, one_warning_at_a_time = asyncio.Lock(), asyncio.Lock()

    @app.post("/normalize")
    async def normalize(
        request: Request, namespace: Annotated[str | None, Query(max_length=63)] = None
    ) -> Response:
        bodies.check_length(bodies.declared_length(request.scope), bodies.MAX_MANIFEST_BYTES)
        async with one_at_a_time:
            body = await bodies.read_promptly(request.receive, bodies.MAX_MANIFEST_BYTES)
            # In a thread: YAML is slow, and reviews must not wait for it.
            found = await asyncio.to_thread(manifests.parse, body, "body")
            if not found:
                raise BadRequest(
                    "the body holds no manifest. Send YAML or JSON, with curl --data-binary @FILE."
                )
            # Without the key: a digest of a guess, under the real key, would tell whether the guess is right.
            context = replace(surroundings.context, key=b"", definitions=surroundings.definitions_for(found))
            normalized = await asyncio.to_thread(preview, found, context, namespace=namespace)
            if _wants_json(request, body):
                return JSONResponse({"apiVersion": "v1", "kind": "List", "items": normalized})
            return Response(
                await asyncio.to_thread(manifests.to_yaml, normalized), media_type="application/yaml"
            )

    @app.post("/warn")
    async def warn(request: Request) -> Response:
        """For an edit of a Render that admission has no work for, and that must succeed while it is down."""
        bodies.check_length(bodies.declared_length(request.scope), bodies.MAX_REVIEW_BYTES)
        async with one_warning_at_a_time:
            review = read_review(
                bodies.parse_json(await bodies.read_promptly(request.receive, bodies.MAX_REVIEW_BYTES))
            )
        shapes.MAP(annotations_of(review.new), "metadata.annotations")
        answer = Answer(warnings=strays.about_render(review.new))
        return Response(for_api_server(review, answer), media_type="application/json")

    @app.get("/healthz")
    async def healthz() -> Response:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> Response:
        reason = unready()
        return PlainTextResponse(f"{reason or 'ok'}\n", 503 if reason else 200)

    @app.get("/metrics")
    async def serve_metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    for error in (BadRequest, InvalidInput):
        app.add_exception_handler(error, _refuse)
    return app


class _App(FastAPI):
    """Hands reviews straight to their route. They need none of the layers in between, and would pay for each."""

    def __init__(self, mutate: Mutate) -> None:
        super().__init__(openapi_url=None, routes=[Route("/mutate", mutate, methods=["POST"])])
        self._mutate = mutate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and scope["path"] == "/mutate":
            await self._mutate(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


def _wants_json(request: Request, body: bytes) -> bool:
    """As asked for, else as sent."""
    accept = request.headers.get("accept", "")
    return "yaml" not in accept and ("json" in accept or body.lstrip()[:1] in (b"{", b"["))


async def _refuse(request: Request, error: Exception) -> Response:
    return (error if isinstance(error, BadRequest) else BadRequest(str(error))).response()
