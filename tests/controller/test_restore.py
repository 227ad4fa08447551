"""etcd is restored from a real snapshot under both programs, which are not restarted."""

import asyncio
import shutil
import subprocess

import pytest

from tests.controller.actions import apply, settle
from tests.support import build, eventually, wait_ready
from tests.support.background import Background
from trimtab import names
from trimtab.kube import LeaseLost, LeaseTiming, lead


def etcdctl(plane, *args):
    """Since etcd 3.6, snapshots are restored by a tool of its own."""
    tool = "etcdutl" if "restore" in args and (plane.binaries / "etcdutl").exists() else "etcdctl"
    subprocess.run(
        [plane.binaries / tool, *args], cwd=plane.state, capture_output=True, check=True, timeout=120
    )


def flags_of(plane, *wanted):
    return {
        flag: value
        for flag, _, value in (each.partition("=") for each in plane.etcd.command)
        if flag in wanted
    }


def back_up(plane, file):
    (endpoint,) = flags_of(plane, "--listen-client-urls").values()
    etcdctl(plane, f"--endpoints={endpoint}", "snapshot", "save", file)


def restore(plane, file):
    """As the manual of Kubernetes has it: its own programs are stopped first, and started afterwards."""
    for process in (plane.controller_manager, plane.api_server, plane.etcd):
        process.kill()
    shutil.rmtree(plane.state / "etcd")
    for stale in plane.state.glob("etcd*.sock*"):
        stale.unlink()
    flags = flags_of(plane, "--data-dir", "--initial-cluster", "--initial-advertise-peer-urls")
    etcdctl(plane, "snapshot", "restore", file, *map("=".join, flags.items()))
    plane.etcd.start()
    plane.api_server.start()
    plane.wait_for_api_server()
    plane.controller_manager.start()


@pytest.fixture
def defaults(api, namespace):
    def set_defaults(secret):
        spec = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "pod": {"imagePullSecrets": [{"name": secret}]},
        }
        api.apply(build.workload_defaults(namespace, **spec))
        eventually(lambda: pull_secret(api) == secret)

    yield set_defaults
    api.delete("WorkloadDefaults", namespace)


@pytest.fixture
def patient_leader(sandbox, api, namespace):
    """One whose Lease outlasts the restore, as the programs' own may or may not."""
    with Background() as loop:
        client, timing = (
            loop.connect(sandbox.kubeconfig),
            LeaseTiming(duration=600, deadline=300, interval=0.2),
        )
        leading = loop.start(lead(client, namespace, "patient", asyncio.Event().wait, timing=timing))
        eventually(lambda: api.get("Lease", "patient"))
        yield leading


def pull_secret(api):
    pod = build.template_of(api.create(build.deployment("probe"), dry_run=True))["spec"]
    return pod.get("imagePullSecrets", [{}])[0].get("name")


def test_both_programs_follow_the_restored_cluster(
    sandbox, api, namespace, defaults, patient_leader, tmp_path
):
    def release(value):
        return [build.config_map(data={"key": value}), build.config_map(f"only-{value}")]

    def contents():
        listed = api.list("ConfigMap", selector=names.MANAGED)
        return {each["metadata"]["name"]: each["data"] for each in listed}

    def template():
        return build.template_of(api.get("Deployment", "follower"))

    defaults("backed-up")
    render = settle(api, release("old"))
    outside = api.create(build.secret("outside"))
    uses = {"envFrom": [{"secretRef": {"name": "outside"}}]}
    api.create(build.deployment("follower", container=uses, annotations={names.RESTART_ON_CHANGE: "true"}))
    backed_up, pids = contents(), [each.process.pid for each in sandbox.replicas]
    back_up(sandbox.plane, tmp_path / "snapshot")

    # Far enough ahead that the restored cluster does not catch up by itself.
    for count in range(300):
        api.patch(outside, {"metadata": {"labels": {"count": str(count)}}})
    defaults("lost")
    settle(api, release("lost"))
    restore(sandbox.plane, tmp_path / "snapshot")

    with pytest.raises(LeaseLost, match="gone back"):
        patient_leader.result(90)
    eventually(lambda: pull_secret(api) == "backed-up")
    api.patch(build.config_map(), {"data": {"key": "edited"}})
    eventually(lambda: contents() == backed_up)
    before = template()
    api.patch(outside, {"stringData": {"key": "changed"}})
    eventually(lambda: template() != before)
    wait_ready(api, apply(api, release("new")))  # under the very generation that was lost
    assert contents().keys() == {"config", "only-new"}
    assert api.get(render)["metadata"]["generation"] == 2
    assert [each.process.pid for each in sandbox.replicas] == pids
    sandbox.assert_at_rest(namespace, seconds=1)
