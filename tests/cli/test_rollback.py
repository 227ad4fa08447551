"""history, rollback, approve and pause --only."""

import json
import lzma
from base64 import b64encode

import pytest

from tests.controller.actions import apply, container_of, event_about, set_image, settle
from tests.support import build, eventually, observed, wait_ready, wait_state
from trimtab import names
from trimtab.render.model import settings_of

CONFIG, WEB = build.config_map(), build.deployment()


def release(number, *, is_broken=False):
    web = build.deployment(image=f"app:{number}")
    if is_broken:
        build.template_of(web)["metadata"]["annotations"] = {"sandbox.trimtab.dev/pod": "Failed"}
    return [web, build.config_map(data={"key": str(number)})]


def history(online):
    return [
        (it["number"], it["outcome"]) for it in json.loads(online("history", "app", "-ojson").out)["releases"]
    ]


@pytest.fixture
def broken(api, online):
    """A Render with one good release and then two bad ones. Gives the pod of the good one."""
    settle(api, release(1))
    (pod,) = api.list("Pod")
    for number in (2, 3):
        render = apply(api, release(number, is_broken=True))
        eventually(lambda render=render: observed(api, render))
    eventually(lambda: history(online) == [(1, "Ready"), (2, "Progressing"), (3, "Progressing")])
    return pod["metadata"]["uid"]


def test_a_rollback_returns_to_the_last_release_that_was_ready(api, online, broken):
    answer = online("rollback", "app")
    wait_ready(api, build.render("app", []))
    assert api.get(CONFIG)["data"] == {"key": "1"}
    eventually(lambda: [pod["metadata"]["uid"] for pod in api.list("Pod")] == [broken])
    assert "tests writes this Render, and will put release 3 back" in answer.err


def test_the_authors_next_apply_meets_no_conflict_with_a_rollback(api, online):
    def apply_plainly(value):
        render = build.render("app", [build.config_map(data={"key": value})])
        api.kubectl("apply", "--server-side", "-f", "-", stdin=render)
        wait_ready(api, render)

    for value in "ab":
        apply_plainly(value)
    eventually(lambda: history(online) == [(1, "Ready"), (2, "Ready")])
    assert "no release 9" in online("rollback", "app", "--to", "9", code=2).err
    assert online("rollback", "app", "--to", "1").err == ""
    apply_plainly("c")


def test_an_approval_covers_one_generation(api, online):
    pair = [CONFIG, build.config_map("other")]
    settle(api, pair, pruneLimit=1)
    wait_state(api, render := apply(api, [], pruneLimit=1), "ConfigMap", "config", "Blocked")
    assert "may prune 2 children" in online("approve", "app").out
    assert wait_ready(api, render)["status"]["resources"] == []
    settle(api, pair, pruneLimit=1)
    wait_state(api, apply(api, [], pruneLimit=1), "ConfigMap", "config", "Blocked")


def test_an_approval_that_the_controller_has_yet_to_see_is_worth_waiting_for(sandbox, api, online):
    settle(api, [CONFIG], pruneLimit=0)
    wait_state(api, apply(api, [], pruneLimit=0), "ConfigMap", "config", "Blocked")
    sandbox.controller.stop()
    assert "waiting will not help" in online("status", "--wait", "--timeout", "1s", code=1).err
    online("approve", "app")
    assert "Not ready after 1s" in online("status", "--wait", "--timeout", "1s", code=1).err


@pytest.fixture
def paused(api, online):
    render = settle(api, [WEB, CONFIG])
    online("pause", "deploy/web", "--only", "--reason", "hot fix")
    eventually(lambda: "hot fix" in api.kubectl("get", "renders").stdout)
    return render


def test_a_paused_child_leaves_its_siblings_enforced(api, online, paused):
    set_image(api, WEB, "fix")
    api.delete(CONFIG)
    eventually(lambda: api.get(CONFIG))
    assert "hot fix" in wait_state(api, paused, "Deployment", "web", "Drifted")["message"]
    online("resume", "deploy/web")
    eventually(lambda: container_of(api.get(WEB))["image"] == build.IMAGE)


def test_a_pause_shows_in_events_in_metrics_and_to_whoever_applies(sandbox, api, paused):
    event_about(api, "Paused", "Deployment/web paused until")
    assert sandbox.controller.metric("trimtab_renders_paused") == 1
    apply(api, [build.deployment(image="new"), CONFIG])
    assert "Deployment/web is paused until" in api.warnings[0]


