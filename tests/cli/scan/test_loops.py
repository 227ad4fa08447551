import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.support.build import config_map, manifest, secret
from tests.support.helm import record
from trimtab_cli.report.accepted import Accepted
from trimtab_cli.scan import loops
from trimtab_cli.scan.loops import LoopWatch


def findings_of(write, times=40, every=0.5):
    """`write(n)` gives a manager and the top-level fields that it sets, which it then holds."""
    watch = LoopWatch()
    for number in range(times):
        manager, fields = write(number)
        obj = manifest("example.test/v1", "Widget", "one", namespace="shop", **fields)
        held = {f"f:{name}": {} for name in fields}
        entries = [{"manager": manager, "operation": "Update", "fieldsV1": held}]
        obj["metadata"] |= {"resourceVersion": str(number), "generation": number, "managedFields": entries}
        watch.observe("MODIFIED", obj, number * every)
    return list(watch.findings())


def test_a_flip_names_its_writers_and_its_rate():
    (finding,) = findings_of(lambda n: ("ab"[n % 2], {"spec": {"size": n % 2}}))
    assert (finding.loop.writers, finding.loop.rate) == (["a", "b"], 120)
    assert [(each.path, each.expected, each.found) for each in finding.fields] == [("spec.size", 0, 1)]


def test_an_accepted_loop_stays_accepted_whoever_wrote_last():
    (first,), (second,) = (
        findings_of(lambda n: ("ab"[n % 2], {"spec": {"size": n % 2}}), times) for times in (40, 41)
    )
    assert second.unless(Accepted(first.as_entries())) is None
    assert second.unless(Accepted([{"type": "loop", "writer": "b"}])) is None
    assert second.unless(Accepted([{"type": "loop", "writer": "c"}])) == second


def test_an_operator_that_fights_an_autoscaler_is_a_loop():
    (finding,) = findings_of(
        lambda n: (("kube-controller-manager", "operator")[n % 2], {"spec": {"replicas": n % 2}})
    )
    assert finding.loop.writers == ["kube-controller-manager", "operator"]


@pytest.mark.parametrize(
    "write",
    [
        lambda n: ("agent", {"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": str(n)}]}}),
        lambda n: ("kube-controller-manager", {"status": {"active": n % 3}}),
        lambda n: ("kube-controller-manager", {"endpoints": [{"ready": n % 2}]}),
        lambda n: ("operator", {"status": {"readyReplicas": n, "observedGeneration": n}}),
        lambda n: ("trimtab", {"status": {"conditions": [{"message": f"{n} of 40 resources ready"}]}}),
        lambda n: ("scaler", {"spec": {"replicas": n % 3}}),
        lambda n: ("operator", {"spec": {"same": 1}}),
    ],
    ids=[
        "heartbeat",
        "kubernetes-reports",
        "kubernetes-follows",
        "rollout",
        "waves",
        "autoscaler",
        "no-change",
    ],
)
def test_routine_writes_are_no_loop(write):
    assert findings_of(write) == []


def test_a_slow_routine_is_no_loop_however_long_the_watch():
    def write(number):
        return "operator", {"status": {"checked": number}}

    assert len(findings_of(write, times=500, every=2)) == 1
    assert findings_of(write, times=500, every=15) == []


def test_a_loop_is_found_among_more_changes_than_memory_holds(monkeypatch):
    monkeypatch.setattr(loops, "_MOST_BYTES", 50_000)
    watch = LoopWatch()
    for number in range(200):
        for obj in (config_map(f"once-{number}"), config_map("hot", {"n": str(number)})):
            obj["metadata"]["resourceVersion"] = str(number)
            watch.observe("MODIFIED", obj, number / 10)
    assert [finding.key.name for finding in watch.findings()] == ["hot"]


def test_loops_are_seen_through_a_real_watch(api, scan):
    config, password = api.create(config_map()), api.create(secret())
    lease = api.create(manifest("coordination.k8s.io/v1", "Lease", "lock"))
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "again", rules=[], labels={"a": "1"})
    release, stop = api.create(record()), threading.Event()

    def write():
        for number in count():
            if stop.wait(0.05):
                return
            api.patch(config, {"data": {"key": str(number % 2)}}, manager=f"writer-{number % 2}")
            api.patch(password, {"stringData": {"key": f"hunter{number}"}}, manager="rotator")
            api.patch(lease, {"spec": {"leaseTransitions": number}}, manager="leader")
            api.patch(release, {"stringData": {"release": f"hook {number}"}}, manager="Helm")
            api.delete(api.create(role, manager="replacer"))

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            done = scan("--watch-for=10s", "--type=loop", code=1)
        finally:
            stop.set()
        writing.result()

    found = {each["kind"]: each for each in done.json["findings"]}
    assert {kind: each["writers"] for kind, each in found.items()} == {
        "ConfigMap": ["writer-0", "writer-1"],
        "Secret": ["rotator"],
        "Role": ["replacer"],
    }
    assert [(it["path"], it["found"]) for it in found["Secret"]["fields"]] == [("data.key", "(hidden)")]
