"""Status trails the writes to children. What a crash between the two loses must be found out again."""

import pytest

from tests.controller.actions import annotated, reselected
from tests.controller.world import World, refused, released
from tests.support import build
from trimtab import names

BAD = refused(build.service("bad"))


def web(version):
    return build.deployment(image=f"app:{version}")


def image_in(world):
    return build.template_of(world.get("web"))["spec"]["containers"][0]["image"]


def crashed_after_writing_the_second_version():
    return released([web(1)]).apply([web(2)]).crash_after("update web")


def test_a_form_that_status_never_named_is_not_taken_back():
    world = crashed_after_writing_the_second_version()
    assert world.apply([web(3), BAD]).settle() == []


@pytest.mark.parametrize(
    "waiting",
    [[web(3), BAD], [refused(web(3), "late")], [BAD]],
    ids=["held", "refused", "dropped"],
)
def test_a_child_that_status_never_named_has_a_form_in_force(waiting):
    world = released([]).apply([web(2)]).crash_after("create web")
    world.apply(waiting).settle()
    world.delete(world.get("web")).settle()
    assert image_in(world) == "app:2"


def test_a_form_that_status_never_named_is_recognized_after_a_restart_is_asked_for():
    world = released([]).apply([web(2)]).crash_after("create web")
    world.apply([web(3), BAD], annotations={names.RESTARTED_AT: "2026-01-01T00:00:00Z"})
    assert (world.settle(), image_in(world)) == (["update web"], "app:2")


@pytest.mark.parametrize("restraint", ["suspend", "pause"])
@pytest.mark.parametrize("earlier", [[], [web(1)]], ids=["created", "updated"])
def test_a_form_that_status_never_named_outlasts(restraint, earlier):
    world = (
        released(earlier, history=0).apply([web(2)]).crash_after("update web" if earlier else "create web")
    )
    options = {"suspend": True} if restraint == "suspend" else {"annotations": world.pause()}
    world.apply([web(3), BAD], **options).settle()
    world.annotate({names.PAUSE_UNTIL: None}, suspend=None).settle()
    world.delete(world.get("web")).settle()
    assert image_in(world) == "app:2"


def test_a_child_that_is_being_deleted_is_not_taken_for_a_later_form():
    world = released([web(1)], [web(2), BAD]).set_finalizers("web", "example.test/cleanup")
    world.delete(world.get("web")).restart_controller().settle()
    world.set_finalizers("web").settle()
    assert image_in(world) == "app:1"


def test_a_child_that_was_created_just_before_a_crash_is_pruned():
    world = released([]).apply([web(1)]).crash_after("create web")
    assert world.apply([]).settle() == ["delete web"]


def test_a_child_that_status_never_named_needs_its_approval_though_a_request_fails():
    world = released([]).apply([annotated(web(1), prune="confirm")]).crash_after("create web")
    world.apply([]).on_write = lambda write: setattr(world, "outage", str(write).startswith("update app-"))
    assert world.settle() == []


def test_a_pruned_child_is_not_put_back_after_a_crash():
    world = released([web(1), build.config_map()]).apply([]).crash_after("delete web")
    assert world.apply([BAD, build.service()]).settle() == ["delete config"]


def test_a_child_whose_pruning_is_called_off_has_its_form_in_force_again():
    config = build.config_map()
    world = released([config, web(1), build.service("door")]).set_finalizers("web", "example.test/cleanup")
    world.annotate(world.pause(only=build.service("door"))).apply([]).settle()
    world.apply([build.config_map(data={"key": "new"}), BAD]).settle()
    assert world.delete(world.get("config")).settle() == ["create config"]


def test_a_recreate_is_finished_after_a_crash():
    job = annotated(build.workload("Job", "job"), update="RecreateIfImmutable")
    changed = annotated(build.workload("Job", "job", image="app:2"), update="RecreateIfImmutable")
    assert released([job]).apply([changed]).crash_after("delete job").settle() == ["create job"]


def test_a_refused_replacement_is_not_tried_again_after_a_crash():
    invalid = refused(annotated(reselected(), update="RecreateIfImmutable"), "late")
    world = released([web(1)]).apply([invalid]).crash_after("delete web")
    assert world.settle() == ["create web"]


def test_a_deletion_that_waits_does_not_take_back_a_form_that_status_never_named():
    last = annotated(web(1), wave="1")
    world = released([build.config_map(), last]).set_finalizers("web", "example.test/cleanup")
    world.apply([build.config_map(data={"key": "new"}), last]).crash_after("update config")
    assert world.delete(world.render()).settle() == ["delete web"]


def test_diff_knows_an_install_that_has_no_status_yet():
    resources = [build.config_map(), annotated(build.workload("Job", "hook"), **{"run-on": "upgrade"})]
    world = World().apply(resources).crash_after("create config")
    told = world.foretell(world.proposal(resources))
    assert not any(accounts for key, accounts in told.accounts.items() if key.name == "hook")


def test_a_pause_is_named_once_however_often_the_controller_starts():
    world = World().apply([web(1)])
    world.annotate(world.pause(only=web(1))).settle()
    world.annotate({}, suspend=True).settle()
    world.restart_controller().settle()
    assert world.messages()["web"].count("paused until") == 1
