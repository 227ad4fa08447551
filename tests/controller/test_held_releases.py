"""A release is all or none, and the last one stays in force while it waits. These run in memory."""

import pytest

from tests.controller.actions import annotated, reselected
from tests.controller.world import BROKEN, World, refused, released
from tests.support import build
from trimtab import names
from trimtab.child.decisions import Nothing, Update
from trimtab.render.model import parse_render
from trimtab.render.revisions import key_for

CONFIG, WEB = build.config_map(), build.deployment()
NEW_CONFIG, NEW_WEB = build.config_map(data={"key": "new"}), build.deployment(image="app:2")
BAD = refused(build.service("bad"))
RESTART = {names.RESTARTED_AT: "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize(("atomic", "written"), [(None, []), (True, []), (False, ["update config"])])
def test_a_later_release_is_atomic_unless_it_says_otherwise(atomic, written):
    assert released([CONFIG]).apply([NEW_CONFIG, BAD], atomic=atomic).settle() == written


@pytest.mark.parametrize(
    ("options", "written"), [({}, ["create config"]), ({"atomic": True}, []), ({"adopt": True}, [])]
)
def test_a_first_release_is_tried_only_if_it_asks_for_that_or_adopts(options, written):
    assert World().apply([CONFIG, BAD], **options).settle() == written


def test_status_names_the_child_that_holds_a_release():
    messages = released([build.service()], [CONFIG, BAD]).messages()
    assert (
        messages["config"]
        == messages["web"]
        == "the release is held, since Service/bad would not be accepted"
    )
    assert messages["bad"].startswith("the release is held: the API server refuses it")


def test_a_paused_child_is_tried_with_the_rest():
    world = released([CONFIG, WEB])
    assert world.apply([NEW_CONFIG, reselected()], annotations=world.pause(only=WEB)).settle() == []


def test_a_child_that_is_being_deleted_is_tried_with_the_rest():
    world = released([CONFIG, WEB]).set_finalizers("web", "example.test/cleanup")
    assert world.delete(world.get("web")).apply([NEW_CONFIG, refused(WEB)]).settle() == []


def test_a_restart_does_not_make_an_invalid_replacement_pass_its_dry_run():
    world = released([CONFIG, WEB])
    invalid = refused(annotated(NEW_WEB, update="RecreateIfImmutable"))
    assert world.apply([NEW_CONFIG, invalid], annotations=RESTART).settle() == ["update web"]


def test_a_write_that_is_refused_after_its_dry_run_stops_the_later_ranks():
    world = released([CONFIG, WEB]).apply([NEW_CONFIG, refused(build.service("late"), "late"), NEW_WEB])
    assert world.settle() == ["update config"]
    assert "refused late" in world.ready_condition()["message"]
    assert world.messages()["web"] == "the release is stopped, since Service/late was refused"


def test_a_write_that_gets_no_answer_stops_the_later_ranks():
    world = released([CONFIG, WEB]).apply([NEW_CONFIG, build.service("door"), NEW_WEB])
    world.on_write = lambda write: setattr(world, "outage", int(str(write) == "update config"))
    assert world.settle() == ["update config", "create door", "update web"]


def test_the_last_form_is_created_again_if_its_replacement_is_refused():
    world = released([WEB]).apply([refused(annotated(reselected(), update="RecreateIfImmutable"), "late")])
    assert world.settle() == ["delete web", "create web"]
    assert world.get("web")["spec"]["selector"] == WEB["spec"]["selector"]
    assert world.wait(3600).restart_controller().settle() == []


def test_a_finished_job_does_not_run_again_if_its_replacement_is_refused():
    def job(image):
        expiring = build.workload("Job", "job", image=image, spec={"ttlSecondsAfterFinished": 60})
        return annotated(expiring, update="RecreateIfImmutable")

    assert released([job("app:1")]).apply([refused(job("app:2"), "late")]).settle() == ["delete job"]


WAITS = {
    "trial": [BAD, annotated(NEW_WEB, wave="1")],
    "late refusal": [refused(BAD, "late"), NEW_WEB],
    "wave": [annotated(build.workload("Job", "job", image=BROKEN), wave="-1"), NEW_WEB],
    "approval": [NEW_WEB],
}


@pytest.fixture(params=WAITS)
def waiting(request):
    """A world whose second release would change the Deployment and drop the ConfigMap."""
    limit = 0 if request.param == "approval" else None
    return released([CONFIG, WEB], WAITS[request.param], history=0, pruneLimit=limit)


@pytest.mark.parametrize("name", ["config", "web"])
def test_a_deleted_child_comes_back_in_its_form_in_force(waiting, name):
    before = waiting.get(name)
    waiting.delete(before).restart_controller().settle()
    assert [waiting.get(name).get(it) for it in ("data", "spec")] == [before.get("data"), before.get("spec")]


def test_a_restart_does_not_wait_with_the_release(waiting):
    waiting.annotate(RESTART).settle()
    template = build.template_of(waiting.get("web"))
    assert (template["metadata"]["annotations"], template["spec"]["containers"][0]["image"]) == (
        RESTART,
        build.IMAGE,
    )


def test_going_back_to_the_release_in_force_writes_nothing_of_it(waiting):
    assert not {"update web", "update config"} & {*waiting.apply([CONFIG, WEB]).settle()}


def test_diff_sees_no_change_in_a_secret_whose_new_value_waits():
    held = [build.secret(data={"key": "new"}), BAD]
    world = released([build.secret()], held)
    (accounts,) = (
        it for key, it in world.foretell(world.proposal(held)).accounts.items() if key.name == "secret"
    )
    assert [type(it.decision) for it in accounts] == [Nothing]


# Hooks


def hook(run_on):
    return annotated(build.workload("Job", "hook"), **{"run-on": run_on})


@pytest.mark.parametrize(
    ("run_on", "expected"),
    [("install", [1, 0, 0]), ("upgrade", [0, 1, 0]), ("rollback", [0, 0, 1]), ("install,upgrade", [1, 1, 0])],
)
def test_a_hook_runs_in_the_releases_of_its_type(run_on, expected):
    world = World()
    runs = [
        world.apply([hook(run_on), config]).settle().count("create hook") for config in (CONFIG, NEW_CONFIG)
    ]
    runs.append(world.write(world.rollback_to(world.revisions()[0])).settle().count("create hook"))
    assert runs == expected


def test_a_restart_runs_no_hook():
    assert released([hook("install,upgrade"), WEB]).annotate(RESTART).settle() == ["update web"]


def test_a_hook_is_not_kept_true_between_its_runs():
    world = released([hook("install")])
    assert world.delete(world.get("hook")).restart_controller().settle() == []


def test_an_install_that_never_got_ready_is_installed_again():
    world = released([hook("install"), build.deployment(image=BROKEN)])
    assert "create hook" in world.apply([hook("install"), WEB]).settle()


def test_an_application_that_is_adopted_is_upgraded():
    assert World().create(WEB).apply([hook("install"), WEB], adopt=True).settle() == ["update web"]


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_hook_that_removes_itself_runs_in_the_next_release_too(has_expired):
    expiring = hook("install,upgrade")
    expiring["spec"]["ttlSecondsAfterFinished"] = 60
    world = released([expiring, CONFIG])
    if has_expired:
        world.delete(world.get("hook")).settle()
    assert "create hook" in world.apply([expiring, NEW_CONFIG]).settle()


@pytest.mark.parametrize("has_ended", [True, False])
def test_diff_says_that_a_recreated_job_restarts_only_while_it_runs(has_ended):
    def job(image):
        return annotated(build.workload("Job", "job", image=image), update="Recreate")

    world = World().apply([job("app:1")])
    world.settle(pods=has_ended)
    told = world.foretell(world.proposal([job("app:2")]))
    assert [told.restarts(key) for key in told.accounts] == [not has_ended]


@pytest.mark.parametrize(("web", "writes"), [(NEW_WEB, ["update config"]), (WEB, [])])
def test_diff_shows_the_repair_of_a_kept_child_that_is_dropped_during_a_rollout(web, writes):
    kept = annotated(CONFIG, prune="false")
    world = released([kept, WEB])
    world.apply([kept, WEB], mode="Report").settle()
    world.edit("config", lambda it: it.update(data={"key": "edited"})).settle()
    told = world.foretell(world.proposal([web]))
    repairs = [it for each in told.accounts.values() for it in each if isinstance(it.decision, Update)]

    assert ["update config" for it in repairs if it.child.key.name == "config"] == writes
    assert [it for it in world.apply([web]).settle() if it == "update config"] == writes


def test_a_restart_runs_no_hook_after_the_manifests_were_reordered():
    pair, rest = [CONFIG, build.config_map("other")], [hook("install,upgrade"), WEB]
    assert released([*pair, *rest], [*pair[::-1], *rest]).annotate(RESTART).settle() == ["update web"]


def test_manifests_that_were_once_rolled_back_to_come_as_an_upgrade_later():
    first, second = ([hook("upgrade"), config] for config in (CONFIG, NEW_CONFIG))
    world = released(first, second)
    world.write(world.rollback_to(world.revisions()[0])).settle()
    world.apply(second).settle()
    assert "create hook" in world.apply(first).settle()


@pytest.mark.parametrize("crashes", [False, True])
def test_an_unfinished_release_goes_on_where_the_wrong_file_interrupted_it(crashes):
    before = annotated(hook("install"), wave="-1")
    after = annotated(build.workload("Job", "after"), wave="1", **{"run-on": "install"})
    world = World().apply([before, WEB, after], pruneLimit=0)
    world.settle(pods=False)
    world.run_pods()
    world.settle(pods=False)
    world.apply([CONFIG]).settle()
    world.apply([before, WEB, after], pruneLimit=0)
    if crashes:
        world.crash_after(f"create {key_for(parse_render(world.render()), 3).name}")
    assert world.settle() == ["create after"]


@pytest.mark.parametrize("between", [[], [[hook("install"), build.deployment(image=BROKEN)]]])
def test_the_release_after_an_empty_one_is_the_install(between):
    assert "create hook" in released([], *between).apply([hook("install"), WEB]).settle()


def test_the_release_after_an_emptied_one_is_an_upgrade():
    assert "create hook" not in released([WEB], [], history=1).apply([hook("install"), WEB]).settle()


@pytest.mark.parametrize(
    ("first", "adopt"), [([], False), ([WEB], False), ([build.deployment(image=BROKEN)], True)]
)
def test_no_install_hook_runs_on_an_application_that_ran_before_its_render(first, adopt):
    world = World().create(WEB)
    world.apply(first, adopt=adopt).settle()
    assert "create hook" not in world.apply([hook("install"), WEB], adopt=True).settle()


def test_an_install_that_was_rolled_back_to_nothing_is_installed_again():
    world = released([], [hook("install"), build.deployment(image=BROKEN)])
    world.write(world.rollback_to(world.revisions()[0])).settle()
    assert "create hook" in world.apply([hook("install"), WEB]).settle()
