from datetime import UTC, datetime, timedelta

import pytest

from tests.controller.actions import (
    annotated,
    apply,
    container_of,
    event_about,
    rollouts,
    set_image,
    settle,
    uid_of,
    wait_rolled_out,
)
from tests.support import build, condition, entry, eventually, observed, wait_ready, wait_state
from tests.support.build import IMAGE, template_of
from trimtab import names

WEB, CONFIG = build.deployment(), build.config_map()


def test_a_deleted_child_returns(api):
    settle(api, [CONFIG])
    first = uid_of(api, CONFIG)
    api.delete(CONFIG)
    eventually(lambda: uid_of(api, CONFIG) not in (None, first))
    event_about(api, "Created", "ConfigMap/config: it had been deleted")


def test_hand_added_fields_go_and_other_peoples_metadata_stays(api):
    render = settle(api, [WEB])
    wanted = template_of(api.get(WEB))

    def meddle(live):
        container_of(live)["env"] = [{"name": "DEBUG", "value": "1"}]
        template = template_of(live)
        template["spec"]["containers"].append({"name": "shell", "image": "busybox"})
        template["metadata"]["labels"]["canary"] = "yes"
        template["metadata"]["annotations"] = {"example.test/scrape": "true"}
        live["metadata"]["annotations"]["example.test/owner"] = "payments"
        live["metadata"]["labels"]["team"] = "payments"

    api.edit(WEB, meddle, manager="a-person")

    repair = eventually(lambda: entry(api.get(render), "Deployment", "web")["lastRepair"])
    assert sorted(repair["drift"], key=str) == [
        {"manager": "a-person", "path": "spec.template.metadata.labels.canary"},
        {"manager": "a-person", "path": "spec.template.spec.containers[name=app].env[name=DEBUG]"},
        {"manager": "a-person", "path": "spec.template.spec.containers[name=shell]"},
    ]
    live = api.get(WEB)
    wanted["metadata"]["annotations"] = {"example.test/scrape": "true"}
    assert template_of(live) == wanted
    assert (
        live["metadata"]["annotations"]["example.test/owner"]
        == live["metadata"]["labels"]["team"]
        == "payments"
    )
    event_about(api, "Repaired", "(by a-person)")


def test_keys_that_the_render_no_longer_sets_are_removed(api):
    both = build.deployment(labels={"a": "1", "b": "2"}, annotations={"a": "1", "b": "2"})
    template_of(both)["metadata"]["annotations"] = {"b": "2"}
    settle(api, [both])
    api.patch(both, {"metadata": {"labels": {"theirs": "3"}}})

    settle(api, [build.deployment(labels={"a": "1"}, annotations={"a": "1"})])

    live = api.get(both)
    assert live["metadata"]["labels"].keys() == {"a", "theirs", names.MANAGED}
    assert "b" not in live["metadata"]["annotations"]
    assert "annotations" not in template_of(live)["metadata"]


@pytest.mark.parametrize("removed", [{"labels": None}, {"annotations": None}, {"ownerReferences": None}])
def test_a_mark_that_was_taken_off_is_put_back(api, removed):
    settle(api, [CONFIG])
    (where,) = removed
    marks = api.get(CONFIG)["metadata"][where]
    api.patch(CONFIG, {"metadata": removed})
    eventually(lambda: api.get(CONFIG)["metadata"][where] == marks)


def test_pull_secrets_added_reordered_or_removed_roll_the_workload(api):
    one, two = {"name": "one"}, {"name": "two"}
    for count, secrets in enumerate([None, [one], [one, two], [two, one], [two]], start=1):
        settle(api, [build.deployment(pod={"imagePullSecrets": secrets})])
        assert template_of(api.get(WEB))["spec"].get("imagePullSecrets") == secrets
        assert rollouts(api, WEB) == count
    settle(api, [WEB])
    assert "imagePullSecrets" not in template_of(api.get(WEB))["spec"]


def test_pull_secrets_of_a_service_account_are_compared_like_any_field(api):
    one, two = {"name": "one"}, {"name": "two"}
    for secrets in ([one], [one, two], [two, one], None):
        account = build.service_account(imagePullSecrets=secrets)
        settle(api, [account])
        assert api.get(account).get("imagePullSecrets") == secrets
    api.patch(account, {"imagePullSecrets": [one]}, manager="kubectl-patch")
    eventually(lambda: "imagePullSecrets" not in api.get(account))


def test_absent_null_and_empty_are_the_same_from_either_side(sandbox, api, namespace):
    spellings = [{}, {"imagePullSecrets": None}, {"imagePullSecrets": []}]
    settle(api, [WEB, build.service_account()])
    requests = sandbox.requests(namespace)
    for spelling in spellings:
        settle(api, [build.deployment(pod=spelling), build.service_account(**spelling)])
        for other in spellings:
            api.edit(WEB, lambda live, other=other: template_of(live)["spec"].update(other))
            api.edit(build.service_account(), lambda live, other=other: live.update(other))
    sandbox.settle(namespace)
    assert [each for each in requests.writes() if each.acting_as] == []
    assert rollouts(api, WEB) == 1


