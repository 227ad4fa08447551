"""An application from its first apply to its deletion: order, moves, generated values and size."""

import json

import pytest

from tests.controller.actions import annotated, apply, container_of, reselected, set_image, settle, uid_of
from tests.support import Refused, build, entry, eventually, observed, wait_ready, wait_state
from trimtab import build_render

CONFIG, WEB = build.config_map(), build.deployment()
REALM = build.manifest("example.test/v1", "Realm", "one")


def with_course(workload, course):
    """Tells the simulated node what becomes of its pods."""
    build.template_of(workload)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": course}
    return workload


def release(number, migration="Succeeded"):
    job = build.workload("Job", f"migrate-{number}", spec={"backoffLimit": 0})
    web = annotated(build.deployment(image=f"app:{number}"), wave="1")
    return [web, with_course(job, migration) if migration == "Failed" else job]


def pods(api):
    return {pod["metadata"]["uid"] for pod in api.list("Pod")}


@pytest.fixture
def held(api):
    """A Render whose second release is held by its migration."""
    settle(api, release(1))
    render = apply(api, release(2, "Failed"))
    wait_state(api, render, "Job", "migrate-2", "Failed")
    return render


@pytest.fixture
def operated(api, deployer):
    """A Render of an operator and its custom resource, which has the operator's finalizer."""
    api.define(build.crd("Realm"))
    render = settle(api, [WEB, REALM], serviceAccountName=deployer)
    api.patch(REALM, {"metadata": {"finalizers": ["example.test/cleanup"]}})
    yield render
    if api.get(REALM):
        api.patch(REALM, {"metadata": {"finalizers": None}})


def test_a_failed_migration_holds_the_release_until_one_succeeds(api, held):
    assert "Job/migrate-2" in entry(api.get(held), "Deployment", "web")["message"]
    assert container_of(api.get(WEB))["image"] == "app:1"
    settle(api, release(3))
    assert container_of(api.get(WEB))["image"] == "app:3"


def test_a_held_child_is_kept_in_its_last_form_across_a_restart(sandbox, api, namespace, held):
    apply(api, release(3, "Failed"))
    sandbox.controller.restart()
    set_image(api, WEB, "edited")
    eventually(lambda: container_of(api.get(WEB))["image"] == "app:1")
    wait_state(api, held, "Job", "migrate-3", "Failed")
    sandbox.assert_at_rest(namespace, seconds=1)


@pytest.mark.parametrize("is_paused", [False, True])
def test_config_outlives_the_pods_that_mount_it(api, is_paused):
    def version(name):
        return [
            build.config_map(name),
            build.deployment(pod={"volumes": [{"name": "v", "configMap": {"name": name}}]}),
        ]

    settle(api, version("old"))
    config, web = version("new")
    web = web | {"spec": web["spec"] | {"paused": True}} if is_paused else with_course(web, "Unready")
    render = apply(api, [config, web])
    wait_state(api, render, "Deployment", "web", "Ready" if is_paused else "Progressing")
    assert "Deployment/web" in wait_state(api, render, "ConfigMap", "old", "Progressing")["message"]
    settle(api, version("new"))
    assert api.get("ConfigMap", "old") is None


def test_a_renamed_service_gets_the_node_port_of_the_old_one(api):
    settle(api, [build.service("old", spec={"type": "NodePort"})])
    spec = {"type": "NodePort", "ports": api.get("Service", "old")["spec"]["ports"]}
    settle(api, [build.service("new", spec=spec)])
    assert api.get("Service", "old") is None


@pytest.mark.parametrize("atomic", [False, True])
def test_a_renamed_child_gets_its_place_in_a_full_quota(api, atomic):
    settle(api, [build.service("old")])
    api.create(build.manifest("v1", "ResourceQuota", "one", spec={"hard": {"services": "1"}}))

    def is_full():
        try:
            api.create(build.service("probe"), dry_run=True)
        except Refused as refusal:
            return "exceeded quota" in str(refusal)

    eventually(is_full)
    settle(api, [build.service("new")], atomic=atomic)


@pytest.mark.parametrize("ending", ["drop", "delete"])
def test_an_operator_outlives_its_custom_resource(api, deployer, operated, ending):
    apply(api, [], serviceAccountName=deployer) if ending == "drop" else api.delete(operated)
    eventually(lambda: "Realm/one is gone" in entry(api.get(operated), "Deployment", "web")["message"])
    assert "deletionTimestamp" not in api.get(WEB)["metadata"]
    api.patch(REALM, {"metadata": {"finalizers": None}})
    eventually(lambda: api.get(WEB) is None)


def test_a_render_in_a_namespace_that_is_being_deleted_waits_for_no_child(api, namespace, operated):
    api.delete("Namespace", namespace)
    eventually(lambda: api.get(operated) is None)
    assert api.get(REALM)


def test_a_delete_that_keeps_failing_does_not_hold_a_namespace(api, namespace, mutators):
    def hang_up(obj, request):
        raise ConnectionError

    render = settle(api, [annotated(CONFIG, shared="true")])
    mutators.add(hang_up, ["configmaps"], operations=["DELETE"])
    api.delete(render)
    eventually(lambda: "trying again" in entry(api.get(render), "ConfigMap", "config")["message"])
    api.delete("Namespace", namespace)
    eventually(lambda: api.get(render) is None)


