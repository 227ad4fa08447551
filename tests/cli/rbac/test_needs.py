"""Which rights a child takes, by what may happen to it."""

import pytest

from tests.controller.actions import annotated
from tests.support import build
from trimtab.fields.objects import key_of
from trimtab_cli.rbac.needs import to_keep

DATABASE = build.workload("StatefulSet", "db", spec={"volumeClaimTemplates": [build.claim()]})


def rights(manifest):
    return {(it.verb, it.resource) for it in to_keep(key_of(manifest), "things", manifest)}


@pytest.mark.parametrize(
    ("annotations", "deletes"),
    [
        ({"prune": "false"}, False),
        ({"prune": "confirm"}, True),
        ({"prune": "false", "run-on": "upgrade"}, True),
    ],
)
def test_a_child_takes_the_right_to_delete_only_if_it_may_be_deleted(annotations, deletes):
    assert (("delete", "things") in rights(annotated(build.config_map(), **annotations))) is deletes


@pytest.mark.parametrize(("update", "grows"), [("InPlace", False), ("RecreateIfImmutable", True)])
def test_a_claim_template_that_can_grow_takes_rights_on_claims(update, grows):
    assert (("update", "persistentvolumeclaims") in rights(annotated(DATABASE, update=update))) is grows
