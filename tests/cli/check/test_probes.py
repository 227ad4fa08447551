"""Whole checks, through the pytest plugin and in one cluster."""

import re
import sys
from pathlib import Path

import pytest

from trimtab_cli.check.findings import CheckError
from trimtab_cli.sandbox.network import free_port

pytestmark = pytest.mark.long

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[2] / "examples" / "operator"
WIDGETS = [HERE / "widgets.yaml"]
OPERATOR = [sys.executable, HERE / "widget_operator.py"]
AMPLE = 600  # seconds. A run ends when all is tried, and a slow machine must not cut it short.
DEEP = [f"pod.tolerations.{name}" for name in ("key", "operator", "value", "effect", "tolerationSeconds")]


@pytest.fixture(scope="module")
def planted(trimtab_check):
    """The report on an operator with five bugs. It needs a Model and a pod label, and is stopped twice."""
    command = [*OPERATOR, "restore", "update", "prune", "restart", "shared", "slow", "waits", "freezes"]
    needs = {"prerequisites": ["Model"], "pod_labels": ["role=primary"]}
    options = {"fields": ["pod.pullSecret", "expose"], "budget": AMPLE, "patience": 2, "seed": 1}
    probes = ["restore", "update", "prune", "restart", "shared"]
    return trimtab_check(
        [*WIDGETS, HERE / "model.yaml"], command, probes=probes, fail=False, **needs, **options
    )


@pytest.fixture(scope="module")
def correct(trimtab_check):
    command = [*OPERATOR, "recreates", "gzips", "freezes", "replaces", "routes"]
    options = {"skip_fields": [*DEEP, "route"], "budget": AMPLE, "patience": 2, "seed": 1}
    return trimtab_check(WIDGETS, command, fail=False, **options)


@pytest.fixture(scope="module")
def confined(trimtab_check):
    """The report on an operator that has a webhook, resyncs, watches one namespace, and rewrites pods on every edit."""
    port = free_port("127.0.0.1")
    files = [*WIDGETS, HERE / "webhook.yaml"]
    command = ["env", f"WEBHOOK_PORT={port}", *OPERATOR, "confined", "update", "rewrites", "resyncs"]
    options = {"fields": ["pod.pullSecret", "comment"], "budget": AMPLE, "patience": 4}
    return trimtab_check(
        files, command, probes=["update", "at-rest"], webhook_port=port, fail=False, **options
    )


@pytest.fixture(scope="module")
def singleton(trimtab_check):
    """The text with which a test fails, for an operator that loops, and whose Widgets share a ClusterRole."""
    with pytest.raises(pytest.fail.Exception) as failure:
        command = [*OPERATOR, "at-rest", "singleton"]
        trimtab_check(
            WIDGETS, command, probes=["at-rest", "update"], fields=["image"], budget=AMPLE, patience=1
        )
    return str(failure.value)


@pytest.fixture(scope="module")
def restless(trimtab_check):
    """The report on an operator of two kinds, each with a loop of its own."""
    options = {"probes": ["at-rest"], "budget": AMPLE, "patience": 1, "fail": False}
    return trimtab_check([*WIDGETS, HERE / "model.yaml"], [*OPERATOR, "resends", "stamps"], **options)


def found(report, probe):
    return [finding for finding in report["findings"] if finding["probe"] == probe]


def test_a_correct_operator_passes(correct):
    assert (correct["findings"], correct["inconclusive"], correct["result"]) == ([], [], "passed")


def test_a_restart_that_replaces_every_pod_is_only_a_note(correct):
    assert any("replaces every pod" in note for note in correct["coverage"][0]["notes"])


def test_the_report_says_how_far_each_field_was_tried(correct):
    assert correct["coverage"][0]["fields"] == {
        "spec.image": "edited alone",
        "spec.expose": "edited alone",
        "spec.tlsSecret": "value not accepted by the operator",
        "spec.className": "value not accepted by the operator",
        "spec.comment": "edited alone",
        "spec.settings": "edited alone",
        "spec.zone": "no effect on children",
        "spec.pod": "edited alone",
        "spec.pod.tolerations": "edited alone",
        "spec.pod.ticket": "edited alone",
        "spec.pod.pullSecret": "edited alone",
    }


def test_a_child_with_a_generated_name_is_probed_too(correct):
    assert "Secret/w-* deleted" in correct["coverage"][0]["probed"]["restore"]


def test_restore_reports_a_hash_shortcut_as_one_finding(planted):
    (first,) = found(planted, "restore")
    assert sorted((each["object"], each["steps"][1].split()[1]) for each in (first, *first["also"])) == [
        ("ConfigMap/w", "delete"),
        ("ConfigMap/w", "edit"),
    ]
    assert first["cause"] == "It puts children back only when the resource is edited."


def test_a_prerequisite_is_not_probed(planted):
    assert ([each["sample"] for each in planted["coverage"]], planted["inconclusive"]) == (["Widget/w"], [])


