"""A release that goes wrong: holding it, its history, its pruning, and pausing one child."""

from functools import partial

import pytest

from tests.controller.actions import apply, container_of, event_about, reselected, set_image, settle
from tests.support import build, condition, entry, eventually, observed, wait_ready, wait_state
from trimtab import names

CONFIG, WEB = build.config_map(), build.deployment()
REVISION = f"{names.API_VERSION}/{names.REVISION_KIND}"


@pytest.fixture
def held(api):
    """A Render whose release changes a Service and drops config, and cannot change its Deployment."""
    settle(api, [WEB, build.service(), CONFIG])
    render = apply(api, [reselected(), build.service(spec={"selector": {"track": "new"}})])
    wait_state(api, render, "Deployment", "web", "Blocked")
    return render


def test_a_release_with_a_refused_child_changes_nothing(sandbox, api, namespace, held):
    sandbox.assert_at_rest(namespace, seconds=1)
    assert (api.get(build.service())["spec"]["selector"], bool(api.get(CONFIG))) == ({"app": "web"}, True)
    assert "Deployment/web: the release is held: spec.selector" in condition(api.get(held))["message"]


def test_the_last_release_is_kept_true_while_the_next_is_held(sandbox, api, held):
    sandbox.controller.restart()
    set_image(api, WEB, "edited")
    api.delete(CONFIG)
    api.delete(build.service())
    eventually(lambda: api.get(CONFIG) and container_of(api.get(WEB))["image"] == build.IMAGE)
    assert eventually(lambda: api.get(build.service()))["spec"]["selector"] == {"app": "web"}


def test_a_held_release_goes_on_once_what_refused_it_is_gone(api):
    theirs = api.create(build.config_map("theirs"))
    render = apply(api, [CONFIG, build.config_map("theirs")], atomic=True)
    wait_state(api, render, "ConfigMap", "theirs", "Blocked")
    assert api.get(CONFIG) is None
    api.delete(theirs)
    wait_ready(api, render)


def test_a_held_release_that_goes_on_prunes_what_it_dropped(api):
    dropped = build.config_map("dropped")
    settle(api, [CONFIG, dropped], atomic=True)
    theirs = api.create(build.config_map("theirs"))
    render = apply(api, [CONFIG, build.config_map("theirs")], atomic=True)
    wait_state(api, render, "ConfigMap", "theirs", "Blocked")
    assert api.get(dropped)
    api.delete(theirs)
    wait_ready(api, render)
    assert api.get(dropped) is None


@pytest.mark.parametrize(("bound", "state"), [("reader", "Ready"), ("misspelt", "Blocked")])
def test_a_binding_holds_the_release_only_if_its_role_is_not_in_it(api, namespace, bound, state):
    """For an identity that may not bind at will, the server looks the role up."""
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    role = build.manifest("rbac.authorization.k8s.io/v1", "Role", "reader", rules=[rule])
    binding = build.binding("readers", bound, user="ada", namespace=namespace)
    binding["roleRef"]["kind"] = "Role"
    wait_state(api, apply(api, [role, binding], atomic=True), "RoleBinding", "readers", state)
    assert bool(api.get(role)) is (state == "Ready")


def test_a_child_that_needs_an_earlier_one_does_not_hold_the_release(api, namespace, deployer):
    far, rbac = f"{namespace}-far", "rbac.authorization.k8s.io/v1"
    resources = [
        build.manifest("v1", "Namespace", far),
        build.config_map(namespace=far),
        build.crd("Foreseen"),
        build.manifest("example.test/v1", "Foreseen", "one"),
        build.service_account("runner"),
        build.bare_pod(pod={"serviceAccountName": "runner"}),
        build.manifest(rbac, "Role", "reader"),
    ]
    settle(api, resources, atomic=True, serviceAccountName=deployer)


def test_a_release_stores_its_revision_before_it_writes_a_child(sandbox, api, namespace):
    requests = sandbox.requests(namespace)
    for value in "abc":
        settle(api, [build.config_map(data={"key": value})])
    eventually(lambda: len(api.list(REVISION)) == 3)
    sandbox.assert_at_rest(namespace, seconds=1)
    writes = [
        (it.verb, it.resource) for it in requests.writes() if it.resource in ("renderrevisions", "configmaps")
    ]
    stored, ended = ("create", "renderrevisions"), ("update", "renderrevisions")
    assert writes == [stored, ("create", "configmaps"), *[stored, ended, ("update", "configmaps")] * 2]


def test_a_release_is_recorded_though_the_answer_to_its_status_is_lost(api, proxy):
    proxy.drop(delivered=True, method="PATCH", path=f"/namespaces/{api.namespace}/renders/app/status")
    settle(api, [CONFIG])
    settle(api, [])
    assert sorted((it["spec"]["number"], it["spec"]["outcome"]) for it in api.list(REVISION)) == [
        (1, "Ready"),
        (2, "Current"),
    ]


