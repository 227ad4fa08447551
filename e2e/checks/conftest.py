"""One installation for all checks. Whatever happens, the cluster is left as it was found."""

import signal
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from e2e.checks import tokens
from e2e.checks.cluster import NAMESPACE, PATIENCE, PROGRAMS, ProxiedApi, Release, until
from tests.support import Refused, build, wait_ready
from trimtab import names
from trimtab_cli.sandbox.binaries import kubernetes_binaries
from trimtab_cli.sandbox.cluster import DEPLOY
from trimtab_cli.sandbox.processes import ProcessGroup

APPLICATIONS = f"{NAMESPACE}-apps"


def pytest_addoption(parser):
    parser.addoption("--context", default="", help="the kubeconfig's context of a cluster without Trimtab")
    parser.addoption("--image", default="", help="Trimtab's image as that cluster's nodes find it")


def pytest_configure(config):
    if not config.getoption("context"):
        raise pytest.UsageError("Name the cluster with --context. The current context is never used.")
    if ":" not in config.getoption("image").rpartition("/")[2]:
        raise pytest.UsageError("--image needs a tag. Write it like trimtab:0.1.0.")
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)  # so that the fixtures are torn down


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (release := item.funcargs.get("release")):
        report.sections.append(("Trimtab's pods", release.describe()))
    return report


@pytest.fixture(scope="session")
def admin(pytestconfig):
    context = pytestconfig.getoption("context")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kubectl = [str(kubernetes_binaries() / "kubectl"), f"--context={context}", f"--cache-dir={folder}"]
        # In a group of its own, Ctrl-C does not reach the proxy, which the cleaning up needs.
        processes = stack.enter_context(closing(ProcessGroup(folder, Path.cwd())))
        socket = folder / "proxy.sock"
        api = stack.enter_context(closing(ProxiedApi(kubectl, socket)))
        if (reached := api.kubectl("get", "--raw=/version", check=False)).returncode:
            pytest.exit(f"Cannot reach the context {context}: {reached.stderr.strip()}", 2)
        processes.start("proxy", [*kubectl, "proxy", f"--unix-socket={socket}"]).wait_until(socket.exists)
        yield api


@pytest.fixture(scope="session")
def release(admin, pytestconfig):
    _require_no_trimtab(admin)
    release = Release(admin, pytestconfig.getoption("context"), pytestconfig.getoption("image"))
    try:
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        for name in (NAMESPACE, APPLICATIONS):
            admin.create(build.manifest("v1", "Namespace", name, labels=restricted))
        # The chart has no value for the token. No node takes a pod until that is patched in.
        release.apply({"nodeSelector": {"trimtab.dev/e2e": "nowhere"}})
        tokens.shorten(release)
        release.apply()
        yield release
    finally:
        _remove(release)


def _require_no_trimtab(admin):
    """Cleaning up deletes the CRDs, and would take another installation's Renders and their children along."""
    found = [
        each["metadata"]["name"]
        for kind in ("CustomResourceDefinition", "MutatingWebhookConfiguration", "ClusterRole", "Namespace")
        for each in admin.list(kind)
        if "trimtab" in each["metadata"]["name"]
    ]
    if found:
        pytest.exit(f"The cluster has {', '.join(found)}. Name one without Trimtab, or uninstall it.", 2)


def _remove(release):
    """Each step is tried, whichever fails."""
    delete = ("delete", "--ignore-not-found")
    with ExitStack() as last_first:
        last_first.callback(release.api.kubectl, *delete, "namespace", NAMESPACE, APPLICATIONS)
        last_first.callback(release.api.kubectl, *delete, f"--filename={DEPLOY / 'chart' / 'crds'}")
        allow = (
            "annotate",
            "--overwrite",
            f"--filename={DEPLOY / 'chart' / 'crds'}",
            "trimtab.dev/allow-deletion=true",
        )
        last_first.callback(release.api.kubectl, *allow, check=False)
        last_first.callback(release.helm, "uninstall", "trimtab", "--ignore-not-found")


@pytest.fixture(scope="session")
def api(release):
    """A client for the applications' namespace, once the API server can call the webhook."""
    api = release.api.within(APPLICATIONS)

    def admits():
        try:
            return api.create(build.render("probe", []), dry_run=True)
        except Refused as refusal:  # the node's rules for the Service follow the pod's readiness
            raise AssertionError(refusal) from None

    for program in PROGRAMS:
        release.pod(program)
    until(admits)
    return api


@pytest.fixture(scope="session")
def idle(release):
    """Options for `build.deployment`: pods that do nothing, from the one image that the cluster surely has."""
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {
        "image": release.image,
        "container": {"command": ["sleep", "infinity"], "securityContext": confined},
        "pod": {
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "terminationGracePeriodSeconds": 1,
        },
    }


@pytest.fixture(scope="session")
def shop(api, idle):
    """A Ready Render: the Deployment `shop`, which restarts when the ConfigMap `settings` changes."""
    container = idle["container"] | {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    children = [build.config_map("settings"), build.deployment("shop", **idle | {"container": container})]
    render = api.create(build.render("shop", children, annotations={names.RESTART_ON_CHANGE: "true"}))
    return wait_ready(api, render, timeout=PATIENCE, interval=2)
