"""The rules about whole Renders: order, waiting, pruning, sharing and deletion. They run in memory."""

import pytest

from tests.controller.actions import annotated
from tests.controller.world import BROKEN, HOST, REFUSED, World, labelled, refused, released
from tests.support import build
from trimtab import names
from trimtab.fields.objects import dig
from trimtab.kube import ApiError
from trimtab_controller.plan import BATCH

CONFIG, WEB = build.config_map(), build.deployment()
FAILING = build.deployment("failing", image=BROKEN)
WIDGET = build.manifest("example.test/v1", "Widget", "widget")
FAR = build.manifest("v1", "Namespace", "far")
SHARED = annotated(CONFIG, shared="true")
ANYWHERE = {"serviceAccountName": "deployer"}


def config_maps(count):
    return [build.config_map(f"c{n}") for n in range(count)]


def autoscaler():
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 9,
    }
    return build.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", spec=spec)


def mounting(name, kind="Deployment", **spec):
    return build.workload(
        kind, "web", spec=spec, pod={"volumes": [{"name": "v", "configMap": {"name": name}}]}
    )


def value_in(world):
    return world.get("config")["data"]["key"]


# Order


def test_what_is_used_is_written_before_what_uses_it():
    assert World().apply([WIDGET, WEB, CONFIG]).settle() == ["create config", "create web", "create widget"]


def test_a_wave_comes_before_the_order_of_kinds():
    world = World().apply([annotated(CONFIG, wave="1"), WEB, annotated(WIDGET, wave="-1")])
    assert world.settle() == ["create widget", "create web", "create config"]


@pytest.mark.parametrize("first", [FAILING, build.workload("Job", "failing", image=BROKEN), refused(FAILING)])
def test_a_wave_that_is_not_ready_holds_the_later_ones(first):
    message = released([first, annotated(CONFIG, wave="1")]).messages()["config"]
    assert message == f"its new form waits for {first['kind']}/failing of wave 0 to be Ready"


def test_a_held_wave_goes_on_once_what_it_awaited_is_ready():
    world = World().apply([WEB, annotated(CONFIG, wave="1")])
    assert (world.settle(pods=False), world.settle()) == (["create web"], ["create config"])


def test_a_workload_does_not_wait_for_config_of_a_later_wave():
    world = released([mounting("other")]).apply([annotated(CONFIG, wave="1"), mounting("config")])
    assert world.settle() == ["update web", "create config"]


def test_a_workload_does_not_roll_ahead_of_its_config():
    world = released([mounting("other")]).apply([refused(CONFIG), mounting("config")], atomic=False)
    assert world.settle() == []


def test_a_workload_that_waits_for_its_config_is_kept_true():
    world = released([mounting("other")], [refused(CONFIG), mounting("config")], atomic=False)
    assert world.edit("web", lambda it: it["spec"].update(minReadySeconds=3)).settle() == ["update web"]


def test_a_new_workload_is_created_once_its_wave_comes_though_its_config_is_refused():
    world = World().apply(
        [annotated(build.deployment("first"), wave="-1"), refused(CONFIG), mounting("config")]
    )
    assert world.settle() == ["create first", "create web"]


def test_a_turn_is_bounded():
    world = World().apply(config_maps(3 * BATCH))
    world.take_turn()
    assert len(world.children()) == BATCH


def test_a_repair_asks_only_about_the_child_that_changed():
    world = released(config_maps(50))
    requests = world.requests
    world.edit("c7", lambda it: it["data"].update(key="other")).settle()
    assert world.requests - requests == 2  # the child, and status


# Pruning


def test_pruning_goes_in_reverse():
    world = released([annotated(build.crd(), prune="true"), CONFIG, WEB, WIDGET], **ANYWHERE)
    deleted = world.apply([], **ANYWHERE).settle()
    assert deleted == ["delete widget", "delete web", "delete config", "delete widgets.example.test"]


def test_an_operator_is_not_pruned_while_its_custom_resource_lingers():
    world = released([WEB, WIDGET]).set_finalizers("widget", "example.test/cleanup")
    world.apply([]).settle()
    assert world.messages()["web"] == "it is pruned once Widget/widget is gone"


def test_a_stuck_finalizer_holds_up_no_later_release():
    world = released([WEB, WIDGET]).set_finalizers("widget", "example.test/cleanup")
    world.apply([WEB]).settle()
    assert (world.apply([]).settle(), world.ready_condition()["status"]) == (["delete web"], "True")