@pytest.mark.parametrize("ending", ["drop", "delete"])
def test_a_child_passes_to_a_render_that_adopts_it(api, ending):
    old = settle(api, [WEB], "old")
    before, new = pods(api), apply(api, [WEB], "new", adopt=True)
    if ending == "drop":
        apply(api, [], "old")
    else:
        eventually(lambda: api.get(old)["metadata"]["finalizers"])
        api.delete(old)
    wait_ready(api, new)
    assert (pods(api), api.get(WEB)["metadata"]["ownerReferences"][0]["name"]) == (before, "new")


def test_a_render_adopts_the_children_of_its_own_owner(api):
    parent = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "config",
        "uid": api.create(CONFIG)["metadata"]["uid"],
    }
    owners = {"ownerReferences": [parent | {"controller": True}]}
    api.create(WEB | {"metadata": WEB["metadata"] | owners})
    before, render = eventually(lambda: pods(api)), build.render("app", [WEB], adopt=True)
    wait_ready(api, api.create(render | {"metadata": render["metadata"] | owners}))
    assert (pods(api), [it["kind"] for it in api.get(WEB)["metadata"]["ownerReferences"]]) == (
        before,
        ["Render"],
    )


def test_a_recreated_stateful_set_keeps_its_pods(api):
    def database(size):
        claim = build.claim(size=size)
        spec = {
            "replicas": 2,
            "volumeClaimTemplates": [{"metadata": claim["metadata"], "spec": claim["spec"]}],
        }
        return annotated(build.workload("StatefulSet", "db", spec=spec), update="RecreateIfImmutable")

    settle(api, [database("1Gi")])
    uid, before = uid_of(api, database("")), pods(api)
    settle(api, [database("2Gi")])
    assert (uid_of(api, database("")) != uid, pods(api)) == (True, before)


def test_a_recreated_stateful_set_keeps_the_template_of_its_pods(api):
    """With the stamp of a restart, and without one for config that it began to follow since."""

    def database(policy, **annotations):
        stateful_set = build.workload("StatefulSet", "db", spec={"podManagementPolicy": policy})
        return annotated(stateful_set, update="RecreateIfImmutable", **annotations)

    api.create(build.config_map("flags"))
    following = {"restart-on": "configmap/flags"}
    settle(api, [database("OrderedReady")])
    api.kubectl("rollout", "restart", "statefulset/db")
    settle(api, [database("OrderedReady", **following)])
    before = api.get(database(""))
    settle(api, [database("Parallel", **following)])
    after = api.get(database(""))
    assert after["metadata"]["uid"] != before["metadata"]["uid"]
    assert after["spec"]["template"] == before["spec"]["template"]


def test_a_recreated_workload_keeps_the_replicas_that_another_set(api):
    settle(api, [annotated(WEB, update="RecreateIfImmutable")])
    api.kubectl("scale", "deployment/web", "--replicas=2")
    settle(api, [annotated(reselected(), update="RecreateIfImmutable")])
    assert api.get(WEB)["spec"]["replicas"] == 2


def test_the_author_says_what_ready_means(api, deployer):
    api.define(build.crd("Realm"))
    thing = annotated(
        REALM,
        report="status.address",
        **{"ready-when": "status.stage=Up", "failed-when": "status.stage=Lost"},
    )
    render = apply(api, [thing], serviceAccountName=deployer)
    wait_state(api, render, "Realm", "one", "Progressing")
    for stage, state in (("Lost", "Failed"), ("Up", "Ready")):
        api.patch(REALM, {"status": {"stage": stage, "address": "db:5432"}}, subresource="status")
        assert wait_state(api, render, "Realm", "one", state)["values"] == {"status.address": "db:5432"}


@pytest.mark.parametrize("policy", ["InPlace", "Recreate"])
def test_a_generated_value_is_made_once(sandbox, api, namespace, policy):
    def secret(user, keys="password"):
        return annotated(build.secret(data={"user": user}), generate=keys, update=policy)

    settle(api, [secret("a")])
    password = api.get(secret(""))["data"]["password"]
    render = settle(api, [secret("b", "password\ntoken")])
    data = api.get(secret(""))["data"]
    assert data["password"] == password != data["token"] and len(password) == 64
    assert password not in json.dumps(render)
    sandbox.assert_at_rest(namespace, seconds=1)


def test_a_generated_value_is_not_lost_to_a_recreate(api):
    def secret(user):
        frozen = build.secret(data={"user": user}) | {"immutable": True}
        return annotated(frozen, generate="password", update="RecreateIfImmutable")

    settle(api, [secret("a")])
    assert wait_state(api, apply(api, [secret("b")]), "Secret", "secret", "Blocked")["reason"] == "Unsafe"


def test_a_delete_hook_in_a_render_is_never_run(api):
    hook = build.workload("Job", "uninstall", annotations={"helm.sh/hook": "pre-delete"})
    settle(api, [hook])
    assert api.get(hook) is None


def test_three_mib_of_manifests_are_kept_true(api):
    lines = [f"panel {n}: sum(rate(requests_total{{route='/{n}'}}[5m]))" for n in range(1900)]
    boards = [build.config_map(f"board-{n}", {"board": f"{n}\n".join(lines)}) for n in range(30)]
    assert len(json.dumps(boards)) > 3 * 2**20
    render = wait_ready(api, api.apply(build_render("app", boards)))
    api.patch(boards[7], {"data": {"board": "edited"}})
    eventually(lambda: api.get(boards[7])["data"] == boards[7]["data"])
    api.apply(build_render("app", boards[:15]))
    eventually(lambda: len(observed(api, render)["status"]["resources"]) == 15)
