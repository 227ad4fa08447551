import asyncio
import socket
import ssl
from contextlib import closing, suppress

import pytest
from yarl import URL

from tests.shared.kube.login.certificates import ROOT, Certificate, encoded
from trimtab.kube.login.proxies import proxy_for

# Go never uses the environment's proxy for loopback. This address is not loopback to Go, yet leads there.
HERE = "0.0.0.0"


class StandIns:
    """Listeners on loopback. Whatever they are asked for, they lead to the API server."""

    def __init__(self, desk):
        self.desk, self.seen, self.servers = desk, [], []

    def listen(self, greet, tls=None):
        async def serve(reader, writer):
            with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
                self.seen.append(await greet(reader, writer))
                answers, requests = await asyncio.open_connection(self.desk.plane.host, self.desk.plane.port)
                with closing(requests):
                    await asyncio.gather(_copy(reader, requests), _copy(answers, writer))

        self.servers.append(self.desk.loop.run(asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)))
        return self.servers[-1].sockets[0].getsockname()[1]

    def cluster(self, host=HERE):
        self.port = self.listen(direct)
        return {"server": f"https://{host}:{self.port}", "tls-server-name": self.desk.plane.host}


async def _copy(reader, writer):
    with closing(writer):
        while data := await reader.read(65536):
            writer.write(data)


async def direct(reader, writer):
    return "direct"


async def connect(reader, writer):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    assert "Bearer" not in head
    return "proxy as ann" if encoded("ann:a@b") in head else "proxy"


async def socks(reader, writer):
    async def counted():
        return await reader.readexactly((await reader.readexactly(1))[0])

    await reader.readexactly(1)
    await counted()
    writer.write(b"\5\2")
    await reader.readexactly(1)
    login = await counted(), await counted()
    writer.write(b"\1\0")
    await reader.readexactly(4)
    host = await counted()
    await reader.readexactly(2)
    writer.write(b"\5\0\0\1" + bytes(6))
    return *login, host


@pytest.fixture
def stand_ins(desk):
    stand_ins = StandIns(desk)
    yield stand_ins
    for server in stand_ins.servers:
        desk.loop.call(server.close)


def test_the_kubeconfigs_proxy_outranks_the_environment(desk, stand_ins, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    desk.write(cluster={"proxy-url": f"http://ann:a%40b@127.0.0.1:{stand_ins.listen(connect)}"})
    assert (desk.agreed(), set(stand_ins.seen)) == ("admin", {"proxy as ann"})


def test_a_proxy_can_itself_be_behind_tls(desk, stand_ins):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*Certificate("proxy", ROOT).save(desk.folder / "proxy"))
    both = encoded(ROOT.pem + desk.plane.certificate.read_text())
    proxy = f"https://127.0.0.1:{stand_ins.listen(connect, tls)}"
    desk.write(cluster={"proxy-url": proxy, "certificate-authority-data": both})
    assert (desk.agreed(), set(stand_ins.seen)) == ("admin", {"proxy"})


def test_a_socks_proxy_is_given_the_servers_name(desk, stand_ins):
    cluster = stand_ins.cluster("localhost") | {
        "proxy-url": f"socks5://ann:a%40b@127.0.0.1:{stand_ins.listen(socks)}"
    }
    desk.write(
        cluster=cluster | {"tls-server-name": "old.test", "certificate-authority-data": encoded(ROOT.pem)}
    )
    assert (desk.agreed(), set(stand_ins.seen)) == ("admin", {(b"ann", b"a@b", b"localhost")})


@pytest.mark.parametrize("scheme", ["http", "socks5", "ftp"])
def test_a_proxy_that_fails_is_not_gone_around(desk, scheme):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        desk.write(cluster={"proxy-url": f"{scheme}://ann:MARKER@127.0.0.1:{deaf.getsockname()[1]}"})
        assert "proxy" in desk.both_refuse().rpartition("'here'")[2]


def test_a_socks_proxy_that_hangs_up_is_named(desk, stand_ins):
    async def hang_up(reader, writer):
        await reader.read(16)
        raise EOFError

    desk.write(cluster={"proxy-url": f"socks5://127.0.0.1:{stand_ins.listen(hang_up)}"})
    assert "SOCKS proxy" in desk.both_refuse()


@pytest.mark.parametrize(
    ("exempt", "route"),
    [
        ("", "proxy"),
        ("other.test, *", "direct"),
        ("0.0.0.0/8", "direct"),
        ("0.0.0.0:{port}", "direct"),
        ("0.0.0.0:1", "proxy"),
        pytest.param(".0.0", "proxy", marks=pytest.mark.pinned),  # older kubectls take it for a domain
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(desk, stand_ins, monkeypatch, exempt, route):
    desk.write(cluster=stand_ins.cluster())
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{stand_ins.listen(connect)}")
    monkeypatch.setenv("NO_PROXY", exempt.format(port=stand_ins.port))
    assert (desk.agreed(), set(stand_ins.seen)) == ("admin", {route})


def test_no_credentials_travel_without_tls(desk, stand_ins):
    heads = []

    async def note(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        await reader.read()
        raise EOFError

    desk.write({"token": "MARKER", "as": "reader"}, {"server": f"http://127.0.0.1:{stand_ins.listen(note)}"})
    assert "403" in desk.both_refuse()
    assert {("MARKER" in head, "Impersonate-User: reader" in head) for head in heads} == {(False, True)}


@pytest.mark.parametrize(
    ("exempt", "server", "proxied"),
    [
        ("example.test", "example.test", False),
        ("Example.test", "api.example.test", False),
        ("example.test", "badexample.test", True),
        (".example.test", "example.test", True),
        (".example.test", "api.example.test", False),
        ("*.example.test", "api.example.test", False),
        ("*example.test", "api.example.test", True),
        ("example.test:443", "api.example.test", False),
        ("example.test:443", "api.example.test:6443", True),
        ("bücher.test", "api.xn--bcher-kva.test", False),
        ("2001:db8::/32", "[2001:db8::1]", False),
        ("2001:db8:0::1", "[2001:db8::1]", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
        ("192.0.2.0/24", "[2001:db8::1]", True),
        (",, :443, x/y, ..", "example.test", True),
        ("", "localhost", False),
        ("", "127.1.2.3", False),
        ("", "[::1]", False),
    ],
)
def test_an_entry_of_no_proxy_covers_what_it_does_in_go(exempt, server, proxied):
    environment = {"https_proxy": "proxy.test:3128", "no_proxy": exempt}
    assert bool(proxy_for(URL(f"https://{server}"), "", environment)) == proxied


def test_an_upper_case_variable_outranks_its_lower_case_twin():
    environment = {"HTTPS_PROXY": "upper.test", "https_proxy": "lower.test"}
    assert proxy_for(URL("https://example.test"), "", environment) == URL("http://upper.test")
