"""How to replace a workload's old pods without changing its template. No I/O and no clock.

The workload's own controller does it wherever it can, so that its strategy holds to the letter. It only has to
see the old pods as outdated, and those that the stamp has already brought as current. It tells by a ReplicaSet's
template, or by a label on the pod, and neither is a field that an operator writes.

A rollout heeds no disruption budget. Where one covers the pods, and the rollout could take a pod away before its
successor is available, the pods are evicted one by one instead.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, TypeAlias

from trimtab import names
from trimtab.admission.site.selectors import matches
from trimtab.admission.workloads import stamps_of
from trimtab.fields.digests import digest
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Object, annotations_of, controller_of, dig, is_terminating, labels_of
from trimtab.fields.times import parse_time
from trimtab.kinds.health import health
from trimtab.kinds.stamps import StampTable, annotated, stamped
from trimtab.kinds.status import condition, count, is_observed
from trimtab_webhook.restarter.records import Restart, Survey

_TEMPLATE_HASH = "pod-template-hash"
_REVISION = "controller-revision-hash"
_GENERATION = "pod-template-generation"
_DAEMON_SET_GENERATION = "deprecated.daemonset.template.generation"
_OUTDATED = "outdated"
_PODS_WORTH_A_PAUSE = 3


class SetTemplate(NamedTuple):
    """Of the workload or a ReplicaSet."""

    target: Object
    template: Object
    unless_changed: tuple[str, ...] = ("template",)
    """Fields of the spec that must be as they were."""

    pauses: bool = False


class Resume(NamedTuple):
    """A Deployment that the restarter has paused."""

    target: Object


class Relabel(NamedTuple):
    target: Object
    labels: dict[str, str | None]


class Evict(NamedTuple):
    target: Object


class Delete(NamedTuple):
    """An outdated ReplicaSet that has no pods. Left as it is, it would be a revision to roll back to."""

    target: Object


Action: TypeAlias = SetTemplate | Resume | Relabel | Evict | Delete


class Plan(NamedTuple):
    actions: list[Action]
    """In order; stop at the first that fails."""

    old_pods: int
    held_by: str | None = None
    """Why nothing will happen until somebody acts."""

    is_done: bool = False


@dataclass
class Snapshot:
    """A workload, and what its selector finds. Only what it controls is kept."""

    workload: Object
    pods: list[Object]
    replica_sets: list[Object] = field(default_factory=list)
    budgets: list[Object] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.kind: str = self.workload["kind"]
        self.template: Object = self.workload["spec"]["template"]
        self.replica_sets = [it for it in self.replica_sets if _owner(it) == _uid(self.workload)]
        owners = set(map(_uid, [self.workload, *self.replica_sets]))
        self.pods = [
            it
            for it in self.pods
            if _owner(it) in owners and dig(it, "status", "phase") not in ("Succeeded", "Failed")
        ]
        self.budgets = [it for it in self.budgets if any(_covers(it, pod) for pod in self.pods)]

    @property
    def wanted(self) -> int:
        if self.kind == "DaemonSet":
            return count(self.workload, "desiredNumberScheduled")
        return int(self.workload["spec"]["replicas"])

    @property
    def strategy(self) -> Object:
        return self.workload["spec"].get("strategy") or self.workload["spec"].get("updateStrategy") or {}

    @property
    def most_unavailable(self) -> int:
        """How many pods its own rollout takes away before their successors are available."""
        rolling = self.strategy.get("rollingUpdate") or {}
        unavailable = _scaled(rolling.get("maxUnavailable", 1), self.wanted)
        if self.kind == "Deployment":
            return math.floor(unavailable) or int(not _scaled(rolling.get("maxSurge", 0), self.wanted))
        return math.ceil(unavailable) if self.kind == "DaemonSet" else max(1, math.floor(unavailable))


def survey(restart: Restart, recorded_at: str, snapshot: Snapshot, table: StampTable) -> Survey:
    """`recorded_at` is by the API server's clock, like a pod's creation."""
    old_pods = [
        _uid(pod)
        for pod in snapshot.pods
        if pod["metadata"]["creationTimestamp"] <= recorded_at
        and not (restart.stamps and restart.stamps.items() <= stamps_of(pod, table).items())
    ]
    template = snapshot.template
    is_stamped = bool(restart.stamps) and restart.stamps.items() <= stamps_of(template, table).items()
    current = _current_labels(snapshot)
    restarted = [
        pod for pod in snapshot.pods if is_stamped and current and current.items() <= labels_of(pod).items()
    ]
    return Survey(
        old_pods=old_pods,
        restarted_pods=list(map(_uid, restarted)),
        stamped=digest(template) if is_stamped else "",
        plain=digest(_plain(restart, template)) if is_stamped else "",
        evicts=_needs_eviction(old_pods, snapshot),
    )


def with_new_budgets(found: Survey, snapshot: Snapshot) -> Survey:
    """A budget that has come since the survey counts too."""
    return replace(found, evicts=True) if _needs_eviction(found.old_pods, snapshot) else found


def _needs_eviction(old_pods: list[str], snapshot: Snapshot) -> bool:
    uids = set(old_pods)
    owners = {_owner(pod) for pod in snapshot.pods if _uid(pod) in uids}
    # A pod can be taken back from its controller. Taking back a ReplicaSet would be a second rollout.
    is_rolling = any(_uid(it) in owners for it in _outdated(snapshot)) or is_paused_by_us(snapshot.workload)
    # Recreate exists so that old and new pods never run together, which they would after an eviction.
    may_disrupt = snapshot.strategy.get("type") != "Recreate" and snapshot.most_unavailable > 0
    return bool(owners and snapshot.budgets and may_disrupt and not is_rolling)


def plan(restart: Restart, found: Survey, snapshot: Snapshot, now: datetime) -> Plan:
    uids = set(found.old_pods)
    old = [pod for pod in snapshot.pods if _uid(pod) in uids]
    movable, held_by = _movable(old, snapshot)
    must_give_way = digest(snapshot.template) == found.stamped
    template = _plain(restart, snapshot.template) if must_give_way else snapshot.template
    actions: list[Action] = [SetTemplate(snapshot.workload, template)] if must_give_way else []

    if snapshot.kind != "Deployment":
        actions += _keep_restarted_pods(found, snapshot)
        if found.evicts:
            actions += _take_back(old, snapshot)
        else:
            actions += (_outdate(pod) for pod in movable if labels_of(pod).get(_REVISION) != _OUTDATED)
    elif not found.evicts:
        actions = list(_through_replica_sets(template, found, movable, snapshot))
    if found.evicts and movable and not actions:
        return _eviction(old, movable, snapshot, now)
    if actions or old or not _is_settled(snapshot, now):
        return Plan(actions, len(old), None if movable else held_by)
    spent = _outdated(snapshot)
    is_done = not any(it["spec"]["replicas"] for it in spent)
    return Plan(list(map(Delete, spent)) if is_done else [], 0, is_done=is_done)


def is_paused_by_us(workload: Object) -> bool:
    return bool(workload["spec"].get("paused")) and managers_of(workload, ("spec", "paused")) == [
        names.GIVE_WAY
    ]


def _plain(restart: Restart, template: Object) -> Object:
    return stamped(template, {name: restart.offered.get(name) for name in restart.stamps})


def _movable(old: list[Object], snapshot: Snapshot) -> tuple[list[Object], str | None]:
    """The old pods that the workload's own rollout would replace now, and what holds the others."""
    if snapshot.workload["spec"].get("paused") and not is_paused_by_us(snapshot.workload):
        return [], "the Deployment is paused" if old else None
    if snapshot.strategy.get("type") == "OnDelete":
        return [], "the update strategy is OnDelete, so the old pods are yours to delete" if old else None
    if partition := dig(snapshot.strategy, "rollingUpdate", "partition"):
        first = partition + (dig(snapshot.workload, "spec", "ordinals", "start") or 0)
        held_by = f"the partition of {partition} holds the other pods" if old else None
        return [pod for pod in old if _ordinal(pod) >= first], held_by
    return old, None


