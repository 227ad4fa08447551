"""WorkloadDefaults on a real API server."""

import json
import random

import pytest

from tests.shared.admission.kit import (
    INTERCEPTED,
    LATE,
    OPTED_IN,
    UPDATABLE,
    USES_CONFIG,
    container,
    cpu,
    pod,
    stamps,
)
from tests.support import Refused, build, wait_ready
from trimtab import names

EVERYTHING = {
    "pod": {
        "labels": {"team": "site"},
        "annotations": {"example.test/scrape": "true"},
        "imagePullSecrets": [{"name": "registry"}],
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "serviceAccountName": "default",
        "priorityClassName": "site",
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    },
    "container": {
        "resources": {"requests": {"cpu": 0.05, "memory": "0.5Gi"}, "limits": {"memory": "1024Mi"}},
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    },
}


def requests(workload):
    return container(workload)["resources"].get("requests", {}).get("cpu")


def test_every_kind_is_filled_in_a_render_as_it_is_directly(api, site_defaults):
    name = site_defaults(**EVERYTHING)
    for kind in INTERCEPTED:
        manifest = build.workload(kind, pod={"initContainers": [{"name": "init", "image": "init:1"}]})
        direct = api.create(manifest, dry_run=True)
        (rendered,) = api.create(build.render("shop", [manifest]), dry_run=True)["spec"]["normalized"]

        assert (pod(direct), stamps(direct)) == (pod(rendered), stamps(rendered)), kind
        assert build.template_of(direct)["metadata"]["labels"]["team"] == "site"
        assert pod(direct).keys() >= EVERYTHING["pod"].keys() - {"labels", "annotations"}
        assert pod(direct)["initContainers"][0]["resources"] == container(direct)["resources"]
        record = json.loads(stamps(direct)[names.SITE_DEFAULTS])
        assert record[name]["spec.containers.app.resources.requests"] == {"cpu": "50m", "memory": "512Mi"}


def test_defaults_rank_by_name_below_the_author(api, site_defaults):
    site_defaults("b", pod={"nodeSelector": {"own": "b", "both": "b", "b": "b"}})
    site_defaults(
        "a", pod={"nodeSelector": {"own": "a", "both": "a"}, "imagePullSecrets": [{"name": "site"}]}
    )
    own = {"nodeSelector": {"own": "own"}, "imagePullSecrets": [{"name": "own"}]}

    for kind in INTERCEPTED:
        filled = pod(api.create(build.workload(kind, pod=own), dry_run=True))
        assert filled["nodeSelector"] == {"own": "own", "both": "a", "b": "b"}
        assert filled["imagePullSecrets"] == [{"name": "own"}, {"name": "site"}]


def test_selectors_and_ownership_decide_who_is_filled(api, site_defaults):
    tier = {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["web"]}]}
    site_defaults("tier", selector=tier, pod={"nodeSelector": {"tier": "x"}})
    site_defaults("owned", includeOwned=True, pod={"nodeSelector": {"owned": "x"}})
    site_defaults(
        "team",
        namespaceSelector={"matchLabels": {"team": api.namespace}},
        pod={"nodeSelector": {"team": "x"}},
    )
    owner = {"apiVersion": "x.test/v1", "kind": "X", "name": "x", "uid": "1", "controller": True}

    def filled(kind, namespace=None, **metadata):
        workload = build.workload(kind)
        workload["metadata"] |= metadata
        return set(pod(api.create(workload, namespace, dry_run=True)).get("nodeSelector", ()))

    theirs = api.new_namespace({"team": api.namespace})
    for kind in INTERCEPTED:
        assert filled(kind) == {"owned"}
        assert filled(kind, labels={"tier": "web"}) == {"owned", "tier"}
        assert filled(kind, labels={"tier": "web"}, ownerReferences=[owner]) == {"owned"}
        assert filled(kind, labels={names.ADMISSION: "disabled"}) == set()
        assert filled(kind, theirs) == {"team"}


def test_site_defaults_never_make_a_workload_invalid(api, site_defaults):
    gpu = {"requests": {"example.test/gpu": 1}, "limits": {"example.test/gpu": 1}}
    site_defaults("a", **EVERYTHING)
    site_defaults("b", container={"resources": gpu}, pod={"securityContext": {"fsGroup": 1, "runAsUser": 1}})
    site_defaults(
        "c", container={"resources": {"limits": {"cpu": "20m"}}, "securityContext": {"privileged": True}}
    )
    no_team = {
        "matchLabels": {"app": "web"},
        "matchExpressions": [{"key": "team", "operator": "DoesNotExist"}],
    }

    for awkward in (
        {"container": {"resources": {"limits": {"cpu": "10m", "memory": "1Mi"}}}},
        {"container": {"resources": {"requests": {"memory": "2Gi"}}}},
        {"container": {"resources": {"limits": {"example.test/gpu": 2}}}},
        {"container": {"securityContext": {"privileged": True}}},
        {"container": {"securityContext": {"capabilities": {"add": ["CAP_SYS_ADMIN"]}}}},
        {"pod": {"os": {"name": "windows"}}},
        {"pod": {"resources": {"requests": {"cpu": "1m", "memory": "1Mi"}}}},
        {"spec": {"selector": no_team}},
    ):
        assert pod(api.create(build.deployment(**awkward), dry_run=True))["priorityClassName"] == "site"


