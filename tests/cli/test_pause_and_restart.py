"""pause, resume and restart, and how a name leads to a Render."""

import signal
from datetime import UTC, datetime, timedelta
from threading import Timer

import pytest

from tests.support import build, eventually
from tests.support.renders import condition, observed, wait_ready, wait_state
from trimtab import names
from trimtab.fields.objects import annotations_of
from trimtab.fields.times import parse_time
from trimtab_cli import pausing


def stamp(api, kind, name):
    return annotations_of(build.template_of(api.get(kind, name))).get(names.RESTARTED_AT)


def test_a_hot_fix_stands_from_pause_until_resume(api, online):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    online("pause", "cm/config", "--for", "1h30m")
    until = parse_time(annotations_of(api.get(render))[names.PAUSE_UNTIL])
    assert timedelta(minutes=85) < until - datetime.now(UTC) <= timedelta(minutes=90)

    api.patch(build.config_map(), {"data": {"key": "hot fix"}})
    wait_state(api, render, "ConfigMap", "config", "Drifted")
    assert api.get("ConfigMap", "config")["data"] == {"key": "hot fix"}
    assert "paused until" in online("status").out

    assert online("resume", "shop").out == "Render/shop resumed\n"
    online("status", "--wait")
    assert api.get("ConfigMap", "config")["data"] == {"key": "value"}
    assert online("resume", "shop").out == "Render/shop was not paused\n"


def test_pause_returns_once_the_controller_has_seen_it(api, online, sandbox):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    sandbox.controller.process.send(signal.SIGSTOP)
    Timer(1, sandbox.controller.process.send, [signal.SIGCONT]).start()
    assert online("pause", "shop", "--reason", "hot fix").err == ""
    assert "hot fix" in condition(api.get(render), "Paused")["message"]


def test_a_pause_that_no_controller_confirms_is_stored_with_a_warning(api, online, sandbox, monkeypatch):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    sandbox.controller.stop()
    monkeypatch.setattr(pausing, "_CONFIRM_SECONDS", 1)
    assert "the controller has not confirmed the pause" in online("pause", "shop").err
    assert names.PAUSE_UNTIL in annotations_of(api.get(render))


def test_resume_ends_a_suspension_too(api, online):
    render = api.apply(build.render("shop", [build.config_map()], suspend=True))
    eventually(lambda: observed(api, render))
    online("resume", "render/shop")
    wait_ready(api, render)


def test_restart_rolls_the_whole_render_or_the_one_workload_that_is_named(api, online, sandbox):
    render = wait_ready(
        api, api.apply(build.render("shop", [build.deployment(), build.workload("StatefulSet", "db")]))
    )
    (pod,) = api.list("Pod", selector="app=web")

    assert online("restart", f"pod/{pod['metadata']['name']}").out == "Deployment/web restarted\n"
    sandbox.settle(api.namespace)
    alone = stamp(api, "Deployment", "web")
    assert alone
    assert stamp(api, "StatefulSet", "db") is None

    online("restart", "shop")
    wait_ready(api, render)
    assert stamp(api, "Deployment", "web") == stamp(api, "StatefulSet", "db") > alone
    assert api.get("StatefulSet", "db")["metadata"]["generation"] == 2


def test_a_restart_is_newer_than_any_stamp_whatever_the_clock_says(api, online):
    ahead = {names.RESTARTED_AT: "2999-01-01T00:00:00Z"}
    render = wait_ready(api, api.apply(build.render("shop", [build.deployment()], annotations=ahead)))
    online("restart", "deployments.apps/web")
    assert stamp(api, "Deployment", "web") == "2999-01-01T00:00:01Z"
    online("restart", "shop")
    wait_ready(api, render)
    assert stamp(api, "Deployment", "web") == "2999-01-01T00:00:02Z"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("pause absent", "there is no Render/absent in namespace"),
        ("pause deploy/", "'deploy/' names no object"),
        ("pause gadget/web", "no kind called 'gadget'"),
        ("release configmap/copy", "ConfigMap/copy is not a child of any Render"),
        ("restart configmap/config", "trimtab restart shop"),
        ("restart shop", "has no Deployment, StatefulSet or DaemonSet"),
    ],
)
def test_a_command_that_cannot_apply_says_why_and_changes_nothing(api, online, arguments, expected):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    api.create(build.config_map("copy", annotations=annotations_of(api.get("ConfigMap", "config"))))
    assert expected in online(*arguments.split(), code=2).err
    assert api.get(render)["metadata"].get("annotations") is None
    assert api.get(render)["metadata"]["generation"] == 1


