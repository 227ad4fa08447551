"""What a release stored must open unchanged in every later one. Never regenerate a file in `stored/`: add one.

Each holds Renders and their children as they were read from a sandbox, with its WorkloadDefaults, a ConfigMap
outside the Renders, and that sandbox's key. Format 2 has revisions too, and two of its releases are held.
"""

import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.config import freshness
from trimtab.admission import Context, admit_render, admit_workload, parse_defaults
from trimtab.admission.config_digest import Freshness, fingerprint
from trimtab.child.decisions import Create, Delete, Update
from trimtab.fields.objects import clone, key_of
from trimtab.kube import ApiError
from trimtab.render.model import parse_render
from trimtab.render.sealing import Keyring
from trimtab.render.storage import is_admitted, pairs_in, unpacked
from trimtab_controller.forecast import forecast, without_a_loop
from trimtab_controller.in_memory import InMemoryCluster
from trimtab_controller.turn import Setup


@pytest.fixture(params=["0.1.0", "format-2"])
def stored(request):
    stored = SimpleNamespace(
        **json.loads((Path(__file__).parent / f"stored/{request.param}.json").read_text())
    )
    stored.renders = getattr(stored, "renders", None) or [stored.render]
    stored.revisions = getattr(stored, "revisions", [])
    stored.key = bytes.fromhex(stored.key)
    stored.context = Context(key=stored.key, defaults=[parse_defaults(stored.defaults)])
    return stored


def test_admitting_a_stored_render_again_only_seals_its_values(stored):
    keyring = Keyring(stored.key)
    for render in stored.renders:
        again = admit_render(clone(render), render, stored.context).object
        assert is_admitted(render) and is_admitted(again)
        assert pairs_in(again) == pairs_in(keyring.seal(render, render["metadata"]["namespace"]))
        assert "frozen-" not in json.dumps(unpacked(again))


def test_stored_workloads_are_admitted_again_as_they_are(stored):
    for live in stored.children:
        assert admit_workload(clone(live), live, stored.context).object == live


def test_a_stored_config_digest_still_tells_the_same_config_from_other_config(stored):
    (web,) = (each for each in stored.children if key_of(each)[1::2] == ("Deployment", "web"))
    edited = stored.outside | {"data": {"key": "edited"}}
    for config, expected in ((stored.outside, Freshness.FRESH), (edited, Freshness.CHANGED)):
        assert freshness(web, {key_of(config): fingerprint(config, stored.key)}.get, stored.key) is expected


def test_a_stored_status_reads_back(stored):
    for render in stored.renders:
        entries = parse_render(render).status.entries.values()
        # The outline of the last form is not read: that form is in a revision.
        expected = [{k: v for k, v in it.items() if k != "outline"} for it in render["status"]["resources"]]
        assert [entry.stored() for entry in entries] == expected


def test_stored_children_get_no_write(stored):
    cluster, keyring = RefusingCluster(), Keyring(stored.key)
    cluster.objects = {key_of(each): each for each in (*stored.children, *stored.revisions)}
    for obj in stored.renders:
        render = parse_render(obj, keyring=keyring)
        told, _ = without_a_loop(forecast(cluster, render, None, Setup(keyring=keyring), datetime.now(UTC)))
        accounts = [(key, it.decision) for key, each in told.accounts.items() for it in each]
        assert [key for key, it in accounts if isinstance(it, Create | Update | Delete)] == []
        assert all(entry.revision for key, entry in told.entries.items() if key in cluster.objects)


class RefusingCluster(InMemoryCluster):
    """It refuses what the API server refused in the release that is held."""

    async def create(self, resource, body, *, dry_run=False):
        if body["metadata"]["name"] == "bad":
            raise ApiError("create bad", 422, "Invalid", causes=({"field": "spec"},))
        return await super().create(resource, body, dry_run=dry_run)
