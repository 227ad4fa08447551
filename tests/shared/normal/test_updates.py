"""`allocated`, `immutable` and `sticky` against real updates."""

from random import Random

import pytest

from tests.shared.normal.generated import mutant
from tests.shared.normal.oracle import body_for, specimens
from tests.support import Refused
from trimtab.fields.changes import diff
from trimtab.fields.objects import clone
from trimtab.fields.paths import overlaps
from trimtab.kinds import kind_of

# An APIService without a backend would break discovery for the other tests.
NAMES = [name for name in specimens() if not name.startswith("APIService/")]
STEPS = 25


def try_update(server, manifest):
    """The live object, the body that would update it, and the dry run's answer: None if that is refused."""
    while True:
        live = server.get(manifest, namespace=server.namespace)
        before = clone(live)
        body = body_for(manifest, live)
        assert live == before
        try:
            return live, body, server.replace(body, dry_run=True)
        except Refused as refusal:
            if refusal.status != 409:  # a conflict is a controller writing its status
                return live, body, None


def content(obj):
    return {**obj, "metadata": None, "status": None}


def is_valid(server, manifest):
    with pytest.raises(Refused) as refused:
        server.create(manifest, server.namespace, dry_run=True)
    return refused.value.reason == "AlreadyExists"


@pytest.mark.pinned
@pytest.mark.parametrize("name", NAMES)
def test_an_update_goes_as_forecast(server, create, name):
    manifest = renamed(specimens()[name], f"for-{server.namespace}")
    random, kind = Random(name), kind_of(manifest)
    create(manifest)
    live, body, answer = try_update(server, manifest)
    assert diff(live, body) == []
    assert diff(content(live), content(answer)) == []

    for changed in (mutant(manifest, random) for _ in range(STEPS)):
        if not is_valid(server, changed):
            continue
        live, body, answer = try_update(server, changed)
        ignored = answer and diff(content(body_for(changed, answer)), content(answer))
        for change in ignored or ():
            assert any(overlaps(change.path, fields) for fields in kind.sticky), str(change)
        assert bool(kind.immutable(body, live)) == bool(answer is None or ignored), [
            *map(str, diff(live, body))
        ]


def renamed(manifest, name):
    """Cluster-scoped objects outlast their deletion by a moment, so each gets a name of its own."""
    manifest = clone(manifest)
    if manifest["kind"] == "CustomResourceDefinition":
        manifest["spec"]["group"] = f"{name}.test"
        name = f"specimens.{name}.test"
    manifest["metadata"]["name"] = name
    return manifest
