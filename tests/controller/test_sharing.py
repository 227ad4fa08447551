"""One per-node object that two Renders list under `Recreate`."""

import pytest

from tests.controller.actions import (
    acts_for,
    annotated,
    apply,
    assert_at_rest_everywhere,
    event_about,
    uid_of,
)
from tests.support import build, entry, eventually, wait_ready, wait_state

CHANGES = {
    "image": {"image": "example.test/agent:2"},
    "imagePullSecrets": {"pod": {"imagePullSecrets": [{"name": "registry"}]}},
    "tolerations": {"pod": {"tolerations": [{"key": "pool", "operator": "Exists"}]}},
    "serviceAccountName": {"pod": {"serviceAccountName": "deployer"}},
    "labels": {"labels": {"tier": "node"}},
}


@pytest.fixture(params=["Pod", "NodeAgent"])
def agent(request, api):
    if request.param != "Pod":
        api.define(build.crd("NodeAgent", scope="Cluster"))

    def agent(**options):
        obj = annotated(build.bare_pod(api.namespace, **options), update="Recreate", shared="true")
        return obj if request.param == "Pod" else obj | {"apiVersion": "example.test/v1", "kind": "NodeAgent"}

    return agent


@pytest.fixture
def share(api, deployer):
    """Of two Renders made in one second, the first by name counts as older."""
    return lambda name, *resources, **spec: apply(api, resources, name, serviceAccountName=deployer, **spec)


def test_each_change_in_the_enforcing_render_recreates_it_and_the_other_defers(
    sandbox, api, namespace, agent, share
):
    kind = agent()["kind"]
    wait_ready(api, share("first", agent()))
    second = wait_ready(api, share("second", agent()))
    assert entry(second, kind, namespace)["state"] == "Ready"

    options = {}
    for field, change in CHANGES.items():
        options = options | change | {"pod": options.get("pod", {}) | change.get("pod", {})}
        uid, requests = uid_of(api, agent()), sandbox.requests()
        first = wait_ready(api, share("first", agent(**options)))

        assert uid_of(api, agent()) != uid
        assert "lastRepair" not in entry(first, kind, namespace)  # the author asked for it
        event_about(api, "Recreating", field)
        assert [each.verb for each in requests.writes() if acts_for(namespace, each)] == ["delete", "create"]
        eventually(
            lambda field=field: field in str(wait_state(api, second, kind, namespace, "Deferred")["drift"])
        )

    assert f"{namespace}/first" in entry(wait_ready(api, second), kind, namespace)["message"]
    assert_at_rest_everywhere(sandbox, namespace)


def test_it_returns_enforcement_passes_on_and_the_last_one_out_prunes(api, namespace, agent, share):
    def image():
        return (api.get(agent()) or {})["spec"]["containers"][0]["image"]

    first = wait_ready(api, share("first", agent(image="one")))
    second = wait_ready(api, share("second", agent(image="two")))
    third = wait_ready(api, share("third", agent(image="two")))
    uid = uid_of(api, agent())
    api.delete(agent())
    eventually(lambda: uid_of(api, agent()) not in (None, uid))
    assert image() == "one"

    api.delete(first)
    eventually(lambda: image() == "two")
    wait_state(api, second, agent()["kind"], namespace, "Ready")

    uid = uid_of(api, agent())
    wait_ready(api, share("second"))
    eventually(
        lambda: api.get(agent())["metadata"]["annotations"]["trimtab.dev/render"] == f"{namespace}/third"
    )
    assert uid_of(api, agent()) == uid

    api.delete(third)
    eventually(lambda: api.get(agent()) is None and api.get(third) is None)


def test_a_suspended_render_hands_over_and_takes_back(api, share):
    def config(value):
        return annotated(build.config_map(data={"key": value}), shared="true")

    wait_ready(api, share("first", config("one")))
    wait_ready(api, share("second", config("two")))
    share("first", config("one"), suspend=True)
    eventually(lambda: api.get(config(""))["data"]["key"] == "two")
    share("first", config("one"))
    eventually(lambda: api.get(config(""))["data"]["key"] == "one")


def test_two_that_leave_together_leave_nothing(api, share):
    config = annotated(build.config_map(), shared="true")
    for name in ("first", "second"):
        wait_ready(api, share(name, config))
    api.kubectl("delete", "renders", "--all", "--timeout=90s")
    assert api.get(config) is None


def test_listing_an_object_without_the_right_to_it_does_not_win_it(api, namespace, share):
    config = annotated(build.config_map(namespace=namespace), shared="true")
    intruder = api.within(api.new_namespace())
    wait_state(intruder, apply(intruder, [config], "aaa"), "ConfigMap", "config", "Blocked")
    eventually(
        lambda: (
            api.create(build.config_map("clock"), dry_run=True)["metadata"]["creationTimestamp"]
            > intruder.get("Render", "aaa")["metadata"]["creationTimestamp"]
        )
    )

    wait_ready(api, share("rightful", config))
    wait_ready(api, share("rightful"))

    assert api.get(config) is None
    intruder.delete("Render", "aaa")


def test_sharing_needs_both_to_agree(api, share):
    wait_ready(api, share("first", build.config_map()))
    second = share("second", annotated(build.config_map(), shared="true"))
    assert wait_state(api, second, "ConfigMap", "config", "Blocked")["reason"] == "NotOurs"
