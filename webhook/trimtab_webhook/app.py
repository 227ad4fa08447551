"""The webhook's routes. In a cluster it answers reviews at secret paths, and offline at fixed ones, for curl."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from trimtab import manifests
from trimtab.admission import preview
from trimtab.errors import InvalidInput
from trimtab_webhook import bodies
from trimtab_webhook.bodies import BadRequest
from trimtab_webhook.garbage import HoldBackCollector, RenderReader
from trimtab_webhook.mutate import Mutate, Observer
from trimtab_webhook.reviewer import Surroundings
from trimtab_webhook.warn import FollowerReader, HolderReader, ParentReader, Warn

Unready = Callable[[], str | None]
"""Says why this replica should get no requests, or None."""

_STRANGER = BadRequest("only the API server is answered. For curl, run: trimtab webhook --offline", 403)


def cluster_app(
    surroundings: Surroundings,
    unready: Unready,
    *,
    answers: Callable[[str], Awaitable[bool]],
    observe: Observer,
    read_parent: ParentReader,
    read_followers: FollowerReader,
    read_holder: HolderReader,
    read_render: RenderReader,
) -> ASGIApp:
    """`answers` says whether the API server calls a path. The first segment of such a path names its route."""
    probes = _probes(unready)
    mutate = Mutate(surroundings, observe)
    warn = Warn(surroundings.context.stamps, read_parent, read_followers, read_holder)
    # The paths of the entries that fail closed can show in an error, so they serve for no workload.
    own_kinds = Mutate(surroundings, only_own_kinds=True)
    routes: dict[str, ASGIApp] = {
        **dict.fromkeys(("renders", "workloaddefaults"), own_kinds),
        **dict.fromkeys(("warn", "render-keys", "children", "releases", "scales"), warn),
        "garbage": HoldBackCollector(read_render),
    }

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            await probes(scope, receive, send)
        elif await answers(scope["path"]):
            await routes.get(scope["path"].split("/")[1], mutate)(scope, receive, send)
        else:
            await _STRANGER.response()(scope, receive, send)

    return app


def offline_app(surroundings: Surroundings, unready: Unready) -> ASGIApp:
    app = _probes(unready)
    app.routes.append(Route("/mutate", Mutate(surroundings, may_explain=True), methods=["POST"]))
    one_at_a_time = asyncio.Lock()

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
            normalized = await asyncio.to_thread(preview, found, surroundings.context, namespace=namespace)
            if _wants_json(request, body):
                return JSONResponse({"apiVersion": "v1", "kind": "List", "items": normalized})
            return Response(
                await asyncio.to_thread(manifests.to_yaml, normalized), media_type="application/yaml"
            )

    for error in (BadRequest, InvalidInput):
        app.add_exception_handler(error, _refuse)
    return app


def _probes(unready: Unready) -> FastAPI:
    """The routes that anyone may call: the kubelet and Prometheus have no secret."""
    app = FastAPI(openapi_url=None)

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

    return app


def _wants_json(request: Request, body: bytes) -> bool:
    """As asked for, else as sent."""
    accept = request.headers.get("accept", "")
    return "yaml" not in accept and ("json" in accept or body.lstrip()[:1] in (b"{", b"["))


async def _refuse(request: Request, error: Exception) -> Response:
    return (error if isinstance(error, BadRequest) else BadRequest(str(error))).response()
