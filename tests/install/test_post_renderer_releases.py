"""Helm releases that were moved into a Render by the post-renderer, and their way back, as CHANGELOG.md gives it."""

import os
import subprocess
import sys
import tarfile
from contextlib import closing
from io import BytesIO
from pathlib import Path

import pytest

from tests.support import Api, build, eventually, wait_ready
from tests.support.helm import Helm
from trimtab import names
from trimtab_cli.sandbox.cluster import DEPLOY, start_node, start_programs, wait_for_admission
from trimtab_cli.sandbox.control_plane import run_control_plane
from trimtab_cli.sandbox.programs import Program

pytestmark = pytest.mark.slow

LAST_WITH_A_POST_RENDERER = "93870b3"
TRIMTAB = Path(sys.executable).with_name("trimtab")
RENDER = build.render("app", [])
KEPT = build.config_map("kept", annotations={"helm.sh/resource-policy": "keep"})
WIDGET = build.manifest("example.test/v1", "Widget", "one", spec={"size": 1})


def web(image, **container):
    return build.deployment(
        image=image, container={"envFrom": [{"configMapRef": {"name": "config"}}], **container}
    )


CHART = [web("app:2", args=["-v"]), build.config_map(), build.service(), build.secret(), KEPT, WIDGET]


def install(plane, deploy):
    files = (f"--filename={deploy / each}" for each in ("chart/crds", "install.yaml"))
    plane.kubectl("apply", "--server-side", "--force-conflicts", *files)


def start_earlier_trimtab(plane, api, folder):
    """Its two programs. `folder/trimtab` is its command line."""
    archive = subprocess.check_output(
        ["git", "archive", LAST_WITH_A_POST_RENDERER], cwd=Path(__file__).parents[2]
    )
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    path = os.pathsep.join(str(folder / each) for each in ("shared", "webhook", "controller", "cli"))
    (folder / "trimtab").write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {TRIMTAB} "$@"\n')
    (folder / "trimtab").chmod(0o755)
    install(plane, folder / "deploy")
    programs = [Program.of(plane, each) for each in api.list("Deployment", names.DEFAULT_NAMESPACE)]
    for program in programs:
        program.process.command = ["env", f"PYTHONPATH={path}", *program.command()]
        program.process.start()
    wait_for_admission(plane, programs[-1].process)
    return programs


def move_in(api, major, home, trimtab):
    """By that release's recipe. The image changes afterwards, so that Trimtab has written the Deployment."""
    helm = Helm(api, home, major)
    helm.upgrade([web("app:1"), *CHART[1:]])
    handover = ["helm.sh/resource-policy=keep", f"{names.HELM_RELEASE}-"]
    api.kubectl("annotate", "--overwrite", "-f-", *handover, stdin=helm.run("get", "manifest", "app").stdout)
    if major == 4:
        (plugin := home / ".local/share/helm/plugins/trimtab").mkdir(parents=True)
        (plugin / "plugin.yaml").write_text(
            "{apiVersion: v1, type: postrenderer/v1, name: trimtab, version: 1.0.0, runtime: subprocess, "
            f"runtimeConfig: {{platformCommand: [{{command: {trimtab}}}]}}}}"
        )
    flags = f"wrap app --post-renderer --atomic --adopt --restart-on-change --service-account=all -n {api.namespace}"
    renderer = "trimtab" if major == 4 else trimtab
    helm.upgrade(
        CHART, f"--post-renderer={renderer}", *(f"--post-renderer-args={it}" for it in flags.split())
    )
    wait_ready(api, RENDER)
    return helm


@pytest.fixture(scope="module")
def moved_in(tmp_path_factory):
    """A release for each major version of Helm, in a cluster where Trimtab has since been upgraded."""
    folder = tmp_path_factory.mktemp("post-renderer")
    with run_control_plane(folder / "cluster", durable=False) as plane, closing(Api(plane)) as admin:
        start_node(plane)
        earlier, releases = start_earlier_trimtab(plane, admin, folder / "earlier"), {}
        admin.create(build.crd())
        for major in (3, 4):
            api = admin.within(admin.new_namespace())
            api.create(build.binding(api.namespace, "cluster-admin", account=(api.namespace, "all")))
            releases[major] = api, move_in(api, major, folder / f"helm-{major}", folder / "earlier/trimtab")
        before = {major: identities(api) for major, (api, _) in releases.items()}
        for program in earlier:
            program.process.stop()
        install(plane, DEPLOY)
        start_programs(plane)
        yield {major: (*release, before[major]) for major, release in releases.items()}


def identities(api):
    """A restart would show in the pod template."""
    return [(live["metadata"]["uid"], live.get("spec")) for live in map(api.get, CHART)]


@pytest.mark.parametrize("major", [3, 4])
def test_a_release_goes_back_to_helm_untouched(moved_in, major):
    api, helm, before = moved_in[major]
    api.patch(WIDGET, {"spec": {"size": 9}})
    eventually(lambda: api.get(WIDGET)["spec"] == WIDGET["spec"])  # until the step, the Render is kept true

    where = ["-n", api.namespace, "--kubeconfig", api.plane.kubeconfig]
    subprocess.run([TRIMTAB, "release", "app", *where], check=True)
    helm.upgrade(CHART, "--reuse-values")
    assert (identities(api), api.get(RENDER)) == (before, None)
    subprocess.run([TRIMTAB, "follow", "app", "--service-account=all", "--yes", *where], check=True)
    wait_ready(api, RENDER)
    assert identities(api) == before

    # Helm can change and remove what Trimtab wrote, with no --force-conflicts, and it prunes again.
    helm.upgrade([web("app:3"), build.config_map(data={"key": "new"})])
    (container,) = build.template_of(api.get(web("")))["spec"]["containers"]
    assert (container["image"], container.get("args")) == ("app:3", None)
    eventually(lambda: [it for it in CHART[2:] if api.get(it)] == [KEPT])