def test_update_finds_a_forgotten_field_that_its_sibling_hides(planted):
    (finding,) = found(planted, "update")
    assert (finding["object"], finding["field"]) == ("Deployment/w", "spec.pod.pullSecret")
    assert [each["path"] for each in finding["diff"]] == [
        "spec.template.spec.imagePullSecrets[name=pullsecret-one]"
    ]


def test_update_finds_a_forgotten_field_where_every_edit_rewrites_the_pods(confined):
    (finding,) = confined["findings"]
    assert (finding["probe"], finding["field"]) == ("update", "spec.pod.pullSecret")
    assert finding["steps"][1] == "kubectl delete widget/w -n default --cascade=orphan"


def test_prune_finds_a_child_that_stays(planted):
    (finding,) = found(planted, "prune")
    assert finding["object"] == "Service/w"
    assert (
        finding["steps"][1]
        == """kubectl patch widget/w -n default --type=merge -p '{"spec":{"expose":null}}'"""
    )


def test_restart_finds_a_reverted_restart(planted):
    assert [each["object"] for each in found(planted, "restart")] == ["Deployment/w"]


def test_at_rest_names_the_field_that_keeps_changing(singleton):
    assert re.search(r"at-rest: ConfigMap/w-clock\n.*metadata\.annotations\.synced", singleton)


def test_shared_finds_a_child_that_two_resources_overwrite_in_turns(planted):
    assert [each["object"] for each in found(planted, "shared")] == ["ConfigMap/settings"]


def test_a_stale_singleton_is_found_one_copy_at_a_time(singleton):
    assert re.findall(r"(?m)^update: (.*)", singleton) == ["ClusterRole/widgets"]


def test_at_rest_names_what_an_update_that_changes_nothing_keeps_sending(restless):
    (finding,) = (each for each in restless["findings"] if each["sample"] == "Widget/w")
    assert re.search(r"keeps sending .*\]\.image.* defaults.*\]\.imagePullPolicy", finding["message"])


def test_a_sample_is_probed_after_it_has_stood_beside_another(restless):
    assert [each["children"] for each in restless["coverage"]] == [["Deployment/w"], ["ConfigMap/model-*"]]


def test_at_rest_finds_a_loop_on_a_child_that_lies_elsewhere_under_a_hashed_name(restless):
    assert "ConfigMap/model-*" in [each["object"] for each in restless["findings"]]


def test_an_operator_that_makes_a_new_child_on_each_pass_is_a_finding(trimtab_check):
    report = trimtab_check(WIDGETS, [*OPERATOR, "runaway"], budget=AMPLE, patience=1, fail=False)
    assert [(each["probe"], each["object"]) for each in report["findings"]] == [("at-rest", "ConfigMap/*")]


def test_an_operator_whose_workers_hang_is_inconclusive(trimtab_check, tmp_path):
    with pytest.raises(pytest.fail.Exception, match="Inconclusive, with no findings"):
        command = [*OPERATOR, "waits", "hangs", "restart"]
        trimtab_check(WIDGETS, command, probes=["restore", "restart"], budget=10, patience=1, keep=tmp_path)
    assert (tmp_path / "operator.log").exists() and (tmp_path / "writes.jsonl").exists()


def test_an_operator_of_one_namespace_gets_copies_side_by_side(confined):
    assert not any("one at a time" in note for note in confined["coverage"][0]["notes"])


def test_an_update_at_each_resync_is_only_a_note(confined):
    assert found(confined, "at-rest") == []
    assert any("as a resync would" in note for note in confined["coverage"][0]["notes"])


def test_values_must_pass_the_operators_webhook(confined):
    assert confined["coverage"][0]["fields"]["spec.comment"] == "no valid value found"


def test_an_operator_of_renders_passes(trimtab_check):
    files = [EXAMPLE / "crd.yaml", EXAMPLE / "server.yaml"]
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-A", EXAMPLE / "server_operator.py"]
    report = trimtab_check(files, command, probes=["restart"], budget=AMPLE, patience=2)
    assert report["coverage"][0]["probed"] == {"restart": ["Deployment/hello"]}


def test_an_operator_that_exits_is_an_error_with_its_log(trimtab_check):
    with pytest.raises(CheckError, match=r"exited with status 3\. The end of its log:\nno licence"):
        trimtab_check(WIDGETS, ["sh", "-c", "echo no licence; exit 3"])


def test_an_operator_that_creates_nothing_is_an_error_with_its_log(trimtab_check):
    with pytest.raises(CheckError, match=r"created nothing for Widget/w\. The end of its log:\nidle"):
        trimtab_check(WIDGETS, [*OPERATOR, "idle"], budget=AMPLE, patience=1)


def test_a_render_that_writes_nothing_is_an_error_with_its_cause(trimtab_check):
    with pytest.raises(CheckError, match=r"created nothing for Widget/w \(Render/w is not ready: .*Gadget"):
        trimtab_check(WIDGETS, [*OPERATOR, "stuck-render"], budget=AMPLE, patience=1)
