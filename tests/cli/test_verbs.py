"""pause, resume and restart."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import build, eventually
from tests.support.renders import observed, wait_ready, wait_state
from trimtab import names
from trimtab.fields.objects import annotations_of
from trimtab.fields.times import parse_time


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
def test_a_verb_that_cannot_apply_says_why_and_changes_nothing(api, online, arguments, expected):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    api.create(build.config_map("copy", annotations=annotations_of(api.get("ConfigMap", "config"))))
    assert expected in online(*arguments.split(), code=2).err
    assert api.get(render)["metadata"].get("annotations") is None
    assert api.get(render)["metadata"]["generation"] == 1
