"""The restarter's records and config digests of format 2 must open whole, and restart nothing anew.

The file holds a namespace that follows its config, as it was read from a sandbox of that release, with the records
and the digest key. Three restarts are held in it: by a partition, by OnDelete and by a disruption budget.
"""

import json
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from trimtab import names
from trimtab.admission import Context, admit_workload
from trimtab.admission.config_digest import fingerprint
from trimtab.fields.objects import clone, key_of, labels_of
from trimtab_webhook.restarter.follower import Follower
from trimtab_webhook.restarter.plan import Snapshot, plan
from trimtab_webhook.restarter.records import CONFIG, RESTART, Restart
from trimtab_webhook.restarter.schedule import Action

STORED = SimpleNamespace(**json.loads((Path(__file__).parent / "stored/format-2-restarts.json").read_text()))
KEY = bytes.fromhex(STORED.key)
WORKLOADS = {it["metadata"]["name"]: it for it in STORED.workloads}
CONTEXT = Context(
    key=KEY,
    namespaces={"shop": {names.RESTART_ON_CHANGE: "true"}},
    objects={key_of(it): fingerprint(it, KEY) for it in STORED.config},
    replaces_pods=True,
)


def records(sort):
    return [it for it in STORED.records if labels_of(it)[names.RECORD] == sort]


def due(config):
    """What a new leader that finds these objects is to do, by workload."""
    follower = Follower(SimpleNamespace(restores=0), CONTEXT, recorder=None)
    for obj in (*config, *STORED.workloads):
        follower._watches.caches[key_of(obj)[:2]].put(obj)
    for record in records(CONFIG):
        follower._record_cache.put(record)
    follower._check()
    return {key.name: pending.action for key, pending in follower._schedule._waiting.items()}


def test_stored_digests_restart_nothing():
    # That release also digested an operator's own config, so this one digest is taken anew.
    assert due(STORED.config) == {"reloading": Action.NOTE}


def test_stored_digests_still_tell_of_a_change():
    edited = [it | {"data": {"a": "edited"}} if it["kind"] == "ConfigMap" else it for it in STORED.config]
    restarted = {name for name, action in due(edited).items() if action is Action.RESTART}
    assert restarted == {"stamped", "joined", "ownerless", "owned", "manual", "budgeted"}


@pytest.mark.parametrize("manager", ["helm", names.RESTARTER])
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_stored_workload_is_admitted_again_as_it_is(name, manager):
    live = WORKLOADS[name]
    assert admit_workload(clone(live), live, CONTEXT, field_manager=manager).object == live


def test_records_of_restarts_open_whole():
    assert len(records(RESTART)) == 3
    for record in records(RESTART):
        stored = json.loads(record["data"][RESTART])
        del stored["survey"]["evicts"]
        opened = json.loads(json.dumps(asdict(Restart.of_record(record)), default=list))
        assert {field: opened[field] for field in stored} == stored


def test_a_restart_under_way_goes_on_with_only_the_pods_that_were_left():
    written = {}
    for restart in map(Restart.of_record, records(RESTART)):
        snapshot = Snapshot(WORKLOADS[restart.workload.name], STORED.pods, STORED.replica_sets)
        patches = plan(restart, restart.survey, snapshot).patches
        written[restart.workload.name] = [str(key_of(patch.target)) for patch in patches]
    (replica_set,) = map(key_of, STORED.replica_sets)
    assert written == {"parted": ["Pod/parted-0"], "manual": ["Pod/manual-0"], "budgeted": [str(replica_set)]}
