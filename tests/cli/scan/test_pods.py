"""Undone restarts and stale config. The tests play the kubelet, since the control plane has none."""

import time
from datetime import UTC, datetime

import pytest

from tests.support import eventually
from tests.support.build import bare_pod, config_map, deployment, secret, workload
from tests.support.helm import Helm
from trimtab import names
from trimtab.fields.times import format_time

STAMP = f'spec.template.metadata.annotations["{names.KUBECTL_RESTARTED_AT}"]'
FROM_CONFIG = {"envFrom": [{"configMapRef": {"name": "config"}}]}


def start_pods(api, count):
    eventually(lambda: len(api.list("Pod")) == count)
    state = {"running": {"startedAt": format_time(datetime.now(UTC))}}
    status = {"phase": "Running", "containerStatuses": [{"name": "app", "state": state}]}
    for pod in api.list("Pod"):
        api.patch(pod, {"status": status}, subresource="status", manager="kubelet")
    time.sleep(1.01 - time.time() % 1)  # the API server's times count whole seconds


def stamp(api, obj, value):
    patch = {"spec": {"template": {"metadata": {"annotations": {names.KUBECTL_RESTARTED_AT: value}}}}}
    api.patch(obj, patch, manager="kubectl-rollout")


@pytest.mark.parametrize(
    ("kind", "revisions"), [("Deployment", "ReplicaSet"), ("StatefulSet", "ControllerRevision")]
)
def test_a_restart_is_reverted_while_pods_from_before_it_run(api, found, kind, revisions):
    # With these, the old pod stays for as long as no new one is ready.
    held = {"Deployment": {}, "StatefulSet": {"updateStrategy": {"type": "OnDelete"}}}
    web = api.create(workload(kind, spec=held[kind]), manager="operator")
    start_pods(api, 1)
    (old,) = api.list("Pod")

    stamp(api, web, "2030-01-01T00:00:00Z")
    eventually(lambda: len(api.list(revisions)) == 2)
    assert found() == {}, "the restart is under way"

    stamp(api, web, None)
    assert found() == {f"reverted-restart {kind}/web": {STAMP: None}}

    api.delete(old)
    # With no pod ready, a Deployment also keeps the one that the restart made.
    start_pods(api, 2 if kind == "Deployment" else 1)
    assert found() == {}


def test_config_is_stale_only_where_a_key_that_is_read_at_start_has_changed(api, found):
    def variable(name, key, word="configMap"):
        return {"env": [{"name": "V", "valueFrom": {f"{word}KeyRef": {"name": name, "key": key}}}]}

    def mounting(name, **mount):
        volumes = [{"name": "v", "configMap": {"name": "config"}}]
        container = {"volumeMounts": [{"name": "v", "mountPath": "/v", **mount}]}
        return bare_pod(name, container=container, pod={"volumes": volumes})

    config = api.create(config_map(data={"a": "1", "b": "1"}), manager="maker")
    labelled = api.create(config_map("labelled", labels={"version": "1"}), manager="maker")
    several = api.create(config_map("several", {"a": "1", "b": "1"}), manager="maker")
    password = api.create(secret(), manager="maker")
    pods = [
        bare_pod("all-keys", container=FROM_CONFIG),
        bare_pod("changed-key", container=variable("config", "a")),
        bare_pod("password", container=variable("secret", "key", "secret")),
        mounting("single-file", subPath="a"),
        mounting("volume"),
        bare_pod("other-key", container=variable("config", "b")),
        bare_pod("overridden", container=FROM_CONFIG | {"env": [{"name": "a", "value": "mine"}]}),
        bare_pod("only-a-label", container=variable("labelled", "key")),
        bare_pod("one-of-several", container=variable("several", "b")),
    ]
    for pod in pods:
        api.create(pod)
    start_pods(api, len(pods))
    api.patch(config, {"data": {"a": "2"}}, manager="pipeline")
    api.patch(password, {"stringData": {"key": "new"}}, manager="maker")
    api.patch(labelled, {"metadata": {"labels": {"version": "2"}}}, manager="maker")
    api.patch(several, {"data": {"a": "2"}}, manager="maker")

    changed = {"ConfigMap/config: a": "pipeline"}
    assert found() == {
        "stale-config Pod/all-keys": changed,
        "stale-config Pod/changed-key": changed,
        "stale-config Pod/single-file": changed,
        "stale-config Pod/password": {"Secret/secret: key": "maker"},
    }
    start_pods(api, len(pods))  # as after a crash, the containers start anew in the same pods
    assert found() == {}


