import pytest

from tests.support.background import Background
from tests.support.proxy import FaultyProxy


@pytest.fixture
def proxy(control_plane):
    with FaultyProxy(control_plane) as running:
        yield running


@pytest.fixture
def loop(proxy):
    with Background() as running:
        yield running


@pytest.fixture
def client(loop, proxy):
    """The client under test, as the admin, behind the proxy."""
    return loop.connect(proxy.kubeconfig())


@pytest.fixture
def admin(plain_api, plain_namespace):
    """An independent client, in a fresh namespace, that no fault touches."""
    return plain_api.within(plain_namespace)
