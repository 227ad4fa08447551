import pytest

from tests.support import build, eventually
from tests.webhook.restarter.operators import Operator
from tests.webhook.restarter.workloads import env_from, following
from trimtab import names


@pytest.fixture
def restarter(api):
    """Waits until the restarter leads and has listed everything, of which a ready webhook says nothing.

    Only the restarter notes the digest of config that comes after its workload, and it does so at once.
    """
    workload = api.create(following("CronJob", "probe", container=env_from("probe")))
    api.create(build.config_map("probe"))
    eventually(lambda: api.get(workload)["metadata"]["annotations"][names.CONFIG_DIGEST], interval=0.02)
    api.delete(workload)


@pytest.fixture
def operators(api):
    """Makes an `Operator` with its workload. All are stopped afterwards."""
    made = []

    def make(*args, sort=Operator, **options):
        made.append(sort(api, *args, **options))
        return made[-1]

    yield make
    for operator in made:
        operator.stop()
