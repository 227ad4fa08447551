import pytest

from tests.controller.world import BROKEN, refused, released
from tests.support import build
from trimtab import names


def good(number):
    return [build.deployment(image=f"app:{number}")]


def bad(number):
    return [build.workload("Job", f"job-{number}", image=BROKEN)]


def history_of(world):
    return [f"{it.number}:{it.outcome}" for it in world.releases()]


def test_the_history_keeps_the_latest_releases():
    assert history_of(released(*map(good, range(5)), history=3)) == ["3:Ready", "4:Ready", "5:Ready"]


@pytest.mark.parametrize(
    ("length", "latest"), [(1, ["5:Progressing"]), (2, ["4:Progressing", "5:Progressing"])]
)
def test_bad_releases_do_not_push_out_the_last_good_one(length, latest):
    world = released(good(0), *(good(f"{n}{BROKEN}") for n in range(4)), history=length)
    assert history_of(world) == ["1:Ready", *latest]


def test_a_release_that_was_once_ready_stays_so():
    world = released(good(0))
    world.delete(world.get("web")).settle(pods=False)
    assert (world.ready_condition()["status"], history_of(world)) == ("False", ["1:Ready"])


def test_a_release_that_was_replaced_keeps_its_outcome():
    assert history_of(released(bad(0), good(1))) == ["1:Failed", "2:Ready"]


def test_a_restart_is_no_release():
    world = released(good(0))
    world.annotate({names.RESTARTED_AT: "2026-01-01T00:00:00Z"}).settle()
    assert (history_of(world), len(world.revisions())) == (["1:Ready"], 1)


def test_a_revision_is_stored_before_any_of_it_is_written():
    world = released(good(0)).apply(good(1)).crash_after("update web")
    assert [it["spec"]["generation"] for it in world.revisions()] == [1, 2]


def test_a_revision_in_force_outlives_the_length_of_the_history():
    world = released(good(0), *([refused(*good(n))] for n in (1, 2, 3)), history=0)
    assert [it["spec"]["generation"] for it in world.revisions()] == [1, 4]


def test_a_revision_goes_once_none_of_it_is_in_force():
    world = released(good(0), [refused(*good(1))], good(2), history=0)
    assert [it["spec"]["generation"] for it in world.revisions()] == [3]


def test_a_controller_that_starts_at_rest_reads_no_revision():
    world = released(good(0), good(1))
    requests = world.requests
    world.restart_controller().settle()
    assert world.requests - requests == 1  # the child, to see that its identity may read it
