"""The faults of test_chaos.py, among hand edits and the upgrades and rollbacks of real Helm."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.controller.actions import container_of
from tests.controller.test_chaos import SEED, STEPS, Chaos
from tests.support import build, eventually, wait_ready
from tests.support.helm import Helm, follower
from trimtab import names

pytestmark = pytest.mark.long

RENDER, WEB = follower(), build.deployment()
PATIENCE = {"timeout": 600}  # many hand edits of one field count as a fight


def chart(number):
    """Each number has a ConfigMap of its own, so a repair that came too late would bring a pruned one back."""
    web = build.deployment(image=f"app:{number}", spec={"replicas": 0})
    return [web, build.config_map(data={"number": str(number)}), build.config_map(f"only-{number}")]


class Release:
    def __init__(self, sandbox, api, proxy, helm):
        self.api, self.helm, self.chaos = api, helm, Chaos(sandbox, api, proxy)
        self.random, self.faults = self.chaos.random, 0
        self.revisions = [1]
        """The chart's number in each of Helm's revisions, or None where that failed."""
        helm.upgrade(chart(1))
        api.create(RENDER)

    def fault(self):
        chaos = self.chaos
        self.random.choice([chaos.refuse, chaos.lose_answers, chaos.end_watches, chaos.kill_controller])()
        self.faults += 1

    def add_by_hand(self):
        self.api.edit(WEB, lambda live: container_of(live).update(args=["by-hand"]), manager="kubectl-edit")

    def edit_by_hand(self):
        self.api.edit(WEB, lambda live: container_of(live).update(image="by-hand"), manager="kubectl-edit")
        self.random.choice([self.add_by_hand, self.delete_by_hand, self.fault])()

    def delete_by_hand(self):
        self.api.delete("ConfigMap", f"only-{self.revisions[-1]}", missing_ok=True)

    def during(self, run):
        """Helm runs amid faults, and amid only such hand edits as would not fail it by themselves."""
        with ThreadPoolExecutor() as threads:
            running = threads.submit(run)
            time.sleep(self.random.random() / 2)
            self.add_by_hand()
            self.fault()
            running.result()

    def upgrade(self):
        number = len(self.revisions) + 1
        self.during(lambda: self.helm.upgrade(chart(number)))
        self.revisions.append(number)

    def roll_back(self):
        kept = list(enumerate(self.revisions, 1))[-9:]  # Helm keeps ten
        revision = self.random.choice([at for at, number in kept if number])
        self.during(lambda: self.helm.run("rollback", "app", str(revision)))
        self.revisions.append(self.revisions[revision - 1])

    def fail_and_roll_back(self):
        number = len(self.revisions) + 1
        refused = build.config_map("refused", {"no key": "x"}, annotations={"helm.sh/hook": "post-upgrade"})
        self.during(lambda: self.helm.upgrade([*chart(number), refused], works=False))
        self.revisions.append(None)
        eventually(lambda: "HelmFailed" in str(self.api.get(RENDER)["status"]), **PATIENCE)
        assert container_of(self.api.get(WEB))["image"] == f"app:{number}"
        self.roll_back()

    def is_as_deployed(self):
        number, web = self.revisions[-1], self.api.get(WEB)
        assert (container_of(web)["image"], container_of(web).get("args")) == (f"app:{number}", None)
        assert names.REPAIRER not in str(web["metadata"]["managedFields"])
        assert self.api.get("ConfigMap", "config")["data"] == {"number": str(number)}
        found = self.api.list("ConfigMap", selector="app.kubernetes.io/managed-by=Helm")
        return {each["metadata"]["name"] for each in found} == {"config", f"only-{number}"}


@pytest.mark.parametrize("major", [3, 4])
def test_whatever_fails_no_run_of_helm_fails_or_is_undone(
    sandbox, api, proxy, tmp_path, major, record_property
):
    release = Release(sandbox, api, proxy, Helm(api, tmp_path, major))
    requests, runs = sandbox.requests(api.namespace), [release.upgrade, release.fail_and_roll_back]
    for run in runs + release.random.choices([*runs, release.upgrade, release.roll_back], k=STEPS // 70):
        release.edit_by_hand()
        eventually(release.is_as_deployed, **PATIENCE)  # Helm 4 would conflict with the edit itself
        run()
        eventually(release.is_as_deployed, **PATIENCE)
    wait_ready(api, RENDER, **PATIENCE)

    release.delete_by_hand()
    release.helm.run("uninstall", "app")
    eventually(lambda: "NoRelease" in str(api.get(RENDER)["status"]), **PATIENCE)
    assert not api.list("ConfigMap", selector="app.kubernetes.io/managed-by=Helm") and not api.get(WEB)
    assert not [each for each in requests.writes() if each.verb == "delete"]
    assert "Traceback" not in sandbox.controller.log()
    survived = f"{len(release.revisions)} revisions, {release.faults} faults survived"
    record_property("summary", f"chaos with Helm {major}, seed {SEED}: {survived}")
