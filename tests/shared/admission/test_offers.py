"""Finer points of what site defaults fill, with no cluster."""

from dataclasses import replace

import pytest

from tests.shared.admission.kit import LATE, container, context, cpu, pod, stamped, stamps, stored
from tests.support import build
from trimtab import names
from trimtab.admission import admit_render, admit_workload
from trimtab.fields.objects import Key, clone

RESTART = {names.KUBECTL_RESTARTED_AT: LATE}


def filled(*defaults, **options):
    return admit_workload(stored(**options), None, context(*defaults)).object


def test_a_setting_on_the_pod_is_not_overridden_through_its_containers():
    defaults = {"container": {"securityContext": {"runAsUser": 1, "runAsGroup": 1}}}
    workload = filled(defaults, pod={"securityContext": {"runAsUser": 5}})
    assert container(workload)["securityContext"] == {"runAsGroup": 1}


def test_a_container_that_runs_as_root_is_not_told_never_to():
    never = {"securityContext": {"runAsNonRoot": True}}
    own = {"container": {"securityContext": {"runAsUser": 0}}}
    assert filled({"pod": never, "container": never}, **own) == stored(**own)


def test_the_authors_toleration_of_a_taint_stands_alone():
    own = {"key": "spot", "operator": "Exists"}
    brief = own | {"effect": "NoExecute", "tolerationSeconds": 5}
    other = {"key": "gpu", "operator": "Exists"}
    assert pod(filled({"pod": {"tolerations": [brief, other]}}, pod={"tolerations": [own]}))[
        "tolerations"
    ] == [own, other]


def test_a_filled_value_that_someone_changes_becomes_theirs():
    old = filled(cpu("50m"))
    new = clone(old)
    container(new)["resources"]["requests"]["cpu"] = "1"

    admitted = admit_workload(new, old, context(cpu("75m"))).object

    assert (container(admitted), stamps(admitted)) == (container(new), {})


def test_the_values_of_a_deleted_one_go_with_the_next_restart():
    old = filled(
        cpu("50m"), {"container": {"securityContext": {"runAsUser": 1}}, "pod": {"serviceAccountName": "x"}}
    )
    assert admit_workload(stamped(old, RESTART), old).object == stamped(stored(), RESTART)


@pytest.mark.parametrize(
    "record", ["{", "[1]", '{"a":{"spec.containers":{"x":1},"":[2],"spec.env":3}}', "[" * 5000]
)
def test_a_damaged_record_removes_nothing(record):
    old = stamped(stored(), {names.SITE_DEFAULTS: record})
    assert pod(admit_workload(stamped(old, RESTART), old).object) == pod(old)


def test_the_namespace_is_read_only_when_site_defaults_could_apply():
    assert admit_workload(stored(), None, context(cpu("1"))).unread == {Key("", "Namespace", "", "shop")}
    assert admit_workload(stored(), stored(), context(cpu("1"))).unread == set()
    assert admit_workload(stored(), None, context()).unread == set()


def admitted_with(defaults, **options):
    return admit_workload(stored(**options), None, context(defaults))


REQUEST = {"container": {"resources": {"requests": {"memory": "64Mi"}}}}
VARIABLE = {"container": {"env": [{"name": "LOG_LEVEL", "value": "s3cr3t"}]}}
POOL = {"pod": {"nodeSelector": {"pool": "general"}}}
GPU_POOL = {
    "nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["gpu"]}]}]
}


@pytest.mark.parametrize(
    ("defaults", "own", "said"),
    [
        (
            REQUEST,
            {"container": {"resources": {"limits": {"memory": "2Gi"}}}},
            "requests[memory], because the",
        ),
        (
            VARIABLE,
            {"container": {"envFrom": [{"secretRef": {"name": "any"}}]}},
            "env[LOG_LEVEL], because it may",
        ),
        (VARIABLE, {"container": {"envFrom": [{"prefix": "LOG_", "secretRef": {"name": "any"}}]}}, "envFrom"),
        (
            {"pod": {"nodeSelector": {"kubernetes.io/arch": "amd64"}}},
            {"pod": {"nodeSelector": {"beta.kubernetes.io/arch": "arm64"}}},
            "the earlier name of that label",
        ),
        (POOL, {"pod": {"nodeName": "one"}}, "nodeSelector[pool], because the pod names its node"),
        (
            POOL,
            {
                "pod": {
                    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": GPU_POOL}}
                }
            },
            "node affinity",
        ),
    ],
)
def test_a_value_that_would_override_the_authors_is_left_out_with_a_warning(defaults, own, said):
    admitted = admitted_with(defaults, **own)
    assert admitted.object == stored(**own)
    (warning,) = admitted.warnings
    assert warning.startswith("Deployment/web: WorkloadDefaults/")
    assert said in warning
    assert "s3cr3t" not in warning


def test_a_variable_that_no_prefix_could_give_is_filled():
    admitted = admitted_with(
        VARIABLE, container={"envFrom": [{"prefix": "DB_", "secretRef": {"name": "any"}}]}
    )
    assert (container(admitted.object)["env"], admitted.warnings) == (VARIABLE["container"]["env"], [])


def test_a_value_that_the_author_has_set_is_passed_over_in_silence():
    resources = {"requests": {"memory": "1Gi"}, "limits": {"memory": "2Gi"}}
    assert admitted_with(REQUEST, container={"resources": resources}).warnings == []


def test_a_limit_from_other_site_defaults_implies_no_request():
    workload = filled({"container": {"resources": {"limits": {"memory": "1Gi"}}}}, REQUEST)
    assert container(workload)["resources"] == {"limits": {"memory": "1Gi"}, "requests": {"memory": "64Mi"}}


def test_a_default_pull_secret_does_not_displace_the_service_accounts():
    account = {Key("", "ServiceAccount", "shop", "default"): {"imagePullSecrets": [{"name": "own"}]}}
    known = replace(context({"pod": {"imagePullSecrets": [{"name": "site"}]}}), objects=account)
    workload = admit_workload(stored(), None, known).object
    assert pod(workload)["imagePullSecrets"] == [{"name": "site"}, {"name": "own"}]
    assert admit_workload(stamped(workload, RESTART), workload, known).object == stamped(workload, RESTART)
    assert admit_workload(stamped(workload, RESTART), workload).object == stamped(stored(), RESTART)


PULL_SECRET = {"pod": {"imagePullSecrets": [{"name": "site"}]}}
ACCOUNT = Key("", "ServiceAccount", "shop", "app")


@pytest.mark.parametrize(
    ("live", "expected"),
    [(None, ["site", "own"]), ({"imagePullSecrets": [{"name": "added"}]}, ["site", "own", "added"])],
)
def test_a_default_pull_secret_does_not_displace_those_of_an_account_in_the_same_render(live, expected):
    account = build.service_account("app", imagePullSecrets=[{"name": "own"}])
    render = build.render(
        "shop", [build.deployment(pod={"serviceAccountName": "app"}), account], namespace="shop"
    )
    admitted = admit_render(render, None, context(PULL_SECRET, objects={ACCOUNT: live}))
    assert [
        it["name"] for it in pod(admitted.object["spec"]["normalized"][0])["imagePullSecrets"]
    ] == expected
    assert admitted.warnings == []


def test_a_default_pull_secret_is_warned_of_while_the_account_is_missing():
    workload = stored(pod={"serviceAccountName": "app"})
    (warning,) = admit_workload(workload, None, context(PULL_SECRET, objects={ACCOUNT: None})).warnings
    assert "there is no ServiceAccount/app yet" in warning
