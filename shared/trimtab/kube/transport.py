"""HTTP to the API server: credentials, time-outs and throttling.

The `kubernetes` package supplies the configuration and the TLS context. Requests go straight to aiohttp,
which it is built on: its own request path encodes with `json` and looks for proxies on a thread each time.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextvars import ContextVar
from typing import Any

import aiohttp
import orjson
from yarl import URL

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object
from trimtab.kube.errors import NO_ANSWER, ApiError
from trimtab.kube.login import Login

logger = logging.getLogger(__name__)

REQUEST_SECONDS = 30.0
_THROTTLED_ATTEMPTS = 5
_LONGEST_RETRY_AFTER = 5.0  # a longer wait is the caller's to schedule
_LOGIN_INTERVAL = 1.0

_NO_LIMIT = aiohttp.ClientTimeout()
_BROKEN = (aiohttp.ClientError, OSError, orjson.JSONDecodeError)  # TimeoutError is an OSError

may_write: ContextVar[Callable[[], bool]] = ContextVar("may_write", default=lambda: True)
"""Asked just before each write. A leader's tasks inherit one that turns false when its Lease runs out."""


class Transport:
    def __init__(self, login: Login) -> None:
        self._login = login
        self._login_lock = asyncio.Lock()
        self._login_tried = -math.inf
        self._session = aiohttp.ClientSession(
            # No limit: each watch holds a connection, and neither writes nor the Lease may queue behind
            # them. Callers bound their own concurrency.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, action: str, method: str, path: str, headers: Mapping[str, str], body: object = None
    ) -> Object:
        """`action` words the request for errors. `path` is already escaped."""
        data = None if body is None else orjson.dumps(body)
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                async with await self._open(action, method, path, headers, data, _NO_LIMIT) as response:
                    answer: Object = orjson.loads(await response.read())
                    return answer
        except _BROKEN as error:
            raise _unanswered(action, error) from None

    async def stream(
        self, action: str, path: str, headers: Mapping[str, str], silence: float
    ) -> AsyncGenerator[Object, None]:
        """The JSON lines of a long answer. More than `silence` seconds without a byte is an error."""
        try:
            async with asyncio.timeout(silence):
                limit = aiohttp.ClientTimeout(sock_read=silence)
                response = await self._open(action, "GET", path, headers, None, limit)
            try:
                unfinished: list[bytes] = []
                async for chunk in response.content.iter_any():
                    *lines, rest = chunk.split(b"\n")
                    for line in lines:
                        yield orjson.loads(b"".join((*unfinished, line)))
                        unfinished.clear()
                    unfinished.append(rest)
            finally:
                _hang_up(response)
        except _BROKEN as error:
            raise _unanswered(action, error) from None

    async def _open(
        self,
        action: str,
        method: str,
        path: str,
        headers: Mapping[str, str],
        data: bytes | None,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """Repeats only what the server is known not to have carried out: a 401 and a 429."""
        attempt = 0
        while True:
            attempt += 1
            login = self._login
            authorization = await login.authorization()
            if method != "GET" and not may_write.get()():
                raise ApiError(action, NO_ANSWER, "not sent, because the Lease has run out")
            response = await self._session.request(
                method,
                URL(login.configuration.host + path, encoded=True),
                headers={**headers, "Authorization": authorization} if authorization else headers,
                data=data,
                timeout=timeout,
                allow_redirects=False,
                ssl=login.tls,
                server_hostname=login.configuration.tls_server_name,
                proxy=login.configuration.proxy,
            )
            if response.status < 300:
                return response
            async with response:
                answer = _json_or_none(await response.read())
            error = ApiError.from_answer(
                action, response.status, answer, response.headers.get("Retry-After", "")
            )

            pause = 1.0 if error.retry_after is None else error.retry_after
            unknown = error.status == 401 or (error.status == 403 and login.anonymous)
            if error.status == 429 and attempt < _THROTTLED_ATTEMPTS and pause <= _LONGEST_RETRY_AFTER:
                await asyncio.sleep(pause)
            elif not (unknown and attempt == 1 and await self._log_in_again(login)):
                raise error

    async def _log_in_again(self, refused: Login) -> bool:
        """Whether there are newer credentials than those refused. Many refusals share one run of a plugin."""
        async with self._login_lock:
            if self._login is refused and time.monotonic() - self._login_tried >= _LOGIN_INTERVAL:
                try:
                    fresh = await refused.again()
                    # A kubeconfig rewritten for another cluster must not take a running program there.
                    if not fresh.anonymous and fresh.configuration.host == refused.configuration.host:
                        self._login = fresh
                except InvalidInput as error:
                    logger.warning("cannot refresh credentials: %s", error)
                self._login_tried = time.monotonic()
            return self._login is not refused


def _hang_up(response: aiohttp.ClientResponse) -> None:
    """An answer that was read to its end has given its connection back. Any other must not wait for TLS's goodbye."""
    if response.connection and response.connection.transport:
        response.connection.transport.abort()
    response.release()


def _json_or_none(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return None


def _unanswered(action: str, error: Exception) -> ApiError:
    if isinstance(error, TimeoutError):
        cause = "timed out"
    elif isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = f"the certificate of {error.host}:{error.port} is not trusted"
    elif isinstance(error, aiohttp.ClientConnectorError):
        cause = f"cannot connect to {error.host}:{error.port}"
    else:  # the text of the others can quote the answer
        cause = f"the answer was cut off or unreadable ({type(error).__name__})"
    return ApiError(action, NO_ANSWER, cause)
