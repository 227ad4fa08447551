import pytest

from trimtab.fields.managers import Owners, entries_of, holds_change, managers_of, with_managed_fields_of
from trimtab.fields.paths import parse_path


def entry(manager, second, spec):
    time = f"2026-01-05T10:00:{second:02}Z"
    return {"manager": manager, "operation": "Update", "time": time, "fieldsV1": {"f:spec": spec}}


def written(spec, *entries):
    return {"metadata": {"managedFields": list(entries)}, "spec": spec}


LIVE = written(
    {
        "ports": [{"name": "a", "port": 80}, {"name": "b", "port": 81}],
        "tags": ["x", "y"],
        "selector": {"app": "web"},
    },
    entry("first", 1, {"f:ports": {'k:{"port":80}': {".": {}, "f:name": {}}}, "f:selector": {}}),
    entry("second", 2, {"f:ports": {'k:{"port":81}': {"f:port": {}}}, "f:tags": {'v:"y"': {}}}),
)


@pytest.mark.parametrize(
    ("path", "managers"),
    [
        ("spec.ports", ["second", "first"]),
        ("spec.ports[name=a].name", ["first"]),
        ("spec.ports[1].port", ["second"]),
        ("spec.ports[1].name", []),
        ("spec.ports[2]", []),
        ("spec.tags[0]", []),
        ("spec.tags[1]", ["second"]),
        ("spec.selector.app", ["first"]),
        ("spec.selector.missing", []),
    ],
)
def test_a_field_has_the_managers_that_hold_it(path, managers):
    assert managers_of(LIVE, parse_path(path)) == managers


def test_a_member_of_an_atomic_value_is_named_by_nobody():
    assert Owners.of(LIVE).at("spec", "selector", "app").naming == []


def test_the_entry_that_holds_a_changed_field_is_the_writers():
    old = {**LIVE, "spec": {**LIVE["spec"], "ports": [{"name": "z", "port": 80}, {"name": "b", "port": 81}]}}
    writers = [each.manager for each in entries_of(LIVE) if holds_change(each, LIVE, old, ("spec",))]
    assert writers == ["first"]


def test_stored_entries_can_be_put_back():
    assert with_managed_fields_of(LIVE, written(LIVE["spec"], entry("third", 3, {}))) == LIVE