def test_a_rollback_to_a_paused_childs_form_in_force_warns_of_no_wait(api, online, paused):
    wait_state(api, apply(api, [build.deployment(image="new"), CONFIG]), "Deployment", "web", "Drifted")
    assert "will wait" not in online("rollback", "app").err


def test_a_rollback_warns_of_what_it_prunes(api, online):
    settle(api, [CONFIG], pruneLimit=0)
    settle(api, [CONFIG, build.config_map("added")], pruneLimit=0)
    eventually(lambda: history(online) == [(1, "Ready"), (2, "Ready")])
    warnings = online("rollback", "app").err
    assert "will prune 1 of 2 children: ConfigMap/added" in warnings
    assert "trimtab approve app" in warnings


def test_a_rollback_brings_back_only_the_settings_that_were_lost(api, online):
    follows = {names.RESTART_ON_CHANGE: "true"}
    render = settle(api, [CONFIG], pruneLimit=0, atomic=True, annotations=follows)
    wait_state(api, apply(api, [build.config_map("wrong")], atomic=False), "ConfigMap", "config", "Blocked")
    eventually(lambda: history(online)[0] == (1, "Ready"))
    assert "has its pruneLimit, restartOnChange again" in online("rollback", "app").out
    assert settings_of(api.get(render)) == {"atomic": False, "pruneLimit": 0, "restartOnChange": "true"}


def test_a_packed_release_can_be_applied_again_after_a_rollback_to_a_plain_one(api, online):
    packed = build.render("app", [])
    text = json.dumps([build.config_map(data={"key": "packed"})]).encode()
    packed["spec"] = {"packedResources": b64encode(lzma.compress(text)).decode()}
    for render in (build.render("app", [CONFIG]), packed):
        api.kubectl("apply", "--server-side", "-f", "-", stdin=render)
        wait_ready(api, render)
    eventually(lambda: history(online) == [(1, "Ready"), (2, "Ready")])
    online("rollback", "app")
    api.kubectl("apply", "--server-side", "-f", "-", stdin=packed)
    assert "resources" not in api.get(packed)["spec"]


def test_a_rollback_leaves_a_grown_claim_as_it_is(api, online):
    for number in (1, 2):
        render = settle(api, [build.claim(size=f"{number}Gi"), *release(number)])
    eventually(lambda: api.get(build.claim())["status"]["capacity"] == {"storage": "2Gi"})
    said = online("rollback", "app").out
    assert "PersistentVolumeClaim/data keeps its present spec.resources.requests.storage" in said
    wait_ready(api, render)
    assert container_of(api.get(WEB))["image"] == "app:1"


@pytest.fixture
def twice(api):
    """Two releases that differ in an image, a ConfigMap's key and a Secret's value."""
    for number in (1, 2):
        render = settle(api, [*release(number), build.secret(data={"key": f"hunter{number}"})])
    return render


def test_a_rollback_restores_a_sealed_value(api, online, twice):
    online("rollback", "app")
    eventually(lambda: api.get(build.secret())["data"] == {"key": b64encode(b"hunter1").decode()})


def test_a_dry_run_shows_what_going_back_would_do(api, online, twice):
    shown = online("rollback", "app", "--dry-run").out
    assert "Deployment/web  updated, pods will restart" in shown and '"app:2" → "app:1"' in shown
    assert "Secret/secret  updated" in shown and "hunter" not in shown
    assert api.get(twice)["metadata"]["generation"] == twice["metadata"]["generation"]


def test_history_shows_what_a_release_changed(online, twice):
    changed = {
        "Deployment/web": "updated restarts",
        "ConfigMap/config": "updated",
        "Secret/secret": "updated",
    }
    assert online("history", "app", "--diff", "2", "-ojson").outcomes == changed
    assert online("history", "app", "--diff", "1", "-ojson").outcomes == dict.fromkeys(changed, "created")
    assert '"app:1" → "app:2"' in online("history", "app", "--diff", "2").out


def test_the_authors_next_apply_decides_on_a_setting_that_a_rollback_brought_back(api, online):
    settle(api, release(1), pruneLimit=3, annotations={names.RESTART_ON_CHANGE: "true"})
    settle(api, release(2))
    assert "again" in online("rollback", "app").out
    assert settings_of(apply(api, release(3))) == {}


