import copy

import pytest

from tests.support import build
from trimtab import InvalidInput, names
from trimtab.fields.objects import annotations_of
from trimtab.manifests import Located
from trimtab.render.hooks import (
    ARGO_HOOK,
    ARGO_OPTIONS,
    ARGO_WAVE,
    FLUX_PRUNE,
    HELM_HOOK,
    HELM_POLICY,
    HELM_WEIGHT,
    Occasion,
    is_never_run,
    named,
    translate,
)


@pytest.mark.parametrize(
    ("annotations", "never"),
    [
        ({}, False),
        ({HELM_HOOK: "test"}, True),
        ({HELM_HOOK: "test-success"}, True),
        ({HELM_HOOK: "Pre-Delete, post-delete"}, True),
        ({HELM_HOOK: "pre-rollback"}, True),
        ({HELM_HOOK: "pre-rollback, pre-upgrade"}, False),
        ({HELM_HOOK: "post-install"}, False),
        ({HELM_HOOK: "post-install", ARGO_HOOK: "Skip"}, False),
        ({ARGO_HOOK: "PostDelete"}, True),
        ({ARGO_HOOK: "SyncFail"}, True),
        ({ARGO_HOOK: "Skip"}, True),
        ({ARGO_HOOK: "PreSync"}, False),
    ],
)
def test_only_hooks_of_a_release_are_run(annotations, never):
    assert is_never_run(build.config_map(annotations=annotations)) is never


def a_job(name="job", **options):
    return build.workload("Job", name, **options)


def hook(name, events="pre-install,pre-upgrade", weight=None, make=a_job, **others):
    weights = {} if weight is None else {HELM_WEIGHT: str(weight)}
    return make(name, annotations={HELM_HOOK: events, **weights, **others})


def translation(manifests, occasion=None):
    return translate([Located(manifest, "chart.yaml:1") for manifest in manifests], occasion)


def translated(*manifests, occasion=None):
    return {it.manifest["metadata"]["name"]: it.manifest for it in translation(manifests, occasion).resources}


def waves(*manifests, occasion=None):
    found = translated(*manifests, occasion=occasion)
    return {name: int(annotations_of(manifest).get(names.WAVE, 0)) for name, manifest in found.items()}


def test_manifests_without_hooks_stay_as_they_are():
    manifests = [build.deployment(), build.crd(), a_job()]
    assert list(translated(*manifests).values()) == manifests


def test_translating_changes_no_argument():
    manifests = [hook("a"), hook("a"), hook("b", "pre-install")]
    before = copy.deepcopy(manifests)
    translation(manifests)
    assert manifests == before


def test_weights_order_the_hooks_around_the_rest():
    assert waves(
        hook("late", "post-upgrade", -(10**12)),
        hook("second", weight=10),
        build.deployment(),
        hook("first", weight=9),
        hook("both", "post-install,pre-install", 10**12),
    ) == {"first": -3, "second": -2, "both": -1, "web": 0, "late": 1}


def test_jobs_of_one_weight_run_in_turn_after_what_they_use():
    assert waves(hook("b"), hook("a"), hook("z", make=build.config_map)) == {"z": -2, "a": -2, "b": -1}


def test_hooks_stay_outside_the_sync_waves():
    assert waves(
        a_job("pre", annotations={ARGO_HOOK: "PreSync", ARGO_WAVE: "9"}),
        a_job("sync", annotations={ARGO_HOOK: "Sync", ARGO_WAVE: "2"}),
        a_job("post", annotations={ARGO_HOOK: "PostSync", ARGO_WAVE: "-9"}),
        build.service(annotations={ARGO_WAVE: "-5"}),
        build.config_map(annotations={names.WAVE: "7", ARGO_WAVE: "1"}),
    ) == {"pre": -6, "web": -5, "sync": 2, "config": 7, "post": 8}


def test_a_namespace_is_there_for_the_first_hook():
    assert waves(hook("a"), build.manifest("v1", "Namespace", "shop")) == {"a": -1, "shop": -1}


def test_a_wave_beyond_32_bits_is_refused():
    with pytest.raises(InvalidInput, match=r"chart\.yaml:1: Service/web would be in wave 2147483648"):
        translated(build.service(annotations={ARGO_WAVE: str(2**31)}))


