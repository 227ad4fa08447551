from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import build, eventually
from trimtab import names
from trimtab.admission.loops import Loop, LoopType
from trimtab.fields.times import format_time
from trimtab_cli.doctor.certificate import judge_certificate

HOST = f"{names.WEBHOOK_SERVICE}.{names.DEFAULT_NAMESPACE}.svc"


def faults(done):
    """By check. Other tests' Renders and loops may be in any state."""
    checks = {check["check"]: check for check in done.json["checks"]}
    return {
        name: check
        for name, check in checks.items()
        if check["verdict"] != "ok" and name not in ("Renders", "Write loops")
    }


def test_a_sound_installation_passes_and_is_left_as_it_was(api, online):
    eventually(lambda: online("doctor", code=None).code == 0)  # a controller just started waits for its Lease
    assert faults(online("doctor", "-ojson")) == {}
    assert online("doctor").out.startswith("ok       CRDs: ")
    assert api.list("Render") == api.list("Deployment") == []


def test_a_cluster_without_trimtab_is_told_to_install_it(trimtab, control_plane):
    assert "Install Trimtab" in trimtab("doctor", "--kubeconfig", control_plane.kubeconfig, code=1).out
    assert "serves no kind Render" in trimtab("status", "--kubeconfig", control_plane.kubeconfig, code=2).err


def test_programs_that_are_down_are_named_with_a_remedy(online, sandbox):
    sandbox.webhook.stop()
    sandbox.controller.stop()
    sandbox.expire_leases()  # a renewal that was under way can make its own release of the Lease fail
    found = faults(online("doctor", "-ojson", code=1))
    assert {name: check["verdict"] for name, check in found.items()} == {
        "Render admission": "failed",
        "Workload admission": "warning",
        "Leader": "failed",
    }
    assert "logs deployment/trimtab-webhook" in found["Render admission"]["remedy"]
    assert "logs deployment/trimtab-controller" in found["Leader"]["remedy"]


def test_a_crd_of_an_earlier_release_is_named(api, online):
    definition = api.get("CustomResourceDefinition", "renders.trimtab.dev")
    api.patch(definition, {"metadata": {"annotations": {names.SCHEMA: None}}})
    try:
        found = faults(online("doctor", "-ojson", code=None))["CRD versions"]
    finally:
        api.patch(definition, {"metadata": {"annotations": definition["metadata"]["annotations"]}})
    assert found["message"].endswith(": renders.trimtab.dev")
    assert "deploy/chart/crds" in found["remedy"]


def test_a_missing_permission_is_named(api, online):
    role = api.get("ClusterRole", "trimtab-controller")
    api.patch(role, {"rules": [rule for rule in role["rules"] if "renders/status" not in rule["resources"]]})
    try:
        found = eventually(lambda: faults(online("doctor", "-ojson", code=None))["Permissions"])
    finally:
        api.patch(role, {"rules": role["rules"]})
    assert found["message"] == "trimtab-controller may not patch renders, patch renders/status"
    eventually(lambda: "Permissions" not in faults(online("doctor", "-ojson", code=None)))


def test_a_check_that_may_not_be_made_is_unknown_not_failed(api, online, sandbox):
    nobody = sandbox.plane.kubeconfig_for(api.namespace, "default")
    assert {check["verdict"] for check in faults(online("doctor", "-ojson", kubeconfig=nobody)).values()} == {
        "unknown"
    }


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("expired", "valid only from"),
        ("host", "not issued for"),
        ("bundle", "caBundle"),
        ("secret", "no certificate"),
    ],
)
def test_a_certificate_that_the_api_server_would_refuse_fails(sandbox, fault, expected):
    secret = sandbox.api.get("Secret", names.TLS_SECRET, names.DEFAULT_NAMESPACE)
    configuration = sandbox.api.get("MutatingWebhookConfiguration", names.WEBHOOK_CONFIGURATION)
    now = datetime.now(UTC)
    assert judge_certificate(secret, configuration, HOST, now).verdict == "ok"

    if fault == "bundle":
        other = b64encode(sandbox.plane.certificate.read_bytes()).decode()
        configuration["webhooks"][-1]["clientConfig"]["caBundle"] = other
    finding = judge_certificate(
        None if fault == "secret" else secret,
        configuration,
        "other.svc" if fault == "host" else HOST,
        now + timedelta(days=36500) if fault == "expired" else now,
    )
    assert finding.verdict == "failed"
    assert expected in finding.message


def test_a_live_write_loop_is_mentioned(api, online):
    loop = Loop(LoopType.NO_OP, ("operator",), (), 60)
    about = {"kind": "Deployment", "namespace": api.namespace, "name": "web"}
    fields = {"involvedObject": about, "reason": loop.reason, "lastTimestamp": format_time(datetime.now(UTC))}
    event = api.create(build.manifest("v1", "Event", "loop", annotations=loop.annotations(), **fields))
    (found,) = (
        it for it in online("doctor", "-ojson", code=None).json["checks"] if it["check"] == "Write loops"
    )
    api.delete(event)
    assert (found["verdict"], found["remedy"]) == ("warning", "See by whom with: trimtab loops -A")


def test_a_webhook_that_only_observes_is_not_taken_to_be_down(online, sandbox):
    sandbox.webhook.restart("--observe")
    eventually(lambda: "Workload admission" not in faults(online("doctor", "-ojson", code=None)))
