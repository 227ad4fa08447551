"""A Render that follows a release of real Helm 3 and 4."""

import pytest

from tests.controller.actions import is_rolled_out
from tests.support import Refused, build, condition, entry, eventually, observed, wait_ready, wait_state
from tests.support.helm import Helm, follower, record
from trimtab import names

pytestmark = pytest.mark.long

RENDER = follower()
BY_HAND = {"manager": "kubectl-edit"}
CONFIG, SERVICE, SECRET = (
    build.config_map(),
    build.service(),
    build.secret(data={"password": "hunter2-hunter2"}),
)


def web(image="app:1", replicas=1, **container):
    return build.deployment(image=image, container=container, spec={"replicas": replicas})


def container(api):
    return build.template_of(api.get(web()))["spec"]["containers"][0]


def edit_container(api, manager="kubectl-edit", **fields):
    patch = {"spec": {"template": {"spec": {"containers": [{"name": "app", **fields}]}}}}
    api.patch(web(), patch, strategic=True, manager=manager)


def follow(api, tmp_path, chart, major=4, driver="secret", **spec):
    helm = Helm(api, tmp_path, major, driver=driver)
    helm.upgrade(chart)
    api.create(follower(**spec))
    wait_ready(api, RENDER)
    return helm


def wait_reason(api, reason, render=RENDER):
    """The message of the Ready condition, once it has this reason."""
    return eventually(lambda: (it := condition(observed(api, render)))["reason"] == reason and it["message"])


def wait_revision(api, number):
    eventually(lambda: wait_ready(api, RENDER)["status"]["release"]["number"] == number)


def writes_to_children(requests):
    return [it for it in requests.writes() if it.acting_as]


@pytest.mark.parametrize(("major", "driver"), [(3, "configmap"), (4, "secret")])
def test_helm_notices_no_repair(sandbox, api, tmp_path, major, driver):
    def chart(n):
        ports = [{"name": "http", "containerPort": 8000 + n}]
        secret = build.secret(data={"password": str(n)})
        return [
            web(f"app:{n}", n, ports=ports, args=[str(n)]),
            build.config_map(data={"key": str(n)}),
            secret,
        ]

    def state():
        return container(api), *(it and it.get("data") for it in (api.get(CONFIG), api.get(SECRET)))

    requests = sandbox.requests(api.namespace)
    helm = follow(api, tmp_path, chart(1), major, driver)
    assert not writes_to_children(requests)
    edits = [
        lambda: edit_container(api, image="app:9"),
        lambda: edit_container(api, image="app:9", args=None, command=["sh"]),
        lambda: api.edit(web(), lambda it: container_port(it).update(containerPort=1), **BY_HAND),
        lambda: (api.delete(CONFIG), api.patch(SECRET, {"stringData": {"password": "x"}}, **BY_HAND)),
    ]
    for revision, edit in enumerate(edits, start=2):
        before = state()
        edit()
        eventually(lambda before=before: state() == before)
        sandbox.settle(api.namespace, seconds=0.5)
        helm.upgrade(chart(revision))  # it changes each repaired field, with no --force-conflicts
        wait_revision(api, revision)
        assert container(api)["image"] == f"app:{revision}"
    sandbox.assert_at_rest(api.namespace)
    assert api.events(reason="Repaired", name="web")
    assert not [it for it in requests.writes() if it.verb == "delete" or it.resource == "renderrevisions"]


@pytest.mark.parametrize(
    "command",
    [("apply", "--server-side", "--force-conflicts"), ("replace", "--force")],
    ids=lambda it: it[0],
)
def test_an_edit_by_a_whole_copy_leaves_no_conflict_over_its_other_fields(sandbox, api, tmp_path, command):
    def secret(password):
        return build.manifest("v1", "Secret", "db", stringData={"password": password})

    helm = Helm(api, tmp_path)
    helm.upgrade([web(args=["a"]), secret("1")])
    for edited in (web(args=["edited"]), secret("edited")):
        api.kubectl(*command, "-f-", stdin=edited)
    api.create(RENDER)
    wait_ready(api, RENDER)
    sandbox.settle(api.namespace)
    assert container(api)["args"] == ["a"]
    helm.upgrade([web("app:2", replicas=2), secret("2")])
    assert "args" not in container(api)


