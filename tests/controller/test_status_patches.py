from datetime import timedelta

import jsonpatch
import orjson

from tests.shared.render.kit import NOW, stored
from tests.support import build
from trimtab.names import State
from trimtab.render.model import parse_render
from trimtab.render.status import Entry
from trimtab.render.storage import MAX_ITEMS, status_allowance
from trimtab_controller.status import status_change, summarize

DRIFT = [{"path": "spec." + "x" * 200, "manager": "someone"}] * 10


def saved(obj, change=lambda entry: entry, now=NOW):
    """The Render after a pass whose entries were changed so, and the patch that it took."""
    render = parse_render(obj)
    entries = [change(Entry.of(item).now(State.READY)) for item in render.items.values()]
    patch = status_change(render, summarize(render, entries, {}, None), None, entries, now).patch
    return jsonpatch.apply_patch(obj, patch), patch


def many(count):
    return stored([build.config_map(f"c{n}") for n in range(count)], metadata={"resourceVersion": "1"})


def test_status_does_not_change_with_time():
    obj, _ = saved(many(3))
    assert saved(obj, now=NOW + timedelta(days=1))[1] == []


def test_a_change_of_one_entry_sends_only_that_entry():
    obj, _ = saved(many(100))
    _, patch = saved(obj, lambda entry: entry.now(State.READY, "new") if entry.key.name == "c7" else entry)
    assert [operation["path"] for operation in patch] == ["/status/resources/7", "/metadata/resourceVersion"]


def test_status_gives_up_detail_to_keep_within_its_allowance():
    obj, _ = saved(many(MAX_ITEMS))
    obj, _ = saved(obj, lambda entry: entry.now(State.DRIFTED, "x" * 999, drift=DRIFT))
    assert len(orjson.dumps(obj["status"])) <= status_allowance(MAX_ITEMS)
    assert len(obj["status"]["resources"]) == MAX_ITEMS
