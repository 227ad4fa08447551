"""The detector in simulated time."""

import copy
import itertools
import tracemalloc

import pytest

from tests.support import build
from trimtab.admission.loops import CURRENT_SECONDS, Loop, LoopType
from trimtab.names import RESTARTER
from trimtab_webhook.radar import evidence
from trimtab_webhook.radar.detector import MAX_SUSPECTS, WINDOW_SECONDS, Detector

IMAGE = "spec.template.spec.containers[name=app].image"


class Workload:
    """Stores each write as the API server would, and shows it to the detector."""

    def __init__(self, detector=None, uid="uid"):
        self.detector = detector or Detector()
        self.stored = build.deployment(spec={"replicas": 2})
        self.stored["metadata"] |= {"uid": uid, "generation": 1, "resourceVersion": "1"}
        self.found = []

    def write(
        self, now, manager="operator", *, seen=True, stored=True, version=None, request=None, **changes
    ):
        new = copy.deepcopy(self.stored)
        container = build.template_of(new)["spec"]["containers"][0]
        for name, value in changes.items():
            (new["spec"] if name == "replicas" else container)[name] = value
        if new != self.stored:
            new["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:spec": {}}}]
        new["metadata"]["resourceVersion"] = version or self.stored["metadata"]["resourceVersion"]
        request = {
            "operation": "UPDATE",
            "options": {"fieldManager": manager},
            "userInfo": {"username": "robot"},
            "oldObject": self.stored,
            "object": new,
        } | (request or {})
        if seen and (loop := self.detector.observe(request, new, now)):
            self.found.append((now, loop))
        if stored and new["spec"] != self.stored["spec"]:
            generation = new["metadata"]["generation"] + 1
            new["metadata"] |= {"generation": generation, "resourceVersion": str(generation)}
            self.stored = new

    @property
    def loops(self):
        return [loop for _, loop in self.found]


def test_a_writer_that_changes_nothing_is_reported_with_its_rate():
    workload = Workload()
    for second in range(0, 120, 2):
        workload.write(second)
    assert workload.loops == [Loop(LoopType.NO_OP, ("operator (robot)",), (), 30)]


def test_a_loop_that_goes_on_is_reported_again_before_it_looks_ended():
    workload = Workload()
    for second in range(0, 3600, 10):
        workload.write(second)
    gaps = [later - earlier for (earlier, _), (later, _) in itertools.pairwise(workload.found)]
    assert len(gaps) > 10
    assert WINDOW_SECONDS <= min(gaps) <= max(gaps) <= CURRENT_SECONDS


def test_a_periodic_resync_raises_no_alarm():
    workload = Workload()
    for second in range(0, 3600, 15):
        workload.write(second)
    assert workload.loops == []


@pytest.mark.parametrize(
    "options",
    [
        {"request": {"dryRun": True}},
        {"request": {"operation": "CREATE", "oldObject": None}},
        {"version": "stale"},
        {"manager": RESTARTER},
        {"image": "refused", "stored": False},
    ],
    ids=["dry run", "create", "conflict", "restarter", "refused"],
)
def test_writes_that_are_not_a_loop_are_not_counted(options):
    workload = Workload()
    for second in range(100):
        workload.write(second, **options)
    assert workload.loops == []


def test_two_writers_that_fight_are_both_named_without_the_values():
    workload = Workload()
    for second in range(30):
        manager = "ab"[second % 2]
        workload.write(second, manager, image=f"MARKER-{manager}")
    assert workload.loops == [Loop(LoopType.FLIP, ("a (robot)", "b (robot)"), (IMAGE,), 60)]
    assert "MARKER" not in f"{workload.loops[0]} {workload.loops[0].annotations()}"


def test_one_writer_that_cycles_through_values_is_reported():
    workload = Workload()
    for second in range(30):
        workload.write(second, image=f"app:{second % 3}")
    assert [(loop.type, loop.fields) for loop in workload.loops] == [(LoopType.FLIP, (IMAGE,))]


def test_a_fight_with_an_autoscaler_is_found_from_the_one_side_that_is_seen():
    workload = Workload()
    for turn in range(12):
        workload.write(turn * 15, "autoscaler", seen=False, replicas=3 + turn)
        workload.write(turn * 15 + 1, "operator", replicas=2)
    assert workload.loops == [Loop(LoopType.FLIP, ("autoscaler", "operator (robot)"), ("spec.replicas",), 4)]


def test_an_autoscaler_alone_raises_no_alarm():
    workload = Workload()
    for second in range(600):
        workload.write(second, "autoscaler", replicas=1 + second % 2)
    assert workload.loops == []


def test_many_releases_and_a_few_rollbacks_raise_no_alarm():
    workload = Workload()
    for second, release in enumerate([*range(50), 48, 49, 48, 50, 48]):
        workload.write(second, image=f"app:{release}")
    assert workload.loops == []


def test_a_loop_is_found_among_a_crowd_of_ordinary_writes():
    looping = Workload()
    for number in range(3000):
        Workload(looping.detector, f"uid-{number}").write(number / 100, image="app:2")
        if number % 100 == 0:
            looping.write(number / 100)
    assert len(looping.loops) == 1


def test_more_loops_than_suspects_are_still_reported():
    detector = Detector()
    workloads = [Workload(detector, f"uid-{number}") for number in range(MAX_SUSPECTS + 50)]
    for second in range(0, 100, 5):
        for workload in workloads:
            workload.write(second)
    assert sum(len(workload.loops) for workload in workloads) == MAX_SUSPECTS


def test_a_flood_gets_a_bounded_number_of_close_looks(monkeypatch):
    looks = []
    monkeypatch.setattr(evidence.Evidence, "add", lambda *_: looks.append(1))
    detector = Detector()
    for workload in [Workload(detector, f"uid-{number}") for number in range(50)]:
        for _ in range(60):
            workload.write(0)
    assert len(looks) == 500


def test_memory_stops_growing_with_the_number_of_objects():
    detector, workload = Detector(), build.deployment()

    def flood(numbers):
        for number in numbers:
            workload["metadata"]["uid"] = f"uid-{number}"
            for _ in range(4):
                request = {"operation": "UPDATE", "oldObject": workload, "object": workload}
                detector.observe(request, workload, number)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = flood(range(1000)), flood(range(1000, 6000))
    finally:
        tracemalloc.stop()
    assert late < early * 1.5


def test_a_field_that_gets_an_ever_new_value_is_reported():
    workload = Workload()
    for second in range(60):
        workload.write(second, workingDir=f"/{second}")
    field = "spec.template.spec.containers[name=app].workingDir"
    assert workload.loops == [Loop(LoopType.CHURN, ("operator (robot)",), (field,), 60)]


def test_ever_new_values_that_are_refused_raise_no_alarm():
    workload = Workload()
    for second in range(60):
        workload.write(second, workingDir=f"/{second}", stored=False)
    assert workload.loops == []


@pytest.mark.parametrize(("uids", "types"), [(range(20), [LoopType.RECREATE]), ([1] * 20, [])])
def test_deletes_are_a_loop_only_if_the_object_comes_back(uids, types):
    detector, found = Detector(), []
    for second, uid in enumerate(uids):
        request = {"operation": "DELETE", "oldObject": build.deployment()}
        request["oldObject"]["metadata"]["uid"] = str(uid)
        found += filter(None, [detector.observe(request, {}, second)])
    assert [loop.type for loop in found] == types
