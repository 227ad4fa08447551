"""What other parties' mutating webhooks make of a child, on a real server."""

import secrets

import pytest

from tests.support import build
from tests.support.build import template_of
from trimtab import names
from trimtab.child.last_sync import LastSync

WORKLOADS = ["deployments", "jobs", "pods"]


def container_of(obj):
    return (obj if obj["kind"] == "Pod" else template_of(obj))["spec"]["containers"][0]


def workload(kind, **options):
    return build.bare_pod(**options) if kind == "Pod" else build.workload(kind, **options)


@pytest.fixture
def registry(mutators):
    """A webhook pins each tag to `registry["digest"]`."""
    state = {"digest": "a"}

    def pin(obj, request):
        if "@" not in container_of(obj)["image"]:
            container_of(obj)["image"] += "@sha256:" + state["digest"] * 64

    mutators.add(pin, WORKLOADS)
    return state


def mirror(obj, request):
    container_of(obj)["image"] = "mirror.test/" + container_of(obj)["image"]


@pytest.mark.parametrize("kind", ["Deployment", "Job", "Pod"])
@pytest.mark.parametrize("remembers", [True, False])
def test_a_tag_that_has_moved_changes_no_pod(keeper, registry, kind, remembers):
    policy = {names.UPDATE: "RecreateIfImmutable"}
    pinned = container_of(keeper.keep(workload(kind, annotations=policy)))["image"]
    registry["digest"] = "b"
    keeper.last_sync = keeper.last_sync if remembers else LastSync()

    live = keeper.keep(workload(kind, annotations=policy, labels={"chart": "2"}))

    assert (container_of(live)["image"], live["metadata"]["labels"]["chart"]) == (pinned, "2")
    keeper.assert_at_rest()


def test_an_edit_of_the_template_gets_todays_pin(keeper, registry):
    keeper.keep(build.deployment())
    registry["digest"] = "b"
    assert container_of(keeper.keep(build.deployment(container={"args": ["-v"]})))["image"].endswith("b")


def test_a_restart_recreates_nothing_for_a_tag_that_has_moved(keeper, registry):
    web = build.deployment(annotations={names.UPDATE: "Recreate"})
    uid, registry["digest"] = keeper.keep(web)["metadata"]["uid"], "b"
    template_of(web)["metadata"]["annotations"] = stamp = {names.RESTARTED_AT: "2026-01-05T10:00:00Z"}
    live = keeper.keep(web)
    assert (live["metadata"]["uid"], template_of(live)["metadata"]["annotations"]) == (uid, stamp)


@pytest.mark.parametrize(
    "edit",
    [{"labels": {"n": "1"}}, {"annotations": {names.IGNORE: "spec.paused"}}, {"container": {"args": ["-v"]}}],
)
def test_a_rewriter_is_not_fed_its_own_output(keeper, mutators, edit):
    mutators.add(mirror)
    keeper.keep(build.deployment())
    assert container_of(keeper.keep(build.deployment(**edit)))["image"] == f"mirror.test/{build.IMAGE}"


def test_adoption_feeds_no_rewriter(keeper, server, mutators):
    mutators.add(mirror)
    server.create(build.deployment())
    assert container_of(keeper.keep(build.deployment()))["image"] == f"mirror.test/{build.IMAGE}"


def test_the_repair_of_a_scale_feeds_no_rewriter(keeper, server, mutators):
    mutators.add(mirror)
    keeper.keep(web := build.deployment(spec={"replicas": 1}))
    server.patch(web, {"spec": {"replicas": 2}}, subresource="scale")
    assert container_of(keeper.keep())["image"] == f"mirror.test/{build.IMAGE}"


def test_a_repair_beside_a_webhook_is_one_request(keeper, server, registry):
    keeper.keep(web := build.deployment())
    server.patch(web, {"spec": {"revisionHistoryLimit": 1}}, manager="kubectl-edit")
    keeper.keep()
    assert (keeper.writes, keeper.dry_runs) == (1, 0)


@pytest.mark.parametrize("count", [1, 30])
def test_a_value_that_is_set_only_on_create_survives_updates(keeper, mutators, widget, count):
    def identify(obj, request):
        obj["spec"] |= {f"id{number}": secrets.token_hex() for number in range(count)}

    mutators.add(identify, ["widgets"], operations=["CREATE"])
    created = keeper.keep(widget({"size": 1}))["spec"]
    assert keeper.keep(widget({"size": 2}))["spec"] == created | {"size": 2}


def test_a_value_from_creation_survives_where_no_second_object_may_be_made(keeper, mutators, widget):
    def only_one(obj, request):
        obj["spec"]["zone"] = "north"
        return None if request["name"] == "one" else "one is enough"

    mutators.add(only_one, ["widgets"], operations=["CREATE"])
    keeper.keep(widget({"size": 1}))
    assert keeper.keep(widget({"size": 2}))["spec"] == {"size": 2, "zone": "north"}


def test_a_field_that_one_server_dropped_is_sent_to_the_next(keeper, mutators):
    dropped = ["setHostnameAsFQDN"]
    mutators.add(lambda obj, request: [template_of(obj)["spec"].pop(name, None) for name in dropped])
    keeper.keep(build.deployment(pod={"setHostnameAsFQDN": False}), server="old")
    dropped.clear()
    keeper.assert_at_rest(server="old")
    assert template_of(keeper.keep(server="new"))["spec"]["setHostnameAsFQDN"] is False


def test_another_server_is_no_reason_to_pin_anew(keeper, registry):
    keeper.keep(build.deployment(), server="old")
    registry["digest"] = "b"
    keeper.keep(server="new")
    assert (keeper.writes, keeper.dry_runs) == (0, 0)
