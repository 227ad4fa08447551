"""Deletes and scale-downs that would take more than was asked for, and wishes to keep something."""

import pytest

from tests.controller.actions import annotated, apply, settle, uid_of
from tests.support import build, consistently, entry, eventually, observed, wait_ready, wait_state
from trimtab import names

CONFIG, WEB = build.config_map(), build.deployment()
SHARED = annotated(CONFIG, shared="true")
PAUSED = {"annotations": {names.PAUSE_UNTIL: "2099-01-01T00:00:00Z"}}


def database(replicas, **retention):
    claim = build.claim()
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "persistentVolumeClaimRetentionPolicy": retention,
        "volumeClaimTemplates": [{"metadata": claim["metadata"], "spec": claim["spec"]}],
    }
    return build.workload("StatefulSet", "db", spec=spec)


def claims(api):
    return {
        it["metadata"]["uid"]
        for it in api.list("PersistentVolumeClaim")
        if "deletionTimestamp" not in it["metadata"]
    }


@pytest.mark.parametrize("ending", ["drop", "background", "foreground"])
def test_a_claim_outlasts_an_owner_whose_policy_retains_it(api, ending):
    render = settle(api, [db := database(0, whenDeleted="Retain")])
    claim, owner = build.claim("data-db-7"), {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}
    claim["metadata"]["ownerReferences"] = [owner | {"uid": uid_of(api, db)}]
    before = {api.create(claim)["metadata"]["uid"]}

    if ending == "drop":
        assert "data-db-7" in wait_state(api, apply(api, []), "StatefulSet", "db", "Blocked")["message"]
    else:
        api.kubectl("delete", "render/app", f"--cascade={ending}", "--timeout=90s")
        assert "ownerReferences" not in api.get(db)["metadata"]
    assert claims(api) == before
    api.delete(render, missing_ok=True)


def test_the_garbage_collector_waits_until_the_finalizer_is_gone(sandbox, api):
    """With no controller to get there first, only the webhook stands between the collector and the child."""
    render = settle(api, [db := database(0)])
    sandbox.controller.stop()
    api.delete(render, propagation="Foreground")
    eventually(lambda: api.get(render)["metadata"]["finalizers"] == [names.FINALIZER])
    consistently(lambda: api.get(db))

    api.patch(render, {"metadata": {"finalizers": None}})
    eventually(lambda: api.get(db) is None)


@pytest.mark.parametrize("policy", ["InPlace", "Recreate"])
def test_a_scale_by_hand_is_not_reverted_at_the_price_of_its_claims(api, policy):
    render = settle(api, [annotated(database(1, whenScaled="Delete"), update=policy)])
    api.kubectl("scale", "statefulset/db", "--replicas=2")
    assert wait_state(api, render, "StatefulSet", "db", "Blocked")["reason"] == "Unsafe"
    assert api.get("StatefulSet", "db")["spec"]["replicas"] == 2


def test_a_dropped_namespace_does_not_take_a_kept_child_along(api, namespace, deployer):
    far = annotated(build.manifest("v1", "Namespace", f"{namespace}-far"), prune="true")
    kept = annotated(build.config_map(namespace=f"{namespace}-far"), prune="false")
    settle(api, [far, kept], serviceAccountName=deployer)
    settle(api, [], serviceAccountName=deployer)
    assert "deletionTimestamp" not in api.get(far)["metadata"]
    api.delete(far)


@pytest.mark.parametrize("ending", ["drop", "delete"])
def test_a_dropped_namespace_stays_for_a_child_that_is_kept_only_on_the_live_object(
    api, namespace, deployer, ending
):
    far = annotated(build.manifest("v1", "Namespace", f"{namespace}-far"), prune="true")
    kept, other = (build.config_map(name, namespace=f"{namespace}-far") for name in ("kept", "other"))
    render = settle(api, [far, kept, other], serviceAccountName=deployer)
    api.patch(kept, {"metadata": {"annotations": {names.PRUNE: "false"}}})
    if ending == "drop":
        assert not settle(api, [], serviceAccountName=deployer)["status"].get("resources")
    else:
        api.delete(render)
        eventually(lambda: api.get(render) is None)
    assert "deletionTimestamp" not in api.get(far)["metadata"]
    assert api.get(kept) and not api.get(other)
    api.delete(far)


@pytest.mark.parametrize("policy", ["Recreate", "RecreateIfImmutable"])
def test_a_recreate_waits_while_it_would_lose_the_data_that_a_program_filled_in(api, policy):
    placeholder = annotated(build.manifest("v1", "Secret", "keys"), update=policy)
    settle(api, [placeholder])
    filled = api.patch(placeholder, {"stringData": {"signing": "made at start-up"}}, manager="server")

    render = apply(api, [placeholder | {"type": "example.test/keys"}])
    message = wait_state(api, render, "Secret", "keys", "Blocked")["message"]
    assert "data.signing" in message and "server" in message
    assert api.get(placeholder)["data"] == filled["data"]

    api.patch(placeholder, {"data": None})
    wait_ready(api, render)
    assert api.get(placeholder)["type"] == "example.test/keys"


def test_the_author_can_scale_down_at_the_price_of_claims(api):
    settle(api, [database(2, whenScaled="Delete")])
    settle(api, [database(1, whenScaled="Delete")])
    eventually(lambda: len(claims(api)) == 1)


