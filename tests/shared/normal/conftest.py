import pytest


@pytest.fixture
def server(plain_api, plain_namespace):
    """A client of the cluster without Trimtab, in a fresh namespace."""
    return plain_api.within(plain_namespace)


@pytest.fixture
def create(server):
    """Creates an object for the length of the test, so that a cluster-scoped one affects no other test."""
    made = []

    def create(manifest, **options):
        made.append(server.create(manifest, server.namespace, **options))
        return made[-1]

    yield create
    for obj in reversed(made):
        if "namespace" not in obj["metadata"]:
            server.delete(obj, missing_ok=True)