@pytest.mark.parametrize(
    ("manifest", "warning"),
    [
        (hook("a", "pre-delete"), "left out Job/a, a pre-delete hook"),
        (hook("a", weight="heavy"), "no whole number"),
        (hook("a", "post-install,pre-upgrade"), "--hooks install"),
    ],
)
def test_what_would_surprise_is_warned_of(manifest, warning):
    (found,) = translation([manifest]).warnings
    assert warning in found


@pytest.mark.parametrize(
    ("occasion", "expected"),
    [
        (Occasion.INSTALL, {"password": -1, "seed": 2, "migrate": 1}),
        (Occasion.UPGRADE, {"password": -2, "backup": -2, "migrate": -1}),
    ],
)
def test_an_occasion_chooses_the_hooks_that_run(occasion, expected):
    manifests = [
        hook("password", "pre-install", make=build.secret),
        hook("seed", "post-install"),
        hook("backup", "pre-upgrade"),
        hook("migrate", "post-install,pre-upgrade"),
    ]
    assert waves(*manifests, occasion=occasion) == expected


def test_a_hook_is_the_same_job_until_the_release_changes():
    def job(*others):
        return translated(hook("migrate"), *others)["migrate"]

    web, config = build.deployment(), build.config_map()
    assert job(web, config) == job(config, web) != job(build.deployment(image="app:2"), config)
    assert annotations_of(job())[names.UPDATE] == "RecreateIfImmutable"


def test_no_hook_carries_a_digest_of_a_secret():
    first, second = ({**build.secret(), "stringData": {"key": value}} for value in "ab")
    assert translated(hook("a"), first)["a"] == translated(hook("a"), second)["a"]


def test_an_install_hook_stays_as_the_record_of_its_one_run():
    manifest = hook("seed", "post-install")
    manifest["spec"]["ttlSecondsAfterFinished"] = 0
    job = translated(manifest)["seed"]
    assert annotations_of(job)[names.UPDATE] == "CreateOnly"
    assert "ttlSecondsAfterFinished" not in job["spec"]


def test_a_hook_pod_is_ready_only_once_it_has_succeeded():
    pod = translated(hook("a", make=build.bare_pod))["a"]
    assert annotations_of(pod)[names.READY_WHEN] == "status.phase=Succeeded"


def test_the_authors_update_policy_stands():
    job = translated(hook("a", **{names.UPDATE: "InPlace"}))["a"]
    assert (annotations_of(job)[names.UPDATE], job["spec"]) == ("InPlace", a_job("a")["spec"])


def test_a_generated_name_is_the_same_each_time():
    manifest = hook("")
    manifest["metadata"] = {"generateName": "migrate-", "annotations": manifest["metadata"]["annotations"]}
    assert named(manifest) == named(copy.deepcopy(manifest))
    assert named(manifest)["metadata"]["name"].startswith("migrate-")


def test_two_hook_jobs_of_one_name_both_run():
    assert waves(hook("a"), hook("a", "post-upgrade")) == {"a": -1, "a-2": 1}


def test_an_object_that_is_a_hook_too_is_there_in_time():
    lasting = build.config_map("a", data={"lasting": "yes"})
    (merged,) = translation([lasting, hook("a", make=build.config_map)]).resources
    assert (merged.manifest["data"], annotations_of(merged.manifest)) == (lasting["data"], {names.WAVE: "-1"})


@pytest.mark.parametrize(
    ("annotations", "prune"),
    [
        ({HELM_POLICY: " Keep"}, "false"),
        ({ARGO_OPTIONS: "Validate=false, Prune=false"}, "false"),
        ({ARGO_OPTIONS: "Delete=false"}, "false"),
        ({ARGO_OPTIONS: "Validate=false"}, None),
        ({FLUX_PRUNE: "Disabled"}, "false"),
        ({FLUX_PRUNE: "enabled"}, None),
        ({HELM_POLICY: "keep", names.PRUNE: "true"}, "true"),
    ],
)
def test_what_another_tool_would_keep_is_kept(annotations, prune):
    assert annotations_of(translated(build.service(annotations=annotations))["web"]).get(names.PRUNE) == prune
