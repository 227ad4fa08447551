"""A loopback proxy in front of the real API server, which injects faults and otherwise only passes bytes on.

    with FaultyProxy(plane) as proxy:
        ...  # start a program with proxy.kubeconfig(its_usual_kubeconfig)
        fault = proxy.refuse(429, retry_after=1, method="PUT", path="/deployments/", times=3)
        eventually(lambda: fault.hits == 3)

A fault chooses requests by `method` and `path` (regular expressions; `path` is searched for in path and
query) and by `watch` (True: only watches, False: none). It lasts for `times` requests, or until `heal()`.
"""

import asyncio
import json
import math
import re
import ssl
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import aiohttp
import yaml
from aiohttp import web
from yarl import URL

from tests.support.background import Background

_HOP_BY_HOP = {"host", "connection", "content-length", "transfer-encoding"}
_EXPIRED = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}


class Seen(NamedTuple):
    method: str
    path: str
    watch: bool
    time: float  # time.monotonic()


@dataclass
class Fault:
    act: object
    method: str = ".*"
    path: str = ""
    watch: bool | None = None
    times: float = math.inf
    hits: int = 0

    def matches(self, seen):
        chosen = re.fullmatch(self.method, seen.method) and re.search(self.path, seen.path)
        return chosen and self.watch in (None, seen.watch) and self.hits < self.times

    def heal(self):
        self.times = 0


class FaultyProxy:
    def __init__(self, plane):
        self.requests = []  # every request that arrived, as Seen
        self._plane = plane
        self._faults = []
        self._watches = {}  # of each open watch, its path by the future that ends it

    def __enter__(self):
        with ExitStack() as stack:
            self._folder = stack.enter_context(tempfile.TemporaryDirectory())
            self._call = stack.enter_context(Background()).run
            self._call(self._start())
            stack.callback(lambda: self._call(self._stop()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def kubeconfig(self, source=None):
        """A kubeconfig that goes through the proxy with the token of `source`, by default the admin's."""
        config = yaml.safe_load(Path(source or self._plane.kubeconfig).read_text())
        for cluster in config["clusters"]:
            cluster["cluster"] |= {"server": self.url, "tls-server-name": self._plane.host}
        path = Path(tempfile.mkdtemp(dir=self._folder), "kubeconfig")
        path.write_text(yaml.safe_dump(config))
        return path

    def refuse(self, status, *, retry_after=None, **which):
        """Answer with a bare error, as a load balancer does. The server never sees the request."""

        async def act(request):
            headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
            return web.Response(status=status, text="injected fault", headers=headers)

        return self._add(act, which)

    def drop(self, *, delivered=False, **which):
        """Close the connection with no answer; if `delivered`, after the server has carried the request out."""

        async def act(request):
            if delivered and not _is_watch(request):
                async with await self._upstream(request) as answer:
                    await answer.read()
            return _cut(request)

        return self._add(act, which)

    def hang(self, **which):
        """Never answer."""
        return self._add(lambda request: asyncio.get_running_loop().create_future(), which)

    def heal(self):
        """End every fault. Watches that have stalled stay so: the client has to notice."""
        self._faults = []

    def stall_watches(self, path=""):
        """Open watches fall silent for ever, with their connections open. Returns how many there were."""
        return self._call(self._end_watches(path, "stall"))

    def expire_watches(self, path=""):
        """Open watches, stalled ones too, get 410 Gone, as after a compaction."""
        return self._call(self._end_watches(path, "expire"))

    def cut_watches(self, path=""):
        """Open watches, stalled ones too, lose their connections."""
        return self._call(self._end_watches(path, "cut"))

    def watching(self, path=""):
        """How many watches are open."""
        return sum(bool(re.search(path, watched)) for watched in list(self._watches.values()))

    def _add(self, act, which):
        self._faults.append(fault := Fault(act, **which))
        return fault

    async def _start(self):
        tls = ssl.create_default_context(cafile=self._plane.certificate)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
        )
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        # With the API server's own certificate: a client sends no credentials without TLS.
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(self._plane.certificate, self._plane.certificate.with_suffix(".key"))
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=serving).start()
        self.url = f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _end_watches(self, path, how):
        chosen = [end for end, it in self._watches.items() if re.search(path, it) and not end.done()]
        for end in chosen:
            end.set_result(how)
        await asyncio.sleep(0.01)  # so that their handlers have acted by the time the test goes on
        return len(chosen)

    async def _handle(self, request):
        seen = Seen(request.method, request.raw_path, _is_watch(request), time.monotonic())
        self.requests.append(seen)
        try:
            if fault := next((fault for fault in self._faults if fault.matches(seen)), None):
                fault.hits += 1
                return await fault.act(request)
            async with await self._upstream(request) as answer:
                head = {"status": answer.status, "headers": _end_to_end(answer.headers)}
                if not (seen.watch and answer.ok):
                    return web.Response(body=await answer.read(), **head)
                return await self._relay(request, answer, web.StreamResponse(**head))
        except (aiohttp.ClientError, OSError):  # the API server is down, and so is the proxy
            return _cut(request)

    async def _upstream(self, request):
        url, body = URL(self._plane.url + request.raw_path, encoded=True), await request.content.read()
        headers = _end_to_end(request.headers)
        return await self._session.request(request.method, url, headers=headers, data=body or None)

    async def _relay(self, request, answer, response):
        await response.prepare(request)
        how = await self._until_ended(request, _copy_lines(answer, response))
        while how == "stall":
            how = await self._until_ended(request, asyncio.Event().wait())
        if how == "cut":
            return _cut(request)
        if how == "expire":
            await response.write(json.dumps({"type": "ERROR", "object": _EXPIRED}).encode() + b"\n")
        return response

    async def _until_ended(self, request, work):
        """How the test ended the watch, or None if `work` finished first."""
        end, task = asyncio.get_running_loop().create_future(), asyncio.ensure_future(work)
        self._watches[end] = request.raw_path
        try:
            await asyncio.wait([end, task], return_when=asyncio.FIRST_COMPLETED)
            return end.result() if end.done() else task.result()
        finally:
            del self._watches[end]
            task.cancel()


async def _copy_lines(answer, response):
    """Whole lines only, so that an injected event never lands in the middle of a real one."""
    rest = b""
    with suppress(ConnectionError):
        async for chunk in answer.content.iter_any():
            lines, newline, rest = (rest + chunk).rpartition(b"\n")
            if newline:
                await response.write(lines + newline)


def _is_watch(request):
    return request.query.get("watch") in ("true", "1")


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]


def _cut(request):
    if request.transport:
        request.transport.abort()
    return web.Response()
