from dataclasses import replace

from tests.shared.render.kit import NOW, render_of
from tests.support import build
from trimtab.render.history import recording, releases_in
from trimtab.render.model import Status


def history_after(*outcomes, length=3):
    """Each is VALUE:OUTCOME of one release. Gives the releases that are kept, and the count of writes."""
    revisions, writes = {}, 0
    for each in outcomes:
        value, reason = each.split(":")
        render = render_of([build.config_map(data={"key": value})])
        render = replace(render, status=Status(1, [{"type": "Ready", "reason": reason}]))
        write, delete = recording(render, list(revisions.values()), length, NOW)
        assert not delete
        if write:
            revisions[write["metadata"]["name"]], writes = write, writes + 1
    return [f"{it.number}:{it.outcome}" for it in releases_in(list(revisions.values()))], writes


def test_a_full_history_takes_a_release_in_one_write():
    assert history_after(*(f"{n}:Ready" for n in range(5))) == (["3:Ready", "4:Ready", "5:Ready"], 5)


def test_bad_releases_do_not_push_out_the_last_good_one():
    assert history_after("a:Ready", *(f"{n}:Failed" for n in range(5)))[0] == [
        "1:Ready",
        "5:Failed",
        "6:Failed",
    ]


def test_a_release_that_was_once_ready_stays_so():
    assert history_after("a:Ready", "a:Ready", "a:Failed") == (["1:Ready"], 1)


def test_a_history_of_one_keeps_the_good_release():
    assert history_after("a:Ready", "b:Failed", length=1)[0] == ["1:Ready"]