def test_a_pause_promises_no_repair_where_the_render_only_reports(api, online):
    api.apply(build.render("shop", [], mode="Report"))
    assert online("pause", "shop").out.endswith("edits stand, and after that too: it is only reporting\n")


def test_a_pause_that_has_run_out_is_not_reported_as_resumed(api, online):
    api.apply(build.render("shop", [], annotations={names.PAUSE_UNTIL: "2020-01-01T00:00:00Z"}))
    assert online("resume", "shop").out == "Render/shop was not paused\n"


def test_an_owner_leads_to_its_own_render_before_the_render_of_what_made_it(api, online):
    def made_by(owner, manifest):
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "controller": True}
        manifest["metadata"]["ownerReferences"] = [
            reference | {it: owner["metadata"][it] for it in ("name", "uid")}
        ]
        return api.create(manifest)

    wait_ready(api, api.apply(build.render("platform", [build.config_map("cluster")])))
    made_by(made_by(api.get("ConfigMap", "cluster"), build.config_map("database")), build.render("own", []))
    assert online("pause", "cm/database").out.startswith("Render/own paused")


@pytest.fixture
def held(api):
    """A release that drops one Deployment and adds another, and waits for approval."""
    render = wait_ready(api, api.apply(build.render("shop", [build.deployment()], pruneLimit=0)))
    api.apply(build.render("shop", [build.deployment("added")], pruneLimit=0))
    wait_state(api, render, "Deployment", "web", "Blocked")
    return render


def test_a_child_that_a_held_release_drops_still_leads_to_its_render(online, held):
    assert "/shop" in online("status", "deploy/web").out
    assert "enforces it.\n  The Render's latest release drops it." in online("explain", "deploy/web").out
    assert online("pause", "deploy/web", "--only").out.startswith("Deployment/web paused")
    assert "rolled back" in online("rollback", "deploy/web").out


def test_a_restart_during_a_held_release_is_of_the_workloads_that_run(api, online, held):
    (pod,) = api.list("Pod")
    done = online("restart", "shop", "--wait")
    assert done.out.startswith("Render/shop is restarting: Deployment/web\n")
    assert "Deployment/added is not restarted yet: it does not exist" in done.err
    assert pod["metadata"]["uid"] not in {it["metadata"]["uid"] for it in api.list("Pod")}


def test_a_restart_does_not_claim_a_hook(api, online):
    hook = build.deployment("hook", annotations={names.RUN_ON: "install"})
    wait_ready(api, api.apply(build.render("shop", [build.deployment(), hook])))
    assert online("restart", "shop").out == "Render/shop restarted: Deployment/web\n"


def test_a_stamp_that_has_no_successor_is_reported(api, online):
    last = {names.RESTARTED_AT: "9999-12-31T23:59:59Z"}
    wait_ready(api, api.apply(build.render("shop", [build.deployment()], annotations=last)))
    for name in ("shop", "deploy/web"):
        assert "there is no newer one" in online("restart", name, code=2).err


def test_a_workload_restarts_though_its_new_version_is_not_served(api, online):
    web = build.deployment()
    wait_ready(api, api.apply(build.render("app", [web])))
    render = api.apply(build.render("app", [web | {"apiVersion": "apps/v1beta1"}]))
    wait_state(api, render, "Deployment", "web", "Blocked")
    assert online("restart", "app").out == "Render/app restarted: Deployment/web\n"
    eventually(lambda: stamp(api, "Deployment", "web"))