def test_an_upgrade_makes_config_stale_only_if_it_changes_the_data(api, tmp_path, found):
    def upgrade(version, mode):
        config = config_map(data={"MODE": mode, "SAME": "1"}, labels={"version": version})
        helm.upgrade([config, deployment(container=FROM_CONFIG)])

    helm = Helm(api, tmp_path)
    upgrade("1", "a")
    start_pods(api, 1)
    upgrade("2", "a")
    assert found() == {}
    upgrade("3", "b")
    assert found() == {"stale-config Deployment/web": {"ConfigMap/config: MODE": "helm"}}


def test_a_variable_that_a_later_source_overrides_is_not_stale(api, found):
    config = api.create(config_map(data={"a": "1"}), manager="maker")
    api.create(secret(data={"a": "x"}), manager="maker")
    sources = [*FROM_CONFIG["envFrom"], {"secretRef": {"name": "secret"}}]
    api.create(bare_pod("overridden", container={"envFrom": sources}))
    api.create(bare_pod("overriding", container={"envFrom": sources[::-1]}))
    api.create(bare_pod("prefixed", container={"envFrom": [sources[0], sources[1] | {"prefix": "X_"}]}))
    start_pods(api, 3)
    api.patch(config, {"data": {"a": "2"}}, manager="pipeline")
    assert set(found()) == {"stale-config Pod/overriding", "stale-config Pod/prefixed"}


@pytest.mark.parametrize("tool", ["helm", "kubectl"])
def test_an_edit_that_was_taken_back_leaves_no_stale_config(api, tmp_path, found, tool):
    config = config_map(data={"a": "1"})
    if tool == "helm":
        Helm(api, tmp_path).upgrade([config])
    else:
        api.kubectl("apply", "-f-", stdin=config)
    api.create(bare_pod("reader", container=FROM_CONFIG))
    start_pods(api, 1)
    api.patch(config, {"data": {"a": "2"}}, manager="kubectl-edit")
    assert "stale-config Pod/reader" in found()
    api.patch(config, {"data": {"a": "1"}}, manager="kubectl-edit")
    assert found() == {}


def test_a_write_that_replaces_the_stored_manifest_too_makes_config_stale(api, found):
    api.kubectl("apply", "-f-", stdin=config_map(data={"a": "1"}))
    api.create(bare_pod("reader", container=FROM_CONFIG))
    start_pods(api, 1)
    api.kubectl("replace", "--save-config", "-f-", stdin=config_map(data={"a": "2"}))
    assert set(found()) == {"stale-config Pod/reader"}


def test_a_rollout_that_a_partition_holds_hides_no_stale_config(api, found):
    config = api.create(config_map(), manager="maker")
    held = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
    db = api.create(workload("StatefulSet", container=FROM_CONFIG, spec=held))
    start_pods(api, 1)
    api.patch(db, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    api.patch(config, {"data": {"key": "new"}}, manager="pipeline")
    assert set(found()) == {"stale-config StatefulSet/web"}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_restart_that_goes_on_without_its_stamp_is_not_reverted(api, found, kind):
    held = {"Deployment": {}, "StatefulSet": {"updateStrategy": {"type": "OnDelete"}}}
    web = api.create(workload(kind, spec=held[kind]), manager="operator")
    start_pods(api, 1)
    (old,), first = api.list("Pod"), api.list("ReplicaSet")
    stamp(api, web, "2030-01-01T00:00:00Z")
    eventually(lambda: len(api.list("ReplicaSet" if first else "ControllerRevision")) == 2)
    stamp(api, web, None)
    if first:
        api.patch(web, {"spec": {"paused": True}}, manager="operator")  # so that the old pod stays
        api.patch(first[0], {"spec": {"template": {"metadata": {"annotations": {names.OUTDATED: "1"}}}}})
    else:
        api.patch(old, {"metadata": {"labels": {"controller-revision-hash": "outdated"}}})
    assert found() == {}
