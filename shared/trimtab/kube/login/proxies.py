"""The route to a server: direct or by a proxy, chosen by the rules of golang.org/x/net/http/httpproxy."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import aiohttp
from yarl import URL

from trimtab.errors import InvalidInput

_SOCKS = ("socks5", "socks5h")
_WITH_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([^:]*)")


def proxy_for(server: URL, proxy_url: str, environment: Mapping[str, str]) -> URL | None:
    """A kubeconfig's `proxy_url` holds whatever the environment says."""
    if proxy_url:
        return _parsed(proxy_url, "proxy-url")
    variable = f"{server.scheme.upper()}_PROXY"
    proxy, exempt = (environment.get(it) or environment.get(it.lower(), "") for it in (variable, "NO_PROXY"))
    entries = ("127.0.0.0/8", "::1", *exempt.lower().split(","))
    if not proxy or server.host == "localhost" or any(_covers(entry.strip(), server) for entry in entries):
        return None
    return _parsed(proxy if "://" in proxy else f"http://{proxy}", f"${variable}")


def session_through(proxy: URL | None) -> aiohttp.ClientSession:
    # No limit: each watch holds a connection, and neither writes nor the Lease may queue behind them.
    # Callers bound their own concurrency.
    pool = {"limit": 0, "keepalive_timeout": 60}
    if proxy and proxy.scheme in _SOCKS:
        from trimtab.kube.login.socks import SocksConnector

        return aiohttp.ClientSession(
            connector=SocksConnector(proxy, **pool), cookie_jar=aiohttp.DummyCookieJar()
        )
    connector = aiohttp.TCPConnector(**pool)  # type: ignore[arg-type]
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy)


def cause_of(error: Exception) -> str:
    """Why a request got no answer. The error's own text can quote the answer, or a proxy's password."""
    certificate = getattr(error, "certificate_error", error)
    if why := getattr(certificate, "verify_message", ""):
        return f"the server's certificate is not trusted ({why})"
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ProxyFailed):
        return str(error)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"cannot connect to the proxy {error.host}:{error.port}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect to {error.host}:{error.port}"
    return f"the answer was cut off or unreadable ({type(error).__name__})"


class ProxyFailed(aiohttp.ClientConnectionError):
    """Its text is safe to show."""


def _parsed(text: str, source: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text)).host and url.scheme in ("http", "https", *_SOCKS):
            return url
    raise InvalidInput(f"{source} must be a URL that starts with http://, https:// or socks5://")


def _covers(entry: str, server: URL) -> bool:
    """Whether one entry of NO_PROXY exempts the server."""
    host = server.raw_host or ""
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
        return False
    if split := _WITH_PORT.fullmatch(entry):
        entry = split[1] or split[2] or ""
        if split[3] not in ("", str(server.port)):
            return False
    if address is not None or not entry:
        return address is not None and address == _address(entry)
    with suppress(UnicodeError):
        entry = ".".join(label.encode("idna").decode() for label in entry.split("."))
    if entry.startswith((".", "*.")):  # only what is below the domain
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
