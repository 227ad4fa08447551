"""How to replace a workload's old pods without changing its template. No I/O and no clock.

The workload's own controller replaces them, so a restart is exactly as gentle as a rollout, and whatever holds
a rollout holds it too. That controller only has to see the old pods as outdated, and those that the stamp has
already brought as current. It tells by a ReplicaSet's template or by a label on the pod, and operators write
neither. An operator that deletes outdated pods itself, under OnDelete, tells by the same label.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from trimtab import names
from trimtab.admission.workloads import stamps_of
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object, annotations_of, controller_of, dig, labels_of
from trimtab.kinds.stamps import StampTable, annotated, stamped
from trimtab.kinds.status import is_observed
from trimtab_webhook.restarter.records import Restart, Survey

_TEMPLATE_HASH = "pod-template-hash"
_REVISION = "controller-revision-hash"
_GENERATION = "pod-template-generation"
_DAEMON_SET_GENERATION = "deprecated.daemonset.template.generation"
_OUTDATED = "outdated"


class Patch(NamedTuple):
    target: Object
    body: Object | list[Object]


class Plan(NamedTuple):
    patches: list[Patch]
    """To be sent in order. Stop at the first that fails."""

    old_pods: int
    is_done: bool
    empty_replica_sets: list[Object]
    """Outdated ones, to delete once it is done. Each would be a revision to roll back to."""


@dataclass
class Snapshot:
    """A workload, and what its selector finds. Only what it controls is kept."""

    workload: Object
    pods: list[Object]
    replica_sets: list[Object]

    def __post_init__(self) -> None:
        self.template: Object = self.workload["spec"]["template"]
        self.replica_sets = [it for it in self.replica_sets if _owner(it) == _uid(self.workload)]
        owners = set(map(_uid, [self.workload, *self.replica_sets]))
        self.pods = [
            pod
            for pod in self.pods
            if _owner(pod) in owners and dig(pod, "status", "phase") not in ("Succeeded", "Failed")
        ]


def is_old(pod: Object, restart: Restart, recorded_at: str, table: StampTable) -> bool:
    """Whether a pod is from before the restart. `recorded_at` is by the API server's clock, like its creation."""
    if restart.survey or _uid(pod) in restart.inherited_pods:
        return _uid(pod) in restart.old_pods
    asked_at = datetime.fromisoformat(recorded_at) - timedelta(seconds=restart.seconds_ago)
    created_at = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    return created_at <= asked_at and not has_stamps(pod, restart, table)


def is_marked_outdated(obj: Object) -> bool:
    """Whether a restart has made this pod, or this ReplicaSet's pods, look outdated."""
    marks = annotations_of(dig(obj, "spec", "template"))
    return labels_of(obj).get(_REVISION) == _OUTDATED or names.OUTDATED in marks


def has_stamps(template: Object | None, restart: Restart, table: StampTable) -> bool:
    return bool(restart.stamps) and restart.stamps.items() <= stamps_of(template, table).items()


def survey(restart: Restart, recorded_at: str, snapshot: Snapshot, table: StampTable) -> Survey:
    old_pods = [_uid(pod) for pod in snapshot.pods if is_old(pod, restart, recorded_at, table)]
    if not has_stamps(snapshot.template, restart, table):
        return Survey(old_pods, restarted_pods=[], stamped="", plain="")
    current = _current_labels(snapshot)
    restarted = [_uid(pod) for pod in snapshot.pods if current and current.items() <= labels_of(pod).items()]
    return Survey(old_pods, restarted, digest(snapshot.template), digest(_plain(restart, snapshot.template)))


def plan(restart: Restart, found: Survey, snapshot: Snapshot) -> Plan:
    uids = restart.old_pods
    old = [pod for pod in snapshot.pods if _uid(pod) in uids]
    is_stamped = digest(snapshot.template) == found.stamped
    template = _plain(restart, snapshot.template) if is_stamped else snapshot.template
    steps = _through_replica_sets if snapshot.workload["kind"] == "Deployment" else _through_labels
    patches = list(steps(template, found, old, snapshot))
    current = (None, annotations_of(template).get(names.OUTDATED))
    outdated = [
        it for it in snapshot.replica_sets if annotations_of(_unhashed(it)).get(names.OUTDATED) not in current
    ]
    is_done = not (patches or old or any(it["spec"]["replicas"] for it in outdated))
    return Plan(patches, len(old), is_done, outdated if is_done else [])


