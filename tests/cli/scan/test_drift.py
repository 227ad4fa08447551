"""Drift, missing objects and hand edits, against real Helm and kubectl."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support import build, eventually
from tests.support.build import config_map, deployment, manifest, secret, service, workload
from tests.support.helm import Helm, record
from tests.support.mutator import Mutators
from trimtab import names
from trimtab.fields.times import format_time

APP = "spec.template.spec.containers[name=app]"
RBAC = "rbac.authorization.k8s.io/v1"
HELMS = {"app.kubernetes.io/managed-by": "Helm"}
GROUP = "scan.example.test"


@pytest.fixture(params=[3, 4])
def helm(request, api, tmp_path):
    return Helm(api, tmp_path, request.param)


@pytest.fixture(scope="module")
def gadget(plain_api):
    fields = {
        "size": {"type": "integer"},
        "on": {"type": "boolean"},
        "mode": {"type": "string", "default": "a"},
    }
    definition = plain_api.define(
        build.crd("Gadget", GROUP, spec_schema={"type": "object", "properties": fields})
    )
    yield lambda **spec: manifest(f"{GROUP}/v1", "Gadget", "one", spec=spec)
    plain_api.delete(definition)


def autoscaler(api_version="autoscaling/v2"):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    return manifest(
        api_version, "HorizontalPodAutoscaler", "web", spec={"maxReplicas": 5, "scaleTargetRef": target}
    )


def edit(api, obj, *operations, manager="kubectl-edit"):
    """Each operation is a path to remove, or a path and its new value."""
    patch = [
        {"op": "remove", "path": each}
        if isinstance(each, str)
        else {"op": "add", "path": each[0], "value": each[1]}
        for each in operations
    ]
    api.patch(obj, patch, manager=manager)


def test_what_admission_and_other_programs_do_is_no_drift(api, helm, found, gadget):
    def inject(obj, request):
        pod = obj["spec"]["template"]["spec"]
        pod["containers"][0] |= {"image": "mirror.test/app:1", "args": ["--injected"]}
        pod["containers"][0].get("resources", {}).pop("limits", None)
        pod["containers"][1:] = [{"name": "proxy", "image": "proxy:1"}]
        pod |= {"tolerations": [{"key": "spot", "operator": "Exists"}], "nodeSelector": {"a": "1"}}

    container = {"args": ["-v", "-x"], "resources": {"limits": {"cpu": 0.5}}}
    web = deployment(container=container, pod={"nodeSelector": {"a": "1", "b": "2"}}, spec={"replicas": 1})
    worker, placeholder = deployment("worker", spec={"replicas": 1}), secret(data={"token": ""})
    task = workload("Job", "task", spec={"ttlSecondsAfterFinished": 0})
    hook = config_map("hook", annotations={"helm.sh/hook": "pre-install"})
    with closing(Mutators(api)) as mutators:
        mutators.add(inject)
        helm.upgrade(
            [web, worker, service(), autoscaler(), placeholder, task, hook, gadget(size=1, on=False)]
        )
        api.kubectl("rollout", "restart", "deployment/web")
    api.kubectl("scale", "deployment/web", "--replicas=3")
    api.patch(worker, {"spec": {"replicas": 0}}, subresource="scale", manager="keda")
    api.patch(placeholder, {"data": {"token": "eA==", "more": "eA=="}}, manager="server")
    api.patch(hook, {"data": {"key": "edited"}}, manager="kubectl-edit")
    api.patch(gadget(), {"spec": {"on": None}}, manager="typed-operator")
    api.kubectl("label", "service/web", "team=a")
    api.delete(task)

    assert found() == {}


def test_a_field_that_the_server_does_not_have_is_no_drift(api, tmp_path, found, gadget):
    helm = Helm(api, tmp_path, 3)  # Helm 4 refuses such a field
    for size in (1, 2):
        web = deployment(container={"imagePullSecrets": [{"name": "misplaced"}]}, spec={"replicas": size})
        helm.upgrade([web, gadget(size=size, colour="red")], "--disable-openapi-validation")
    assert found() == {}


def test_each_edit_of_a_release_is_found_with_its_writer(api, helm, found, gadget):
    container = {
        "args": ["-v", "-x"],
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}],
        "ports": [{"containerPort": 80}, {"containerPort": 81}],
        "resources": {"limits": {"cpu": "1"}},
    }
    web = deployment(container=container, spec={"replicas": 1}, labels={"tier": "web"})
    role = manifest(
        RBAC,
        "ClusterRole",
        api.namespace,
        rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}],
    )
    elsewhere = config_map("elsewhere", namespace=api.new_namespace())
    config, old_scaler = config_map(data={"only": "1"}), autoscaler("autoscaling/v1")
    old_scaler["spec"]["scaleTargetRef"]["name"] = "other"
    helm.upgrade([web, service(), config, role, elsewhere, old_scaler, gadget(size=1, on=True)])

    at = "/spec/template/spec/containers/0"
    api.kubectl("set", "image", "deployment/web", "app=hotfix:2")
    api.kubectl("scale", "deployment/web", "--replicas=3")
    edit(api, web, f"{at}/args/1", f"{at}/env/0", f"{at}/ports/0", f"{at}/resources/limits")
    edit(api, web, ("/metadata/labels/tier", "db"), manager="script")
    edit(api, config, "/data", "/metadata/labels")
    edit(api, role, ("/rules/0/verbs/-", "delete"))
    edit(api, elsewhere, ("/data/added", "1"))
    edit(api, autoscaler(), ("/spec/maxReplicas", 9))
    edit(api, gadget(), ("/spec/size", 2), "/spec/on")
    api.delete(service())

    assert found() == {
        "missing Service/web": {},
        "drift Deployment/web": {
            "metadata.labels.tier": "script",
            "spec.replicas": "kubectl",
            f"{APP}.image": "kubectl-set",
            f"{APP}.args": "kubectl-edit",
            f"{APP}.env[name=A]": None,  # a removal leaves no trace of its writer
            f"{APP}.ports": None,
            f"{APP}.resources.limits.cpu": None,
        },
        "drift ConfigMap/config": {
            "data.only": None,
            'metadata.labels["app.kubernetes.io/managed-by"]': None,
        },
        f"drift ClusterRole/{api.namespace}": {"rules[0].verbs": "kubectl-edit"},
        "drift ConfigMap/elsewhere": {"data.added": "kubectl-edit"},
        "drift HorizontalPodAutoscaler/web": {"spec.maxReplicas": "kubectl-edit"},
        "drift Gadget/one": {"spec.size": "kubectl-edit", "spec.on": None},
    }
    api.delete(role)


def test_an_edit_of_a_ports_name_is_found(api, helm, found):
    renamed, unnamed = (service(name) for name in ("renamed", "unnamed"))
    renamed["spec"]["ports"] = unnamed["spec"]["ports"] = [{"name": "http", "port": 80}]
    helm.upgrade([renamed, unnamed])
    edit(api, renamed, ("/spec/ports/0/name", "other"), manager="script")
    edit(api, unnamed, "/spec/ports/0/name")

    assert found() == {
        "drift Service/renamed": {"spec.ports[name=other]": "script"},
        "drift Service/unnamed": {"spec.ports[0].name": None},
    }


def test_an_edited_export_is_drift_however_it_is_sent(api, helm, found):
    commands = {
        "kubectl-client-side-apply": ["apply"],
        "kubectl": ["apply", "--server-side", "--force-conflicts"],
        "kubectl-replace": ["replace"],
        "kubectl-create": ["create"],
    }
    helm.upgrade([config_map(manager) for manager in commands])
    for manager, command in commands.items():
        exported = json.loads(api.kubectl("get", "configmap", manager, "-ojson").stdout)
        if command == ["create"]:
            api.delete(exported)
        api.kubectl(*command, "-f-", stdin=exported | {"data": {"key": "edited"}})

    assert found() == {f"drift ConfigMap/{manager}": {"data.key": manager} for manager in commands}


def test_a_hand_edit_of_helms_annotations_is_drift(api, helm, found):
    edits = {
        f"{change}-{mark}": (f"meta.helm.sh/release-{mark}", value)
        for mark in ("name", "namespace")
        for change, value in (("changed", "other"), ("removed", None))
    }
    helm.upgrade([config_map(name) for name in edits])
    for name, (mark, value) in edits.items():
        patch = {"metadata": {"annotations": {mark: value}}, "data": {"key": "edited"}}
        api.patch(config_map(name), patch, manager="kubectl-edit")

    assert found() == {
        f"drift ConfigMap/{name}": {
            f'metadata.annotations["{mark}"]': value and "kubectl-edit",
            "data.key": "kubectl-edit",
        }
        for name, (mark, value) in edits.items()
    }


def test_a_label_on_the_record_hides_no_earlier_edit(api, helm, found):
    helm.upgrade([config_map()])
    edited = api.patch(config_map(), {"data": {"key": "edited"}}, manager="script")
    written = max(entry["time"] for entry in edited["metadata"]["managedFields"])
    eventually(lambda: format_time(datetime.now(UTC)) > written)
    api.patch(record(), {"metadata": {"labels": {"backed-up": "yes"}}}, manager="a-backup")

    assert found() == {"drift ConfigMap/config": {"data.key": "script"}}


@pytest.mark.parametrize("status", ["failed", "pending-upgrade", "uninstalling"])
def test_a_release_that_is_not_at_rest_is_named_and_not_compared(api, scan, status):
    marks = {names.HELM_RELEASE: "app", "meta.helm.sh/release-namespace": api.namespace}
    api.create(record([config_map(), service()]))
    api.create(record([], revision=2, status=status))
    api.create(config_map(annotations=marks), manager="helm")
    edit(api, config_map(), ("/data/key", "edited"))

    report = scan(code=0).json
    assert report["skipped"] == [
        {"what": f"Helm release {api.namespace}/app", "reason": f"revision 2 is {status}"}
    ]


def test_what_a_hook_changed_before_helm_ended_is_no_drift(api, found):
    marks = {names.HELM_RELEASE: "app", "meta.helm.sh/release-namespace": api.namespace}
    config = config_map(data={"a": "1", "b": "1", "c": "1"})
    api.create(config_map(data=config["data"], annotations=marks, labels=HELMS), manager="helm")
    edit(api, config, ("/data/a", "2"), manager="hook")
    written = api.patch(config, {"data": {"b": "2"}}, manager="kubectl-edit")["metadata"]["managedFields"]
    eventually(lambda: format_time(datetime.now(UTC)) > max(entry["time"] for entry in written))
    api.create(record([config]), manager="helm")
    edit(api, config, ("/data/c", "2"), manager="script")

    assert found() == {"drift ConfigMap/config": {"data.b": "kubectl-edit", "data.c": "script"}}


@pytest.mark.parametrize("major", [3, 4])
def test_a_run_of_helm_test_hides_no_earlier_edit(api, tmp_path, found, major):
    def wait_past(seconds):
        then = datetime.now(UTC).replace(microsecond=0)
        eventually(lambda: (datetime.now(UTC) - then).total_seconds() >= seconds)

    helm = Helm(api, tmp_path, major)
    helm.upgrade([config_map(), config_map("probe", annotations={"helm.sh/hook": "test"})])
    wait_past(1)  # the API server's times count whole seconds
    edit(api, config_map(), ("/data/key", "edited"), manager="script")
    wait_past(1)
    helm.run("test", "app")
    assert found() == {"drift ConfigMap/config": {"data.key": "script"}}


def test_only_the_latest_of_ten_or_more_records_counts(api, found):
    api.create(record([service()], revision=9))
    api.create(record([config_map()], revision=10))
    assert found() == {"missing ConfigMap/config": {}}


def test_a_record_may_lie_outside_its_releases_namespace(api, found):
    target = api.within(api.new_namespace())
    marks = {names.HELM_RELEASE: "app", "meta.helm.sh/release-namespace": target.namespace}
    content = {"name": "app", "namespace": target.namespace, "manifest": json.dumps(config_map())}
    api.create(record(content=json.dumps(content).encode()), manager="helm-controller")
    target.create(config_map(annotations=marks, labels=HELMS), manager="helm-controller")
    assert found() == {}
    edit(target, config_map(), ("/data/key", "edited"))
    assert found() == {"drift ConfigMap/config": {"data.key": "kubectl-edit"}}


def test_a_release_in_config_maps_is_read(api, tmp_path, found):
    Helm(api, tmp_path, driver="configmap").upgrade([service()])
    api.delete(service())
    assert found() == {"missing Service/web": {}}


def test_an_object_whose_kind_is_gone_is_missing_unless_kubernetes_retired_the_kind(api, scan):
    api.create(
        record(
            [manifest("gone.example.test/v1", "Thing", "a"), manifest("extensions/v1beta1", "Ingress", "b")]
        )
    )
    report = scan(code=1).json
    assert [(each["type"], each["kind"]) for each in report["findings"]] == [("missing", "Thing")]
    assert "extensions/v1beta1, which is not served" in str(report["unread"])


def test_an_applied_manifest_is_the_one_last_applied(api, found):
    for name in ("edited", "server-side", "taken-over"):
        api.kubectl(
            "apply", "-f-", stdin=deployment(name, container={"resources": {"requests": {"cpu": 0.5}}})
        )
    api.kubectl("set", "env", "deployment/edited", "DEBUG=1")
    api.kubectl("apply", "--server-side", "-f-", stdin=deployment("server-side", image="app:2"))
    api.apply(deployment("taken-over", image="app:2"), manager="kustomize-controller")
    copied = {names.LAST_APPLIED: json.dumps(config_map("parent", {"a": "1"}))}
    api.create(config_map("child", annotations=copied), manager="operator")
    api.create(config_map("garbled", annotations={names.LAST_APPLIED: "[1"}), manager="operator")

    assert found() == {"drift Deployment/edited": {f"{APP}.env[name=DEBUG]": "kubectl-set"}}


def test_a_hand_edit_needs_a_program_that_deploys_the_object(api, found):
    api.create(deployment("operated", spec={"replicas": 1}), manager="operator")
    api.apply(config_map("applied", {"a": "1", "b": "2"}), manager="kustomize-controller")
    api.create(deployment("restarted"), manager="operator")
    api.kubectl("create", "deployment", "by-hand", "--image=app:1")
    api.kubectl("apply", "--server-side", "-f-", stdin=service("by-hand"))
    api.patch(service("by-hand"), {"metadata": {"finalizers": ["example.test/dns"]}}, manager="dns")

    api.kubectl("set", "env", "deployment/operated", "deployment/by-hand", "DEBUG=1")
    api.kubectl("scale", "deployment/operated", "--replicas=2")
    edit(api, config_map("applied"), ("/data/a", "edited"))
    api.kubectl("rollout", "restart", "deployment/restarted")
    api.kubectl("annotate", "deployment/restarted", "note=mine")
    edit(api, build.service_account("default"), ("/imagePullSecrets", [{"name": "pull"}]))

    assert found() == {
        "hand-edit Deployment/operated": {
            "spec.replicas": "kubectl",
            f"{APP}.env[name=DEBUG]": "kubectl-set",
        },
        "hand-edit ConfigMap/applied": {"data.a": "kubectl-edit"},
    }


@pytest.mark.parametrize(
    ("api_version", "kind", "restart"),
    [
        ("argoproj.io/v1", "Rollout", {"restartAt": "2030-01-01T00:00:00Z"}),
        ("apps/v1", "Deployment", None),
    ],
)
def test_a_restart_is_no_hand_edit_wherever_it_is_written(api, found, api_version, kind, restart):
    crd = restart and api.define(build.crd(kind, "argoproj.io"))
    web = api.create(deployment() | {"apiVersion": api_version, "kind": kind}, manager="operator")
    try:
        if restart:
            api.patch(web, {"spec": restart}, manager="trimtab-cli")
        else:
            api.kubectl("set", "env", "deployment/web", "RESTARTED_AT=2030-01-01T00:00:00Z")
        assert found() == {}
    finally:
        if crd:
            api.delete(crd)
            eventually(lambda: not api.get(crd))


def test_an_object_that_helm_left_behind_is_its_next_writers(api, found, tmp_path):
    helm = Helm(api, tmp_path)
    keep = {"helm.sh/resource-policy": "keep"}
    api.kubectl("apply", "-f-", stdin=config_map("adopted", {"a": "0"}))
    chart = [config_map(name, {"a": "1"}, annotations=keep) for name in ("adopted", "applied", "edited")]
    helm.upgrade(chart, "--take-ownership", "--force-conflicts")
    helm.run("uninstall", "app")
    uninstalled = format_time(datetime.now(UTC))
    eventually(lambda: format_time(datetime.now(UTC)) > uninstalled)  # managedFields count whole seconds
    api.kubectl("apply", "-f-", stdin=config_map("applied", {"a": "2"}))
    for name in ("adopted", "edited"):
        api.patch(config_map(name), {"data": {"a": "2"}}, manager="kubectl-edit")
    assert found() == {}

    api.patch(config_map("applied"), {"data": {"a": "3"}}, manager="kubectl-edit")
    assert found() == {"drift ConfigMap/applied": {"data.a": "kubectl-edit"}}
