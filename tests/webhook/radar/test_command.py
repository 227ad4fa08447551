from datetime import UTC, datetime, timedelta

import pytest

from trimtab.admission.loops import Loop, LoopType
from trimtab.fields.times import format_time
from trimtab.names import LOOP
from trimtab_cli.events import current_loops

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def event(name, rate, minutes_ago):
    return {
        "metadata": {"annotations": Loop(LoopType.NO_OP, ("operator",), (), rate).annotations()},
        "involvedObject": {"namespace": "shop", "kind": "Deployment", "name": name},
        "lastTimestamp": format_time(NOW - timedelta(minutes=minutes_ago)),
    }


def test_each_current_loop_is_shown_once_by_its_latest_report_the_fastest_first():
    events = [event("slow", 10, 0), event("fast", 50, 1), event("fast", 900, 4), event("ended", 99, 7)]
    assert [(loop["name"], loop["rate"]) for loop in current_loops(events, NOW)] == [
        ("fast", 50),
        ("slow", 10),
    ]


@pytest.mark.parametrize("finding", ["", "[]", "7", '{"type": "Other"}', '{"writers": 1, "fields": 2}'])
def test_an_event_that_is_not_the_radars_is_passed_over(finding):
    foreign = event("web", 10, 0) | {"metadata": {"annotations": {LOOP: finding}}}
    assert current_loops([foreign], NOW) == []