# Through the workload's own controller


def _through_replica_sets(
    template: Object, found: Survey, movable: list[Object], snapshot: Snapshot
) -> Iterator[Action]:
    """A Deployment rolls towards its oldest ReplicaSet that has its template, and makes one if none has."""
    workload, wanted, must_give_way = snapshot.workload, digest(template), template is not snapshot.template
    by_template = [(digest(_unhashed(it)), it) for it in snapshot.replica_sets]
    restarted = next(
        (it for held, it in by_template if held == found.stamped and wanted == found.plain), None
    )
    with_old_pods, most_pods = set(map(_owner, movable)), -1
    for replica_set in (it for held, it in by_template if held == wanted):
        if _uid(replica_set) in with_old_pods or (must_give_way and restarted):
            yield SetTemplate(
                replica_set, annotated(replica_set["spec"]["template"], {names.OUTDATED: "true"})
            )
        else:
            most_pods = max(most_pods, replica_set["spec"]["replicas"])

    # Between the next two writes no ReplicaSet has the template, and the Deployment's controller may start on
    # another. If that would waste more than two pods, it is paused for that moment.
    pods = restarted["spec"]["replicas"] if restarted else -1
    pauses = must_give_way and pods >= _PODS_WORTH_A_PAUSE and not workload["spec"].get("paused")
    if must_give_way:
        yield SetTemplate(workload, template, pauses=pauses)
    if restarted and pods > most_pods:
        metadata = {**template["metadata"], "labels": labels_of(restarted["spec"]["template"])}
        yield SetTemplate(restarted, {**template, "metadata": metadata}, ("template", "replicas"))
    if pauses or is_paused_by_us(workload):
        yield Resume(workload)


def _outdated(snapshot: Snapshot) -> list[Object]:
    return [it for it in snapshot.replica_sets if names.OUTDATED in annotations_of(it["spec"]["template"])]