@pytest.mark.parametrize("major", [3, 4])
def test_a_port_whose_name_was_edited_is_not_written_twice(api, tmp_path, major):
    follow(api, tmp_path, [web(ports=[{"name": "http", "containerPort": 80}])], major)
    before = container(api)
    for name in ("other", None):
        api.edit(web(), lambda it, name=name: container_port(it).update(name=name), **BY_HAND)
        eventually(lambda: container(api) == before)


def container_port(deployment):
    return build.template_of(deployment)["spec"]["containers"][0]["ports"][0]


def test_a_repair_keeps_what_belongs_to_others(sandbox, api, tmp_path, request):
    here = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    pod = {"tolerations": [{"key": "site", "operator": "Exists"}]}
    defaults = api.create(build.workload_defaults(api.namespace, namespaceSelector=here, pod=pod))
    request.addfinalizer(lambda: api.delete(defaults))
    eventually(lambda: "tolerations" in build.template_of(api.create(web(), dry_run=True))["spec"])
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = build.manifest(
        "autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "maxReplicas": 5}
    )
    ignore = [{"kind": "ConfigMap", "fields": ["data.key"]}, {"kind": "Service", "name": "web"}]
    follow(
        api, tmp_path, [web(), scaler, build.config_map(data={"key": "a", "b": "b"}), SERVICE], ignore=ignore
    )
    api.kubectl("scale", "deploy/web", "--replicas=2")
    api.kubectl("rollout", "restart", "deploy/web")
    api.patch(web(), {"metadata": {"labels": {"team": "a"}}}, manager="labeller")
    api.delete(SERVICE)
    before = api.get(web())

    edit_container(api, image="app:9")
    api.patch(CONFIG, {"data": {"key": "mine", "b": "edited"}}, **BY_HAND)
    eventually(lambda: container(api)["image"] == "app:1" and api.get(CONFIG)["data"]["b"] == "b")
    sandbox.settle(api.namespace)
    after = api.get(web())
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], before["metadata"]["labels"])
    assert (api.get(CONFIG)["data"]["key"], api.get(SERVICE)) == ("mine", None)

    wait_ready(api, RENDER)
    sandbox.settle(api.namespace)
    requests = sandbox.requests(api.namespace)
    sandbox.controller.restart()
    eventually(lambda: any(it.name == "web" for it in requests.reads()))
    sandbox.settle(api.namespace)
    assert not requests.writes()


@pytest.mark.parametrize("major", [3, 4])
def test_what_helms_own_runs_left_is_not_drift(sandbox, api, tmp_path, mutators, major):
    """The first tag's pull policy stays, a webhook acts only on creation, and the server drops a misspelt field."""
    mutators.add(
        lambda obj, _: build.template_of(obj)["spec"]["containers"].append(
            {"name": "mesh", "image": "mesh:1"}
        ),
        operations=["CREATE"],
    )
    helm, misspelt = Helm(api, tmp_path, major), {"imagePolicy": "x"} if major == 3 else {}
    helm.upgrade([web("app:latest", **misspelt)])
    helm.upgrade([web("app:1", **misspelt)])
    before, requests = api.get(web())["spec"], sandbox.requests(api.namespace)
    api.create(RENDER)
    wait_ready(api, RENDER)
    assert container(api)["imagePullPolicy"] == "Always"
    assert not writes_to_children(requests)

    edit_container(api, image="app:9")
    eventually(lambda: api.get(web())["spec"] == before)


def test_nothing_is_written_while_helm_works_though_the_watch_has_not_told(sandbox, api, tmp_path, proxy):
    helm = follow(api, tmp_path, [CONFIG, SERVICE])
    refusal = proxy.refuse(503, path="owner%3Dhelm")
    assert eventually(lambda: proxy.stall_watches("secrets.*owner%3Dhelm"))
    requests = sandbox.requests(api.namespace)
    helm.upgrade([build.config_map(data={"key": "new"})])
    api.patch(CONFIG, {"data": {"key": "edited"}}, **BY_HAND)
    eventually(lambda: sum(it.name == "sh.helm.release.v1.app.v2" for it in requests.reads()) > 3)
    assert not writes_to_children(requests)

    refusal.heal()
    proxy.cut_watches("secrets.*owner%3Dhelm")
    eventually(lambda: api.get(CONFIG)["data"] == {"key": "new"})
    assert api.get(SERVICE) is None


