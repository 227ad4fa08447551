import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import build, eventually
from tests.support.renders import wait_ready
from tests.support.rights import may
from trimtab import names
from trimtab.admission.loops import Loop, LoopType, Progress
from trimtab.fields.times import format_time
from trimtab_cli.explain.account import account
from trimtab_cli.explain.facts import Facts
from trimtab_cli.installation import Installation

NOW = datetime(2026, 1, 5, 10, tzinfo=UTC)
CONTAINER = "/spec/template/spec/containers/0"


@pytest.fixture
def told(online):
    """A section of the account, once it holds these words."""

    def section(target, name, words, **options):
        def read():
            text = "\n".join(online("explain", target, "-ojson", **options).json[name])
            assert words in text, text
            return text

        return eventually(read, interval=0.3)

    return section


def change_container(api, workload, manager, **fields):
    patch = [{"op": "add", "path": f"{CONTAINER}/{field}", "value": value} for field, value in fields.items()]
    api.kubectl(
        "patch", workload["kind"], "web", "--type=json", f"--field-manager={manager}", "-p", json.dumps(patch)
    )


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_the_last_restart_is_traced_to_its_writer_without_showing_a_variable(api, online, told, kind):
    workload = api.create(build.workload(kind))
    told(f"{kind}/web", "restart", "1 of 1 pods")
    change_container(
        api,
        workload,
        "injector",
        env=[{"name": "TOKEN", "value": "hunter2"}],
        args=["hunter3"],
        image="app:2",
    )

    restart = told(f"{kind}/web", "restart", "Revision 2 began")
    assert "env[name=TOKEN] added, by injector" in restart
    assert f'image: "{build.IMAGE}" → "app:2", by injector' in restart
    assert "1 of 1 pods have that revision, the oldest" in told(f"{kind}/web", "restart", "1 of 1 pods")
    assert "hunter" not in online("explain", f"{kind}/web").out


def test_an_undo_is_not_dated_by_the_revision_that_it_reuses(api, told):
    workload = api.create(build.deployment())
    told("deploy/web", "restart", "1 of 1 pods")
    change_container(api, workload, "pipeline", image="app:2")
    told("deploy/web", "restart", "Revision 2 began")
    api.kubectl("rollout", "undo", "deployment/web")
    assert f'"app:2" → "{build.IMAGE}"' in told("deploy/web", "restart", "Revision 3 went back")


def test_a_restart_stamp_is_traced_to_kubectl(api, online, told):
    api.create(build.deployment())
    told("deploy/web", "restart", "1 of 1 pods")
    api.kubectl("rollout", "restart", "deployment/web")
    assert "by kubectl-rollout" in told("deploy/web", "restart", "a restart, asked for at 20")
    assert (
        online("explain", "deploy/web", "-ojson")
        .json["stamps"][0]
        .startswith(f"{names.KUBECTL_RESTARTED_AT}: 20")
    )


def test_a_failing_pod_leads_to_its_workload(api, online, told):
    failing = build.deployment()
    build.template_of(failing)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": "Failed"}
    api.create(failing)
    name = eventually(lambda: api.list("Pod"))[0]["metadata"]["name"]
    assert told(f"pod/{name}", "pods", "CrashLoopBackOff").startswith(f"Pod/{name}: ")
    assert online("explain", f"pod/{name}").out.startswith(f"Deployment/web in {api.namespace}: Progressing")


def test_a_viewer_is_told_what_could_not_be_read(api, online, sandbox):
    wait_ready(api, api.apply(build.render("shop", [build.deployment()])))
    api.create(build.service_account("viewer"))
    api.create(build.binding("viewer", "view", account=(api.namespace, "viewer"), namespace=api.namespace))
    eventually(lambda: may(api, f"system:serviceaccount:{api.namespace}:viewer", "list", "pods"))

    seen = online(
        "explain", "deploy/web", "-ojson", kubeconfig=sandbox.plane.kubeconfig_for(api.namespace, "viewer")
    ).json

    assert seen["control"][0] == f"It is marked as a child of Render {api.namespace}/shop."
    assert seen["restart"][-1].startswith("1 of 1 pods")
    assert seen["defaults"] == ["Not known."]
    assert [line.split()[4] for line in seen["unread"]] == ["renders,", "workloaddefaults,", "how"]
    assert f"Render {api.namespace}/shop enforces it." in online("explain", "deploy/web").out


