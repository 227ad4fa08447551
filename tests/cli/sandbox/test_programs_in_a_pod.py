"""Both programs, started as a container runtime in an IPv6 pod would start them."""

import resource

import pytest

from tests.support import eventually
from trimtab_cli.sandbox.network import is_ready
from trimtab_cli.serving import listen


@pytest.fixture(scope="module", params=["webhook", "controller"])
def started(request, sandbox):
    program = getattr(sandbox, request.param).program
    with listen("::1", 0) as probe:
        port = probe.getsockname()[1]
    command = [
        "sh",
        "-c",
        'ulimit -Sn 256 && exec "$@"',
        "-",
        *program.command("--host=::1", f"--port={port}"),
    ]
    process = sandbox.plane.processes.start(f"{request.param}-in-a-pod", command)
    try:
        eventually(lambda: is_ready("::1", port, tls=request.param == "webhook") or process.check())
        yield process
    finally:
        process.stop()


def test_a_program_that_is_ready_over_ipv6_has_raised_its_limit_of_open_files(started):
    soft, hard = resource.prlimit(started.pid, resource.RLIMIT_NOFILE)
    assert soft == hard > 256