def test_a_crash_in_a_repair_leaves_no_conflict_once_the_controller_is_back(sandbox, api, tmp_path, proxy):
    helm = follow(api, tmp_path, [web()])
    fault = proxy.hang(method="PATCH", path="/deployments/web")
    edit_container(api, image="app:9", args=["-v"])
    eventually(lambda: fault.hits)
    sandbox.controller.kill()
    sandbox.expire_leases()
    sandbox.controller.start()
    eventually(lambda: names.REPAIRER not in str(api.get(web())["metadata"]["managedFields"]))
    helm.upgrade([web("app:2")])


def test_a_repair_does_not_wait_for_a_workloads_status_to_rest(api, tmp_path, proxy):
    """During a rollout, each apply runs into a write of the status."""
    helm = follow(api, tmp_path, [web()], mode="Report")
    conflict = proxy.refuse(409, method="PATCH", path="/deployments/web.*force=true")
    edit_container(api, image="app:9")
    eventually(lambda: is_rolled_out(api, web()))  # until then, no apply is even tried
    api.patch(RENDER, {"spec": {"mode": "Enforce"}})
    eventually(lambda: container(api)["image"] == "app:1" and names.REPAIRER not in str(api.get(web())))
    assert conflict.hits == 1
    helm.upgrade([web("app:2")])


def test_it_stands_back_from_a_release_that_is_not_deployed(sandbox, api):
    api.create(RENDER)
    assert "HELM_DRIVER=sql" in wait_reason(api, "NoRelease")
    first = api.create(record([CONFIG], status="pending-install"))
    assert "pending-install" in wait_reason(api, "HelmWorking")
    assert api.get(CONFIG) is None
    api.patch(first, {"metadata": {"labels": {"status": "deployed"}}})
    wait_ready(api, RENDER)

    requests = sandbox.requests(api.namespace)
    second = api.create(record([CONFIG], revision=2, status="pending-upgrade"))
    api.delete(CONFIG)
    for status, reason in [
        ("failed", "HelmFailed"),
        ("uninstalling", "HelmWorking"),
        ("uninstalled", "NoRelease"),
    ]:
        api.patch(second, {"metadata": {"labels": {"status": status}}})
        assert status in wait_reason(api, reason)
    sandbox.assert_at_rest(api.namespace, seconds=1)
    assert not writes_to_children(requests)
    assert not api.get(RENDER)["status"]["resources"]


def test_a_record_that_cannot_be_used_is_a_clear_status(api):
    api.create(record(release="damaged", content=b"not JSON"))
    api.create(record([build.config_map(f"c{n}") for n in range(1001)], release="large"))
    api.create(record([CONFIG], release="denied"))
    for render, words in [
        (follower("damaged"), "is damaged"),
        (follower("large"), "too large"),
        (follower("denied", serviceAccountName="nobody"), "trimtab rbac denied"),
    ]:
        api.create(render)
        assert words in wait_reason(api, "Unreadable", render)
    api.create(build.binding("nobody", "admin", account=(api.namespace, "nobody"), namespace=api.namespace))
    wait_ready(api, follower("denied"))


def test_jobs_and_hooks_are_never_written_and_nothing_is_recreated(sandbox, api, tmp_path):
    account, job = build.service_account("app"), build.workload("Job", "once")
    hook = build.service_account("app", annotations={"helm.sh/hook": "pre-upgrade"})
    sealed = build.config_map(annotations={names.UPDATE: "Recreate"})
    follow(api, tmp_path, [account, hook, job, sealed])
    requests = sandbox.requests(api.namespace)
    api.delete(job)
    api.delete(account)
    api.patch(CONFIG, {"data": {"key": "edited"}, "immutable": True}, **BY_HAND)
    assert "Delete the object" in wait_state(api, RENDER, "ConfigMap", "config", "Blocked")["message"]
    assert (api.get(job), api.get(account)) == (None, None)
    assert not [it for it in writes_to_children(requests) if it.code < 300]
    api.delete(CONFIG)
    wait_ready(api, RENDER)


