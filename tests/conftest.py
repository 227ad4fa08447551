"""Fixtures for every test. Clusters are real, start on first use, and last for the session."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import Api
from tests.support.harness import Harness
from tests.support.mutator import Mutators
from trimtab_cli.sandbox.binaries import DEFAULT_VERSION, VERSION_VARIABLE
from trimtab_cli.sandbox.cluster import run_sandbox
from trimtab_cli.sandbox.control_plane import run_control_plane

CORPUS_VARIABLE = "TRIMTAB_CORPUS"
HEALTH_VARIABLE = "TRIMTAB_HEALTH"
CLUSTERS = {"control_plane", "sandbox", "empty_cluster", "gates_open", "plane"}
"""The fixtures that start a cluster."""


def pytest_configure(config):
    # The tests start hundreds of processes. Go's spend a third of their time collecting garbage, and more on
    # spare threads that look for work. Python's would compile the same modules each time.
    os.environ.update(GOGC="400", GOMEMLIMIT="768MiB", GOMAXPROCS="1", PYTHONDONTWRITEBYTECODE="")
    config.addinivalue_line("markers", f"corpus: needs the folder of public manifests in ${CORPUS_VARIABLE}")
    config.addinivalue_line("markers", f"labelled: needs the labelled custom resources in ${HEALTH_VARIABLE}")
    config.addinivalue_line(
        "markers", "slow: needs a cluster or installs something, so `make quick` leaves it out"
    )
    config.addinivalue_line(
        "markers", "long: its file takes minutes, so it starts first and no job ends alone"
    )
    config.addinivalue_line(
        "markers", f"pinned: is about the very fields or rules of Kubernetes {DEFAULT_VERSION}"
    )


def pytest_report_header():
    return f"corpus: {os.environ.get(CORPUS_VARIABLE) or f'none; set {CORPUS_VARIABLE} to select its tests'}"


def pytest_terminal_summary(terminalreporter):
    """Shows what passing tests have recorded under `summary`, from whichever process."""
    for report in terminalreporter.getreports("passed"):
        if summary := dict(report.user_properties).get("summary"):
            terminalreporter.write_line(summary)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        for folder in {"corpus", "labelled"}.intersection(item.fixturenames):
            item.add_marker(folder)
        if CLUSTERS.intersection(item.fixturenames) or item.get_closest_marker("long"):
            item.add_marker("slow")
    applies = {
        "corpus": bool(os.environ.get(CORPUS_VARIABLE)),
        "labelled": bool(os.environ.get(HEALTH_VARIABLE)),
        "pinned": (os.environ.get(VERSION_VARIABLE) or DEFAULT_VERSION) == DEFAULT_VERSION,
    }
    left_out = {
        item for item in items if not all(applies.get(mark.name, True) for mark in item.iter_markers())
    }
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
    # A job takes a file at a time. With the quick ones last, all jobs end together.
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (not item.get_closest_marker("long"), item.path not in slow_files))


@pytest.fixture(scope="session")
def corpus(pytestconfig):
    return _folder_in(CORPUS_VARIABLE, pytestconfig)


@pytest.fixture(scope="session")
def labelled(pytestconfig):
    return _folder_in(HEALTH_VARIABLE, pytestconfig)


def _folder_in(variable, config):
    folder = Path(config.invocation_params.dir, os.environ[variable]).resolve()
    assert folder.is_dir(), f"{variable} names {folder}, which is no folder"
    return folder


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """A cluster with neither Trimtab nor a node: `.kubeconfig`, `.url`, `.binaries`, `.api_server`."""
    with run_control_plane(tmp_path_factory.mktemp("control-plane"), durable=False) as plane:
        yield plane


@pytest.fixture(scope="session")
def plain_api(control_plane):
    """The admin's client of `control_plane`."""
    with closing(Api(control_plane)) as client:
        yield client


@pytest.fixture
def plain_namespace(plain_api):
    """A fresh namespace in `control_plane`."""
    return plain_api.new_namespace()


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    """A cluster with the simulated node, and Trimtab running as install.yaml ships it. See `Harness`."""
    with (
        run_sandbox(tmp_path_factory.mktemp("sandbox"), durable=False) as running,
        closing(Harness(running)) as harness,
    ):
        yield harness


@pytest.fixture(autouse=True)
def _restore_sandbox(request):
    """Whatever a test does to the programs, the next one finds them running as shipped."""
    if "sandbox" not in request.fixturenames:
        yield
        return
    harness = request.getfixturevalue("sandbox")
    harness.mark_logs()
    yield
    harness.restore()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and isinstance(harness := item.funcargs.get("sandbox"), Harness):
        report.sections += [(f"{each.process.name}'s log", each.log()[-6000:]) for each in harness.replicas]
    return report


@pytest.fixture
def namespace(sandbox):
    """A fresh namespace in the sandbox. Its Renders and workloads are removed afterwards."""
    name = sandbox.api.new_namespace()
    yield name
    sandbox.clear(name)


@pytest.fixture
def api(sandbox, namespace):
    """The admin's client of the sandbox. Its default namespace is the test's own."""
    return sandbox.api.within(namespace)


@pytest.fixture
def mutators(api):
    """Serves other parties' mutating webhooks in the test's namespace. See `Mutators.add`."""
    with closing(Mutators(api)) as served:
        yield served
