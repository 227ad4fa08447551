"""Opted-in workloads, and a count of their rollouts."""

import json
import secrets

from tests.support import build, eventually
from trimtab import names

KINDS = ["Deployment", "StatefulSet", "DaemonSet", "CronJob"]
OPTED_IN = {names.RESTART_ON_CHANGE: "true"}


def env_from(name="config", reference="configMapRef", **options):
    return {"envFrom": [{reference: {"name": name, **options}}]}


def following(kind="Deployment", name="web", *, annotations=OPTED_IN, **options):
    """With no `container` or `pod`, it reads all of ConfigMap/config. A Deployment has no pods, to save time."""
    if not options.keys() & {"container", "pod"}:
        options["container"] = env_from()
    spec = {"replicas": 0} if kind == "Deployment" else None
    return build.workload(kind, name, annotations=dict(annotations), spec=spec, **options)


def rollouts(api, workload):
    """How many times its pod template has changed since it was created."""
    live = api.get(workload)
    if live["kind"] == "CronJob":  # it keeps no history, and these tests change only its template
        return live["metadata"]["generation"] - 1

    def history():
        live = api.get(workload)
        assert live["status"]["observedGeneration"] == live["metadata"]["generation"]
        revisions = api.list("ReplicaSet" if live["kind"] == "Deployment" else "ControllerRevision")
        return [
            it for it in revisions if it["metadata"]["ownerReferences"][0]["uid"] == live["metadata"]["uid"]
        ]

    return len(eventually(history)) - 1


def wait_rollouts(api, workloads, count):
    eventually(lambda: [rollouts(api, workload) for workload in workloads] == [count] * len(workloads))


def let_the_restarter_catch_up(api):
    """Has one more workload restarted. The restarter serves in order, so all that was due before is done."""
    name = f"last-{secrets.token_hex(3)}"
    config, secret = api.create(build.config_map(name)), api.create(build.secret(name))
    container = {"envFrom": [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]}
    api.create(following("CronJob", name, container=container))
    api.patch(config, {"data": {"key": "changed"}})
    api.patch(secret, {"stringData": {"key": "changed"}})
    eventually(lambda: api.events(reason="ConfigChanged", name=name))


def kubectl_apply(api, *manifests):
    api.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, manifests)))
