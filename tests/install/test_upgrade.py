"""From each earlier release, whose code and chart are read from this repository's history."""

import json
import subprocess
import tarfile
from contextlib import closing
from io import BytesIO
from pathlib import Path

import pytest

from tests.controller.actions import annotated, apply, container_of, set_image, settle
from tests.support import Api, build, eventually, observed, wait_ready, wait_state
from tests.support.harness import Harness
from trimtab import names
from trimtab.render.storage import unpacked
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.cluster import DEPLOY, Sandbox, start_node, start_programs, wait_for_admission
from trimtab_cli.sandbox.control_plane import run_control_plane
from trimtab_cli.sandbox.programs import Program

FORMAT_1, FORMAT_2 = "870bfb6", "93870b3"
USES_CONFIG = {"envFrom": [{"configMapRef": {"name": "config"}}, {"secretRef": {"name": "outside"}}]}
ASKS = {names.RESTART_ON_CHANGE: "true", names.RESTARTED_AT: "2026-01-05T10:00:00Z"}


def resources():
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    claim = build.claim()
    templates = [{"metadata": claim["metadata"], "spec": claim["spec"]}]
    return [
        build.deployment(container=USES_CONFIG, spec={"replicas": 1}),
        annotated(build.deployment("frozen"), update="CreateOnly"),
        annotated(build.deployment("tuned"), ignore="manager:tuner\nspec.template.metadata.annotations"),
        annotated(
            build.workload("StatefulSet", "db", spec={"volumeClaimTemplates": templates}), update="Recreate"
        ),
        build.workload("DaemonSet", "agent"),
        build.workload("Job", "once", spec={"ttlSecondsAfterFinished": 0}),
        build.workload("Job", "hook", annotations={"helm.sh/hook": "pre-delete"}),
        build.manifest(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            spec={"scaleTargetRef": target, "maxReplicas": 3},
        ),
        build.service(spec={"type": "NodePort"}),
        build.config_map(),
        build.secret(),
        build.claim("kept"),
        annotated(build.config_map("shared"), shared="true"),
        build.crd(),
        build.manifest("example.test/v1", "Widget", "one", spec={"size": 1}),
    ]


def install(plane, deploy):
    files = (f"--filename={deploy / each}" for each in ("chart/crds", "install.yaml"))
    plane.kubectl("apply", "--server-side", "--force-conflicts", *files)


def start_release(commit, plane, api, folder):
    archive = subprocess.run(
        ["git", "archive", commit], cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True
    )
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    install(plane, folder / "deploy")
    path = ":".join(str(folder / each) for each in ("shared", "webhook", "controller", "cli"))
    programs = [Program.of(plane, each) for each in api.list("Deployment", names.DEFAULT_NAMESPACE)]
    for program in programs:
        program.process.command = ["env", f"PYTHONPATH={path}", *program.command()]
        program.process.start()
    wait_for_admission(plane, programs[-1].process)
    return programs


def assert_waits_for_its_crds(plane, api):
    """As after `helm upgrade` alone. The earlier CRD would refuse every status that it writes."""
    controller = Program.of(plane, api.get("Deployment", "trimtab-controller", names.DEFAULT_NAMESPACE))
    controller.process.start()
    controller.process.wait_until(lambda: "waiting for newer CRDs: renders" in controller.process.log())
    assert not controller.is_ready()
    controller.process.stop()


def held(api, image):
    """Its second release changes the image, drops a child, and is refused for its Service."""
    bad = build.service("bad", spec={"ports": [{"port": 0}]})
    rest = [build.secret("held", {"key": "hunter2"}), build.config_map("old") if image == "app:1" else bad]
    return apply(api, [build.deployment("held", image=image), *rest], "held", atomic=True)


def history_of(api, name):
    revisions = (it["spec"] for it in api.list("RenderRevision") if it["spec"]["render"] == name)
    return sorted({(it["number"], it["outcome"]) for it in revisions if it["number"]})


def assert_the_last_release_goes_on(api):
    api.delete("ConfigMap", "old")
    set_image(api, build.deployment("held"), "edited")
    eventually(lambda: api.get("ConfigMap", "old"))
    eventually(lambda: container_of(api.get("Deployment", "held"))["image"] == "app:1")
    assert history_of(api, "held") == [(1, "Ready"), (2, "Current")]


def is_sealed_everywhere(api):
    return "hunter2" not in json.dumps([*map(unpacked, api.list("Render") + api.list("RenderRevision"))])


@pytest.mark.slow
@pytest.mark.parametrize("commit", [FORMAT_1, FORMAT_2])
def test_an_upgrade_writes_no_child(tmp_path, commit):
    with run_control_plane(tmp_path / "cluster", durable=False) as plane, closing(Api(plane)) as admin:
        node, old = start_node(plane), start_release(commit, plane, admin, tmp_path / "release")
        api = admin.within(admin.new_namespace())
        api.create(build.binding("all", "cluster-admin", account=(api.namespace, "all")))
        api.create(build.workload_defaults("site", pod={"imagePullSecrets": [{"name": "registry"}]}))
        api.create(build.secret("outside"))
        settle(api, resources(), serviceAccountName="all")
        render = settle(api, resources(), serviceAccountName="all", annotations=ASKS)
        settle(api, [annotated(build.config_map("shared", {"key": "other"}), shared="true")], "other")
        api.patch(build.deployment("tuned"), {"spec": {"revisionHistoryLimit": 3}}, manager="tuner")
        eventually(lambda: api.get("Job", "once") is None)
        if commit == FORMAT_2:
            wait_ready(api, held(api, "app:1"))
            eventually(lambda: history_of(api, "held") == [(1, "Ready")])
            wait_state(api, held(api, "app:2"), "Service", "bad", "Blocked")
        assert "release" not in api.get(render)["status"], "this is not the earlier release's controller"
        for program in old:
            program.process.stop()
        pods = {pod["metadata"]["uid"] for pod in api.list("Pod", selector="!job-name")}

        requests = Requests(plane.audit_log)
        assert_waits_for_its_crds(plane, api)
        install(plane, DEPLOY)
        new = start_programs(plane)
        with closing(
            Harness(Sandbox(plane, node, new["trimtab-webhook"], new["trimtab-controller"]))
        ) as sandbox:
            eventually(lambda: sandbox.controller.metric("trimtab_renders", reason="Ready") == 2)
            eventually(lambda: is_sealed_everywhere(api))
            eventually(lambda: all(observed(api, it)["status"]["release"] for it in api.list("Render")))
            sandbox.settle(api.namespace)
            assert [
                each
                for each in requests.writes()
                if each.namespace == api.namespace and each.group != names.GROUP
            ] == []

            # The first write after it goes through today's admission.
            apply(api, [*resources(), build.config_map("new")], serviceAccountName="all", annotations=ASKS)
            wait_ready(api, render)
            assert [(each.verb, each.name) for each in requests.writes() if each.acting_as] == [
                ("create", "new")
            ]
            assert {pod["metadata"]["uid"] for pod in api.list("Pod", selector="!job-name")} <= pods
            if commit == FORMAT_2:
                assert_the_last_release_goes_on(api)