@pytest.mark.parametrize("new", [FAILING, refused(FAILING)])
def test_nothing_is_pruned_until_what_replaces_it_is_ready(new):
    assert released([CONFIG], [new]).messages()["config"] == "it is pruned once Deployment/failing is Ready"


def left_of_two_config_maps(workload, status):
    """After a release that drops both, and whose workload is Ready with this status."""
    world = released([CONFIG, build.config_map("other"), workload("config")])
    world.apply([workload("new")]).settle(pods=False)
    live = world.get("web")
    world.server.put(live | {"status": status | {"observedGeneration": live["metadata"]["generation"]}})
    world.settle(pods=False)
    assert "web" not in world.messages()
    return world.children().keys() - {"web"}


@pytest.mark.parametrize("updated", [0, 1])
@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Deployment", {"paused": True}),
        ("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}),
        ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
        ("DaemonSet", {"updateStrategy": {"type": "OnDelete"}}),
    ],
)
def test_config_outlives_the_pods_of_a_rollout_that_is_held_back(kind, spec, updated):
    status = {"replicas": 1, "availableReplicas": 1, "updatedReplicas": updated}
    if kind == "DaemonSet":
        status = {"currentNumberScheduled": 1, "updatedNumberScheduled": updated}
    left = left_of_two_config_maps(lambda name: mounting(name, kind, **spec), status)
    assert left == (set() if updated else {"config", "other"})


def test_config_outlives_a_template_that_is_not_written():
    status = {"replicas": 1, "availableReplicas": 1, "updatedReplicas": 1}
    left = left_of_two_config_maps(lambda name: annotated(mounting(name), update="CreateOnly"), status)
    assert left == {"config"}


def at_host(name):
    return labelled(build.service(name), {HOST: "shop.example"})


@pytest.mark.parametrize("beside", [[], [CONFIG]], ids=["alone", "tried first"])
def test_a_dropped_child_makes_room_for_its_successor(beside):
    world = released([at_host("old"), WEB]).apply([at_host("new"), WEB, *beside])
    assert world.settle()[-2:] == ["delete old", "create new"]


def test_a_child_that_made_room_in_vain_is_created_again():
    world = released([at_host("old")]).apply(
        [labelled(at_host("new"), {HOST: "shop.example", REFUSED: "late"})]
    )
    assert world.settle() == ["delete old", "create old"]
    assert world.restart_controller().settle() == []


def test_a_child_that_made_room_is_not_put_back_once_its_successor_exists():
    world = released([at_host("old")], [at_host("new"), FAILING])
    world.restart_controller().settle()
    assert [*world.messages()] == ["failing"]


def test_a_successor_waits_for_a_child_in_its_way_that_is_being_deleted():
    world = released([at_host("old")]).set_finalizers("old", "example.test/cleanup")
    assert world.delete(world.get("old")).apply([at_host("new")]).settle() == []
    assert world.set_finalizers("old").settle()[-1] == "create new"


def test_room_is_made_for_a_successor_that_was_first_refused_for_another_reason():
    world = released([at_host("old")], [refused(build.service("new"))])
    assert world.apply([at_host("new")]).settle() == ["delete old", "create new"]


def test_room_is_made_though_the_answer_to_the_delete_is_lost():
    world = released([at_host("old")]).apply([at_host("new")])

    def lose_answer(write):
        if str(write) == "delete old":
            world.on_write = lambda write: None
            raise ApiError("delete", 504, "Timeout")

    world.on_write = lose_answer
    assert world.settle()[-1] == "create new"


def test_a_dropped_child_that_may_not_be_read_is_not_asked_about_without_end():
    world = released([build.service("old", namespace="far")], **ANYWHERE)
    assert world.apply([refused(build.service("new"))]).settle() == []


def test_a_dropped_child_stays_if_it_is_not_why_another_is_refused():
    assert released([build.service("old")]).apply([refused(build.service("new"))]).settle() == []


def test_a_drop_that_status_reflects_is_not_acted_on_again():
    world = released([CONFIG])
    earlier = world.get("config")
    world.apply([annotated(CONFIG, wave="1")]).apply([]).settle()
    world.server.put(earlier)
    assert world.restart_controller().settle() == []


def test_a_restored_render_prunes_nothing_by_its_backups_record():
    backup = released([annotated(CONFIG, shared="true")]).apply([annotated(SHARED, wave="1")]).apply([])
    assert backup.render()["spec"]["dropped"]
    world = World().create(backup.get("config"))
    assert world.write(world.proposal([], dropped=backup.render()["spec"]["dropped"])).settle() == []


