"""Which changes restart a workload. Cases share a test where they can, as each test sits out the debounce."""

import base64
import json

import pytest

from tests.support import build, eventually
from tests.webhook.restarter.workloads import (
    KINDS,
    OPTED_IN,
    env_from,
    following,
    kubectl_apply,
    let_the_restarter_catch_up,
    rollouts,
    wait_rollouts,
)
from trimtab import names

pytestmark = pytest.mark.usefixtures("restarter")

NEW_IMAGE = "example.test/app:2"


def references(key):
    """Each way to read one key of ConfigMap/config or Secret/secret, by name."""
    items = [{"key": key, "path": "file"}]

    def volume(source):
        return {"pod": {"volumes": [{"name": "mounted", **source}]}}

    def env(reference, name):
        return {"env": [{"name": "X", "valueFrom": {reference: {"name": name, "key": key}}}]}

    init = {"name": "init", "image": build.IMAGE, **env("configMapKeyRef", "config")}
    return {
        "volume": volume({"configMap": {"name": "config", "items": items}}),
        "secret-volume": volume({"secret": {"secretName": "secret", "items": items}}),
        "projected": volume({"projected": {"sources": [{"configMap": {"name": "config", "items": items}}]}}),
        "secret-projected": volume(
            {"projected": {"sources": [{"secret": {"name": "secret", "items": items}}]}}
        ),
        "key": {"container": env("configMapKeyRef", "config")},
        "secret-key": {"container": env("secretKeyRef", "secret")},
        "init": {"pod": {"initContainers": [init]}},
    }


def test_a_burst_of_edits_restarts_each_kind_once(api, sandbox):
    config = api.create(build.config_map())
    workloads = [api.create(following(kind)) for kind in KINDS]
    before = sandbox.webhook.metric("trimtab_config_restarts_total", result="restarted")
    for edit in range(10):
        api.patch(config, {"data": {"key": str(edit)}})
    let_the_restarter_catch_up(api)

    assert [rollouts(api, workload) for workload in workloads] == [1] * 4
    eventually(lambda: len(api.events(reason="ConfigChanged", name="web")) >= 4)  # several are sent at once
    events = api.events(reason="ConfigChanged", name="web")
    assert sorted(event["involvedObject"]["kind"] for event in events) == sorted(KINDS)
    assert all(event["message"].startswith("ConfigMap/config changed") for event in events)
    assert sandbox.webhook.metric("trimtab_config_restarts_total", result="restarted") == before + 5
    sandbox.assert_at_rest(api.namespace)


def test_every_kind_of_reference_is_followed_for_the_keys_that_it_uses(api, sandbox):
    data = {"changed": "1", "same": "1"}
    config, secret = api.create(build.config_map(data=data)), api.create(build.secret(data=data))
    whole = {
        "env-from": {"container": env_from()},
        "secret-env-from": {"container": env_from("secret", "secretRef")},
        "whole-volume": {"pod": {"volumes": [{"name": "mounted", "configMap": {"name": "config"}}]}},
    }
    affected = [
        api.create(following(name=name, **how)) for name, how in (references("changed") | whole).items()
    ]
    spared = [api.create(following(name=f"same-{name}", **how)) for name, how in references("same").items()]
    api.patch(config, {"data": {"changed": "2"}})
    api.patch(secret, {"stringData": {"changed": "MARKER-VALUE"}})
    let_the_restarter_catch_up(api)

    wait_rollouts(api, affected, 1)
    assert [rollouts(api, workload) for workload in spared] == [0] * len(spared)
    shown = (
        json.dumps([api.events(), api.list("Deployment")]) + sandbox.webhook.log() + sandbox.webhook.metrics()
    )
    assert "MARKER-VALUE" not in shown
    assert base64.b64encode(b"MARKER-VALUE").decode() not in shown


def test_config_and_image_in_one_apply_make_one_rollout(api):
    kubectl_apply(api, build.config_map(), *(following(kind) for kind in KINDS))
    workloads = [following(kind, image=NEW_IMAGE) for kind in KINDS]
    wait_rollouts(api, workloads, 0)  # or the first template may never become a revision
    kubectl_apply(api, build.config_map(data={"key": "new"}), *workloads)
    let_the_restarter_catch_up(api)
    assert [rollouts(api, workload) for workload in workloads] == [1] * 4


def test_config_that_is_applied_after_the_image_still_reaches_the_pods(api):
    kubectl_apply(api, build.config_map(), following())
    wait_rollouts(api, [following()], 0)  # or the first template may never become a revision
    kubectl_apply(api, following(image=NEW_IMAGE), build.config_map(data={"key": "new"}))
    wait_rollouts(api, [following()], 2)


def test_creating_opting_in_or_out_and_changing_metadata_restart_nothing(api):
    config = api.create(build.config_map())
    created = [api.create(following(kind, "created")) for kind in KINDS]
    joined = [api.create(following(kind, "joined", annotations={})) for kind in KINDS]
    left = [api.create(following(kind, "left")) for kind in KINDS]
    for workload in joined:
        api.patch(workload, {"metadata": {"annotations": OPTED_IN}})
    for workload in left:
        api.patch(workload, {"metadata": {"annotations": {names.RESTART_ON_CHANGE: None}}})
    api.patch(config, {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}})
    api.delete(config)
    api.create(build.config_map())
    let_the_restarter_catch_up(api)
    assert [rollouts(api, workload) for workload in created + joined + left] == [0] * 12

    api.patch(config, {"data": {"key": "new"}})
    wait_rollouts(api, created + joined, 1)
    assert [rollouts(api, workload) for workload in left] == [0] * 4


def test_only_optional_config_restarts_when_it_comes_or_goes(api):
    def reader(name, **options):
        return api.create(following(name=name, container=env_from(name, **options)))

    going = [api.create(build.config_map(name)) for name in ("optional-goes", "required-goes")]
    optional = [reader(name, optional=True) for name in ("optional-comes", "optional-goes")]
    required = [reader(name) for name in ("required-comes", "required-goes")]
    for config in going:
        api.delete(config)
    coming = [api.create(build.config_map(name)) for name in ("optional-comes", "required-comes")]
    let_the_restarter_catch_up(api)
    assert [rollouts(api, workload) for workload in optional + required] == [1, 1, 0, 0]

    api.patch(coming[1], {"data": {"key": "new"}})
    api.create(build.config_map("required-goes", {"key": "new"}))
    wait_rollouts(api, required, 1)


def test_named_config_restarts_a_workload_that_does_not_mount_it(api):
    secret, other = api.create(build.secret()), api.create(build.config_map())
    annotations = {names.RESTART_ON: "secret/secret\n"}
    workload = api.create(build.workload("CronJob", annotations=annotations, container=env_from()))
    api.patch(other, {"data": {"key": "changed"}})
    let_the_restarter_catch_up(api)
    assert rollouts(api, workload) == 0

    api.patch(secret, {"stringData": {"key": "changed"}})
    assert (
        "Secret/secret changed"
        in eventually(lambda: api.events(reason="ConfigChanged", name="web"))[0]["message"]
    )
