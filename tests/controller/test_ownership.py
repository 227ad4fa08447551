import pytest

from tests.controller.actions import annotated, apply, content, event_about, rollouts, settle, uid_of
from tests.support import build, consistently, entry, eventually, wait_ready, wait_state
from trimtab import names

WEB, CONFIG = build.deployment(), build.config_map()


def cluster_role(namespace):
    return build.manifest("rbac.authorization.k8s.io/v1", "ClusterRole", namespace)


def test_an_object_that_is_not_ours_is_untouched_until_it_goes(sandbox, api, namespace):
    theirs = api.create(build.config_map(data={"theirs": "1"}))
    render = apply(api, [CONFIG])

    blocked = wait_state(api, render, "ConfigMap", "config", "Blocked")
    assert (blocked["reason"], "spec.adopt" in blocked["message"]) == ("NotOurs", True)
    sandbox.assert_at_rest(namespace, seconds=1)
    settle(api, [])
    assert api.get(CONFIG) == theirs

    wait_state(api, apply(api, [CONFIG]), "ConfigMap", "config", "Blocked")
    api.delete(CONFIG)
    wait_ready(api, render)


def test_adopting_restarts_no_pod(api):
    workloads = [build.workload(kind, kind.lower()) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
    pod = annotated(build.bare_pod(), update="Recreate")
    for each in (*workloads, build.bare_pod()):
        api.kubectl("apply", "-f", "-", stdin=each)
    assert rollouts(api, workloads[0]) == 1
    api.kubectl("rollout", "restart", "deployment/deployment")
    api.kubectl("rollout", "status", "deployment/deployment")

    def one_of_each():
        listed = [each["metadata"] for each in api.list("Pod")]
        assert len(listed) == 4 and not any("deletionTimestamp" in each for each in listed)
        return {each["uid"] for each in listed}

    pods = eventually(one_of_each)

    settle(api, [*workloads, pod], adopt=True, annotations={names.RESTART_ON_CHANGE: "true"})

    assert [rollouts(api, each) for each in workloads] == [2, 1, 1]
    assert {each["metadata"]["uid"] for each in api.list("Pod")} == pods
    assert api.get(pod)["metadata"]["ownerReferences"][0]["kind"] == "Render"
    event_about(api, "Adopted", "Pod/agent")


def test_adopt_takes_nothing_that_something_else_controls(api):
    parent = api.create(build.config_map("parent"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent["metadata"]["uid"]}
    controlled = build.config_map("controlled")
    api.create(
        controlled
        | {"metadata": {"name": "controlled", "ownerReferences": [reference | {"controller": True}]}}
    )
    kept = annotated(CONFIG, prune="false")
    settle(api, [kept], "first")

    render = apply(api, [controlled, CONFIG], adopt=True, atomic=False)

    assert (
        "ConfigMap/parent controls it"
        in wait_state(api, render, "ConfigMap", "controlled", "Blocked")["message"]
    )
    assert "/first" in wait_state(api, render, "ConfigMap", "config", "Blocked")["message"]
    settle(api, [], "first")
    wait_state(api, render, "ConfigMap", "config", "Ready")


def test_a_dropped_child_is_pruned_unless_it_is_kept(api):
    kept, claim = annotated(build.config_map("kept"), prune="false"), build.claim()
    given_up = annotated(build.claim("given-up"), prune="true")
    settle(api, [CONFIG, kept, claim, given_up])

    render = settle(api, [])

    assert render["status"]["resources"] == []
    assert api.get(CONFIG) is None
    eventually(lambda: api.get(given_up) is None)
    assert api.get(kept) and "deletionTimestamp" not in api.get(claim)["metadata"]
    event_about(api, "Pruned", "ConfigMap/config")
    settle(api, [kept, claim])


def test_a_copy_of_a_child_is_not_pruned(sandbox, api, namespace):
    settle(api, [CONFIG])
    exported = api.get(CONFIG)
    metadata = {name: exported["metadata"][name] for name in ("labels", "annotations")}
    backup = api.create(exported | {"metadata": metadata | {"name": "backup"}})
    settle(api, [])
    sandbox.settle(namespace)
    assert api.get(backup) == backup


def test_a_change_of_api_version_prunes_nothing(api):
    def autoscaler(version):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
        spec = {"scaleTargetRef": target, "maxReplicas": 3}
        return build.manifest(f"autoscaling/{version}", "HorizontalPodAutoscaler", "web", spec=spec)

    settle(api, [WEB, autoscaler("v1")])
    uid = uid_of(api, autoscaler("v1"))
    render = settle(api, [WEB, autoscaler("v2")])
    assert entry(render, "HorizontalPodAutoscaler", "web")["uid"] == uid == uid_of(api, autoscaler("v2"))


@pytest.mark.parametrize("cascade", ["background", "foreground", "orphan"])
def test_deleting_a_render_never_hangs_and_does_as_asked(sandbox, api, namespace, deployer, cascade):
    elsewhere = build.config_map(namespace=api.new_namespace())
    children, claim = [WEB, cluster_role(namespace), elsewhere], build.claim()
    settle(api, [*children, claim], serviceAccountName=deployer)

    api.kubectl("delete", "render/app", f"--cascade={cascade}", "--timeout=90s")

    if cascade == "orphan":
        consistently(lambda: all(map(api.get, children)), seconds=1)
        assert "ownerReferences" not in api.get(WEB)["metadata"]
    else:
        eventually(lambda: not any(map(api.get, children)))
    assert "deletionTimestamp" not in api.get(claim)["metadata"]


def test_an_orphaning_delete_while_the_controller_is_down_prunes_nothing(sandbox, api, namespace, deployer):
    render = settle(api, [cluster_role(namespace)], serviceAccountName=deployer)
    sandbox.controller.stop()
    api.delete(render, propagation="Orphan")
    eventually(
        lambda: "orphan" not in (api.get(render) or {"metadata": {}})["metadata"].get("finalizers", ())
    )
    sandbox.controller.start()
    eventually(lambda: api.get(render) is None)
    assert api.get(cluster_role(namespace))


def test_deleting_the_namespace_never_hangs_though_its_bindings_go_first(api, namespace, deployer):
    api.create(build.binding("local", "admin", account=(namespace, "local"), namespace=namespace))
    settle(api, [annotated(CONFIG, shared="true"), WEB], "local", serviceAccountName="local")
    settle(api, [cluster_role(namespace)], serviceAccountName=deployer)

    api.delete("RoleBinding", "local")
    api.kubectl("delete", "namespace", namespace, "--timeout=120s")

    assert api.get(cluster_role(namespace)) is None


def test_a_render_without_far_children_has_no_finalizer(api, namespace, deployer):
    render = settle(api, [CONFIG, cluster_role(namespace)], serviceAccountName=deployer)
    assert render["metadata"]["finalizers"] == [names.FINALIZER]
    assert "finalizers" not in settle(api, [CONFIG], serviceAccountName=deployer)["metadata"]
    assert api.get(cluster_role(namespace)) is None


def test_a_restore_with_new_uids_and_no_status_recovers_by_itself(sandbox, api, namespace):
    pod = annotated(build.bare_pod(), update="Recreate")
    unlisted = build.manifest("policy/v1", "PodDisruptionBudget", "unlisted", spec={"maxUnavailable": 1})
    render = settle(api, [WEB, pod, unlisted])
    sandbox.controller.stop()
    backup = [api.get(each) for each in (WEB, pod, unlisted)]
    api.delete(render)
    eventually(lambda: not any(map(api.get, backup)))

    for obj in backup:
        marks = {name: obj["metadata"][name] for name in ("name", "labels", "annotations")}
        api.create(obj | {"metadata": marks, "status": None})
    restored = [api.get(each) for each in (WEB, pod)]
    render = apply(api, [WEB, pod])
    sandbox.controller.start()

    wait_ready(api, render)
    assert api.get(unlisted), "this Render never listed it, whatever its mark says"
    for before in restored:
        live = api.get(before)
        assert (live["metadata"]["uid"], content(live)) == (before["metadata"]["uid"], content(before))
        assert [each["uid"] for each in live["metadata"]["ownerReferences"]] == [render["metadata"]["uid"]]
