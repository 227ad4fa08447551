"""What a release stored must open unchanged in every later one. Never regenerate a file in `stored/`: add one.

Each holds a Render and its children as they were read from a sandbox, with its WorkloadDefaults, a ConfigMap
outside the Render, and that sandbox's digest key.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.config import freshness
from trimtab.admission import Context, admit_render, admit_workload, parse_defaults
from trimtab.admission.config import Freshness, fingerprint
from trimtab.child.decide import decide
from trimtab.child.decisions import Nothing, Situation
from trimtab.fields.objects import clone, key_of
from trimtab.render.model import parse_render
from trimtab.render.storage import is_admitted


@pytest.fixture(params=["0.1.0"])
def stored(request):
    stored = SimpleNamespace(
        **json.loads((Path(__file__).parent / f"stored/{request.param}.json").read_text())
    )
    stored.key = bytes.fromhex(stored.key)
    stored.context = Context(key=stored.key, defaults=[parse_defaults(stored.defaults)])
    return stored


def test_a_stored_render_is_admitted_again_as_it_is(stored):
    assert is_admitted(stored.render)
    assert admit_render(clone(stored.render), stored.render, stored.context).object == stored.render


def test_stored_workloads_are_admitted_again_as_they_are(stored):
    for live in stored.children:
        assert admit_workload(clone(live), live, stored.context).object == live


def test_a_stored_config_digest_still_tells_the_same_config_from_other_config(stored):
    (web,) = (each for each in stored.children if each["kind"] == "Deployment")
    edited = stored.outside | {"data": {"key": "edited"}}
    for config, expected in ((stored.outside, Freshness.FRESH), (edited, Freshness.CHANGED)):
        assert freshness(web, {key_of(config): fingerprint(config, stored.key)}.get, stored.key) is expected


def test_stored_children_need_no_request_and_their_status_reads_back(stored):
    render, children, key = stored.render, stored.children, stored.key
    parsed = parse_render(render)
    inventory, live = parsed.status.entries, {key_of(each): each for each in children}
    assert [entry.stored() for entry in inventory.values()] == render["status"]["resources"]
    for item in parsed.items.values():
        child = item.child(parsed.owner, key)
        last_sync = inventory[child.key].last_sync
        decision = decide(child, live.get(child.key), Situation(last_sync=last_sync))
        assert isinstance(decision, Nothing) and last_sync.applied == child.digest