def _plain(restart: Restart, template: Object) -> Object:
    return stamped(template, {name: restart.offered.get(name) for name in restart.stamps})


def _through_replica_sets(
    template: Object, found: Survey, old: list[Object], snapshot: Snapshot
) -> Iterator[Patch]:
    """A Deployment rolls towards its oldest ReplicaSet that has its template, and makes one if none has."""
    wanted, drops_stamps = digest(template), template is not snapshot.template
    by_template = [(digest(_unhashed(it)), it) for it in snapshot.replica_sets]
    restarted = next((it for held, it in by_template if (held, wanted) == (found.stamped, found.plain)), None)
    with_old_pods, most_pods = set(map(_owner, old)), -1
    for replica_set in (it for held, it in by_template if held == wanted):
        if _uid(replica_set) in with_old_pods or (drops_stamps and restarted):
            # The value is new each time, since `rollout undo` can copy the last one to the Deployment.
            mark = {names.OUTDATED: str(replica_set["metadata"]["generation"])}
            yield _set_template(replica_set, annotated(replica_set["spec"]["template"], mark))
        else:
            most_pods = max(most_pods, replica_set["spec"]["replicas"])

    # Between the next two writes no ReplicaSet has the template, so the Deployment may start on another. That
    # costs at most one step of its rollout. To pause it meanwhile would leave it paused if a write were refused.
    if drops_stamps:
        yield _set_template(snapshot.workload, template)
    if restarted and restarted["spec"]["replicas"] > most_pods:
        metadata = {**template["metadata"], "labels": labels_of(restarted["spec"]["template"])}
        yield _set_template(restarted, {**template, "metadata": metadata})


def _through_labels(
    template: Object, found: Survey, old: list[Object], snapshot: Snapshot
) -> Iterator[Patch]:
    """A StatefulSet or a DaemonSet replaces each pod that lacks the label of its present revision."""
    if template is not snapshot.template:
        yield _set_template(snapshot.workload, template)
    current = _current_labels(snapshot) if digest(snapshot.template) == found.plain else {}
    restarted, outdated = set(found.restarted_pods), set(map(_uid, old))
    for pod in snapshot.pods:
        if labels_of(pod).get(_REVISION) == _OUTDATED:
            continue
        if _uid(pod) in outdated:
            yield _relabel(pod, {_REVISION: _OUTDATED, _GENERATION: None})
        elif _uid(pod) in restarted and not current.items() <= labels_of(pod).items():
            yield _relabel(pod, current)


def _current_labels(snapshot: Snapshot) -> dict[str, str]:
    """By which a StatefulSet or a DaemonSet knows a pod of its present template. Empty while that is unknown."""
    workload = snapshot.workload
    if workload["kind"] == "DaemonSet":
        return {_GENERATION: annotations_of(workload)[_DAEMON_SET_GENERATION]}
    revision = dig(workload, "status", "updateRevision")
    return {_REVISION: revision} if revision and is_observed(workload) else {}


def _set_template(target: Object, template: Object) -> Patch:
    """The patch fails if anyone has changed the template since it was read."""
    tests = {"/metadata/uid": _uid(target), "/spec/template": target["spec"]["template"]}
    body = [{"op": "test", "path": path, "value": value} for path, value in tests.items()]
    return Patch(target, [*body, {"op": "replace", "path": "/spec/template", "value": template}])


def _relabel(pod: Object, labels: Object) -> Patch:
    """The patch names the UID, because a StatefulSet's next pod has the same name."""
    return Patch(pod, {"metadata": {"uid": _uid(pod), "labels": labels}})


def _unhashed(replica_set: Object) -> Object:
    template = replica_set["spec"]["template"]
    labels = {key: value for key, value in labels_of(template).items() if key != _TEMPLATE_HASH}
    return {**template, "metadata": {**template["metadata"], "labels": labels}}


def _uid(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def _owner(obj: Object) -> str | None:
    uid: str | None = dig(controller_of(obj), "uid")
    return uid
