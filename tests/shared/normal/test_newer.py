"""Kubernetes versions that cannot be run here: against the Python client's models, and a server with gates open."""

import json
import re
from contextlib import closing

import kubernetes
import pytest

from tests.shared.normal.generated import PINNED
from tests.shared.normal.oracle import as_written, body_for, differences
from tests.support import Api, build
from trimtab.fields.changes import diff
from trimtab.kinds import kind_of
from trimtab.normal import normalize
from trimtab.normal.misspelt import unknown_fields
from trimtab.normal.scalars import READERS
from trimtab.normal.schema import NEWER, built_ins, fields_of
from trimtab_cli.sandbox.control_plane import ControlPlane, run_control_plane

ADMISSION = "admissionregistration.k8s.io"
RULES = {
    "resourceRules": [
        {"operations": ["CREATE"], "apiGroups": ["a.test"], "apiVersions": ["v1"], "resources": ["as"]}
    ]
}
MUTATION = {"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'remove', path: '/a'}]"}}
POLICY = {"matchConstraints": RULES, "mutations": [MUTATION], "reinvocationPolicy": "Never", "variables": []}
TAINT = {"key": "example.test/broken", "effect": "NoSchedule", "value": ""}
SLICE = {
    "driver": "example.test",
    "allNodes": True,
    "pool": {"name": "pool", "resourceSliceCount": 1},
    "devices": [{"name": "one", "taints": [TAINT]}],
}
# Each with the version under which the pinned server has it.
PREVIEWS = {
    "MutatingAdmissionPolicy": (ADMISSION, "v1beta1", POLICY),
    "MutatingAdmissionPolicyBinding": (ADMISSION, "v1beta1", {"policyName": "a", "matchResources": RULES}),
    "DeviceTaintRule": ("resource.k8s.io", "v1alpha3", {"taint": TAINT}),
    "ResourceSlice": ("resource.k8s.io", "v1", SLICE),
}
GATES = (
    "MaxUnavailableStatefulSet MutatingAdmissionPolicy DRADeviceTaints ImageVolume EnvFiles HostnameOverride"
)


def test_the_newer_table_changes_nothing_that_stored_forms_rest_on():
    newer = json.loads(NEWER.read_text())
    assert not newer["kinds"].keys() & PINNED["kinds"].keys()
    assert not any(
        fields.keys() & PINNED["types"].get(name, {}).keys() for name, fields in newer["types"].items()
    )


def test_the_table_is_as_new_as_the_python_client():
    assert f"api@v0.{kubernetes.__version__.split('.')[0]}." in json.loads(NEWER.read_text())["generated"]


def test_every_field_of_the_python_clients_models_is_known():
    missing, seen = [], set()

    def visit(model_name, type_name, is_root=False):
        if type_name in READERS or (model_name, type_name) in seen:
            return
        seen.add((model_name, type_name))
        model, known = getattr(kubernetes.client, model_name), fields_of(type_name)
        for attribute, field in model.attribute_map.items():
            inner = re.findall(r"\w*V\d\w+", model.openapi_types[attribute])
            if field not in known:
                missing.extend([] if is_root and field == "status" else [f"{type_name}.{field}"])
            elif inner:
                visit(inner[0], known[field].lstrip("*!?[]{}"))

    for (api_version, kind), built_in in built_ins().items():
        group, _, version = api_version.rpartition("/")
        name = version.capitalize() + kind
        qualified = (group.partition(".")[0] or "core").capitalize() + name
        visit(name if hasattr(kubernetes.client, name) else qualified, built_in.type, is_root=True)
    assert missing == []
    assert len(seen) > 300


def test_a_newer_field_is_read_and_earns_no_warning():
    mount = {"name": "v", "mountPath": "/v", "bindMountOptions": []}
    manifest = build.deployment(
        container={"volumeMounts": [mount]}, pod={"volumes": [{"name": "v", "emptyDir": {"mode": 0}}]}
    )
    pod = build.template_of(normalize(manifest))["spec"]
    assert pod["containers"][0]["volumeMounts"] == [{"name": "v", "mountPath": "/v"}]
    assert pod["volumes"][0]["emptyDir"] == {"mode": 0}
    assert list(unknown_fields(manifest)) == []


@pytest.mark.parametrize(("stored", "is_drift"), [(False, False), (True, True)])
def test_a_later_default_is_no_drift_but_another_value_is(stored, is_drift):
    driver = build.manifest("storage.k8s.io/v1", "CSIDriver", "disks.example.test", spec={})
    live = normalize(driver)
    assert "preventPodSchedulingIfMissing" not in live["spec"], "an older server would refuse it"
    live["spec"]["preventPodSchedulingIfMissing"] = stored
    assert (body_for(driver, live)["spec"] != live["spec"]) is is_drift


def test_a_pod_keeps_the_limits_that_the_server_derived_for_it():
    pod = build.bare_pod(pod={"resources": {"requests": {"cpu": "1"}}})
    live = normalize(pod)
    live["spec"]["resources"]["limits"] = {"cpu": "2"}
    assert body_for(pod, live)["spec"] == live["spec"]


@pytest.fixture(scope="module")
def gates_open(tmp_path_factory):
    """The pinned server, with features on that later versions have by default."""
    usual = ControlPlane._api_server_command
    flags = [
        "--feature-gates=" + ",".join(f"{gate}=true" for gate in GATES.split()),
        f"--runtime-config={ADMISSION}/v1beta1=true,resource.k8s.io/v1alpha3=true",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ControlPlane, "_api_server_command", lambda plane: usual(plane) + flags)
        with (
            run_control_plane(tmp_path_factory.mktemp("gates"), durable=False) as plane,
            closing(Api(plane)) as api,
        ):
            patch.undo()
            yield api.within("default")


@pytest.mark.pinned
@pytest.mark.parametrize("kind", PREVIEWS)
def test_a_newer_kind_is_predicted_as_its_preview_is_stored(gates_open, kind):
    group, version, spec = PREVIEWS[kind]
    manifest = build.manifest(f"{group}/v1", kind, "a", spec=spec)
    live = gates_open.create(manifest | {"apiVersion": f"{group}/{version}"}, dry_run=True)
    live["apiVersion"] = manifest["apiVersion"]
    body = normalize(manifest, namespace="default")
    kind_of(body).allocated(body, live)
    assert differences(body, live) == {}


@pytest.mark.pinned
def test_a_stateful_set_differs_in_nothing_on_a_server_with_later_defaults(gates_open):
    source = {"fileKeyRef": {"volumeName": "files", "path": "env", "key": "A"}}
    volumes = [{"name": "files"}, {"name": "model", "image": {"reference": "example.test/model"}}]
    manifest = build.workload(
        "StatefulSet",
        container={"env": [{"name": "A", "valueFrom": source}]},
        pod={"volumes": volumes, "hostnameOverride": "db"},
    )
    live, body = gates_open.create(manifest, dry_run=True), normalize(manifest, namespace="default")
    assert list(differences(body, live)) == ["spec.updateStrategy.rollingUpdate.maxUnavailable"]
    kind_of(body).allocated(body, live)
    assert diff(body, as_written(live)) == []
