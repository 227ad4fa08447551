"""The faults of test_chaos.py, among releases that succeed, fail, are refused and are rolled back."""

import subprocess
import sys

import pytest

from tests.controller.actions import annotated, apply, container_of, reselected
from tests.controller.test_chaos import SEED, STEPS, Chaos
from tests.support import build, entry, eventually, wait_ready, wait_state
from trimtab import names

pytestmark = pytest.mark.long

REALM = build.manifest("example.test/v1", "Realm", "one")
PATIENCE = {"timeout": 300}


class Releases:
    def __init__(self, sandbox, api, proxy, account):
        self.sandbox, self.api, self.account, self.chaos = sandbox, api, account, Chaos(sandbox, api, proxy)
        self.number, self.good, self.faults, self.render = 0, [], 0, build.render("app", [])

    def apply(self, web=build.deployment, migration=None):
        self.number += 1
        job = build.workload("Job", f"migrate-{self.number}", spec={"backoffLimit": 0})
        if migration:
            build.template_of(job)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": migration}
        resources = [
            annotated(job, wave="-1"),
            web(image=f"app:{self.number}", spec={"revisionHistoryLimit": 9999, "replicas": 0}),
            build.config_map(data={"release": str(self.number)}),
            REALM,
        ]
        self.fault()
        apply(self.api, resources, serviceAccountName=self.account)
        self.fault()

    def fault(self):
        chaos = self.chaos
        chaos.random.choice([chaos.refuse, chaos.throttle, chaos.lose_answers, chaos.kill_controller])()
        self.faults += 1

    def succeed(self):
        self.apply()
        self.good.append(self.number)
        wait_ready(self.api, self.render, **PATIENCE)

    def fail_to_migrate(self):
        self.apply(migration="Failed")
        wait_state(self.api, self.render, "Job", f"migrate-{self.number}", "Failed", **PATIENCE)
        self.roll_back()

    def be_refused(self):
        self.apply(web=reselected)
        wait_state(self.api, self.render, "Deployment", "web", "Blocked", **PATIENCE)
        assert self.api.get("Job", f"migrate-{self.number}") is None
        self.roll_back()

    def roll_back(self):
        where = [f"--kubeconfig={self.sandbox.kubeconfig}", f"--namespace={self.api.namespace}"]
        subprocess.run([sys.executable, "-m", "trimtab_cli", "rollback", "app", *where], check=True)
        self.fault()
        wait_ready(self.api, self.render, **PATIENCE)

    def assert_only_good_ones_ran(self):
        assert self.api.get("ConfigMap", "config")["data"] == {"release": str(self.good[-1])}
        images = {container_of(each)["image"] for each in self.api.list("ReplicaSet")}
        assert images <= {f"app:{number}" for number in self.good}
        assert [job["metadata"]["name"] for job in self.api.list("Job")] == [f"migrate-{self.good[-1]}"]

    def delete(self):
        api = self.api
        api.patch(REALM, {"metadata": {"finalizers": ["example.test/cleanup"]}})
        api.delete(self.render)
        self.chaos.kill_controller()
        self.fault()
        eventually(
            lambda: "Realm/one is gone" in entry(api.get(self.render), "Deployment", "web")["message"],
            **PATIENCE,
        )
        assert api.get("Deployment", "web") and api.get("ConfigMap", "config")
        api.patch(REALM, {"metadata": {"finalizers": None}})
        self.fault()
        eventually(lambda: api.get(self.render) is None, **PATIENCE)
        eventually(
            lambda: (
                not any(api.list(kind, selector=names.MANAGED) for kind in ("Deployment", "Job", "ConfigMap"))
            )
        )


def test_whatever_fails_no_bad_release_runs(sandbox, api, proxy, deployer, record_property):
    api.define(build.crd("Realm"))
    releases = Releases(sandbox, api, proxy, deployer)
    kinds = [releases.succeed, releases.fail_to_migrate, releases.be_refused, releases.succeed]
    for release in kinds + releases.chaos.random.choices(kinds, k=STEPS // 75):
        release()
        releases.assert_only_good_ones_ran()
    releases.delete()

    assert "Traceback" not in sandbox.controller.log()
    record_property(
        "summary", f"chaos, seed {SEED}: {releases.number} releases, {releases.faults} faults survived"
    )
