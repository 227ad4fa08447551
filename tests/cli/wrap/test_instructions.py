"""What `trimtab wrap` makes of other tools' annotations. test_in_cluster.py runs them in a cluster."""

import base64
from pathlib import Path

import pytest

from tests.support import build
from trimtab import names
from trimtab.fields.objects import annotations_of
from trimtab_cli.wrap.instructions import ARGO_HOOK, ARGO_OPTIONS, FLUX, HELM_HOOK, KAPP, TABLE

LEFT_ALONE = {names.RUN_ON: "", names.PRUNE: "false"}
NO_SUBSTITUTION = {f"{FLUX}/substitute": "disabled"}
ENCRYPTED = "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"


@pytest.fixture
def wrap(trimtab):
    return lambda manifests, *flags, code=0: trimtab("wrap", "shop", "-f", manifests, *flags, code=code)


def ours(done):
    (resource,) = done.manifests[0]["spec"]["resources"]
    return {key: value for key, value in annotations_of(resource).items() if key.startswith(names.GROUP)}


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({"helm.sh/resource-policy": " Keep"}, {names.PRUNE: "false"}),
        ({"helm.sh/resource-policy": "keep", names.PRUNE: "true"}, {names.PRUNE: "true"}),
        ({"helm.sh/hook-weight": "5", "helm.sh/chart": "shop-1"}, {}),
        ({ARGO_OPTIONS: "Validate=false, Prune=false"}, {names.PRUNE: "false"}),
        ({ARGO_OPTIONS: "Prune=confirm,Delete=false"}, {names.PRUNE: "false"}),
        ({ARGO_OPTIONS: "Replace=true,ServerSideApply=true"}, {}),
        ({ARGO_OPTIONS: "Force=true"}, {names.UPDATE: "RecreateIfImmutable"}),
        ({ARGO_OPTIONS: "Replace=true, Force=true"}, {names.UPDATE: "Recreate"}),
        ({ARGO_HOOK: "Skip", HELM_HOOK: "post-install"}, LEFT_ALONE),
        ({"argocd.argoproj.io/ignore-healthcheck": "true"}, {names.READY_WHEN: "kind=Service"}),
        ({f"{FLUX}/prune": "Disabled"}, {names.PRUNE: "false"}),
        ({f"{FLUX}/prune": "enabled", f"{FLUX}/ssa": "Override"}, {}),
        ({f"{FLUX}/force": "Enabled"}, {names.UPDATE: "RecreateIfImmutable"}),
        ({f"{FLUX}/force": "enabled", f"{FLUX}/ssa": "IfNotPresent"}, {names.UPDATE: "CreateOnly"}),
        ({f"{FLUX}/ssa": "Merge"}, {names.ADDED_FIELDS: "Keep"}),
        ({f"{FLUX}/ssa": "Ignore"}, LEFT_ALONE),
        ({f"{FLUX}/reconcile": "disabled"}, LEFT_ALONE),
        ({f"{KAPP}/noop": ""}, LEFT_ALONE),
        ({f"{KAPP}/update-strategy": ""}, {}),
        ({f"{KAPP}/update-strategy": "skip"}, {names.UPDATE: "CreateOnly"}),
        ({f"{KAPP}/update-strategy": "fallback-on-replace"}, {names.UPDATE: "RecreateIfImmutable"}),
        ({f"{KAPP}/update-strategy": "always-replace"}, {names.UPDATE: "Recreate"}),
        ({f"{KAPP}/delete-strategy": "orphan"}, {names.PRUNE: "false"}),
        ({f"{KAPP}/disable-wait": ""}, {names.READY_WHEN: "kind=Service"}),
        ({f"{KAPP}/change-rule": "upsert after upserting db", names.WAVE: "1"}, {names.WAVE: "1"}),
    ],
    ids=str,
)
def test_an_instruction_is_put_in_trimtabs_terms(wrap, annotations, expected):
    done = wrap(build.service(annotations=annotations))
    assert (ours(done), done.err) == (expected, "")


def test_flux_is_obeyed_in_a_label_too(wrap):
    assert ours(wrap(build.service(labels={f"{FLUX}/ssa": "IfNotPresent"}))) == {names.UPDATE: "CreateOnly"}


