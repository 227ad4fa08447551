import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.support import build, eventually


@contextmanager
def _offline_webhook(folder, *args, before=""):
    """The real program on a free port. Gives its process and a client. `before` is Python that runs first."""
    log = folder / "log"
    code = f"{before}\nfrom trimtab_cli.main import main\nmain()"
    command = [sys.executable, "-c", code, "webhook", "--offline", "--port=0", *map(str, args)]
    environment = {name: value for name, value in os.environ.items() if name != "KUBECONFIG"}
    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr, env=environment) as process:
        try:
            eventually(lambda: "listening" in log.read_text() or process.poll() is not None)
            address = re.search(r"http://[\d.:]+", log.read_text())
            assert address, log.read_text()
            with httpx.Client(base_url=address[0], trust_env=False, timeout=90) as client:
                yield process, client
        finally:
            process.kill()


@pytest.fixture
def start_offline(tmp_path):
    return lambda *args, **options: _offline_webhook(tmp_path, *args, **options)


@pytest.fixture(scope="session")
def offline(tmp_path_factory):
    """A client of `trimtab webhook --offline`."""
    with _offline_webhook(tmp_path_factory.mktemp("offline")) as (_, client):
        yield client


@pytest.fixture
def site_defaults(api):
    """Writes a WorkloadDefaults for the test's namespace alone, and waits until the webhook applies it."""
    written = {}

    def write(name="site", **spec):
        name = f"{name}-{api.namespace}"
        here = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
        written[name] = api.apply(build.workload_defaults(name, **{"namespaceSelector": here, **spec}))
        _wait_for_the_watch(api, here)
        return name

    yield write
    for defaults in written.values():
        api.delete(defaults, missing_ok=True)


def _wait_for_the_watch(api, here):
    """Events come in order: once a later WorkloadDefaults has effect, so have all before it."""
    labels = {"probe": os.urandom(4).hex()}
    probe = api.create(
        build.workload_defaults(
            f"probe-{labels['probe']}",
            namespaceSelector=here,
            selector={"matchLabels": labels},
            pod={"labels": labels},
        )
    )
    workload = build.deployment("probe", labels=labels)
    eventually(lambda: build.template_of(api.create(workload, dry_run=True))["metadata"]["labels"]["probe"])
    api.delete(probe)
