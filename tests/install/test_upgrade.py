"""From the last release, whose code and chart are read from this repository's history."""

import subprocess
import tarfile
from contextlib import closing
from io import BytesIO
from pathlib import Path

from tests.controller.actions import annotated, apply, settle
from tests.support import Api, build, eventually, wait_ready
from tests.support.harness import Harness
from trimtab import names
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.cluster import DEPLOY, Sandbox, start_node, start_programs, wait_for_admission
from trimtab_cli.sandbox.control_plane import run_control_plane
from trimtab_cli.sandbox.programs import Program

LAST_RELEASE = "870bfb6"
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


def start_release(plane, api, folder):
    archive = subprocess.run(
        ["git", "archive", LAST_RELEASE], cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True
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


def test_an_upgrade_writes_no_child(tmp_path):
    with run_control_plane(tmp_path / "cluster", durable=False) as plane, closing(Api(plane)) as admin:
        node, old = start_node(plane), start_release(plane, admin, tmp_path / "release")
        api = admin.within(admin.new_namespace())
        api.create(build.binding("all", "cluster-admin", account=(api.namespace, "all")))
        api.create(build.workload_defaults("site", pod={"imagePullSecrets": [{"name": "registry"}]}))
        api.create(build.secret("outside"))
        settle(api, resources(), serviceAccountName="all")
        render = settle(api, resources(), serviceAccountName="all", annotations=ASKS)
        settle(api, [annotated(build.config_map("shared", {"key": "other"}), shared="true")], "other")
        api.patch(build.deployment("tuned"), {"spec": {"revisionHistoryLimit": 3}}, manager="tuner")
        eventually(lambda: api.get("Job", "once") is None)
        assert "trimtab_controller.visit" in old[0].process.log(), "this is not the last release's controller"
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
            sandbox.assert_at_rest(api.namespace)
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