@pytest.mark.parametrize(
    ("spec", "place"),
    [
        ({"container": {"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}}}, "above its limit"),
        (cpu("lots"), "spec.container.resources.requests.cpu"),
        (cpu("-1"), "negative"),
        ({"container": {"env": [{"name": "A", "valueFrom": {}}]}}, "spec.container.env[0].valueFrom"),
        ({"container": {"securityContext": {"runAsRoot": True}}}, "unknown field 'runAsRoot'"),
        ({"pod": {"labels": {"team": "not a label"}}}, "spec.pod.labels['team']"),
        ({"pod": {"annotations": {names.RESTARTED_AT: LATE}}}, "Trimtab manages"),
        ({"pod": {"tolerations": [{"value": "x"}]}}, "spec.pod.tolerations[0]"),
        (
            {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
            "spec.selector.matchExpressions[0]",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_one_is_refused_when_it_is_written(sandbox, spec, place):
    with pytest.raises(Refused) as refused:
        sandbox.api.create(build.workload_defaults("bad", **spec), dry_run=True)
    assert place in refused.value.message


@pytest.mark.parametrize("kind", UPDATABLE)
def test_new_values_come_only_with_a_template_change_or_a_restart(api, site_defaults, kind):
    manifest = build.workload(kind)
    before = api.create(manifest)["spec"]
    site_defaults(**cpu("50m"))
    assert api.replace(manifest)["spec"] == before

    manifest = build.workload(kind, image="other:2")
    changed = api.replace(manifest)
    assert requests(changed) == "50m"

    site_defaults(**cpu("75m"))
    assert api.replace(manifest)["metadata"]["generation"] == changed["metadata"]["generation"]
    assert requests(api.patch(manifest, {"metadata": {"annotations": {names.RESTARTED_AT: LATE}}})) == "75m"


@pytest.mark.parametrize("mode", ["--server-side=true", "--server-side=false"])
def test_a_default_that_the_author_then_writes_down_is_theirs(api, site_defaults, mode):
    site_defaults(**cpu("50m"))
    api.kubectl("apply", mode, "-f-", stdin=build.deployment())
    before = api.get("Deployment", "web")["spec"]
    api.kubectl("apply", mode, "-f-", stdin=build.deployment(**cpu("50m")))
    assert api.get("Deployment", "web")["spec"] == before

    site_defaults(**cpu("75m"), pod={"labels": {"new": "yes"}})
    api.kubectl("rollout", "restart", "deployment/web")

    restarted = api.get("Deployment", "web")
    assert (requests(restarted), build.template_of(restarted)["metadata"]["labels"]["new"]) == ("50m", "yes")


def test_a_job_of_a_cron_job_has_the_cron_jobs_values(api, site_defaults):
    site_defaults(**cpu("50m"))
    api.create(build.workload("CronJob"))
    site_defaults(**cpu("75m"), pod={"nodeSelector": {"a": "b"}}, includeOwned=True)

    api.kubectl("create", "job", "now", "--from=cronjob/web")

    assert pod(api.get("Job", "now")) == pod(api.get("CronJob", "web"))


def test_no_idle_write_changes_a_template_across_site_defaults_and_replicas(api, sandbox, site_defaults):
    dice = random.Random(4)
    api.create(build.config_map())
    site_defaults(**EVERYTHING)
    manifests = [build.workload(kind, container=USES_CONFIG, annotations=OPTED_IN) for kind in UPDATABLE]
    templates = [build.template_of(api.create(manifest)) for manifest in manifests]
    writes = [
        api.replace,
        api.apply,
        lambda manifest: api.kubectl("apply", "-f-", stdin=manifest),
        lambda manifest: api.patch(manifest, {"metadata": {"labels": {"roll": str(dice.random())}}}),
        lambda manifest: api.patch(manifest, {"metadata": {"annotations": {names.RESTART_ON_CHANGE: None}}}),
        lambda manifest: api.patch(manifest, {}, manager=names.RESTARTER),
    ]

    for round_, spec in enumerate([cpu("75m"), {"pod": {"labels": {"team": "other"}}}, {}]):
        if round_ == 1:
            sandbox.webhook.restart()
        site_defaults(**spec)
        for manifest, template in zip(manifests, templates, strict=True):
            for write in dice.sample(writes, len(writes)):
                write(manifest)
                assert build.template_of(api.get(manifest)) == template


def test_adoption_restarts_nothing_although_site_defaults_have_changed(api, site_defaults):
    site_defaults(**cpu("50m"))
    resources = [build.config_map(), build.deployment(container=USES_CONFIG, annotations=OPTED_IN)]
    before = [api.create(each) for each in resources][1]
    site_defaults(**cpu("75m"))

    wait_ready(api, api.create(build.render("shop", resources, adopt=True)))

    assert api.get(before)["spec"] == before["spec"]


def test_a_later_webhook_that_edits_templates_does_not_let_new_values_in(api, site_defaults, mutators):
    def rewrite(obj, request):
        container(obj)["image"] = "mirror.test/app:1"

    site_defaults(**cpu("50m"))
    mutators.add(rewrite)
    before = api.create(build.deployment())
    assert container(before)["image"] == "mirror.test/app:1"
    site_defaults(**cpu("75m"))

    assert api.replace(build.deployment())["spec"] == before["spec"]


def test_a_later_webhook_that_edits_templates_does_not_make_opting_in_a_restart(api, mutators):
    def rewrite(obj, request):
        container(obj)["image"] = "mirror.test/app:1"

    mutators.add(rewrite)
    api.create(build.config_map())
    before = api.create(build.deployment(container=USES_CONFIG))

    for _ in range(2):
        after = api.replace(build.deployment(container=USES_CONFIG, annotations=OPTED_IN))
        assert after["spec"] == before["spec"]
        assert names.CONFIG_DIGEST in after["metadata"]["annotations"]


def test_setting_adopt_later_restarts_nothing_although_site_defaults_have_changed(api, site_defaults):
    site_defaults(**cpu("50m"))
    before = api.create(build.deployment())
    site_defaults(**cpu("75m"))
    api.create(build.render("shop", [build.deployment(image="mistaken")]))
    render = api.apply(build.render("shop", [build.deployment()]))

    wait_ready(api, api.patch(render, {"spec": {"adopt": True}}))

    assert api.get(before)["spec"] == before["spec"]


@pytest.mark.parametrize("first", [True, False])
def test_an_injected_container_gets_nothing_so_adoption_restarts_nothing(api, site_defaults, mutators, first):
    def inject(obj, request):
        if len(pod(obj)["containers"]) == 1:
            pod(obj)["containers"].append({"name": "proxy", "image": "proxy:1"})

    site_defaults(**cpu("50m"))
    mutators.add(inject, first=first)
    before = api.create(build.deployment())
    assert [bool(each["resources"]) for each in pod(before)["containers"]] == [True, False]

    wait_ready(api, api.create(build.render("shop", [build.deployment()], adopt=True)))

    assert api.get(before)["spec"] == before["spec"]


@pytest.mark.parametrize("how", [[], ["--server-side"]], ids=["client-side", "server-side"])
def test_an_applied_value_of_another_shape_replaces_the_filled_one(api, site_defaults, how):
    def from_field(name):
        return {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}

    site_defaults(
        pod={"securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": "site.json"}}},
        container={"env": [{"name": "A", "value": "site"}, from_field("B"), from_field("C")]},
    )
    from_secret = {"name": "C", "valueFrom": {"secretKeyRef": {"name": "secret", "key": "key"}}}
    env = [from_field("A"), {"name": "B", "value": "own"}, from_secret]
    security = {"seccompProfile": {"type": "RuntimeDefault"}}
    for manifest in (
        build.deployment(),
        build.deployment(container={"env": env}, pod={"securityContext": security}),
    ):
        api.kubectl("apply", *how, "--filename=-", stdin=json.dumps(manifest))

    live = api.get(manifest)
    assert (container(live)["env"], pod(live)["securityContext"]) == (env, security)


def test_a_pod_keeps_its_service_accounts_pull_secrets_beside_a_default_one(api, site_defaults):
    site_defaults(pod={"imagePullSecrets": [{"name": "site"}]})
    api.create(build.service_account("app", imagePullSecrets=[{"name": "own"}]))
    filled = pod(api.create(build.deployment(pod={"serviceAccountName": "app"}), dry_run=True))
    assert filled["imagePullSecrets"] == [{"name": "site"}, {"name": "own"}]


def test_a_render_is_told_of_a_value_that_its_workload_cannot_take(api, site_defaults):
    name = site_defaults(**cpu("50m"))
    limited = build.deployment(container={"resources": {"limits": {"cpu": "1"}}})
    api.create(build.render("shop", [limited]), dry_run=True)
    (warning,) = api.warnings
    assert warning.startswith(
        f"Deployment/web: WorkloadDefaults/{name} leaves out spec.containers.app.resources"
    )