def _unhashed(replica_set: Object) -> Object:
    template = replica_set["spec"]["template"]
    labels = {key: value for key, value in labels_of(template).items() if key != _TEMPLATE_HASH}
    return {**template, "metadata": {**template["metadata"], "labels": labels}}


def _current_labels(snapshot: Snapshot) -> dict[str, str]:
    """By which a StatefulSet or a DaemonSet knows a pod of its present template. Empty while that is unknown."""
    workload = snapshot.workload
    if snapshot.kind == "DaemonSet":
        return {_GENERATION: annotations_of(workload)[_DAEMON_SET_GENERATION]}
    revision = dig(workload, "status", "updateRevision")
    return {_REVISION: revision} if revision and is_observed(workload) else {}


def _keep_restarted_pods(found: Survey, snapshot: Snapshot) -> Iterator[Action]:
    current = _current_labels(snapshot) if digest(snapshot.template) == found.plain else {}
    uids = set(found.restarted_pods)
    for pod in snapshot.pods:
        labels = labels_of(pod)
        # One that a later restart has outdated stays so.
        if _uid(pod) in uids and not current.items() <= labels.items() and labels.get(_REVISION) != _OUTDATED:
            yield Relabel(pod, dict(current))


def _outdate(pod: Object) -> Relabel:
    return Relabel(pod, {_REVISION: _OUTDATED, _GENERATION: None})


# By eviction


def _take_back(old: list[Object], snapshot: Snapshot) -> Iterator[Action]:
    """Those that were left to the workload's controller before there was a budget."""
    if current := _current_labels(snapshot):
        yield from (Relabel(pod, dict(current)) for pod in old if labels_of(pod).get(_REVISION) == _OUTDATED)


def _eviction(old: list[Object], movable: list[Object], snapshot: Snapshot, now: datetime) -> Plan:
    staying = [pod for pod in movable if not is_terminating(pod)]
    victim = max(
        staying, key=lambda pod: (not _is_available(pod, snapshot, now), _ordinal(pod)), default=None
    )
    if victim is None or not _is_rolled_out(snapshot):
        return Plan([], len(old))
    unavailable = snapshot.wanted - _available(snapshot, now)
    if _is_available(victim, snapshot, now):
        if spent := [
            it for it in snapshot.budgets if _covers(it, victim) and not count(it, "disruptionsAllowed")
        ]:
            held_by = f"PodDisruptionBudget/{spent[0]['metadata']['name']} allows no disruption"
            return Plan([], len(old), None if unavailable else held_by)
    else:
        # Old pods that serve nothing cost nothing to lose. New ones that fail still stop the restart.
        unavailable -= sum(not _is_available(pod, snapshot, now) for pod in old if not is_terminating(pod))
    return Plan([Evict(victim)] if unavailable < max(1, snapshot.most_unavailable) else [], len(old))


def _is_rolled_out(snapshot: Snapshot) -> bool:
    """Whether the workload's controller has no pod of its own to replace."""
    workload = snapshot.workload
    updated = count(workload, "updatedNumberScheduled" if snapshot.kind == "DaemonSet" else "updatedReplicas")
    held = dig(snapshot.strategy, "rollingUpdate", "partition") or 0
    return (
        is_observed(workload) and updated >= snapshot.wanted - held and len(snapshot.pods) <= snapshot.wanted
    )


def _is_settled(snapshot: Snapshot, now: datetime) -> bool:
    """Status alone would not do: it still counts a pod that has only just gone."""
    return (
        health(snapshot.workload).state is names.State.READY and _available(snapshot, now) >= snapshot.wanted
    )


def _available(snapshot: Snapshot, now: datetime) -> int:
    reported = count(
        snapshot.workload, "numberAvailable" if snapshot.kind == "DaemonSet" else "availableReplicas"
    )
    return min(reported, sum(_is_available(pod, snapshot, now) for pod in snapshot.pods))


def _is_available(pod: Object, snapshot: Snapshot, now: datetime) -> bool:
    ready = condition(pod, "Ready", "True")
    if ready is None or is_terminating(pod):
        return False
    seconds, since = (
        snapshot.workload["spec"].get("minReadySeconds"),
        parse_time(ready.get("lastTransitionTime")),
    )
    return not seconds or (since is not None and (now - since).total_seconds() >= seconds)


def _covers(budget: Object, pod: Object) -> bool:
    selector = dig(budget, "spec", "selector")
    return selector is not None and matches(selector, labels_of(pod))


def _scaled(amount: int | str, total: int) -> float:
    return int(amount.removesuffix("%")) * total / 100 if isinstance(amount, str) else amount


def _ordinal(pod: Object) -> int:
    ending = pod["metadata"]["name"].rpartition("-")[2]
    return int(ending) if ending.isdecimal() else 0


def _uid(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def _owner(obj: Object) -> str | None:
    uid: str | None = dig(controller_of(obj), "uid")
    return uid
