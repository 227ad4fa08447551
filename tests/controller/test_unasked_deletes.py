"""Situations in which nobody has asked for a delete or a rollout, though one is close at hand."""

import pytest

from tests.controller.actions import annotated, apply, container_of, reselected, rollouts, settle, uid_of
from tests.support import Refused, build, entry, eventually, wait_ready, wait_state
from tests.support.build import template_of
from trimtab import names

CONFIG, WEB = build.config_map(), build.deployment()
SHARED = annotated(CONFIG, shared="true")
PAUSED = {names.PAUSE_UNTIL: "2099-01-01T00:00:00Z"}


def add_sidecar(obj, request):
    template_of(obj)["spec"]["containers"].append({"name": "proxy", "image": "proxy"})


def test_a_blocked_child_that_is_to_be_kept_is_out_of_the_garbage_collectors_way(api):
    settle(api, [WEB, CONFIG])
    render = apply(api, [annotated(reselected(), prune="false"), CONFIG])
    wait_state(api, render, "Deployment", "web", "Blocked")
    assert "ownerReferences" not in api.get(WEB)["metadata"]
    api.delete(render)
    eventually(lambda: api.get(CONFIG) is None)
    assert api.get(WEB)


def test_a_child_that_is_kept_and_dropped_within_one_pause_stays(sandbox, api, namespace):
    settle(api, [CONFIG])
    apply(api, [annotated(CONFIG, prune="false")], annotations=PAUSED)
    apply(api, [], annotations=PAUSED)
    settle(api, [])
    sandbox.assert_at_rest(namespace)
    metadata = api.get(CONFIG)["metadata"]
    assert (metadata["annotations"][names.PRUNE], metadata.get("ownerReferences")) == ("false", None)


def test_an_admission_policy_is_not_taken_for_immutability(api, namespace):
    group = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    freeze = {
        "matchConstraints": {"namespaceSelector": here, "resourceRules": [rule]},
        "validations": [{"expression": "object.data == oldObject.data", "message": "change freeze"}],
    }
    config = annotated(CONFIG, update="RecreateIfImmutable")
    settle(api, [config])
    uid = uid_of(api, config)
    api.create(build.manifest(group, "ValidatingAdmissionPolicy", namespace, spec=freeze))
    bound = {"policyName": namespace, "validationActions": ["Deny"]}
    binding = api.create(build.manifest(group, "ValidatingAdmissionPolicyBinding", namespace, spec=bound))

    def is_frozen():
        try:
            api.patch(config, {"data": {"key": "probe"}}, dry_run=True)
        except Refused:
            return True

    eventually(is_frozen)
    render = apply(api, [config | {"data": {"key": "new"}}])
    assert "change freeze" in wait_state(api, render, "ConfigMap", "config", "Blocked")["message"]

    api.delete(binding)
    wait_ready(api, render)
    assert (uid_of(api, config), api.get(config)["data"]) == (uid, {"key": "new"})


def test_following_config_or_ceasing_to_recreates_nothing(api):
    web = annotated(
        build.deployment(container={"envFrom": [{"configMapRef": {"name": "config"}}]}), update="Recreate"
    )
    settle(api, [CONFIG, web])
    uid = uid_of(api, web)
    for annotations in ({names.RESTART_ON_CHANGE: "true"}, None):
        settle(api, [CONFIG, web], annotations=annotations)
        assert (names.RESTART_ON_CHANGE in api.get(web)["metadata"]["annotations"]) == bool(annotations)
        assert (uid_of(api, web), rollouts(api, web)) == (uid, 1)


def test_what_a_webhook_added_at_creation_outlasts_all_that_leaves_the_template_alone(
    sandbox, api, namespace, mutators
):
    def web(replicas=1, **policy):
        return annotated(build.deployment(spec={"replicas": replicas}), **policy)

    mutators.add(add_sidecar, operations=["CREATE"])
    uid = api.create(web())["metadata"]["uid"]
    settle(api, [web()], adopt=True)
    api.kubectl("scale", "deployment/web", "--replicas=3")
    eventually(lambda: api.get(WEB)["spec"]["replicas"] == 1)
    settle(api, [web(2)])
    render = settle(api, [web(2, update="Recreate")])
    api.patch(render, [{"op": "remove", "path": "/status"}], subresource="status")
    wait_ready(api, render)

    sandbox.assert_at_rest(namespace, seconds=1)
    assert (uid_of(api, WEB), rollouts(api, WEB), api.get(WEB)["spec"]["replicas"]) == (uid, 1, 2)


def test_a_render_that_never_had_a_shared_object_does_not_prune_it(api):
    owner = settle(api, [SHARED], "owner")
    wait_state(api, apply(api, [CONFIG], "stranger"), "ConfigMap", "config", "Blocked")
    api.kubectl("delete", "render/owner", "--cascade=orphan", "--timeout=90s")
    settle(api, [], "stranger")
    assert api.get(CONFIG) and not api.get(owner)


def test_a_shared_object_stays_for_a_render_in_report_mode(api):
    for name in ("first", "second"):
        settle(api, [SHARED], name)
    settle(api, [SHARED], "first", mode="Report")
    api.kubectl("delete", "render/second", "--timeout=90s")
    assert api.get(CONFIG)