def test_a_job_that_argo_cd_replaces_at_each_sync_runs_in_each_release(wrap):
    job = build.workload("Job", annotations={ARGO_OPTIONS: "Force=true,Replace=true"})
    assert ours(wrap(job))[names.RUN_ON] == "install,upgrade,rollback"


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [
        (ARGO_OPTIONS, "Prune=flase", "Prune=false"),
        (HELM_HOOK, "pre-instal", "pre-install"),
        (f"{FLUX}/ssa", "IfAbsent", "IfNotPresent"),
        ("helm.toolkit.fluxcd.io/driftDetection", "disabled", names.IGNORE),
        ("postrenderer.helm.sh/postrender-filename", "shop/templates/all.yaml", "trimtab follow"),
        (f"{KAPP}/change-rule.db", "upsert after upserting db", names.WAVE),
        (f"{KAPP}/versioned", "", "--restart-on-change"),
        (f"{KAPP}/exists", "", "Take this manifest out"),
        (f"{KAPP}/create-strategy", "fallback-on-update", "--adopt"),
    ],
)
def test_what_a_render_cannot_follow_is_refused_by_name(wrap, key, value, remedy):
    error = wrap(build.service(annotations={key: value}), code=2).err
    assert [it for it in (".yaml:1: Service/web", key.removesuffix(".db"), remedy) if it not in error] == []


def test_adopting_is_what_kapps_fallback_asks_for(wrap):
    assert not wrap(
        build.service(annotations={f"{KAPP}/create-strategy": "fallback-on-update"}), "--adopt"
    ).err


def test_the_manual_names_every_instruction():
    page = (Path(__file__).parents[3] / "docs/cli.md").read_text()
    keys = {row.key for row in TABLE} - {"postrenderer.helm.sh/postrender-filename"}
    assert [key for key in keys if f"`{key.partition('/')[2]}" not in page] == []


def test_flux_is_told_on_the_render_to_substitute_nothing(wrap):
    script = build.config_map(data={"run": "echo ${HOME}"}, labels=NO_SUBSTITUTION)
    assert annotations_of(wrap([script, build.service()]).manifests[0]) == NO_SUBSTITUTION


def test_substitution_is_not_turned_off_for_a_resource_that_may_need_it(wrap):
    manifests = [build.service(annotations=NO_SUBSTITUTION), build.config_map(data={"zone": "${ZONE}"})]
    assert "ConfigMap/config holds a ${variable}" in wrap(manifests, code=2).err


@pytest.mark.parametrize(
    ("size", "labels", "is_warned"),
    [(800_000, {}, True), (800_000, NO_SUBSTITUTION, False), (10, {}, False)],
    ids=["packed", "literal", "plain"],
)
def test_a_variable_that_packing_hides_from_flux_is_warned_of(wrap, size, labels, is_warned):
    zoned = build.config_map("zoned", {"zone": "${ZONE}"}, labels=labels)
    done = wrap([zoned, build.config_map("large", {"key": "x" * size})])
    assert ("cannot substitute a ${variable} in ConfigMap/zoned" in done.err) == is_warned


@pytest.mark.parametrize(
    "manifest",
    [
        build.secret() | {"stringData": {"key": ENCRYPTED}, "sops": {"mac": ENCRYPTED}},
        {"apiVersion": ENCRYPTED, "kind": ENCRYPTED, "sops": {"mac": ENCRYPTED}},
        build.manifest("v1", "Secret", "db", data={"db.env": base64.b64encode(ENCRYPTED.encode()).decode()}),
        build.manifest("v1", "Secret", "db", stringData={"key": ENCRYPTED}),
        {"apiVersion": "v1", "kind": "List", "items": [build.config_map()], "sops": {"mac": ENCRYPTED}},
        {"data": ENCRYPTED, "sops": {"mac": ENCRYPTED}},
    ],
    ids=["values", "whole", "generated", "templated", "list", "binary"],
)
def test_what_sops_has_encrypted_is_called_so(wrap, manifest):
    assert "encrypted with SOPS" in wrap(manifest, code=2).err


def test_an_object_that_an_operator_decrypts_goes_in_encrypted(wrap):
    manifest = build.manifest("example.test/v1", "SopsSecret", "db", sops={"mac": ENCRYPTED})
    assert wrap(manifest).manifests[0]["spec"]["resources"] == [manifest]


def test_a_hook_that_is_left_out_is_named(wrap):
    done = wrap([build.service(), build.workload("Job", "bye", annotations={HELM_HOOK: "pre-delete"})])
    assert done.manifests == [build.render("shop", [build.service()])]
    assert "left out Job/bye" in done.err


def test_hooks_that_are_all_left_out_make_no_empty_render(wrap):
    assert "nothing is left" in wrap(build.workload("Job", annotations={HELM_HOOK: "test"}), code=2).err


@pytest.mark.parametrize(
    "marks",
    [{"annotations": {names.HELM_RELEASE: "shop"}}, {"labels": {"app.kubernetes.io/managed-by": "Helm"}}],
)
def test_adopting_the_objects_of_a_release_is_warned_of(wrap, marks):
    assert "trimtab follow" in wrap(build.service(**marks), "--adopt").err
    assert not wrap(build.service(**marks)).err


def test_kapps_copy_of_an_exported_secret_is_dropped(wrap):
    exported = build.secret(annotations={f"{KAPP}/original": '{"stringData": {"key": "MARKER"}}'})
    exported["metadata"]["uid"] = "1"
    assert "MARKER" not in wrap(exported).out