def test_a_release_that_flux_corrects_is_refused(api):
    api.define(build.crd("HelmRelease", "helm.toolkit.fluxcd.io"))
    owner = build.manifest(
        "helm.toolkit.fluxcd.io/v1", "HelmRelease", "app", spec={"driftDetection": {"mode": "enabled"}}
    )
    labels = {"helm.toolkit.fluxcd.io/name": "app", "helm.toolkit.fluxcd.io/namespace": api.namespace}
    api.create(owner)
    api.create(record([build.config_map(labels=labels)]))
    api.create(RENDER)
    assert "Flux" in wait_reason(api, "NotOurs")
    assert api.get(CONFIG) is None
    api.patch(owner, {"spec": {"driftDetection": {"mode": "warn"}}})
    wait_ready(api, RENDER)


def test_what_another_render_has_is_refused(api):
    wait_ready(api, api.create(build.render("other", [build.config_map(data={"key": "other"})])))
    api.create(record([CONFIG, SERVICE]))
    api.create(RENDER)
    assert "/other" in wait_state(api, RENDER, "ConfigMap", "config", "Blocked")["message"]
    wait_state(api, RENDER, "Service", "web", "Ready")
    assert api.get(CONFIG)["data"] == {"key": "other"}

    second = api.create(follower(name="second"))
    assert "/app follows" in wait_reason(api, "NotOurs", second)
    api.delete(RENDER)
    wait_state(api, second, "Service", "web", "Ready")


def test_report_mode_shows_drift_and_writes_nothing(sandbox, api, tmp_path):
    follow(api, tmp_path, [CONFIG, SERVICE], mode="Report")
    api.patch(CONFIG, {"data": {"key": "edited"}}, **BY_HAND)
    assert api.warnings == []
    api.delete(SERVICE)
    found = wait_state(api, RENDER, "ConfigMap", "config", "Drifted")
    assert found["drift"] == [{"path": "data.key", "manager": "kubectl-edit"}]
    wait_state(api, RENDER, "Service", "web", "Drifted")
    repairs = sandbox.controller.metric("trimtab_repairs_total")
    api.patch(RENDER, {"spec": {"mode": "Enforce"}})
    assert entry(wait_ready(api, RENDER), "ConfigMap", "config")["lastRepair"]
    eventually(lambda: sandbox.controller.metric("trimtab_repairs_total") == repairs + 2)


def test_a_person_is_warned_of_an_edit_that_will_be_reverted(api, tmp_path):
    follow(api, tmp_path, [web(), CONFIG], ignore=[{"kind": "ConfigMap", "fields": ["data.key"]}])
    api.patch(CONFIG, {"data": {"key": "mine"}, "metadata": {"labels": {"a": "b"}}}, **BY_HAND)
    assert api.warnings == []
    edit_container(api, image="app:9")
    (warning,) = api.warnings
    assert "will revert this edit of spec.template.spec.containers[name=app].image" in warning
    assert "helm upgrade" in warning
    assert "will revert this change of replicas" in api.kubectl("scale", "deploy/web", "--replicas=0").stderr
    eventually(lambda: api.get(web())["spec"]["replicas"] == 1)


def test_deleting_the_render_leaves_no_trace(api, tmp_path):
    helm = follow(api, tmp_path, [web(), SECRET])
    edit_container(api, image="app:9", args=["-v"])
    api.delete(SECRET)
    eventually(
        lambda: (
            api.get(SECRET) and "trimtab" not in str(api.get(web())) and container(api)["image"] == "app:1"
        )
    )
    assert "trimtab" not in str(api.get(SECRET))
    assert api.get(SECRET)["data"]["password"] not in str(
        [api.get(RENDER), api.list("RenderRevision"), api.events()]
    )
    assert "finalizers" not in api.get(RENDER)["metadata"]
    api.delete(RENDER)
    helm.upgrade([web()])
    assert api.get(web()) and api.get(SECRET) is None


def test_a_render_cannot_turn_from_listing_to_following(api):
    listing = api.create(build.render("listing", []))
    with pytest.raises(Refused, match="helmRelease cannot change"):
        api.patch(listing, {"spec": {"helmRelease": "app"}})
    api.create(RENDER)
    with pytest.raises(Refused, match=r"spec\.ignore\[0\]"):
        api.patch(RENDER, {"spec": {"ignore": [{"kind": "Secret", "fields": ["data[["]}]}})
