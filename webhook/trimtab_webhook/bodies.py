"""Request bodies, within limits that are checked before any memory is spent on them."""

import asyncio
from typing import Any

import orjson
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope

from trimtab.fields.encoding import has_more_values

MIB = 1024 * 1024
MAX_REVIEW_BYTES = 8 * MIB
"""The API server takes 3 MiB a request, and a review holds the stored object as well."""

MAX_REVIEW_VALUES = 600_000

MAX_MANIFEST_BYTES = 3 * MIB

_UPLOAD_SECONDS = 10


class BadRequest(Exception):
    """A request that is not what its route takes. The message quotes none of it."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status

    def response(self) -> JSONResponse:
        return JSONResponse({"message": str(self)}, self.status)


def declared_length(scope: Scope) -> int | None:
    for name, value in scope["headers"]:
        if name == b"content-length":
            return int(value)  # the HTTP parser has checked it
    return None


def check_length(length: int | None, limit: int) -> None:
    if length is not None and length > limit:
        raise BadRequest(f"the body is larger than {limit // MIB} MiB. Send less at a time.", 413)


async def read_body(receive: Receive, limit: int) -> bytes:
    chunks, length = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise BadRequest("the connection closed before the body ended")
        chunks.append(message.get("body", b""))
        length += len(chunks[-1])
        check_length(length, limit)
        if not message.get("more_body"):
            return b"".join(chunks)


async def read_promptly(receive: Receive, limit: int) -> bytes:
    """For a request that others are waiting behind."""
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            return await read_body(receive, limit)
    except TimeoutError:
        raise BadRequest(f"the body did not arrive within {_UPLOAD_SECONDS} s", 408) from None


def parse_json(body: bytes) -> Any:
    if has_more_values(body, MAX_REVIEW_VALUES):
        raise BadRequest(f"the body holds more than {MAX_REVIEW_VALUES:,} values. Send less at a time.", 413)
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise BadRequest(
            f"the body is not JSON, or is nested too deeply (line {error.lineno}, column {error.colno}). "
            "`trimtab review` makes a review from a manifest."
        ) from None