def test_an_owner_can_start_sharing_with_an_older_render(api):
    settle(api, [], "first")
    settle(api, [CONFIG], "second")
    first = apply(api, [SHARED | {"data": {"key": "first"}}], "first")
    wait_state(api, first, "ConfigMap", "config", "Blocked")
    uid = uid_of(api, CONFIG)

    wait_state(api, apply(api, [SHARED], "second"), "ConfigMap", "config", "Deferred")

    wait_ready(api, first)
    assert (uid_of(api, CONFIG), api.get(CONFIG)["data"]) == (uid, {"key": "first"})


@pytest.mark.parametrize("controller", [True, False])
def test_a_child_with_an_owner_of_its_own_is_pruned_like_any_other(api, controller):
    parent = api.create(build.config_map("parent"))["metadata"]
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent["uid"]}
    dropped, freed, last = children = [build.config_map(name) for name in ("dropped", "freed", "last")]
    for child in children:
        child["metadata"]["ownerReferences"] = [reference | {"controller": controller}]
    settle(api, children)

    settle(api, [build.config_map("freed"), last])
    assert api.get(dropped) is None
    assert [each["kind"] for each in api.get(freed)["metadata"]["ownerReferences"]] == ["Render"]
    api.kubectl("delete", "render/app", "--timeout=90s")
    assert api.get(last) is None


def test_choosing_a_policy_does_not_run_a_finished_job_again(sandbox, api, namespace):
    job = build.workload("Job", spec={"ttlSecondsAfterFinished": 0})
    render = settle(api, [job])
    eventually(lambda: "removed" in entry(api.get(render), "Job", "web")["message"])
    requests = sandbox.requests(namespace)
    settle(api, [annotated(job, update="CreateOnly")])
    assert [each for each in requests.writes() if each.acting_as] == []


def test_a_recreate_in_a_full_quota_says_that_the_old_object_may_fill_it(api):
    settle(api, [annotated(build.bare_pod(), update="Recreate")])
    quota = api.create(build.manifest("v1", "ResourceQuota", "one", spec={"hard": {"pods": "1"}}))
    eventually(lambda: api.get(quota)["status"]["used"]["pods"] == "1")

    def is_full():
        try:
            api.create(build.bare_pod("probe"), dry_run=True)
        except Refused as refusal:
            return "exceeded quota" in str(refusal)

    eventually(is_full)
    render = apply(api, [annotated(build.bare_pod(image="new"), update="Recreate")])
    assert "delete it yourself" in wait_state(api, render, "Pod", "agent", "Blocked")["message"]
    assert container_of(api.get(build.bare_pod()))["image"] == build.IMAGE


@pytest.mark.parametrize("adopted", [False, True])
def test_leaving_create_only_keeps_what_a_webhook_added_at_creation(
    sandbox, api, namespace, mutators, adopted
):
    mutators.add(add_sidecar, operations=["CREATE"])
    if adopted:
        api.create(WEB)
    settle(api, [annotated(WEB, update="CreateOnly")], adopt=adopted)
    sandbox.settle(namespace)
    settle(api, [WEB])
    assert [each["name"] for each in template_of(api.get(WEB))["spec"]["containers"]] == ["app", "proxy"]
    assert rollouts(api, WEB) == 1


def test_a_kept_sidecar_that_would_make_the_update_invalid_is_no_reason_to_recreate(api, mutators):
    def inject(obj, request):
        spec = template_of(obj)["spec"]
        mounts = [{"name": each["name"], "mountPath": "/data"} for each in spec.get("volumes", ())]
        spec["containers"].append({"name": "proxy", "image": "proxy", "volumeMounts": mounts})

    mutators.add(inject, operations=["CREATE"])
    settle(
        api, [annotated(build.deployment(pod={"volumes": [{"name": "data"}]}), update="RecreateIfImmutable")]
    )
    uid = uid_of(api, WEB)
    settle(api, [annotated(WEB, update="RecreateIfImmutable")])
    assert (uid_of(api, WEB), template_of(api.get(WEB))["spec"].get("volumes")) == (uid, None)


@pytest.mark.parametrize("operations", [["CREATE"], ["CREATE", "UPDATE"]])
def test_a_sidecar_that_is_no_longer_asked_for_goes_with_the_next_rollout(api, mutators, operations):
    def containers():
        return [each["name"] for each in template_of(api.get(WEB))["spec"]["containers"]]

    def inject(obj, request):
        held = template_of(obj)["spec"]["containers"]
        if "inject" in obj["metadata"].get("labels", {}) and len(held) == 1:
            held.append({"name": "proxy", "image": "proxy"})

    mutators.add(inject, operations=operations)
    for image in ("one", "two"):
        settle(api, [build.deployment(image=image, labels={"inject": "yes"})])
        assert containers() == ["app", "proxy"]
    settle(api, [build.deployment(image="two")])
    assert containers() == ["app", "proxy"]
    settle(api, [build.deployment(image="three")])
    assert containers() == ["app"]
