"""What the cluster fills in is kept, and what a person adds beside it is not."""

import pytest

from tests.shared.normal.oracle import body_for, specimens
from tests.support import Refused, build, eventually
from trimtab.fields.changes import diff
from trimtab.fields.objects import clone, dig
from trimtab.kinds import kind_of
from trimtab.names import FIELD_MANAGER
from trimtab.normal import normalize


def drift(manifest, live):
    return [str(change) for change in diff(live, body_for(manifest, live))]


def test_a_pod_keeps_all_that_the_cluster_gave_it(server, create):
    create(
        build.manifest(
            "node.k8s.io/v1",
            "RuntimeClass",
            server.namespace,
            handler="runc",
            overhead={"podFixed": {"cpu": "10m"}},
            scheduling={"nodeSelector": {"runtime": "runc"}},
        )
    )
    create(build.manifest("scheduling.k8s.io/v1", "PriorityClass", server.namespace, value=5))
    create(build.service_account("puller", imagePullSecrets=[{"name": "registry"}]))
    limits = [{"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}}]
    create(build.manifest("v1", "LimitRange", "limits", spec={"limits": limits}))
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
    manifest = build.bare_pod(
        labels={"app": "a"},
        pod={
            "serviceAccountName": "puller",
            "runtimeClassName": server.namespace,
            "priorityClassName": server.namespace,
            "initContainers": [{"name": "setup", "image": "setup"}],
            "schedulingGates": [{"name": "example.test/queue"}],
            "topologySpreadConstraints": [spread | {"matchLabelKeys": ["app"]}],
        },
    )

    def is_known_to_admission():
        """It reads PriorityClasses and LimitRanges from caches."""
        try:
            return server.create(manifest, dry_run=True)["spec"]["containers"][0]["resources"]
        except Refused as refusal:
            raise AssertionError(refusal.message) from None

    eventually(is_known_to_admission)
    pod = server.patch(create(manifest), {"spec": {"schedulingGates": None}})
    binding = build.manifest("v1", "Binding", pod["metadata"]["name"], target={"name": "node"})
    server.request("POST", server.path(pod, subresource="binding"), binding)
    debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "shell"}]}}
    live = server.patch(pod, debugger, subresource="ephemeralcontainers")

    assert live["spec"].keys() >= {"nodeName", "imagePullSecrets", "overhead", "nodeSelector"}
    assert drift(manifest, live) == []


@pytest.mark.parametrize(
    ("dropped", "path"),
    [
        ({"imagePullSecrets": [{"name": "registry"}]}, "spec.imagePullSecrets[name=registry]"),
        ({"nodeName": "pinned"}, "spec.nodeName"),
        ({"tolerations": [{"key": "pool", "operator": "Exists"}]}, "spec.tolerations"),
    ],
)
def test_dropping_what_the_author_gave_a_pod_is_an_immutable_change(server, dropped, path):
    live = server.create(build.bare_pod(pod=dropped), manager=FIELD_MANAGER)
    assert drift(build.bare_pod(), live) == [path]
    assert kind_of(live).immutable(body_for(build.bare_pod(), live), live) == [("spec", *dropped)]


def test_an_ingress_keeps_the_default_class_but_not_one_that_was_dropped(server, create):
    default = {"ingressclass.kubernetes.io/is-default-class": "true"}
    spec = {"controller": "example.test/ingress"}
    create(
        build.manifest(
            "networking.k8s.io/v1", "IngressClass", server.namespace, annotations=default, spec=spec
        )
    )
    manifest = specimens()["Ingress/routes"]
    eventually(lambda: "ingressClassName" in server.create(manifest, dry_run=True)["spec"])
    live = create(manifest)
    assert drift(manifest, live) == []
    assert drift(manifest, server.patch(live, {"spec": {"ingressClassName": "own"}})) == [
        "spec.ingressClassName"
    ]


def test_a_bound_claim_keeps_its_volume_as_it_grows(server, create):
    spec = {"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
    volume, claim = (
        build.manifest("v1", "PersistentVolume", server.namespace, spec=spec),
        build.claim(size="2Gi"),
    )
    volume["spec"]["claimRef"] = {"namespace": server.namespace, "name": claim["metadata"]["name"]}
    create(volume)
    create(claim)
    eventually(lambda: dig(server.get(claim), "status", "phase") == "Bound")
    live = server.get(claim)
    assert drift(claim, live) == drift(volume, server.get(volume)) == []

    def fixed_at(size):
        return kind_of(live).immutable(body_for(build.claim(size=size), live), live)

    assert fixed_at("3Gi") == fixed_at(str(2 * 2**30)) == []
    assert fixed_at("1Gi") == [("spec", "resources", "requests", "storage")]


def test_only_generated_secrets_count_as_allocated_to_an_account(server):
    manifest = build.service_account("app")
    generated = {
        "secrets": [{"name": "app-token-x7k2p"}],
        "imagePullSecrets": [{"name": "app-dockercfg-9qz4m"}],
    }
    live = server.patch(server.create(manifest), generated)
    assert drift(manifest, live) == []
    live = server.patch(live, [{"op": "add", "path": "/imagePullSecrets/-", "value": {"name": "by-hand"}}])
    assert drift(manifest, live) == ["imagePullSecrets[name=by-hand]"]


def test_a_token_secret_keeps_its_token(server):
    annotations = {"kubernetes.io/service-account.name": "default"}
    manifest = build.manifest(
        "v1", "Secret", "token", annotations=annotations, type="kubernetes.io/service-account-token"
    )
    server.create(manifest)
    eventually(lambda: dig(server.get(manifest), "data", "token"))
    assert drift(manifest, server.get(manifest)) == []


def test_an_aggregated_role_keeps_its_rules(server, create):
    manifest = specimens()["ClusterRole/specimen"] | {"metadata": {"name": server.namespace}}
    create(manifest)
    eventually(lambda: server.get(manifest)["rules"])
    assert drift(manifest, server.get(manifest)) == []


@pytest.mark.parametrize("kind", ["MutatingWebhookConfiguration", "APIService", "CustomResourceDefinition"])
@pytest.mark.parametrize(
    ("own", "annotations", "kept"),
    [
        (None, {}, True),
        ("Cg==", {}, True),
        ("b3du", {"cert-manager.io/inject-ca-from": "shop/serving"}, True),
        ("b3du", {}, False),
    ],
)
def test_an_injected_ca_bundle_is_kept_unless_the_manifest_has_its_own(kind, own, annotations, kept):
    def with_bundle(bundle):
        obj = clone(next(manifest for manifest in specimens().values() if manifest["kind"] == kind))
        obj["metadata"]["annotations"] = annotations
        if kind == "CustomResourceDefinition":
            obj["spec"]["conversion"] = {
                "strategy": "Webhook",
                "webhook": {"clientConfig": {"caBundle": bundle}},
            }
        else:
            (obj.get("spec") or obj["webhooks"][0]["clientConfig"])["caBundle"] = bundle
        return normalize(obj)

    assert (drift(with_bundle(own), with_bundle("aW5qZWN0ZWQ=")) == []) is kept