@pytest.mark.parametrize("cascade", ["background", "orphan"])
def test_history_goes_with_its_render(api, cascade):
    settle(api, [CONFIG])
    eventually(lambda: api.list(REVISION))
    api.kubectl("delete", "render/app", f"--cascade={cascade}", "--timeout=90s")
    eventually(lambda: not api.list(REVISION))


def test_history_is_read_only_by_those_who_may_read_secrets(api, namespace):
    for role in ("view", "edit"):
        api.create(build.binding(role, role, user=role, namespace=namespace))

    def may(user, *what):
        return api.acting_as(user).kubectl("auth", "can-i", *what, check=False).returncode == 0

    eventually(lambda: may("view", "list", "pods") and may("edit", "list", "renderrevisions"))
    assert not may("view", "list", "renderrevisions") and not may("edit", "create", "renderrevisions")


def test_admission_warns_of_what_a_write_will_prune(api):
    settle(api, [CONFIG, build.config_map("other")])
    apply(api, [CONFIG])
    assert api.warnings == ["this write will prune 1 of 2 children: ConfigMap/other."]


def test_the_wrong_file_does_not_take_the_prune_limit_away(api):
    settle(api, [CONFIG, build.config_map("other")], pruneLimit=1)
    for wrong in ([], [build.config_map("edit")]):
        render = eventually(partial(observed, api, apply(api, wrong)))
        assert wait_state(api, render, "ConfigMap", "other", "Blocked")["reason"] == "Unapproved"
    assert entry(api.get("Render", "app"), "ConfigMap", "config") and api.get(CONFIG)


def test_a_reverted_edit_is_a_warning_on_the_child(api):
    settle(api, [CONFIG])
    api.patch(CONFIG, {"data": {"key": "edited"}}, manager="kubectl-edit")
    event_about(api, "Repaired", "reverted an edit of data.key (by kubectl-edit)")
    assert [it["type"] for it in api.events(reason="Repaired", name="config")] == ["Warning"]


@pytest.mark.parametrize(
    ("last", "unsendable"),
    [
        (WEB, WEB | {"apiVersion": "apps/v1beta1"}),
        (build.secret(), build.secret(data={"key": "trimtab-sealed:" + "A" * 32})),
    ],
    ids=["unserved version", "sealed elsewhere"],
)
def test_the_last_form_is_kept_true_if_the_new_one_cannot_be_sent(api, last, unsendable):
    settle(api, [last])
    child = last["kind"], last["metadata"]["name"]
    wait_state(api, render := apply(api, [unsendable]), *child, "Blocked")
    api.delete(last)
    eventually(lambda: api.get(last))
    wait_state(api, render, *child, "Blocked")


def test_an_autoscaler_that_is_held_takes_no_replicas_from_the_last_release(api):
    web = build.deployment(spec={"replicas": 2})
    settle(api, [web])
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = build.manifest(
        "autoscaling/v2", "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "maxReplicas": 5}
    )
    render = apply(api, [web, scaler, build.service(spec={"ports": [{"port": 700000}]})])
    wait_state(api, render, "Service", "web", "Blocked")
    api.patch(web, {"spec": {"replicas": 1}}, manager="kubectl-patch")
    eventually(lambda: api.get(web)["spec"]["replicas"] == 2)


def limit_range(most):
    limits = [{"type": "PersistentVolumeClaim", "max": {"storage": most}}]
    return build.manifest("v1", "LimitRange", "sizes", spec={"limits": limits})


def test_a_release_may_raise_the_limit_range_that_would_refuse_it(api, deployer):
    settle(api, [limit_range("1Gi")], serviceAccountName=deployer)
    settle(api, [limit_range("5Gi"), build.claim(size="2Gi")], serviceAccountName=deployer)


def test_a_release_may_allow_the_expansion_that_it_needs(api, namespace, deployer):
    provisioner = api.list("StorageClass")[0]["provisioner"]
    for size, may_grow in (("1Gi", False), ("2Gi", True)):
        claim = build.claim(size=size)
        claim["spec"]["storageClassName"] = namespace
        storage_class = build.manifest(
            "storage.k8s.io/v1",
            "StorageClass",
            namespace,
            provisioner=provisioner,
            allowVolumeExpansion=may_grow,
        )
        settle(api, [storage_class, claim], serviceAccountName=deployer)


def test_a_release_may_loosen_the_pod_security_that_would_refuse_it(api, namespace, deployer):
    far = f"{namespace}-far"
    for level, pods in (("restricted", []), ("baseline", [build.bare_pod(namespace=far)])):
        home = build.manifest("v1", "Namespace", far, labels={"pod-security.kubernetes.io/enforce": level})
        settle(api, [home, *pods], serviceAccountName=deployer)


def test_a_release_may_move_the_one_node_port_that_a_quota_allows(api):
    quota = api.create(
        build.manifest("v1", "ResourceQuota", "few", spec={"hard": {"services.nodeports": "1"}})
    )
    eventually(lambda: api.get(quota)["status"]["used"])
    for types in (("NodePort", "ClusterIP"), ("ClusterIP", "NodePort")):
        settle(api, [build.service(name, spec={"type": it}) for name, it in zip("ab", types, strict=True)])
