"""What a pod gives the programs: addresses of one family, or of both."""

import socket

import pytest

from tests.install.helm import rendered
from trimtab.errors import InvalidInput
from trimtab_cli.serving import listen

PROGRAMS = ["webhook", "controller"]


def shipped_host(program):
    (container,) = rendered()["Deployment", f"trimtab-{program}"]["spec"]["template"]["spec"]["containers"]
    (host,) = (each.removeprefix("--host=") for each in container["args"] if each.startswith("--host="))
    return host


def is_open(address, port):
    try:
        socket.create_connection((address, port), timeout=10).close()
    except ConnectionRefusedError:
        return False
    return True


def families_of(listener):
    with listener:
        return [is_open(address, listener.getsockname()[1]) for address in ("127.0.0.1", "::1")]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_charts_address_is_open_to_both_families(program):
    assert families_of(listen(shipped_host(program), 0)) == [True, True]


def test_a_kernel_without_ipv6_is_served_on_ipv4(monkeypatch):
    monkeypatch.setattr(socket, "has_ipv6", False)
    assert families_of(listen("::", 0)) == [True, False]


def test_one_address_opens_no_other():
    assert families_of(listen("::1", 0)) == [False, True]


def test_an_occupied_port_is_refused_with_the_remedy():
    with listen("::1", 0) as first, pytest.raises(InvalidInput, match="Choose another --host or --port"):
        listen("::1", first.getsockname()[1])
