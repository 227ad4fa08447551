"""The normal form against the API server's own dry run."""

from random import Random

import pytest

from tests.shared.normal.generated import mutant
from tests.shared.normal.oracle import mispredicted, specimens
from tests.support import Refused, build
from trimtab.fields.objects import dig, group_of
from trimtab.manifests import parse
from trimtab.normal import is_namespaced, normalize

STEPS = 30


@pytest.mark.pinned
@pytest.mark.parametrize("name", specimens())
def test_valid_mutants_of_a_manifest_are_predicted_exactly(server, name):
    manifest, random = specimens()[name], Random(name)
    assert mispredicted(server, manifest) == {}
    valid = 0
    for _ in range(STEPS):
        changed = mutant(manifest, random)
        try:
            assert mispredicted(server, changed) == {}
        except Refused:
            continue
        manifest, valid = changed, valid + 1
    assert valid >= 3
    assert mispredicted(server, normalize(manifest)) == {}


def test_every_built_in_object_of_the_corpus_is_predicted_exactly(server, corpus):
    files = sorted(file for file in corpus.rglob("*") if file.suffix in (".yaml", ".yml", ".json"))
    accounts, wrong, tried = {"default"}, {}, 0
    for file in files:
        for manifest in parse(file.read_bytes(), str(file)):
            if is_namespaced(group_of(manifest["apiVersion"]), manifest["kind"]) is None:
                continue
            manifest["metadata"].pop("namespace", None)
            account = dig(manifest, "spec", "serviceAccountName") if manifest["kind"] == "Pod" else None
            if account and account not in accounts:
                accounts.add(server.create(build.service_account(account))["metadata"]["name"])
            try:
                differences = mispredicted(server, manifest)
            except Refused as refusal:
                differences = {"refused": refusal.message}
            tried += 1
            if differences:
                wrong[f"{file.relative_to(corpus)} {manifest['kind']}"] = differences
    assert wrong == {}
    assert tried > 400


def test_the_pull_policy_follows_the_server_for_any_image_name(server):
    random = Random(1)
    hosts = ["", "", "localhost/", "Registry/", "r.example:5000/", "[::1]:5000/", "a_b.c/", "-/", "r:port/"]
    paths = ["app", "a/b", "a__b", "a___b", "a--b", "a.", "App", "$(IMAGE)", "f" * 64, "a" * 300]
    tags = ["", "", ":latest", ":Latest", ":1", ":", ":.1", ":latest:1"]
    digests = ["", "", "", "@sha256:" + "0" * 64, "@sha256:00", "@md5:" + "0" * 32]
    images = {"".join(map(random.choice, (hosts, paths, tags, digests))) for _ in range(800)}
    containers = [{"name": f"c{index}", "image": image} for index, image in enumerate(sorted(images))]
    template = build.manifest("v1", "PodTemplate", "images", template={"spec": {"containers": containers}})
    assert mispredicted(server, template) == {}


@pytest.mark.pinned
@pytest.mark.parametrize(
    "containers",
    [
        {"containers": [{}]},
        {"containers": [{"limits": {"cpu": "250m"}}, {"requests": {"cpu": 1, "memory": "512Mi"}}]},
        {
            "initContainers": [{"requests": {"cpu": 2}}],
            "containers": [{"requests": {"cpu": 1, "memory": "1M"}}],
        },
    ],
)
def test_a_pod_with_limits_of_its_own_requests_what_its_containers_do(server, containers):
    spec = {
        field: [
            {"name": f"{field.lower()}{index}", "image": "app", "resources": r}
            for index, r in enumerate(entries)
        ]
        for field, entries in containers.items()
    }
    pod = build.bare_pod(pod=spec | {"resources": {"limits": {"cpu": 4, "memory": "1Gi"}}})
    assert mispredicted(server, pod) == {}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_status_that_an_exported_autoscaler_holds_in_annotations_is_dropped(server, version):
    exported = {"autoscaling.alpha.kubernetes.io/conditions": '[{"type":"AbleToScale","status":"True"}]'}
    spec = {
        "maxReplicas": 2,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
    }
    manifest = build.manifest(
        f"autoscaling/{version}", "HorizontalPodAutoscaler", "web", annotations=exported, spec=spec
    )
    assert mispredicted(server, manifest) == {}


@pytest.mark.parametrize("kind", ["Pod", "Deployment", "CronJob"])
@pytest.mark.parametrize("others", [{}, {"example.test/other": "1"}])
def test_the_annotations_that_once_held_init_containers_are_dropped(server, kind, others):
    manifest = build.bare_pod() if kind == "Pod" else build.workload(kind)
    retired = ("pod.beta.kubernetes.io/init-containers", "pod.alpha.kubernetes.io/init-container-statuses")
    pod = manifest if kind == "Pod" else build.template_of(manifest)
    pod["metadata"]["annotations"] = dict.fromkeys(retired, "[]") | others
    assert mispredicted(server, manifest) == {}
