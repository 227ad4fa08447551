import json

import pytest

from tests.support import build, consistently, eventually
from tests.support.renders import wait_ready, wait_state
from trimtab import names
from trimtab.fields.objects import annotations_of

SHARED = {names.SHARED: "true"}


def traces(obj):
    """Trimtab's keys and references in an object's metadata."""
    metadata = obj["metadata"]
    keys = [*metadata.get("annotations", {}), *metadata.get("labels", {})]
    return [key for key in keys if key.startswith("trimtab.dev/")] + metadata.get("ownerReferences", [])


def uids(objects):
    return [obj and obj["metadata"]["uid"] for obj in objects]


@pytest.mark.parametrize("trimtab_runs", [True, False], ids=["running", "down"])
def test_children_outlive_their_render_unmarked_and_not_restarted(api, online, sandbox, trimtab_runs):
    elsewhere = api.new_namespace()
    api.create(build.service_account())
    for namespace in (api.namespace, elsewhere):
        api.create(
            build.binding("deployer", "admin", account=(api.namespace, "deployer"), namespace=namespace)
        )
    children = [build.deployment(), build.service(), build.claim(), build.config_map(namespace=elsewhere)]
    # With adopt, a controller that was still writing would mark the children again.
    render = build.render("shop", children, adopt=True, serviceAccountName="deployer")
    api.apply(render)
    eventually(
        lambda: all(map(api.get, children)) and api.get("Deployment", "web")["status"]["readyReplicas"]
    )
    assert names.FINALIZER in api.get(render)["metadata"]["finalizers"]
    before, pods = uids(map(api.get, children)), uids(api.list("Pod"))
    eventually(lambda: api.list(f"{names.API_VERSION}/{names.REVISION_KIND}"))
    if not trimtab_runs:
        sandbox.controller.stop()
        sandbox.webhook.stop()

    done = online("release", "deploy/web")

    assert done.out.count(" released\n") == len(children)
    assert api.get(render) is None
    assert api.list(f"{names.API_VERSION}/{names.REVISION_KIND}") == []
    sandbox.restore()
    consistently(lambda: uids(map(api.get, children)) == before)
    assert [traces(api.get(child)) for child in children] == [[]] * len(children)
    assert uids(api.list("Pod")) == pods


def test_a_shared_child_passes_to_the_next_render_and_a_foreign_object_is_not_touched(api, online):
    foreign = api.create(build.service())
    first = api.apply(
        build.render("first", [build.config_map(data={"by": "first"}, annotations=SHARED), build.service()])
    )
    shared = eventually(lambda: api.get("ConfigMap", "config"))
    second = wait_ready(
        api, api.apply(build.render("second", [build.config_map(data={"by": "second"}, annotations=SHARED)]))
    )

    online("release", "first")

    assert api.get(first) is None
    eventually(lambda: api.get(shared)["data"] == {"by": "second"})
    wait_ready(api, second)
    assert api.get(foreign) == foreign

    online("release", "second")
    assert uids([api.get(shared)]) == uids([shared])
    assert names.RENDER not in annotations_of(api.get(shared))


def test_a_missing_permission_stops_a_release_before_it_begins(api, online, sandbox):
    render = wait_ready(api, api.apply(build.render("shop", [build.config_map(), build.service()])))
    api.create(build.service_account("partial"))
    api.kubectl("create", "role", "partial", "--verb=*", "--resource=renders,configmaps")
    api.kubectl(
        "create", "rolebinding", "partial", "--role=partial", f"--serviceaccount={api.namespace}:partial"
    )
    partial = sandbox.plane.kubeconfig_for(api.namespace, "partial")
    eventually(lambda: online("status", kubeconfig=partial, code=None).code == 0)

    assert '"services"' in online("release", "shop", kubeconfig=partial, code=2).err
    assert api.get(render)["spec"] == render["spec"]
    assert traces(api.get("ConfigMap", "config"))


def test_a_cascading_delete_cannot_be_turned_into_a_release(api, online):
    render = build.render("shop", [])
    render["metadata"]["finalizers"] = ["example.test/hold"]
    api.delete(api.create(render))
    try:
        assert "already being deleted" in online("release", "shop", code=2).err
    finally:
        api.patch(render, {"metadata": {"finalizers": None}})


def test_exports_move_into_a_render_and_out_again_with_no_restart(api, online, trimtab, sandbox):
    kinds = ("Deployment", "DaemonSet", "Job")
    for manifest in (*(build.workload(kind, kind.lower()) for kind in kinds), build.service()):
        api.kubectl("apply", "-f-", stdin=manifest)
    api.kubectl("rollout", "restart", "deployment")
    api.kubectl("rollout", "status", "deployment")
    eventually(lambda: len(api.list("Pod")) == len(kinds))
    pods = uids(api.list("Pod"))

    wrapped = trimtab("wrap", "shop", "--adopt", "-f-", stdin=api.kubectl("get", "all", "-oyaml").stdout)

    (render,) = wrapped.manifests
    assert render["metadata"]["namespace"] == api.namespace
    assert sorted(item["kind"] for item in render["spec"]["resources"]) == sorted([*kinds, "Service"])
    assert "which Deployment/deployment controls" in wrapped.err
    for word in ('"status"', "uid", "resourceVersion", "clusterIP", names.REVISION, names.LAST_APPLIED):
        assert word not in json.dumps(render)
    assert online("diff", "-f", render, code=1).out.endswith("1 created, 4 adopted. No pods will restart.\n")

    wait_ready(api, api.apply(render))
    sandbox.assert_at_rest(api.namespace)
    online("release", "shop")
    assert uids(api.list("Pod")) == pods


def test_a_child_is_released_though_its_new_version_is_not_served(api, online):
    web = build.deployment()
    wait_ready(api, api.apply(build.render("app", [web])))
    render = api.apply(build.render("app", [web | {"apiVersion": "apps/v1beta1"}]))
    wait_state(api, render, "Deployment", "web", "Blocked")
    online("release", "app")
    assert traces(api.get(web)) == []
