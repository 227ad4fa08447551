import pytest

from tests.restarter.operators import Operator


@pytest.fixture
def operators(api):
    """Makes an `Operator` with its workload. All are stopped afterwards."""
    made = []

    def make(*args, **options):
        made.append(Operator(api, *args, **options))
        return made[-1]

    yield make
    for operator in made:
        operator.stop()