def test_a_rollback_leaves_an_immutable_secret_that_is_spelt_in_string_data(api, online):
    for number, policy in enumerate(("InPlace", "RecreateIfImmutable"), 1):
        secret = build.manifest("v1", "Secret", "db", annotations={names.UPDATE: policy}, immutable=True)
        render = settle(api, [secret | {"stringData": {"key": f"hunter{number}"}}, *release(number)])
    assert "Secret/db keeps its present data" in online("rollback", "app").out
    wait_ready(api, render)
    assert container_of(api.get(WEB))["image"] == "app:1"


def test_a_dry_run_does_not_take_a_sealed_pull_secret_for_invalid(api, online):
    for number in (1, 2):
        values = {".dockerconfigjson": json.dumps({"auths": {f"registry-{number}": {}}})}
        settle(
            api,
            [
                build.manifest(
                    "v1", "Secret", "pull", type="kubernetes.io/dockerconfigjson", stringData=values
                )
            ],
        )
    assert "Secret/pull  updated" in online("rollback", "app", "--dry-run").out


def test_history_compares_a_release_that_the_controller_has_yet_to_store(sandbox, api, online):
    follows = {names.RESTART_ON_CHANGE: "true"}
    settle(api, [WEB], annotations=follows)
    sandbox.controller.stop()
    apply(api, [WEB, build.config_map(namespace="elsewhere")], annotations=follows)
    assert online("history", "app", "--diff", "2", "-ojson").outcomes == {"ConfigMap/config": "created"}


def test_another_order_of_the_manifests_is_no_release(api, online):
    other = build.config_map("other")
    for resources in ([*release(1), other], [*release(2), other], [other, *release(2)]):
        settle(api, resources)
    assert history(online) == [(1, "Ready"), (2, "Ready")]


@pytest.fixture
def grown(api):
    """Two releases, of which the second has grown a claim."""
    for number in (1, 2):
        settle(api, [build.claim(size=f"{number}Gi"), *release(number)])
    eventually(lambda: api.get(build.claim())["status"]["capacity"] == {"storage": "2Gi"})


def test_a_rollback_gets_past_a_grown_claim_that_was_dropped_since(api, online, grown):
    render = settle(api, release(3))
    assert "PersistentVolumeClaim/data keeps" in online("rollback", "app", "--to", "1").out
    wait_ready(api, render)


def test_a_rollback_that_can_go_no_further_reports_none(api, online, grown):
    online("rollback", "app", "--to", "1")
    wait_ready(api, build.render("app", []))
    assert "rolled back" not in online("rollback", "app", "--to", "1").out


def test_a_rollback_gets_past_a_custom_resources_own_rule(api, online, namespace):
    size = {"type": "integer", "x-kubernetes-validations": [{"rule": "self >= oldSelf"}]}
    schema = {"type": "object", "properties": {"size": size, "version": {"type": "integer"}}}
    api.define(build.crd("Growing", spec_schema=schema))
    api.create(build.service_account("deployer"))
    api.create(
        build.binding("deployer", "cluster-admin", account=(namespace, "deployer"), namespace=namespace)
    )
    for number in (1, 2):
        store = build.manifest(
            "example.test/v1", "Growing", "store", spec={"size": number, "version": number}
        )
        render = settle(api, [store], serviceAccountName="deployer")
    assert "Growing/store keeps its present spec.size," in online("rollback", "app").out
    wait_ready(api, render)
    assert api.get(store)["spec"] == {"size": 2, "version": 1}


def test_history_asks_for_no_approval_of_what_a_release_changed(api, online):
    settle(api, [*release(1), build.config_map("asked", annotations={names.PRUNE: "confirm"})])
    wait_state(api, apply(api, release(2)), "ConfigMap", "asked", "Blocked")
    shown = online("history", "app", "--diff", "2").out
    assert "Deployment/web  updated, pods will restart" in shown and "approve" not in shown


def test_history_does_not_call_a_hooks_new_run_a_restart(api, online):
    hook = build.workload("Job", "migrate", annotations={names.RUN_ON: "install,upgrade"})
    for value in "ab":
        settle(api, [hook, build.config_map(data={"key": value})])
    assert online("history", "app", "--diff", "2", "-ojson").outcomes["Job/migrate"] == "recreated"


def test_a_rollback_gets_past_a_generated_secret_that_became_immutable(api, online):
    notes = {names.GENERATE: "password", names.UPDATE: "RecreateIfImmutable"}
    for number, fields in enumerate(({}, {"immutable": True}), 1):
        render = settle(
            api, [build.manifest("v1", "Secret", "db", annotations=notes, **fields), *release(number)]
        )
    assert "Secret/db keeps its present immutable" in online("rollback", "app").out
    wait_ready(api, render)
