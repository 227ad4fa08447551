"""Connections through a SOCKS proxy. Only a login that names one loads this."""

from typing import Any

import aiohttp_socks
from aiohttp.connector import Connection
from yarl import URL

from trimtab.kube.login.proxies import ProxyFailed

_FAILURES = (
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyTimeoutError,
    EOFError,
)


class SocksConnector(aiohttp_socks.ProxyConnector):
    """Fails with one of aiohttp's errors, which the library's own are not. As in Go, the proxy resolves names."""

    def __init__(self, proxy: URL, **pool: Any) -> None:
        host, port = proxy.host or "", proxy.port or 1080
        super().__init__(host, port, username=proxy.user, password=proxy.password, rdns=True, **pool)
        self._address = f"{host}:{port}"

    async def connect(self, *args: Any, **options: Any) -> Connection:
        try:
            return await super().connect(*args, **options)
        except _FAILURES as error:
            raise ProxyFailed(f"cannot connect through the SOCKS proxy {self._address} ({error})") from None
