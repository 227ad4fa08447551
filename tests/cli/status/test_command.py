import subprocess
import sys

import pytest

from tests.support import build, eventually
from tests.support.renders import entry, wait_ready, wait_state
from trimtab import names
from trimtab.render.authoring import build_render
from trimtab_cli import output, terminal


def test_the_tree_names_drifted_and_repaired_fields_and_who_changed_them(api, online):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map(), build.service()])))
    api.patch(build.config_map(), {"data": {"key": "edited"}}, manager="[red]editor")
    eventually(lambda: entry(api.get(render), "ConfigMap", "config").get("lastRepair"))
    api.patch(render, {"spec": {"mode": "Report"}})
    wait_ready(api, render)
    api.patch(build.service(), {"spec": {"sessionAffinity": "ClientIP"}}, manager="patcher")
    wait_state(api, render, "Service", "web", "Drifted")

    lines = online("status").out.splitlines()

    assert lines[0].startswith(f"Render {api.namespace}/shop  Not ready (only reporting)")
    assert lines[1].startswith("├── Service/web       Drifted")
    assert lines[2] == "│     drifted: spec.sessionAffinity, changed by patcher"
    assert lines[3].startswith("└── ConfigMap/config  Ready")
    assert lines[4].startswith("      repaired 20")
    assert lines[4].endswith("data.key, changed by [red]editor")
    assert online("status", "svc/web").out == online("status", "shop").out
    assert f"Render {api.namespace}/shop" in online("status", "-A").out


def test_data_for_programs_holds_no_manifest(api, online):
    api.kubectl("apply", "-f-", stdin=build.render("shop", [build.secret(data={"password": "hunter2"})]))
    done = online("status", "--wait", "-ojson")
    (render,) = done.json["renders"]
    assert (render["name"], render["ready"], render["resources"][0]["state"]) == ("shop", True, "Ready")
    assert "hunter2" not in done.out
    assert "aHVudGVy" not in done.out


def test_waiting_fails_for_a_generation_that_nobody_has_seen_and_succeeds_once_it_is_ready(
    api, online, sandbox, monkeypatch
):
    wait_ready(api, api.apply(build.render("shop", [build.deployment()])))
    sandbox.controller.stop()
    api.apply(build.render("shop", [build.deployment(image="app:2")]))
    late = online("status", "shop", "--wait", "--timeout", "3s", code=1)
    assert "has not seen this generation" in late.out
    assert late.err.endswith("Not ready after 3s.\n")

    def start_controller_once_it_waits(progress):
        output.note(progress)
        if sandbox.controller.process.pid is None:
            sandbox.controller.start(wait=False)

    monkeypatch.setattr(terminal, "note", start_controller_once_it_waits)
    done = online("status", "shop", "--wait")
    assert "children ready" in done.err
    assert api.get("Deployment", "web")["status"]["updatedReplicas"] == 1
    assert build.template_of(api.get("Deployment", "web"))["spec"]["containers"][0]["image"] == "app:2"


def test_waiting_ends_by_itself_when_a_person_is_needed(api, online):
    api.create(build.config_map())
    api.apply(build.render("shop", [build.config_map()]))
    done = online("status", "--wait", "--timeout", "1d", code=1)
    assert "spec.adopt" in done.out
    assert "waiting will not help" in done.err


def test_nothing_to_show_is_no_error_but_nothing_to_wait_for_is(online):
    assert "no Renders in namespace" in online("status").err
    assert "nothing to wait for" in online("status", "--wait", code=2).err
    assert "there is no Render/shop" in online("status", "shop", code=2).err


def test_watching_prints_each_change(api, sandbox, tmp_path):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    log = tmp_path / "log"
    command = [sys.executable, "-m", "trimtab_cli", "status", "-w", "--all", "-n", api.namespace]
    with (
        log.open("w") as sink,
        subprocess.Popen([*command, "--kubeconfig", sandbox.kubeconfig], stdout=sink, stderr=sink) as watcher,
    ):
        try:
            eventually(lambda: "ConfigMap/config" in log.read_text())
            api.apply(build.render("shop", [build.config_map(), build.service()]))
            eventually(lambda: "Service/web" in log.read_text())
            api.delete(render)
            eventually(lambda: "shop was deleted" in log.read_text())
        finally:
            watcher.terminate()


def test_deleting_the_pod_that_is_named_frees_a_stuck_stateful_set(api, online):
    good, bad = (build.workload("StatefulSet", "db", spec={"replicas": 2}) for _ in range(2))
    build.template_of(bad)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": "Failed"}
    render = wait_ready(api, api.apply(build.render("shop", [good])))
    api.apply(build.render("shop", [bad]))
    eventually(lambda: "Pod/db-1: container app: CrashLoopBackOff" in online("status").out)
    assert "kubectl delete" not in online("status").out

    api.apply(build.render("shop", [good]))
    eventually(lambda: f"kubectl delete pod db-1 -n {api.namespace}" in online("status").out)
    assert online("status", "-ojson").json["renders"][0]["resources"][0]["pods"][0]["pod"] == "db-1"
    api.delete("Pod", "db-1")
    wait_ready(api, render)


def test_reported_values_are_shown(api, online):
    wait_ready(
        api, api.apply(build.render("shop", [build.service(annotations={names.REPORT: "spec.clusterIP"})]))
    )
    assert f"spec.clusterIP: {api.get('Service', 'web')['spec']['clusterIP']}" in online("status").out


def test_the_resource_that_owns_renders_leads_to_them(api, online):
    owner = api.create(build.config_map("owner"))
    api.apply(build.render("other", [build.service("other")]))
    api.apply(build_render("one", [build.service("one")], owner=owner))
    assert "Render/one paused" in online("pause", "cm/owner").out
    online("resume", "cm/owner")

    api.apply(build_render("two", [build.service("two")], owner=owner))
    shown = online("status", "cm/owner", "--wait", "--all")
    assert [line.split("  ")[0] for line in shown.out.splitlines() if line.startswith("Render")] == [
        f"Render {api.namespace}/{name} of ConfigMap/owner" for name in ("one", "two")
    ]
    assert "owns 2 Renders. Name one of them: one" in online("pause", "cm/owner", code=2).err


@pytest.mark.parametrize("pause", [("shop",), ("cm/config", "--only")], ids=["whole", "one child"])
def test_waiting_ends_at_once_for_a_change_that_a_pause_holds(api, online, pause):
    wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    online("pause", *pause, "--for", "2d", "--reason", "hot fix")
    online("status", "--wait")
    api.apply(build.render("shop", [build.config_map(data={"key": "new"})]))
    done = online("status", "--wait", "--timeout", "1d", code=1)
    assert "hot fix" in done.out
    assert "ConfigMap/config differs, and waits: it is paused until" in done.err


def test_waiting_outlasts_a_short_pause(api, online):
    wait_ready(api, api.apply(build.render("shop", [build.config_map()])))
    online("pause", "shop", "--for", "3s")
    api.apply(build.render("shop", [build.config_map(data={"key": "new"})]))
    online("status", "--wait")
    assert api.get("ConfigMap", "config")["data"] == {"key": "new"}


def test_waiting_ends_at_once_for_a_suspended_render(api, online):
    api.apply(build.render("shop", [build.config_map()], suspend=True))
    assert "trimtab resume shop" in online("status", "--wait", "--timeout", "1d", code=1).err
