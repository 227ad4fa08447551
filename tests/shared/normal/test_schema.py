"""The generated table, and the defaults of every field in it, against what the server shows a webhook."""

import re
from random import Random

import pytest

from tests.shared.normal.generated import PINNED, skeleton, value_of
from tests.shared.normal.oracle import differences
from tools.schema.seeds import SEEDS
from tools.schema.server import connect, echoing
from tools.schema.table import generate
from trimtab.normal import normalize
from trimtab.normal.schema import TABLE, built_ins

pytestmark = pytest.mark.pinned

# A webhook is called before the server prepares an object for storage. The dry-run tests cover these.
SET_LATER = {
    "Deployment": r"spec\.strategy\.rollingUpdate\..*",  # differs only beside another type, which is invalid
    "Node": r"spec\.taints.*",
    "EndpointSlice": r"endpoints.*deprecatedTopology.*",
    "Namespace": r"spec\.finalizers",
    "PersistentVolumeClaim": r"spec\.dataSource.*",
    "Service": r"spec\.(ipFamilyPolicy|clusterIPs|internalTrafficPolicy)",
    "ServiceAccount": r"secrets.*",
}


@pytest.fixture(scope="module")
def echo(control_plane):
    with connect(control_plane.kubeconfig) as server, echoing(server):
        yield server


def test_the_table_is_what_the_generator_makes_of_the_pinned_server(echo):
    assert generate(echo).splitlines() == TABLE.read_text().splitlines()


@pytest.mark.parametrize(
    ("api_version", "kind"), [name.split() for name in PINNED["kinds"] if name.split()[1] not in SEEDS]
)
def test_defaults_are_the_servers_in_every_corner_of_a_kind(echo, api_version, kind):
    shape, random = built_ins()[api_version, kind].type, Random(kind)
    later, echoed = re.compile(SET_LATER.get(kind, "(?!)")), 0
    for fields in (skeleton(shape), *(value_of(shape, random, depth=7) for _ in range(8))):
        manifest = fields | {"apiVersion": api_version, "kind": kind, "metadata": {"name": "trial"}}
        # What storage would do to empty lists has not been done yet, so they are not sent.
        manifest = without_empty_lists(manifest)
        if answer := echo.decoded(manifest):  # admission refuses a Pod that names a missing class
            found = differences(normalize(manifest, namespace="default"), answer)
            assert {path: pair for path, pair in found.items() if not later.fullmatch(path)} == {}
            echoed += 1
    assert echoed


def without_empty_lists(value):
    if isinstance(value, dict):
        return {field: without_empty_lists(item) for field, item in value.items() if item != []}
    return [without_empty_lists(item) for item in value] if isinstance(value, list) else value
