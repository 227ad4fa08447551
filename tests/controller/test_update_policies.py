import pytest

from tests.controller.actions import (
    annotated,
    apply,
    container_of,
    event_about,
    reselected,
    set_image,
    settle,
    uid_of,
)
from tests.support import build, entry, eventually, wait_ready, wait_state


def test_an_immutable_change_is_blocked_with_a_remedy(sandbox, api, namespace):
    settle(api, [build.deployment()])
    render = apply(api, [reselected()])
    assert wait_state(api, render, "Deployment", "web", "Blocked")["message"] == (
        "spec.selector.matchLabels.track cannot change in place. Restore it, "
        "or set trimtab.dev/update: RecreateIfImmutable (its pods will be replaced)."
    )
    sandbox.assert_at_rest(namespace)
    settle(api, [build.deployment()])


@pytest.mark.parametrize("policy", ["RecreateIfImmutable", "Recreate"])
@pytest.mark.parametrize("flaw", [{"container": {"name": "Not Valid"}}, {"container": {"imagee": "x"}}])
def test_an_invalid_replacement_never_causes_a_delete(sandbox, api, namespace, policy, flaw):
    settle(api, [annotated(build.deployment(), update=policy)])
    requests = sandbox.requests(namespace)
    render = apply(api, [annotated(reselected(**flaw), update=policy)])
    assert wait_state(api, render, "Deployment", "web", "Blocked")["reason"] == "Invalid"
    assert [each for each in requests.all() if each.verb == "delete"] == []


def test_recreate_if_immutable_updates_in_place_when_it_can(api):
    web = annotated(build.deployment(), update="RecreateIfImmutable")
    settle(api, [web])
    uid = uid_of(api, web)
    settle(api, [annotated(build.deployment(image="other"), update="RecreateIfImmutable")])
    assert (uid_of(api, web), container_of(api.get(web))["image"]) == (uid, "other")


def test_a_policy_that_forbids_updates_is_not_got_round_by_deleting(api, mutators):
    config = annotated(build.config_map(), update="RecreateIfImmutable")
    settle(api, [config])
    uid = uid_of(api, config)
    mutators.add(lambda obj, request: "change freeze", ["configmaps"], operations=["UPDATE"])
    render = apply(api, [config | {"data": {"key": "new"}}])
    assert "change freeze" in wait_state(api, render, "ConfigMap", "config", "Blocked")["message"]
    assert uid_of(api, config) == uid


def test_recreate_replaces_on_any_drift_but_not_on_being_chosen(api):
    config = build.config_map()
    settle(api, [config])
    uid = uid_of(api, config)
    settle(api, [annotated(config, update="Recreate")])
    assert uid_of(api, config) == uid

    api.patch(config, {"data": {"added": "1"}}, manager="kubectl-edit")

    eventually(lambda: uid_of(api, config) not in (None, uid))
    assert api.get(config)["data"] == config["data"]
    event_about(api, "Recreating", "data.added (by kubectl-edit)")


def test_create_only_writes_only_a_missing_object(sandbox, api, namespace):
    settle(api, [annotated(build.deployment(), update="CreateOnly")])
    web = annotated(build.deployment(image="second"), update="CreateOnly")
    set_image(api, web, "by-hand")
    settle(api, [web])
    sandbox.settle(namespace)
    assert container_of(api.get(web))["image"] == "by-hand"
    api.delete(web)
    assert container_of(eventually(lambda: api.get(web)))["image"] == "second"


def test_a_stateful_set_that_would_take_its_claims_along_is_not_recreated(api):
    spec = {
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": build.claim()["spec"]}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
    }
    settle(api, [build.workload("StatefulSet", spec=spec)])
    claim = api.get("PersistentVolumeClaim", "data-web-0")
    render = apply(api, [annotated(reselected("StatefulSet", spec=spec), update="Recreate")])
    assert "claims" in wait_state(api, render, "StatefulSet", "web", "Blocked")["message"]
    assert uid_of(api, claim) == claim["metadata"]["uid"]


def test_a_claim_grows_in_place_even_under_recreate(api):
    settle(api, [annotated(build.claim(), update="Recreate")])
    eventually(lambda: api.get(build.claim())["status"]["phase"] == "Bound")
    uid = uid_of(api, build.claim())
    settle(api, [annotated(build.claim(size="2Gi"), update="Recreate")])
    live = api.get(build.claim())
    assert (live["metadata"]["uid"], live["spec"]["resources"]["requests"]["storage"]) == (uid, "2Gi")


def test_a_clash_with_its_own_node_port_does_not_stop_a_recreate(api):
    def service(target):
        ports = [{"port": 80, "targetPort": target, "nodePort": 30017}]
        return annotated(build.service(spec={"type": "NodePort", "ports": ports}), update="Recreate")

    settle(api, [service(1)])
    uid = uid_of(api, service(1))
    settle(api, [service(2)])
    assert uid_of(api, service(2)) != uid


def test_a_renamed_service_gets_its_node_port_once_the_old_one_is_pruned(api):
    spec = {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30018}]}
    settle(api, [build.service("old", spec=spec)])
    settle(api, [build.service("new", spec=spec)])
    assert [each["metadata"]["name"] for each in api.list("Service")] == ["new"]


def test_a_newly_pinned_cluster_ip_is_blocked(api):
    taken = api.create(build.service("other"))["spec"]["clusterIP"]
    settle(api, [build.service()])
    uid = uid_of(api, build.service())
    render = apply(api, [annotated(build.service(spec={"clusterIP": taken}), update="RecreateIfImmutable")])
    assert "spec.clusterIP" in wait_state(api, render, "Service", "web", "Blocked")["message"]
    assert uid_of(api, build.service()) == uid


def test_a_recreate_waits_while_the_old_object_terminates(api):
    config = annotated(build.config_map(), update="Recreate")
    settle(api, [config])
    api.patch(config, {"metadata": {"finalizers": ["example.test/hold"]}})
    render = apply(api, [config | {"data": {"key": "new"}}])
    eventually(lambda: "being deleted" in entry(api.get(render), "ConfigMap", "config")["message"])

    api.patch(config, {"metadata": {"finalizers": None}})

    wait_ready(api, render)
    assert api.get(config)["data"] == {"key": "new"}


def test_what_create_only_let_stand_goes_once_updates_resume(api, mutators):
    """They resume during the write that marks it, so that no pass comes between to mend what that one records."""
    config, resumed = build.config_map(data={"key": "new"}), []

    def resume_meanwhile(obj, request):
        if not resumed:
            resumed.append(apply(api, [config]))

    settle(api, [build.config_map(labels={"old": "1"})])
    mutators.add(resume_meanwhile, ["configmaps"])
    apply(api, [annotated(config, update="CreateOnly")])
    wait_ready(api, eventually(lambda: resumed)[0])

    live = api.get(config)
    assert (live["data"], "old" in live["metadata"]["labels"]) == (config["data"], False)