def test_a_wish_to_keep_is_known_though_no_pass_saw_it():
    world = released([CONFIG]).apply([annotated(CONFIG, prune="false")]).apply([])
    assert world.settle() == ["update config"]


@pytest.mark.parametrize(
    ("holder", "child", "is_kept"),
    [
        (FAR, build.claim(namespace="far"), True),
        (FAR, annotated(build.config_map(namespace="far"), prune="false"), True),
        (FAR, build.config_map(namespace="far"), False),
        (FAR, build.claim(), False),
        (build.crd(), annotated(WIDGET, prune="false"), True),
        (build.crd(), WIDGET, False),
    ],
)
def test_a_dropped_definition_is_kept_with_a_kept_child_that_it_holds(holder, child, is_kept):
    world = released([annotated(holder, prune="true"), child], [], **ANYWHERE)
    assert (holder["metadata"]["name"] in world.children()) is is_kept


# Approval


@pytest.mark.parametrize(
    ("children", "left", "limit", "pruned"),
    [
        (2, 0, 2, 2),
        (2, 0, 1, 0),
        (5, 0, None, 5),
        (6, 0, None, 0),
        (12, 6, None, 6),
        (11, 5, None, 0),
        (9, 0, 9, 9),
    ],
)
def test_pruning_too_much_waits_for_approval(children, left, limit, pruned):
    world = released(config_maps(children), pruneLimit=limit)
    assert len(world.apply(config_maps(left), pruneLimit=limit).settle()) == pruned


def test_an_operators_render_needs_no_approval():
    world = released(config_maps(9))
    owner = world.create(build.service("owner")).get("owner")
    sent = world.proposal([])
    sent["metadata"]["ownerReferences"] = [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "name": "owner",
            "uid": owner["metadata"]["uid"],
            "controller": True,
        }
    ]
    assert len(world.write(sent).settle()) == 9


def test_an_approval_lets_the_whole_release_go_on():
    world = released([WEB], pruneLimit=0).apply([CONFIG], pruneLimit=0)
    assert (world.settle(), world.annotate(world.approval()).settle()) == (
        [],
        ["create config", "delete web"],
    )


def test_an_approval_holds_for_one_generation():
    world = released([WEB, CONFIG], pruneLimit=0).apply([WEB], pruneLimit=0)
    assert world.annotate(world.approval()).apply([], pruneLimit=0).settle() == []


def test_a_limit_that_was_dropped_lasts_until_its_children_are_pruned():
    world = released([WEB, CONFIG], pruneLimit=1)
    assert (world.apply([]).settle(), world.apply([WIDGET]).settle()) == ([], [])


def test_a_limit_that_was_dropped_ends_with_the_next_release():
    world = released(config_maps(4), pruneLimit=1)
    world.apply(config_maps(3)).settle()
    assert len(world.apply(config_maps(1)).settle()) == 2


def test_a_child_that_asks_for_confirmation_is_pruned_once_approved():
    world = released([annotated(CONFIG, prune="confirm")]).apply([])
    assert (world.settle(), world.annotate(world.approval()).settle()) == ([], ["delete config"])


def test_a_child_that_asks_for_confirmation_outlives_its_render():
    world = released([annotated(CONFIG, prune="confirm"), WEB])
    world.delete(world.render()).settle()
    assert [*world.children()] == ["config"]


# Restraints


def test_a_render_that_only_reports_writes_nothing():
    assert released([CONFIG]).apply([WEB], mode="Report").settle() == []


def test_a_paused_render_writes_nothing():
    world = released([CONFIG])
    assert world.apply([WEB], annotations=world.pause()).settle() == []


def test_a_suspended_render_only_protects():
    world = released([CONFIG, WEB]).apply([annotated(CONFIG, prune="false"), WIDGET], suspend=True)
    assert (world.settle(), dig(world.get("config"), "metadata", "ownerReferences")) == (
        ["update config"],
        None,
    )


def test_a_pause_of_one_child_stops_only_that_child():
    world = released([WEB, CONFIG])
    world.annotate(world.pause(only=WEB)).delete(world.get("web")).delete(world.get("config"))
    assert world.settle() == ["create config"]


# Others' say


@pytest.mark.parametrize(("account", "replicas"), [("deployer", 5), ("no name!", 2)])
def test_another_renders_autoscaler_holds_only_if_that_render_could_read_it(account, replicas):
    world = released([build.deployment(spec={"replicas": 2})])
    world.apply([autoscaler()], "other", serviceAccountName=account).settle()
    world.edit("web", lambda it: it["spec"].update(replicas=5)).settle()
    assert world.get("web")["spec"]["replicas"] == replicas