def test_ready_waits_for_the_new_pods(api):
    render = settle(api, [WEB])
    api.kubectl("wait", "--for=condition=Ready", "render/app")
    assert "1 of 1 resources ready" in api.kubectl("get", "renders").stdout

    unready = build.deployment()
    template_of(unready)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": "Unready"}
    apply(api, [unready])
    first_seen = eventually(lambda: observed(api, render), interval=0)
    assert [condition(first_seen, name)["status"] for name in ("Ready", "Reconciling", "Stalled")] == [
        "False",
        "True",
        "False",
    ]
    eventually(lambda: len(api.list("Pod")) == 2)
    assert wait_state(api, render, "Deployment", "web", "Progressing")


def test_without_atomic_one_bad_child_holds_up_no_other(sandbox, api, namespace):
    settle(api, [build.config_map("dropped")])
    misspelt = build.config_map("misspelt") | {"dta": {"a": "b"}}
    unknown = build.manifest("nowhere.test/v1", "Gadget", "unknown")
    render = apply(
        api, [misspelt, build.service("bad", spec={"ports": [{"port": 70000}]}), unknown, WEB], atomic=False
    )

    wait_state(api, render, "Deployment", "web", "Ready")
    live = api.get(render)
    assert 'unknown field "dta"' in entry(live, "ConfigMap", "misspelt")["message"]
    assert "spec.ports[0].port" in entry(live, "Service", "bad")["message"]
    assert entry(live, "Gadget", "unknown")["reason"] == "UnknownKind"
    assert condition(live, "Stalled")["status"] == "True"
    assert "pruned once ConfigMap/misspelt is Ready" in entry(live, "ConfigMap", "dropped")["message"]


def test_ignored_fields_and_managers_are_left_to_others(sandbox, api, namespace):
    ignore = 'spec.template.spec.containers[name=app].resources\nmanager:tuner\nmetadata.labels["a.b/c"]'

    def web(image):
        return annotated(build.deployment(image=image, labels={"a.b/c": "ours"}), ignore=ignore)

    settle(api, [web(IMAGE)])
    resources = {"limits": {"cpu": "1"}}
    api.edit(WEB, lambda live: container_of(live).update(resources=resources), manager="someone")
    api.patch(WEB, {"spec": {"minReadySeconds": 1}}, manager="tuner")
    api.patch(WEB, {"metadata": {"labels": {"a.b/c": "theirs"}}, "spec": {"revisionHistoryLimit": 2}})
    eventually(lambda: api.get(WEB)["spec"]["revisionHistoryLimit"] == 10)

    settle(api, [web("example.test/app:2")])

    live = api.get(WEB)
    assert (container_of(live)["image"], container_of(live)["resources"]) == ("example.test/app:2", resources)
    assert (live["spec"]["minReadySeconds"], live["metadata"]["labels"]["a.b/c"]) == (1, "theirs")


def test_report_mode_shows_drift_and_writes_no_child(sandbox, api, namespace):
    api.create(WEB)
    requests = sandbox.requests(namespace)
    render = apply(api, [WEB, CONFIG], mode="Report")
    wait_state(api, render, "Deployment", "web", "Ready")
    assert wait_state(api, render, "ConfigMap", "config", "Drifted")["message"] == "it does not exist"

    set_image(api, WEB, "other")
    api.create(CONFIG)

    drifted = wait_state(api, render, "Deployment", "web", "Drifted")
    assert drifted["drift"] == [
        {"path": "spec.template.spec.containers[name=app].image", "manager": "someone"}
    ]
    wait_state(api, render, "ConfigMap", "config", "Ready")
    wait_rolled_out(api, WEB)
    sandbox.assert_at_rest(namespace, seconds=1)
    api.delete(CONFIG)
    wait_state(api, render, "ConfigMap", "config", "Drifted")
    assert {each.resource for each in requests.writes()} == {"renders/status", "renderrevisions"}


def test_a_suspended_render_does_nothing_until_resumed(sandbox, api, namespace):
    render = settle(api, [CONFIG, build.config_map("dropped")])
    apply(api, [CONFIG], suspend=True)
    eventually(lambda: condition(observed(api, render))["reason"] == "Suspended")
    api.delete(CONFIG)
    sandbox.assert_at_rest(namespace, seconds=1)
    assert api.get(CONFIG) is None and api.get("ConfigMap", "dropped")

    settle(api, [CONFIG])
    assert api.get(CONFIG) and api.get("ConfigMap", "dropped") is None


def test_a_hot_fix_stands_until_the_pause_runs_out(api):
    def pause(seconds):
        until = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        api.patch(render, {"metadata": {"annotations": {names.PAUSE_UNTIL: until}}})

    render = settle(api, [WEB])
    pause(3600)
    eventually(lambda: condition(api.get(render), "Paused"))
    set_image(api, WEB, "hot-fix")
    wait_state(api, render, "Deployment", "web", "Drifted")
    assert container_of(api.get(WEB))["image"] == "hot-fix"

    pause(2)
    eventually(lambda: container_of(api.get(WEB))["image"] == IMAGE)
    wait_ready(api, render)


def test_a_new_render_that_stays_unready_gets_its_first_status_all_the_same(api):
    unready = build.deployment()
    build.template_of(unready)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": "Unready"}
    render = apply(api, [unready, build.config_map()])
    assert wait_state(api, render, "Deployment", "web", "Progressing")["uid"] == uid_of(api, unready)
    assert wait_state(api, render, "ConfigMap", "config", "Ready")["applied"]
