import copy

import pytest

from tests.support import build
from trimtab import InvalidInput, names
from trimtab.fields.objects import annotations_of
from trimtab.manifests import Located
from trimtab.render.item import run_on_of
from trimtab_cli.wrap.hooks import Occasion, named, translate
from trimtab_cli.wrap.instructions import (
    ARGO_HOOK,
    ARGO_OPTIONS,
    ARGO_WAVE,
    HELM_CLEANUP,
    HELM_HOOK,
    HELM_WEIGHT,
)

EVERY_RELEASE = "install,upgrade,rollback"


def a_widget(name, **options):
    return build.manifest("example.test/v1", "Widget", name, **options)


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


def runs(*manifests, occasion=None):
    found = translated(*manifests, occasion=occasion)
    return {name: annotations_of(manifest).get(names.RUN_ON) for name, manifest in found.items()}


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
        hook("third", weight=10**12),
    ) == {"first": -3, "second": -2, "third": -1, "web": 0, "late": 1}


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
        (
            hook("a", make=build.service_account, **{HELM_CLEANUP: "hook-succeeded"}),
            "ServiceAccount/a will stay",
        ),
    ],
)
def test_what_would_surprise_is_warned_of(manifest, warning):
    (found,) = translation([manifest]).warnings
    assert warning in found


@pytest.mark.parametrize(
    ("manifest", "types"),
    [
        (hook("a", "Post-Install"), "install"),
        (hook("a", "pre-rollback, pre-upgrade, pre-delete"), "upgrade,rollback"),
        (a_job("a", annotations={ARGO_HOOK: "PreSync"}), EVERY_RELEASE),
        (a_job("a", annotations={ARGO_HOOK: "Skip,PostSync"}), EVERY_RELEASE),
        (hook("a", "pre-install", **{ARGO_OPTIONS: "Force=true,Replace=true"}), "install"),
        (hook("a", make=a_widget), "install,upgrade"),
        (hook("a", "pre-upgrade", make=build.config_map), "upgrade"),
        (hook("a", **{names.RUN_ON: "rollback"}), "rollback"),
    ],
)
def test_a_hook_runs_in_the_releases_that_it_names(manifest, types):
    assert runs(manifest) == {"a": types}


@pytest.mark.parametrize(
    "manifest",
    [
        hook("a", make=build.service_account),
        hook("a", "pre-upgrade", make=build.claim),
        hook("a", make=a_widget, **{HELM_CLEANUP: "hook-failed"}),
        hook("a", make=a_widget, **{"helm.sh/resource-policy": "keep"}),
    ],
)
def test_a_hook_that_is_there_to_stay_is_not_deleted_by_a_release(manifest):
    assert (runs(manifest), waves(manifest)) == ({"a": None}, {"a": -1})


def test_a_password_that_an_install_hook_draws_is_written_once():
    secret = translated(hook("a", "pre-install", make=build.secret))["a"]
    assert annotations_of(secret)[names.UPDATE] == "CreateOnly"


def test_a_hook_of_two_phases_runs_in_each():
    migration = hook("a", "post-install,pre-upgrade")
    assert runs(migration) == {"a": "upgrade", "a-2": "install"}
    assert waves(migration) == {"a": -1, "a-2": 1}


def test_a_hook_that_its_author_has_placed_stays_one_child():
    assert runs(hook("a", "post-install,pre-upgrade", **{names.WAVE: "0"})) == {"a": "install,upgrade"}


def test_hooks_of_one_name_that_others_refer_to_stay_one_child():
    configs = (hook("a", events, make=build.config_map) for events in ("post-upgrade", "pre-rollback"))
    assert runs(*configs) == {"a": "upgrade,rollback"}


def test_argo_cds_annotations_outrank_helms():
    both = hook("a", "pre-install", weight=-5, **{ARGO_HOOK: "Sync", ARGO_WAVE: "3"})
    assert (runs(both), waves(both)) == ({"a": EVERY_RELEASE}, {"a": 3})


@pytest.mark.parametrize(
    ("occasion", "expected"),
    [
        (Occasion.INSTALL, {"password": None, "seed": "install"}),
        (Occasion.UPGRADE, {"password": None, "backup": "install,upgrade"}),
    ],
)
def test_an_occasion_chooses_the_hooks_of_the_first_release(occasion, expected):
    password = hook("password", "pre-install", make=build.secret)
    assert (
        runs(password, hook("seed", "post-install"), hook("backup", "pre-upgrade"), occasion=occasion)
        == expected
    )


def test_a_hook_pod_is_ready_only_once_it_has_succeeded():
    pod = translated(hook("a", make=build.bare_pod))["a"]
    assert annotations_of(pod)[names.READY_WHEN] == "status.phase=Succeeded"


def test_a_generated_name_is_the_same_each_time():
    manifest = hook("")
    manifest["metadata"] = {"generateName": "migrate-", "annotations": manifest["metadata"]["annotations"]}
    assert named(manifest) == named(copy.deepcopy(manifest))
    assert named(manifest)["metadata"]["name"].startswith("migrate-")


def test_two_hook_jobs_of_one_name_both_run():
    assert waves(hook("a"), hook("a", "post-upgrade"), a_job("a-2")) == {"a": -1, "a-3": 1, "a-2": 0}


def test_an_object_that_is_a_hook_too_is_there_in_time():
    lasting = build.config_map("a", data={"lasting": "yes"})
    (merged,) = translation([lasting, hook("a", make=build.config_map)]).resources
    assert (merged.manifest["data"], annotations_of(merged.manifest)) == (lasting["data"], {names.WAVE: "-1"})


@pytest.mark.parametrize(("cleanup", "prune"), [({}, "false"), ({HELM_CLEANUP: "hook-succeeded"}, None)])
def test_a_secret_that_only_the_install_writes_is_kept_as_helm_keeps_it(cleanup, prune):
    secret = translated(hook("db", "pre-install", make=build.secret, **cleanup))["db"]
    assert annotations_of(secret).get(names.PRUNE) == prune


def test_a_lasting_object_that_a_rollback_hook_uses_is_written():
    claim = translated(hook("scratch", "pre-rollback", make=build.claim))["scratch"]
    assert run_on_of(claim) is None