def test_a_listed_autoscaler_holds_the_replicas_before_it_exists():
    world = released([build.deployment(spec={"replicas": 2}), refused(autoscaler())])
    assert world.edit("web", lambda it: it["spec"].update(replicas=5)).settle() == []


def test_the_oldest_sharer_enforces():
    world = World().apply([SHARED], "older").wait(9)
    world.apply([SHARED | {"data": {"key": "other"}}], "a-younger").settle()
    assert (value_in(world), world.entries("a-younger")["config"]["state"]) == ("value", "Deferred")


def test_a_shared_child_goes_with_its_last_sharer():
    world = released([SHARED])
    world.apply([SHARED], "other").settle()
    assert "delete config" not in world.apply([]).settle()
    assert world.apply([], "other").settle() == ["delete config"]


@pytest.mark.parametrize("suspend", [None, True])
def test_a_render_that_would_adopt_a_dropped_child_is_its_heir(suspend):
    world = released([CONFIG]).apply([CONFIG], "heir", adopt=True, suspend=suspend)
    assert "delete config" not in world.apply([]).settle()


def test_a_render_that_is_confined_to_another_namespace_is_no_heir():
    far = annotated(build.config_map(namespace="far"), shared="true")
    world = released([far], **ANYWHERE)
    world.apply([far], "stranger").settle()
    assert world.apply([], **ANYWHERE).settle() == ["delete config"]


# Deletion


@pytest.mark.parametrize(
    ("resources", "needed"),
    [
        ([CONFIG, WEB], False),
        ([CONFIG, annotated(WEB, wave="1")], True),
        ([WIDGET], True),
        ([SHARED], True),
        ([build.config_map(namespace="far")], True),
        ([annotated(build.config_map(namespace="far"), prune="false")], False),
    ],
)
def test_a_render_has_a_finalizer_only_where_the_garbage_collector_will_not_do(resources, needed):
    assert bool(released(resources, **ANYWHERE).render()["metadata"].get("finalizers")) is needed


def test_a_deletion_waits_for_a_child_that_lingers():
    world = released([WEB, WIDGET]).set_finalizers("widget", "example.test/cleanup")
    assert (world.delete(world.render()).settle(), bool(world.render())) == (["delete widget"], True)


def test_a_deletion_that_waits_copes_with_children_of_one_kind_in_several_waves():
    first, middle, last = (annotated(it, wave=str(wave)) for wave, it in enumerate(config_maps(3)))
    world = released([first, middle, last]).set_finalizers("c1", "example.test/cleanup")
    assert world.delete(world.render()).settle() == ["delete c2", "delete c1"]


def test_a_deletion_that_waits_leaves_a_shared_child_to_the_other_sharer():
    world = released([SHARED, WIDGET]).set_finalizers("widget", "example.test/cleanup").wait(9)
    world.apply([SHARED | {"data": {"key": "other"}}], "other").settle()
    assert world.delete(world.render()).settle() == ["delete widget", "update config"]


def test_a_deletion_does_not_wait_for_a_child_that_it_may_not_remove():
    world = released([WEB, build.config_map(namespace="far")], **ANYWHERE)
    world.annotate({}, serviceAccountName=None).delete(world.render()).settle()
    assert (world.render(), [*world.children()]) == (None, ["config"])


def test_an_orphaning_deletion_prunes_nothing():
    world = released([WIDGET])
    render = world.render()
    world.delete(render | {"metadata": render["metadata"] | {"finalizers": ["orphan", names.FINALIZER]}})
    assert (world.settle(), world.render()["metadata"]["finalizers"]) == ([], ["orphan"])


@pytest.mark.parametrize("annotations", [{"run-on": ""}, {"run-on": "install", "prune": "false"}])
def test_a_child_that_is_no_longer_written_still_gets_the_wish_to_keep_it(annotations):
    world = released([build.config_map()], [annotated(build.config_map(), **annotations)])
    assert not world.get("config")["metadata"].get("ownerReferences")


def test_a_recreate_is_a_repair_only_if_it_undoes_an_edit():
    world = released(*([annotated(build.config_map(data={"key": it}), update="Recreate")] for it in "ab"))
    assert "lastRepair" not in world.entries()["config"]
    world.edit("config", lambda live: live["data"].update(key="edited"))
    world.settle()
    assert "lastRepair" in world.entries()["config"]
