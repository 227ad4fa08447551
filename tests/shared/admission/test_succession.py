"""What admission says of a write that replaces a password, or changes a paused child."""

import pytest

from tests.controller.world import KEY, refused, released
from tests.support import build
from trimtab.admission import Context, admit_render


def database(password, *, has_claims=True):
    spec = {"volumeClaimTemplates": [build.claim()]} if has_claims else {}
    container = {"envFrom": [{"secretRef": {"name": "secret"}}]}
    return [build.secret(data=password), build.workload("StatefulSet", "db", container=container, spec=spec)]


def warns(world, resources):
    warnings = admit_render(world.proposal(resources), world.render(), Context(key=KEY)).warnings
    return any("a value changes that StatefulSet/db uses" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("password", "has_claims", "is_warned"),
    [({"a": "2"}, True, True), ({"a": "2"}, False, False), ({"a": "1", "b": "2"}, True, False)],
)
def test_a_new_value_is_warned_of_if_a_volume_may_need_the_old_one(password, has_claims, is_warned):
    world = released(database({"a": "1"}, has_claims=has_claims))
    assert warns(world, database(password, has_claims=has_claims)) is is_warned


def test_going_back_from_a_value_that_was_never_written_is_not_warned_of():
    world = released(database({"a": "1"}), [*database({"a": "2"}), refused(build.service())])
    assert not warns(world, database({"a": "1"}))


@pytest.mark.parametrize(("value", "is_warned"), [("in force", False), ("third", True)])
def test_a_paused_childs_change_is_said_to_wait_unless_it_returns_to_the_form_in_force(value, is_warned):
    def config(value):
        return build.config_map(data={"key": value})

    world = released([config("in force")])
    world.annotate(world.pause(only=config(""))).apply([config("waiting")]).settle()
    context = Context(key=KEY, objects=world.server.objects)
    warnings = admit_render(world.proposal([config(value)]), world.render(), context).warnings
    assert any("will wait" in warning for warning in warnings) is is_warned


def test_applying_the_same_value_after_the_loss_of_the_key_is_not_warned_of(monkeypatch):
    world = released(database({"a": "1"}))
    monkeypatch.setattr("tests.controller.world.KEY", b"a new key")
    world.restart_controller().settle()
    assert world.entries()["secret"]["state"] == "Blocked"
    sent = world.proposal(database({"a": "1"}))
    assert not admit_render(sent, world.render(), Context(key=b"a new key")).warnings
