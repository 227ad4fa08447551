"""HTTP to the API server: identity, time-outs and throttling."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextvars import ContextVar
from typing import Any

import aiohttp
import orjson
from yarl import URL

from trimtab.fields.encoding import dumps, loads
from trimtab.fields.objects import Object, dig
from trimtab.kube.errors import NO_ANSWER, ApiError
from trimtab.kube.login import Login
from trimtab.kube.login.proxies import cause_of, session_through

REQUEST_SECONDS = 30.0
_THROTTLED_ATTEMPTS = 5
_LONGEST_RETRY_AFTER = 5.0  # a longer wait is the caller's to schedule
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

_NO_LIMIT = aiohttp.ClientTimeout()
_BROKEN = (aiohttp.ClientError, OSError, orjson.JSONDecodeError)  # TimeoutError is an OSError

may_write: ContextVar[Callable[[], bool]] = ContextVar("may_write", default=lambda: True)
"""Asked just before each write. A leader's tasks inherit one that turns false when its Lease runs out."""


class Transport:
    def __init__(self, login: Login) -> None:
        self._login = login
        self._session = session_through(login.proxy)
        self.restores = 0  # kept here, where all clients of one cluster share it

    async def close(self) -> None:
        await self._login.close()
        await self._session.close()

    async def request(
        self, action: str, method: str, path: str, headers: Mapping[str, str], body: object = None
    ) -> Object:
        """`action` words the request for errors. `path` is already escaped."""
        data = None if body is None else dumps(body)
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                async with await self._open(action, method, path, headers, data, _NO_LIMIT) as response:
                    answer: Object = loads(await response.read())
                    return answer
        except _BROKEN as error:
            raise ApiError(action, NO_ANSWER, cause_of(error)) from None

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
                        yield loads(b"".join((*unfinished, line)))
                        unfinished.clear()
                    unfinished.append(rest)
            finally:
                _hang_up(response)
        except _BROKEN as error:
            raise ApiError(action, NO_ANSWER, cause_of(error)) from None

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
        identity = await self._impersonation(action, headers.get("Impersonate-User"))
        attempt = 0
        while True:
            attempt += 1
            credentials = await self._login.credentials()
            authorization = (
                [("Authorization", credentials.authorization)] if credentials.authorization else []
            )
            if method != "GET" and not may_write.get()():
                raise ApiError(action, NO_ANSWER, "not sent, because this process no longer leads")
            response = await self._session.request(
                method,
                URL(self._login.server + path, encoded=True),
                headers=[*headers.items(), *identity, *authorization],
                data=data,
                timeout=timeout,
                allow_redirects=False,
                ssl=credentials.tls.context,
            )
            if response.status < 300:
                return response
            async with response:
                answer = _json_or_none(await response.read())
            error = ApiError.from_answer(
                action, response.status, answer, response.headers.get("Retry-After", "")
            )

            pause = 1.0 if error.retry_after is None else error.retry_after
            if error.status == 429 and attempt < _THROTTLED_ATTEMPTS and pause <= _LONGEST_RETRY_AFTER:
                await asyncio.sleep(pause)
            elif not (error.status == 401 and attempt == 1 and await self._login.renew(credentials)):
                raise error

    async def _impersonation(self, action: str, username: str | None) -> list[tuple[str, str]]:
        """The headers for the kubeconfig's `as`, unless the request acts as `username`.

        A request has room for one impersonation, and the server checks it against the credentials underneath.
        So `username` gets none of the groups of `as`, and is refused unless `as` could have impersonated it.
        """
        if not (username and self._login.impersonation):
            return self._login.impersonation
        attributes = {"verb": "impersonate", "resource": "users", "name": username}
        match username.split(":"):
            case ["system", "serviceaccount", namespace, name]:
                attributes |= {"resource": "serviceaccounts", "namespace": namespace, "name": name}
        headers = {"Content-Type": "application/json", "User-Agent": "trimtab"}
        review = {"spec": {"resourceAttributes": attributes}}
        if not dig(await self.request(action, "POST", _ACCESS_REVIEWS, headers, review), "status", "allowed"):
            message = f"the user that the kubeconfig names in `as` cannot impersonate {username}"
            raise ApiError(action, 403, "Forbidden", message)
        return []


def _hang_up(response: aiohttp.ClientResponse) -> None:
    """An answer that was read to its end has given its connection back. Any other must not wait for TLS's goodbye."""
    if response.connection and response.connection.transport:
        response.connection.transport.abort()
    response.release()


def _json_or_none(body: bytes) -> Any:
    try:
        return loads(body)
    except orjson.JSONDecodeError:
        return None