def test_site_defaults_are_pending_until_the_next_rollout(api, online, told):
    render = wait_ready(api, api.apply(build.render("shop", [build.deployment()])))
    selector = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    variable = {"env": [{"name": "PROXY", "value": "hunter2"}]}
    defaults = api.create(
        build.workload_defaults(api.namespace, namespaceSelector=selector, container=variable)
    )
    try:
        pending = told("deploy/web", "defaults", "At its next rollout")
        eventually(lambda: "PROXY" in str(api.create(build.deployment("probe"), dry_run=True)))
        api.apply(build.render("shop", [build.deployment(image="app:2")]))
        wait_ready(api, render)
        seen = online("explain", "deploy/web", "-ojson")
    finally:
        api.delete(defaults)
    source, field = f"WorkloadDefaults/{api.namespace}", "spec.containers.app.env[PROXY]"
    assert pending == f"At its next rollout: {source} sets {field}."
    assert seen.json["defaults"] == [f"In effect: {source} set {field}."]
    assert f"env[name=PROXY] added, by {source}" in seen.out
    assert f"by Render {api.namespace}/shop" in seen.out
    assert "hunter2" not in seen.out
    assert told("deploy/web", "defaults", "stops setting").endswith(f"{source} stops setting {field}.")


def test_a_cron_job_is_explained_by_its_latest_run(api, told):
    api.create(build.workload("CronJob"))
    assert told("cronjob/web", "restart", "None.")
    api.kubectl("create", "job", "run", "--from=cronjob/web")
    assert told("cronjob/web", "restart", "Job/run, began at")
    assert told("job/run", "control", "CronJob/web owns it")


def test_what_is_no_workload_is_refused_with_a_remedy(api, online):
    api.create(build.service())
    assert "is no workload" in online("explain", "svc/web", code=2).err
    assert "such as deploy/web" in online("explain", "web", code=2).err


def test_a_webhook_that_only_observes_the_cluster_leaves_no_site_default_pending(api, online):
    api.create(build.deployment())
    selector = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    defaults = build.workload_defaults("site", namespaceSelector=selector, pod={"nodeSelector": {"a": "b"}})
    webhook = api.get(build.deployment("trimtab-webhook", namespace=names.DEFAULT_NAMESPACE))
    shipped = build.template_of(webhook)["spec"]["containers"][0]["args"]
    api.patch(webhook, [{"op": "add", "path": f"{CONTAINER}/args/-", "value": "--observe"}])
    try:
        admission = online("explain", "deploy/web", "-ojson").json["admission"]
        foreseen = online("diff", "-f", defaults, code=1).out
    finally:
        api.patch(webhook, [{"op": "add", "path": f"{CONTAINER}/args", "value": shipped}])
    assert admission == ["It is only observed: its writes are stored as sent."]
    assert "Deployment/web  unchanged: once Trimtab does more than observe" in foreseen
    assert "Deployment/web  unchanged: at its next rollout" in online("diff", "-f", defaults, code=1).out


def sections(labels=None, workload=None, **facts):
    namespace = build.manifest("v1", "Namespace", "shop", labels=labels)
    found = account(
        Facts(workload=workload or build.deployment(namespace="shop"), namespace=namespace, **facts), NOW
    )
    return {section.name: " ".join(section.lines) for section in found}


def report(loop, minutes_ago=0, message=""):
    metadata = {"name": "event", "annotations": loop.annotations()}
    time = format_time(NOW - timedelta(minutes=minutes_ago))
    return {"metadata": metadata, "reason": loop.reason, "message": message, "lastTimestamp": time}


def test_only_a_loop_that_goes_on_is_told():
    loop = Loop(LoopType.FLIP, ("one", "other"), ("spec.replicas",), 40)
    assert "by one and other" in sections(events=[report(loop)])["loops"]
    assert sections(events=[report(loop, minutes_ago=30)])["loops"] == "None."