def test_a_listed_autoscaler_holds_the_replicas_while_it_is_absent(sandbox, api, namespace, proxy):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3}
    scaler = build.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)
    render = settle(api, [build.deployment(spec={"replicas": 1}), scaler])
    api.kubectl("scale", "deployment/web", "--replicas=2")
    fault = proxy.refuse(503, method="POST", path="/horizontalpodautoscalers")
    api.delete(scaler)
    eventually(lambda: fault.hits >= 3)
    fault.heal()
    wait_ready(api, render)
    assert api.get(WEB)["spec"]["replicas"] == 2


def test_a_typo_in_the_api_version_prunes_nothing(api):
    settle(api, [WEB])
    uid = uid_of(api, WEB)
    render = apply(api, [WEB | {"apiVersion": "app/v1"}])
    eventually(lambda: "Blocked" in {each["state"] for each in observed(api, render)["status"]["resources"]})
    settle(api, [WEB])
    assert uid_of(api, WEB) == uid


def test_an_orphan_is_not_pruned_by_a_later_render_of_its_name(sandbox, api, namespace):
    settle(api, [CONFIG])
    api.kubectl("delete", "render/app", "--cascade=orphan", "--timeout=90s")
    settle(api, [build.config_map("other")])
    api.patch(CONFIG, {"metadata": {"labels": {"touched": "yes"}}})
    sandbox.settle(namespace)
    assert api.get(CONFIG)


def test_a_child_dropped_while_its_kind_is_not_served_is_pruned_later(api, deployer):
    api.define(definition := build.crd("Unserved"))
    thing = build.manifest("example.test/v1", "Unserved", "one")
    settle(api, [thing], serviceAccountName=deployer)

    def serve(value):
        api.patch(definition, [{"op": "replace", "path": "/spec/versions/0/served", "value": value}])

    serve(False)
    eventually(lambda: api.kubectl("get", "unserveds.example.test", check=False).returncode)
    render = apply(api, [], serviceAccountName=deployer)
    wait_state(api, render, "Unserved", "one", "Blocked")
    serve(True)
    wait_ready(api, render)
    assert api.get(thing) is None


@pytest.mark.parametrize("restraint", [PAUSED, {"suspend": True}, {"mode": "Report"}])
def test_a_wish_to_keep_reaches_the_child_of_a_render_that_does_not_enforce(api, restraint):
    settle(api, [CONFIG])
    apply(api, [annotated(CONFIG, prune="false")], **restraint)
    eventually(lambda: "ownerReferences" not in api.get(CONFIG)["metadata"])


def test_a_wish_to_keep_holds_though_the_render_goes_while_the_controller_is_down(sandbox, api):
    render = settle(api, [CONFIG, other := build.config_map("other")])
    sandbox.controller.stop()
    api.delete(apply(api, [annotated(CONFIG, prune="false"), other]))
    sandbox.controller.start()
    eventually(lambda: not api.get(render) and not api.get(other))
    assert "ownerReferences" not in api.get(CONFIG)["metadata"]


@pytest.mark.parametrize(
    "metadata", [{"annotations": {names.PRUNE: "false"}}, {"labels": {names.PRUNE: "false"}}]
)
def test_a_wish_on_the_live_object_outlasts_an_edit_and_a_drop(api, metadata):
    settle(api, [CONFIG])
    api.patch(CONFIG, {"metadata": metadata}, manager="kubectl-annotate")
    eventually(lambda: "ownerReferences" not in api.get(CONFIG)["metadata"])
    settle(api, [build.config_map(data={"key": "new"})])
    settle(api, [])
    assert api.get(CONFIG)["data"] == {"key": "new"}


def test_the_author_can_take_back_a_wish_to_keep(api):
    for resources in ([annotated(CONFIG, prune="false")], [CONFIG], []):
        settle(api, resources)
    assert api.get(CONFIG) is None


def test_a_shared_object_that_any_sharer_keeps_is_kept(sandbox, api, namespace):
    settle(api, [SHARED], "first")
    settle(api, [annotated(SHARED, prune="false")], "second")
    sandbox.assert_at_rest(namespace, seconds=1)
    for name in ("second", "first"):
        api.kubectl("delete", f"render/{name}", "--timeout=90s")
    assert api.get(CONFIG)


def test_a_shared_object_outlasts_a_lapse_in_one_sharers_rights(api, namespace):
    binding = api.create(build.binding("own", "admin", account=(namespace, "own"), namespace=namespace))
    settle(api, [SHARED], "first", serviceAccountName="own")
    settle(api, [SHARED], "second")
    uid = uid_of(api, CONFIG)
    api.delete(binding)
    user = api.acting_as(f"system:serviceaccount:{namespace}:own")
    eventually(lambda: user.kubectl("auth", "can-i", "get", "configmaps", check=False).returncode)
    lapsed = apply(api, [annotated(SHARED, ignore="data")], "first", serviceAccountName="own")
    wait_state(api, lapsed, "ConfigMap", "config", "Blocked")
    settle(api, [], "second")
    assert uid_of(api, CONFIG) == uid


def test_a_suspended_render_without_the_right_keeps_no_shared_object_alive(api, namespace):
    shared = annotated(build.config_map(namespace=namespace), shared="true")
    settle(api, [shared])
    stranger = api.within(api.new_namespace())
    eventually(
        lambda: observed(stranger, apply(stranger, [shared], suspend=True, serviceAccountName="made-up"))
    )
    assert not entry(settle(api, []), "ConfigMap", "config") and api.get(shared) is None
    stranger.delete("Render", "app")
