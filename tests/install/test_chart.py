"""What the chart renders, with no cluster."""

import tomllib

import pytest
import yaml

from deploy.generate import install_yaml
from tests.install.helm import CHART, NAMESPACE, ON_THE_HOST, helm, rendered, template
from trimtab.kinds import custom_workloads
from trimtab_cli.sandbox.cluster import DEPLOY

GAME = {"group": "example.com", "kind": "Game", "resource": "games"}
GAME |= {"template": "spec.pod", "restartAt": "spec.restartAt"}
EVERYTHING = {
    "workloadKinds": [GAME],
    "image": {"repository": "registry.example.test/trimtab", "tag": "7", "pullSecrets": [{"name": "pull"}]},
    "webhook": {
        "excludedNamespaces": ["legacy", "123"],
        "hostNetwork": True,
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
    },
    "controller": {"shards": [{"name": "1", "selector": "team in (a, b),!old"}]},
    "certManager": {"enabled": True},
    "monitoring": {"enabled": True, "labels": {"release": "prometheus"}},
}


def pod_of(objects, name):
    return objects["Deployment", name]["spec"]["template"]["spec"]


def test_install_yaml_is_what_the_chart_renders():
    assert (DEPLOY / "install.yaml").read_text() == install_yaml(), "run `make generate`"


def test_install_yaml_holds_no_crd_so_deleting_it_deletes_no_render():
    kinds = {each["kind"] for each in yaml.safe_load_all((DEPLOY / "install.yaml").read_text()) if each}
    assert "Deployment" in kinds
    assert "CustomResourceDefinition" not in kinds


def test_the_chart_has_the_distributions_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    assert chart["version"] == chart["appVersion"] == project["version"]


def test_admission_is_called_for_each_custom_kind_of_workload():
    rules = rendered({"workloadKinds": [GAME]})["MutatingWebhookConfiguration", "trimtab"]["webhooks"][0][
        "rules"
    ]
    called = {(rule["apiGroups"][0], resource) for rule in rules for resource in rule["resources"]}
    assert called >= {
        ("example.com", "games"),
        *((it.group, it.custom_plural) for it in custom_workloads.KINDS),
    }


@pytest.mark.parametrize("program", ["trimtab-webhook", "trimtab-controller"])
def test_both_programs_are_told_of_an_added_kind_of_workload(program):
    arguments = pod_of(rendered({"workloadKinds": [GAME]}), program)["containers"][0]["args"]
    (told,) = (it.partition("=")[2] for it in arguments if it.startswith("--workload-kind="))
    kind = custom_workloads.parse_workload_kind(told)
    assert (kind.name, kind.template, kind.restart_field) == ("Game", ("spec", "pod"), ("spec", "restartAt"))


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_the_output_is_fit_to_keep_in_git(values):
    helm("lint", "--strict", "--kube-version=1.34.3", CHART, values=values)
    output = template(values).stdout
    assert output == template(values).stdout
    assert "caBundle:" not in output
    assert "Secret" not in {kind for kind, _ in rendered(values)}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"webhok": {}}, "webhok"),
        ({"webhook": {"replicas": 0}}, "replicas"),
        ({"webhook": {"timeoutSeconds": 31}}, "timeoutSeconds"),
        ({"webhook": {"port": 443}}, "port"),
        ({"logLevel": "loud"}, "logLevel"),
        ({"controller": {"shards": [{"name": "all"}]}}, "selector"),
        ({"controller": {"shards": [{"name": "Blue", "selector": "a=b"}]}}, "name"),
        ({"controller": {"shards": [{"name": "true", "selector": "a=b"}]}}, "name"),
        ({"controller": {"shards": [{"name": "a", "selector": "a=b"}] * 2}}, "two are named a"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, named):
    done = template(values, check=False)
    assert done.returncode
    assert named in done.stderr


def test_the_webhook_survives_the_loss_of_a_node():
    objects = rendered()
    deployment, budget = (
        objects[kind, "trimtab-webhook"]["spec"] for kind in ("Deployment", "PodDisruptionBudget")
    )
    assert (deployment["replicas"], budget["maxUnavailable"]) == (2, 1)
    spread = {
        each["topologyKey"]: each for each in pod_of(objects, "trimtab-webhook")["topologySpreadConstraints"]
    }
    assert spread["kubernetes.io/hostname"]["labelSelector"] == budget["selector"] == deployment["selector"]


def test_values_reach_the_pods_as_written():
    objects = rendered(EVERYTHING)
    webhook = pod_of(objects, "trimtab-webhook")
    assert webhook["containers"][0]["image"] == "registry.example.test/trimtab:7"
    assert webhook["imagePullSecrets"] == [{"name": "pull"}]
    for field in ("priorityClassName", "nodeSelector", "tolerations"):
        assert webhook[field] == EVERYTHING["webhook"][field]
    arguments = pod_of(objects, "trimtab-controller-1")["containers"][0]["args"]
    assert arguments[-2:] == ["--shard=1", "--selector=team in (a, b),!old"]
    selector = objects["MutatingWebhookConfiguration", "trimtab"]["webhooks"][0]["namespaceSelector"]
    assert selector["matchExpressions"][0]["values"] == ["kube-system", NAMESPACE, "legacy", "123"]


def test_an_issuer_of_your_own_replaces_the_charts():
    issuer = {"kind": "ClusterIssuer", "name": "internal"}
    objects = rendered({"certManager": {"enabled": True, "issuerRef": issuer}})
    assert [key for key in objects if key[0] in ("Issuer", "Certificate")] == [
        ("Certificate", "trimtab-webhook")
    ]
    assert objects["Certificate", "trimtab-webhook"]["spec"]["issuerRef"] == issuer


@pytest.mark.parametrize(
    ("webhook", "has_rights"),
    [
        ({}, True),
        ({"replacePods": False}, False),
        ({"restartOnChange": False}, False),
        ({"restartOnChange": False, "replacePods": True}, True),
    ],
)
def test_rights_over_pods_are_a_value_of_their_own(webhook, has_rights):
    rules = rendered({"webhook": webhook})["ClusterRole", "trimtab-webhook"]["rules"]
    assert any(resource.startswith("pods") for rule in rules for resource in rule["resources"]) == has_rights


def test_the_webhook_is_told_its_values():
    values = {"restartStamps": ["env:AT_*"], "webhook": {"observe": True, "replacePods": False}}
    arguments = pod_of(rendered(values), "trimtab-webhook")["containers"][0]["args"]
    assert arguments[-3:] == ["--no-replace-pods", "--observe", "--restart-stamp=env:AT_*"]


def test_on_the_hosts_network_an_update_needs_no_spare_node():
    def may_go_first(values):
        return rendered(values)["Deployment", "trimtab-webhook"]["spec"]["strategy"]["rollingUpdate"][
            "maxUnavailable"
        ]

    assert (may_go_first(ON_THE_HOST), may_go_first({})) == (1, 0)


def test_the_service_leads_to_the_chosen_port():
    objects = rendered(ON_THE_HOST)
    (port,) = objects["Service", "trimtab-webhook"]["spec"]["ports"]
    webhooks = objects["MutatingWebhookConfiguration", "trimtab"]["webhooks"]
    assert {each["clientConfig"]["service"]["port"] for each in webhooks} == {port["port"]}
    assert port["targetPort"] == "https"
