import pytest

from tests.support import build
from trimtab_controller.settings import Scope


@pytest.mark.parametrize(
    ("scope", "holds"),
    [
        ("team=blue@", True),
        ("team in (red, green)", False),
        ("@blog,shop", True),
        ("@blog", False),
        ("team=blue,!old@shop", True),
        ("team=blue@blog", False),
    ],
)
def test_a_shard_holds_a_render_that_matches_both_its_labels_and_its_namespaces(scope, holds):
    assert (
        Scope.parse(scope).holds(build.render("app", [], namespace="shop", labels={"team": "blue"})) == holds
    )
