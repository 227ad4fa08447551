"""The queue and back-off, which need no cluster. Time is simulated."""

import asyncio

from trimtab_controller.pacing import Fight, Pace, Retry
from trimtab_controller.queue import Queue


def queue_of(*names, per_namespace=99):
    queue = Queue(per_namespace)
    for name in names:
        queue.add(name)
    return queue


def take(queue, count=None):
    async def taken():
        return [await asyncio.wait_for(queue.take(), 5) for _ in range(count or len(queue))]

    return " ".join(asyncio.run(taken()))


def test_a_name_waits_only_once():
    assert take(queue_of("n/a", "n/b", "n/a")) == "n/a n/b"


def test_a_name_is_not_handed_out_while_it_is_worked_on():
    queue = queue_of("n/a")
    take(queue)
    queue.add("n/a")
    assert len(queue) == 0
    queue.done("n/a")
    assert take(queue) == "n/a"


def test_urgent_names_overtake_the_backlog_without_starving_it():
    queue = queue_of("n/1", "n/2", "n/a")
    for name in "abcdef":
        queue.add(f"n/{name}", urgent=True)
    assert take(queue) == "n/a n/b n/c n/d n/1 n/e n/f n/2"


def test_namespaces_take_turns():
    assert take(queue_of("a/1", "a/2", "a/3", "b/1", "c/1", "b/2")) == "a/1 b/1 c/1 a/2 b/2 a/3"


def test_a_namespace_with_all_its_turns_under_way_is_passed_over():
    queue = queue_of("a/1", "a/2", "a/3", per_namespace=2)
    assert take(queue, 2) == "a/1 a/2"
    queue.add("b/1")
    assert take(queue, 1) == "b/1"
    queue.done("a/1")
    assert take(queue) == "a/3"


def test_pauses_grow_to_a_limit_and_early_failures_do_not_count():
    retry, pace = Retry(), Pace(1, 2, 5)
    assert [retry.failed(pace, now) for now in (0, 0.5, 1, 3, 7, 12)] == [1, 0.5, 2, 4, 5, 5]
    assert retry.failed(pace, 13, at_least=60) == 60


def test_five_repairs_of_one_field_in_a_minute_are_a_fight_that_ends_in_peace():
    fight = Fight()
    for now in (0, 20, 40, 60, 80):
        fight.repaired(["slow"], now)
    for now in range(100, 105):
        assert fight.holds_back(["slow", "fast"], now) == 0
        fight.repaired(["fast"], now)
    assert (fight.holds_back(["fast"], 105), fight.holds_back(["slow"], 105)) == (9, 0)

    fight.repaired(["fast"], 114)
    assert fight.holds_back(["fast"], 114) == 20
    fight.repaired(["fast"], 300)
    assert fight.holds_back(["fast"], 300) == 0
