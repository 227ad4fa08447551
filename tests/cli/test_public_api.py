import doctest
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from kubernetes import client

import trimtab
from tests.support import build

MANUAL = Path(__file__).parents[2] / "docs" / "library.md"
OWNER = {
    "apiVersion": "example.test/v1",
    "kind": "Server",
    "metadata": {"name": "a", "namespace": "shop", "uid": "1"},
}


def test_the_public_names_are_these_and_no_submodule_can_shadow_one():
    functions = {
        "admit",
        "build_render",
        "child_of",
        "decide",
        "diff",
        "normalize",
        "readiness",
        "readiness_of",
    }
    decisions = {"Blocked", "Create", "Decision", "Delete", "DryRun", "Nothing", "Update", "Wait"}
    types = {
        "Admission",
        "Change",
        "Child",
        "InvalidInput",
        "Owner",
        "Readiness",
        "Refusal",
        "Situation",
        "Trial",
    }
    assert set(trimtab.__all__) == functions | decisions | types
    assert all(hasattr(trimtab, name) for name in trimtab.__all__)
    assert not set(trimtab.__all__) & {module.name for module in pkgutil.iter_modules(trimtab.__path__)}


def test_the_examples_in_the_manual_hold():
    failed, attempted = doctest.testfile(str(MANUAL), module_relative=False, encoding="utf-8")
    assert (failed, attempted > 10) == (0, True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"owner": OWNER, "namespace": "other"}, "owner's namespace"),
        ({"owner": OWNER | {"metadata": {"name": "a", "uid": "1"}}}, "needs a namespace"),
        ({"owner": OWNER | {"metadata": {"name": "a", "namespace": "shop"}}}, "has no uid"),
        ({"restarted_at": "now"}, "RFC 3339"),
        ({"prune_limit": -1}, "0 or more"),
        ({"labels": {"shard": 1}}, "must be text"),
        ({"mode": "Audit"}, "Enforce or Report"),
    ],
)
def test_a_render_that_could_not_work_is_not_built(options, expected):
    with pytest.raises(trimtab.InvalidInput, match=expected):
        trimtab.build_render("a", [], **options)


@pytest.mark.parametrize(
    ("name", "resources", "expected"),
    [
        ("", [], "needs a name"),
        ("a", build.config_map(), "list of manifests"),
        ("a", client.V1ConfigMap(api_version="v1", kind="ConfigMap"), "list of manifests"),
        ("a", [client.V1ConfigMap()], "Pass it api_version and kind"),
        ("a", ["kind: ConfigMap"], "each a dict"),
    ],
)
def test_a_render_needs_a_name_and_a_list_of_manifests(name, resources, expected):
    with pytest.raises(trimtab.InvalidInput, match=expected):
        trimtab.build_render(name, resources)


def test_a_render_shares_nothing_with_its_resources():
    config = build.config_map()
    trimtab.build_render("a", [config])["spec"]["resources"][0]["data"].clear()
    assert config == build.config_map()


@pytest.mark.parametrize(
    ("metadata", "ready", "stalled", "expected"),
    [
        ({"generation": 1}, "True", "False", (True, False)),
        ({"generation": 1}, "Unknown", "False", (False, False)),
        ({"generation": 1}, "False", "True", (False, True)),
        ({"generation": 2}, "True", "False", (False, False)),
        ({"generation": 2}, "False", "True", (False, False)),
        ({"generation": 1, "deletionTimestamp": "2026-01-05T10:00:00Z"}, "True", "False", (False, False)),
    ],
)
def test_readiness_believes_only_a_status_of_the_present_generation(metadata, ready, stalled, expected):
    conditions = [{"type": "Ready", "status": ready}, {"type": "Stalled", "status": stalled}]
    standing = trimtab.readiness(
        {"metadata": metadata, "status": {"observedGeneration": 1, "conditions": conditions}}
    )
    assert (bool(standing), standing.stalled) == expected


def test_importing_trimtab_loads_neither_pytest_nor_a_client():
    script = "import sys, trimtab; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert {"trimtab", "pytest", "kubernetes", "aiohttp"} & set(modules) == {"trimtab"}


def test_labels_go_on_the_render():
    assert trimtab.build_render("a", [], labels={"team": "shop"})["metadata"]["labels"] == {"team": "shop"}


def test_models_become_what_their_client_would_send():
    peer = client.V1NetworkPolicyPeer(ip_block=client.V1IPBlock(cidr="10.0.0.0/8", _except=["10.1.0.0/16"]))
    spec = client.V1NetworkPolicySpec(
        pod_selector=client.V1LabelSelector(), ingress=[client.V1NetworkPolicyIngressRule(_from=[peer])]
    )
    metadata = client.V1ObjectMeta(name="a")
    policy = client.V1NetworkPolicy(
        api_version="networking.k8s.io/v1", kind="NetworkPolicy", metadata=metadata, spec=spec
    )
    resources = [policy, build.config_map() | {"metadata": metadata}]
    sent = client.ApiClient().sanitize_for_serialization(resources)
    assert trimtab.build_render("a", resources)["spec"]["resources"] == sent


def workload(image="web:1", annotations=None, **spec):
    labels = {"app": "web"}
    container = {"name": "web", "image": image, "envFrom": [{"configMapRef": {"name": "settings"}}]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "annotations": annotations or {}},
        "spec": {"selector": {"matchLabels": labels}, "template": template, **spec},
    }


def shop(deployment=None, setting="a", **options):
    resources = [deployment or workload(), build.config_map("settings", data={"MODE": setting})]
    return trimtab.build_render("shop", resources, **options)


@pytest.mark.parametrize(
    ("previous", "render", "restarts"),
    [
        (None, shop(), False),
        (shop(), shop(), False),
        (shop(), shop(workload("web:2")), True),
        (shop(), shop(workload(replicas=3)), False),
        (shop(), shop(workload("web:2", paused=True)), False),
        (shop(), shop(workload("web:2"), mode="Report"), False),
        (shop(), shop(workload("web:2", {"trimtab.dev/update": "CreateOnly"})), False),
        (shop(), shop(setting="b"), False),
        (shop(restart_on_change=True), shop(setting="b", restart_on_change=True), True),
        (shop(), shop(restarted_at="2026-01-05T10:00:00Z"), True),
    ],
)
def test_offline_admission_says_whether_a_change_restarts_pods(previous, render, restarts):
    assert trimtab.admit(render, previous=previous).restarts == ["Deployment/web"] * restarts


@pytest.mark.parametrize(
    ("render", "expected"),
    [(trimtab.build_render("a", [workload(), workload()]), "duplicate"), (workload(), "no Render")],
)
def test_offline_admission_refuses_what_a_cluster_would(render, expected):
    with pytest.raises(trimtab.InvalidInput, match=expected):
        trimtab.admit(render)
