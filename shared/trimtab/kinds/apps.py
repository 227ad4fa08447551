"""Workloads that keep pods running."""

from collections.abc import Sequence

from trimtab import names
from trimtab.fields.objects import Object, dig, labels_of
from trimtab.kinds import rollout
from trimtab.kinds.fields import LaterDefault, annotated_with, fill, fixed, spec_changed, unasked_replicas
from trimtab.kinds.kind import Fields, Kind, Stage
from trimtab.kinds.storage import default_claim_spec
from trimtab.kinds.template import default_template

_TEMPLATE = ("spec", "template")
_ONE_AT_A_TIME = LaterDefault(("spec", "updateStrategy", "rollingUpdate", "maxUnavailable"), 1)  # since 1.37


def _default_deployment(obj: Object) -> None:
    spec = obj["spec"]
    fill(spec, replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600)
    if spec["strategy"].setdefault("type", "RollingUpdate") == "RollingUpdate":
        fill(spec["strategy"].setdefault("rollingUpdate", {}), maxSurge="25%", maxUnavailable="25%")
    default_template(spec["template"])


def _default_daemon_set(obj: Object) -> None:
    spec = obj["spec"]
    fill(spec, revisionHistoryLimit=10)
    if spec["updateStrategy"].setdefault("type", "RollingUpdate") == "RollingUpdate":
        fill(spec["updateStrategy"].setdefault("rollingUpdate", {}), maxUnavailable=1)
    fill(spec["updateStrategy"].get("rollingUpdate"), maxSurge=0, maxUnavailable=0)
    default_template(spec["template"])


def _default_stateful_set(obj: Object) -> None:
    spec = obj["spec"]
    fill(spec, replicas=1, revisionHistoryLimit=10, podManagementPolicy="OrderedReady")
    fill(
        spec.setdefault("persistentVolumeClaimRetentionPolicy", {}), whenDeleted="Retain", whenScaled="Retain"
    )
    strategy = spec["updateStrategy"]
    # Unlike a Deployment, it gets no `rollingUpdate` when the author names the type.
    if "type" not in strategy:
        fill(strategy, type="RollingUpdate", rollingUpdate={})
    if strategy["type"] == "RollingUpdate":
        fill(strategy.get("rollingUpdate"), partition=0)
    for claim in spec.get("volumeClaimTemplates", ()):
        claim.update(apiVersion="v1", kind="PersistentVolumeClaim")
        fill(claim["status"], phase="Pending")
        default_claim_spec(claim["spec"])
    default_template(spec["template"])


def _stateful_set_immutable(body: Object, live: Object) -> Sequence[Fields]:
    mutable = (
        "minReadySeconds",
        "ordinals",
        "persistentVolumeClaimRetentionPolicy",
        "replicas",
        "revisionHistoryLimit",
        "template",
        "updateStrategy",
    )
    return spec_changed(body, live, but=mutable)


def _stateful_set_hazard(body: Object, live: Object) -> str | None:
    policy = dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
    if policy == "Delete" and dig(live, "spec", "volumeClaimTemplates"):
        return (
            "deleting it would delete its claims. "
            "First set spec.persistentVolumeClaimRetentionPolicy.whenDeleted to Retain, as a change of its own"
        )
    return None


def _default_replica_set(obj: Object) -> None:
    fill(obj["spec"], replicas=1)
    default_template(obj["spec"]["template"])


def _default_replication_controller(obj: Object) -> None:
    spec = obj["spec"]
    fill(spec, replicas=1)
    if labels := labels_of(spec.get("template")):
        fill(spec, selector=dict(labels))
        fill(obj["metadata"], labels=dict(labels))
    default_template(spec.get("template"))


KINDS = (
    Kind(
        group="apps",
        name="Deployment",
        stage=Stage.WORKLOAD,
        defaults=_default_deployment,
        unasked=unasked_replicas,
        filled_in=lambda live: annotated_with(names.REVISION),
        health=rollout.deployment,
        template=_TEMPLATE,
        rolls=True,
        immutable=fixed("spec.selector"),
    ),
    Kind(
        group="apps",
        name="StatefulSet",
        stage=Stage.WORKLOAD,
        defaults=_default_stateful_set,
        allocated=_ONE_AT_A_TIME.allocated,
        filled_in=_ONE_AT_A_TIME.filled_in,
        unasked=unasked_replicas,
        health=rollout.stateful_set,
        template=_TEMPLATE,
        rolls=True,
        immutable=_stateful_set_immutable,
        recreate_hazard=_stateful_set_hazard,
    ),
    Kind(
        group="apps",
        name="DaemonSet",
        stage=Stage.WORKLOAD,
        defaults=_default_daemon_set,
        filled_in=lambda live: annotated_with("deprecated.daemonset.template.generation"),
        health=rollout.daemon_set,
        template=_TEMPLATE,
        rolls=True,
        immutable=fixed("spec.selector"),
    ),
    Kind(
        group="apps",
        name="ReplicaSet",
        stage=Stage.WORKLOAD,
        defaults=_default_replica_set,
        filled_in=lambda live: annotated_with(names.REVISION),
        unasked=unasked_replicas,
        health=rollout.replica_set,
        template=_TEMPLATE,
        immutable=fixed("spec.selector"),
    ),
    Kind(
        group="",
        name="ReplicationController",
        stage=Stage.WORKLOAD,
        defaults=_default_replication_controller,
        unasked=unasked_replicas,
        health=rollout.replica_set,
        template=_TEMPLATE,
    ),
    Kind(
        group="",
        name="PodTemplate",
        stage=Stage.CONFIG,
        defaults=lambda obj: default_template(obj["template"]),
        template=("template",),
    ),
    Kind(group="apps", name="ControllerRevision", immutable=fixed("data")),
)