def test_a_restart_that_left_no_revision_is_told_from_its_events():
    event = report(Loop(LoopType.GAVE_WAY, ("operator",), (), 0, Progress.WAITING), 30, "The restart waits.")
    assert sections(events=[event])["restart"] == "At 2026-01-05T09:30:00Z: The restart waits."


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({names.ADMISSION: "observe"}, "It is only observed"),
        ({names.ADMISSION: "disabled"}, "It is exempt"),
        ({names.RESTARTS: "give-way"}, "gives way"),
    ],
)
def test_the_labels_of_its_namespace_are_heeded(labels, words):
    assert words in sections(labels)["admission"]
    assert words not in sections()["admission"]


def test_defaults_for_pods_are_pending_only_where_they_are_enabled():
    defaults = [build.workload_defaults("site", applyTo="Pods", pod={"nodeSelector": {"pool": "a"}})]
    assert sections(defaults=defaults)["defaults"] == "None."
    assert sections({names.POD_DEFAULTS: "enabled"}, defaults=defaults)["defaults"] == (
        "In its next pods: WorkloadDefaults/site sets spec.nodeSelector[pool]."
    )


def installed(*arguments, namespace=names.DEFAULT_NAMESPACE):
    return Installation.of(build.deployment(namespace=namespace, container={"args": ["webhook", *arguments]}))


SITE = [build.workload_defaults("site", pod={"nodeSelector": {"pool": "a"}})]
FOLLOWER = build.deployment(namespace="shop", container={"envFrom": [{"configMapRef": {"name": "config"}}]})
OPTED_IN = {names.RESTART_ON_CHANGE: "true"}


@pytest.mark.parametrize(
    ("installation", "words"),
    [
        (installed("--observe"), "only observed"),
        (installed("--exclude-namespace=shop"), "exempt"),
        (installed("--exclude-namespace", "shop"), "exempt"),
        (installed(namespace="shop"), "exempt"),
        (Installation(exists=False), "not installed"),
    ],
)
def test_nothing_is_promised_where_the_installation_leaves_a_workload_alone(installation, words):
    told = sections(OPTED_IN, FOLLOWER, installation=installation, defaults=SITE)
    assert (told["defaults"], told["stamps"]) == ("None.", "None.")
    assert words in told["admission"]


def test_a_namespace_can_enable_admission_in_a_cluster_that_is_only_observed():
    labels = OPTED_IN | {names.ADMISSION: "enabled"}
    told = sections(labels, FOLLOWER, installation=installed("--observe"), defaults=SITE)
    assert told["defaults"].startswith("At its next rollout")
    assert told["stamps"] == "It follows changes of ConfigMap/config."


def test_no_config_is_followed_where_restart_on_change_is_turned_off():
    assert sections(OPTED_IN, FOLLOWER, installation=installed("--no-restart-on-change"))["stamps"] == "None."


def test_a_stamp_that_the_installation_adds_is_listed():
    workload = build.deployment(namespace="shop")
    build.template_of(workload)["metadata"]["annotations"] = {"example.test/bounced": "7"}
    installation = installed("--restart-stamp=example.test/bounced")
    assert sections(None, workload, installation=installation)["stamps"] == "example.test/bounced: set"


def test_a_child_gets_site_defaults_from_its_render_even_where_it_is_only_observed(api, online):
    api.patch(
        build.manifest("v1", "Namespace", api.namespace),
        {"metadata": {"labels": {names.ADMISSION: "observe"}}},
    )
    wait_ready(api, api.apply(build.render("shop", [build.deployment("child")])))
    api.create(build.deployment("plain"))
    selector = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    defaults = build.workload_defaults(
        api.namespace, namespaceSelector=selector, pod={"nodeSelector": {"a": "b"}}
    )
    foreseen = online("diff", "-f", defaults, code=1).out
    assert "Deployment/child  unchanged: at " in foreseen
    assert "Deployment/plain  unchanged: once Trimtab does more than observe" in foreseen
    api.create(defaults)
    try:
        probe = build.render("probe", [build.deployment("probe")])
        eventually(lambda: "nodeSelector" in str(api.create(probe, dry_run=True)["spec"]["normalized"]))
    finally:
        api.delete(defaults)


def test_a_deployment_tells_why_its_pods_cannot_be_created(api, told):
    api.create(build.deployment(pod={"serviceAccountName": "missing"}))
    assert told("deploy/web", "pods", '"missing" not found').startswith("Pods cannot be created: ")
