import pytest

from tests.shared.normal.oracle import specimens
from tests.support import build
from trimtab.fields.objects import Key, dig
from trimtab.kinds import CLAIMANTS, kind_for, kind_of
from trimtab.normal import normalize

REPLICAS = ("spec", "replicas")


@pytest.mark.parametrize(
    "manifest",
    [
        build.deployment(),
        build.workload("StatefulSet"),
        build.manifest("example.test/v1", "Widget", "a", spec={}),
    ],
    ids=lambda manifest: manifest["kind"],
)
def test_replicas_are_left_to_others_only_when_the_manifest_omits_them(manifest):
    assert kind_of(manifest).unasked(manifest) == [REPLICAS]
    assert kind_of(manifest).unasked(manifest | {"spec": {"replicas": 0}}) == []


@pytest.mark.parametrize(
    ("target", "group"),
    [
        ({"apiVersion": "apps/v1", "kind": "Deployment"}, "apps"),
        ({"kind": "StatefulSet"}, "apps"),
        ({"apiVersion": "v1", "kind": "ReplicationController"}, ""),
        ({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}, "argoproj.io"),
    ],
)
def test_an_autoscaler_claims_the_replicas_of_its_target(target, group):
    [(api_version, kind)] = CLAIMANTS
    spec = {"scaleTargetRef": target | {"name": "web"}}
    autoscaler = build.manifest(api_version, kind.name, "scaler", namespace="shop", spec=spec)
    assert kind.claims(autoscaler) == [(Key(group, target["kind"], "shop", "web"), REPLICAS)]


def test_every_template_is_where_its_kind_says():
    with_template = [manifest for manifest in specimens().values() if kind_of(manifest).template]
    assert len({manifest["kind"] for manifest in with_template}) == 8
    assert all(dig(manifest, *kind_of(manifest).template, "spec", "containers") for manifest in with_template)


def test_exactly_what_holds_data_is_precious():
    precious = {manifest["kind"] for manifest in specimens().values() if kind_of(manifest).precious}
    assert precious == {"PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"}


def test_what_is_used_is_written_before_what_uses_it():
    rbac = "rbac.authorization.k8s.io"
    order = [("", "Namespace"), (rbac, "Role"), (rbac, "RoleBinding"), ("", "Secret"), ("", "Service")]
    order += [("apps", "Deployment"), ("example.test", "Widget"), ("apiregistration.k8s.io", "APIService")]
    stages = [kind_for(*name).stage for name in order]
    assert stages == sorted(set(stages))


@pytest.mark.parametrize(("when_deleted", "unsafe"), [("Retain", False), ("Delete", True)])
def test_a_stateful_set_that_would_take_its_claims_along_is_unsafe_to_recreate(when_deleted, unsafe):
    body, live = (normalize(specimens()["StatefulSet/claims"]) for _ in range(2))
    live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] = when_deleted
    assert bool(kind_of(live).recreate_hazard(body, live)) is unsafe


@pytest.mark.parametrize(
    ("ttl", "condition", "expires"),
    [(0, "Complete", True), (60, "Failed", True), (60, "Suspended", False), (None, "Complete", False)],
)
def test_a_job_expires_once_it_has_finished_if_it_has_a_ttl(ttl, condition, expires):
    job = build.workload("Job", spec={"ttlSecondsAfterFinished": ttl})
    assert (
        kind_of(job).expires(job | {"status": {"conditions": [{"type": condition, "status": "True"}]}})
        is expires
    )


def test_a_nested_render_keeps_what_its_own_admission_computed():
    body = build.render("inner", [], normalized=["exported"])
    live = build.render("inner", [], normalized=["stored"], digest="abc")
    kind_of(body).allocated(body, live)
    assert body == live
