import asyncio
import socket
import ssl
from datetime import UTC, datetime

import pytest

from tests.support import eventually
from tests.support.background import Background
from trimtab.errors import InvalidInput
from trimtab_webhook.certificates import mounted
from trimtab_webhook.certificates.authority import CERTIFICATE, KEY, renewed


def new_pair():
    return renewed({}, "webhook.test", datetime.now(UTC), trusted=False)


def served(address):
    return ssl.get_server_certificate(address, timeout=60).encode()


@pytest.fixture
def loop():
    with Background() as running:
        yield running


def test_changed_files_are_served_once_they_match(loop, tmp_path, caplog):
    first, second = new_pair(), new_pair()
    for name in (CERTIFICATE, KEY):
        (tmp_path / name).write_bytes(first[name])
    certificates = loop.run(mounted(tmp_path))
    loop.start(certificates.run())

    async def serve(listener):
        server = await asyncio.start_server(lambda _, it: it.close(), sock=listener, ssl=certificates.context)
        await server.serve_forever()

    listener = socket.create_server(("127.0.0.1", 0))
    loop.start(serve(listener))
    assert served(listener.getsockname()) == first[CERTIFICATE]

    (tmp_path / CERTIFICATE).write_bytes(second[CERTIFICATE])
    eventually(lambda: "keeping the previous certificate" in caplog.text)
    assert served(listener.getsockname()) == first[CERTIFICATE]

    (tmp_path / KEY).write_bytes(second[KEY])
    eventually(lambda: served(listener.getsockname()) == second[CERTIFICATE])


def test_a_folder_without_a_usable_pair_is_refused_at_the_start(loop, tmp_path):
    with pytest.raises(InvalidInput, match=r"--tls-dir .*: cannot read .*tls\.crt"):
        loop.run(mounted(tmp_path))
    (tmp_path / CERTIFICATE).write_bytes(new_pair()[CERTIFICATE])
    (tmp_path / KEY).write_bytes(new_pair()[KEY])
    with pytest.raises(InvalidInput, match="not a matching pair"):
        loop.run(mounted(tmp_path))
