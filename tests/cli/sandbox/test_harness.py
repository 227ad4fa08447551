"""Other tests conclude a great deal from the harness seeing nothing. These show that it does see."""

import subprocess

import pytest

from tests.support import Refused, build, eventually


def test_the_audit_log_tells_writes_dry_runs_and_reads_apart(sandbox, api, namespace):
    requests = sandbox.requests(namespace)
    kubeconfig = sandbox.plane.kubeconfig_for("trimtab-system", "trimtab-controller")
    kubectl = [*sandbox.plane.kubectl_command(), f"--kubeconfig={kubeconfig}", f"--namespace={namespace}"]
    create = ["--as=trimtab:namespace-admin", "create", "configmap", "seen"]
    for args in ([*create, "--dry-run=server"], create, ["get", "configmap", "seen"]):
        subprocess.run([*kubectl, *args], check=True, capture_output=True)
    api.create(build.config_map("by-someone-else"))

    eventually(lambda: len(requests.all()) == 3)
    (write,) = requests.writes()
    assert (write.verb, write.resource, write.name, write.code) == ("create", "configmaps", "seen", 201)
    assert (write.account, write.acting_as) == ("trimtab-controller", "trimtab:namespace-admin")
    assert [request.verb for request in requests.dry_runs() + requests.reads()] == ["create", "get"]


def test_a_tests_own_webhook_mutates_and_refuses(api, mutators):
    def mutate(obj, request):
        if request["operation"] == "UPDATE":
            return "frozen"
        obj["data"]["added"] = "yes"
        return None

    mutators.add(mutate, ["configmaps"])
    created = api.create(build.config_map(data={"a": "1"}))
    assert created["data"] == {"a": "1", "added": "yes"}
    with pytest.raises(Refused, match="frozen"):
        api.patch(created, {"data": {"a": "2"}})
