from contextlib import closing

import pytest

from tests.shared.child.keeper import Keeper
from tests.support import build
from tests.support.mutator import Mutators


@pytest.fixture
def server(plain_api, plain_namespace):
    """A client of the cluster without Trimtab, in a fresh namespace."""
    return plain_api.within(plain_namespace)


@pytest.fixture
def keeper(server):
    return Keeper(server)


@pytest.fixture
def mutators(server):
    with closing(Mutators(server)) as served:
        yield served


@pytest.fixture(scope="session")
def widget(plain_api):
    """Makes manifests of a custom kind that has no schema, so that the server tracks its lists as a whole."""
    plain_api.define(build.crd("Widget", "ownership.test"))
    return lambda spec, name="one", **metadata: build.manifest(
        "ownership.test/v1", "Widget", name, spec=spec, **metadata
    )
