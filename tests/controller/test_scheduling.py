"""The queue, back-off and status, which need no cluster. Time is simulated."""

import asyncio
from datetime import UTC, datetime

import orjson

from trimtab.fields.objects import Key
from trimtab.names import State
from trimtab.render.model import MAX_ITEMS, status_allowance
from trimtab_controller.inventory import Entry, inventory_of
from trimtab_controller.pacing import Fight, Pace, Retry
from trimtab_controller.queue import Queue
from trimtab_controller.status import status_of, summarize


def drain(queue):
    async def taken():
        return [await queue.take() for _ in range(len(queue))]

    return "".join(asyncio.run(taken()))


def test_a_name_waits_once_and_is_not_handed_out_while_it_is_worked_on():
    queue = Queue()
    for name in "aba":
        queue.add(name)
    assert drain(queue) == "ab"
    queue.add("a")
    queue.add("a")
    assert len(queue) == 0
    queue.done("a")
    queue.done("b")
    assert drain(queue) == "a"


def test_urgent_names_overtake_the_backlog_without_starving_it():
    queue = Queue()
    for name in "12a":
        queue.add(name)
    for name in "abcdef":
        queue.add(name, urgent=True)
    assert drain(queue) == "abcd1ef2"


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


def test_status_does_not_change_with_time_and_keeps_within_its_allowance():
    drift = [{"path": "spec." + "x" * 200, "manager": "someone"}] * 10
    entries = [
        Entry("v1", Key("", "ConfigMap", "shop", f"config-{n}")).now(State.DRIFTED, "x" * 999, drift=drift)
        for n in range(MAX_ITEMS)
    ]
    render = {"metadata": {"generation": 1}}
    render["status"] = status_of(render, summarize(entries), entries, datetime(2026, 1, 1, tzinfo=UTC))

    assert len(orjson.dumps(render["status"])) <= status_allowance(MAX_ITEMS)
    assert list(inventory_of(render)) == [entry.key for entry in entries]
    assert (
        status_of(render, summarize(entries), entries, datetime(2027, 1, 1, tzinfo=UTC)) == render["status"]
    )
