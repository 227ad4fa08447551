"""The health of workloads: Ready once the generation is observed, the rollout is over and pods are available.

A rollout that its author holds back (paused, OnDelete, a partition) is over as far as it is allowed to go.
"""

from trimtab.fields.objects import Object, dig
from trimtab.kinds.kind import Health
from trimtab.kinds.status import (
    READY,
    UNOBSERVED,
    condition,
    count,
    explain,
    failed,
    is_observed,
    progressing,
)
from trimtab.names import State


def deployment(live: Object) -> Health:
    if not is_observed(live):
        return UNOBSERVED
    wanted = _replicas(live)
    if dig(live, "spec", "paused"):
        # Paused from the start, it has no ReplicaSet and never will until it is resumed.
        available = _short_of(live, "availableReplicas", wanted) if count(live, "replicas") else None
        return available or Health(State.READY, "its rollout is paused")
    waiting = (
        _short_of(live, "updatedReplicas", wanted)
        or _surplus(live, wanted)
        or _short_of(live, "availableReplicas", wanted)
    )
    stuck = condition(live, "Progressing", "False")
    if waiting and stuck and stuck.get("reason") == "ProgressDeadlineExceeded":
        return failed(explain(stuck, "its rollout timed out"))
    return _with_cause(live, waiting)


def stateful_set(live: Object) -> Health:
    if not is_observed(live):
        return UNOBSERVED
    wanted = _replicas(live)
    partition = dig(live, "spec", "updateStrategy", "rollingUpdate", "partition") or 0
    return (
        _short_of(live, "updatedReplicas", 0 if _is_on_delete(live) else wanted - partition)
        or _surplus(live, wanted)
        or _short_of(live, "availableReplicas", wanted)
        or READY
    )


def daemon_set(live: Object) -> Health:
    if not is_observed(live):
        return UNOBSERVED
    wanted = count(live, "desiredNumberScheduled")
    return (
        _short_of(live, "updatedNumberScheduled", 0 if _is_on_delete(live) else wanted)
        or _short_of(live, "numberAvailable", wanted)
        or READY
    )


def replica_set(live: Object) -> Health:
    if not is_observed(live):
        return UNOBSERVED
    wanted = _replicas(live)
    return _with_cause(live, _surplus(live, wanted) or _short_of(live, "availableReplicas", wanted))


def has_old_pods(live: Object) -> bool:
    """Whether a workload that rolls has pods of an earlier template, as one that is held back has though Ready."""
    if live["kind"] == "DaemonSet":
        return count(live, "updatedNumberScheduled") < count(live, "currentNumberScheduled")
    return count(live, "updatedReplicas") < count(live, "replicas")


def why_held(workload: Object) -> str | None:
    """Why a change of this workload's template would replace none of its pods for now."""
    if dig(workload, "spec", "paused") or strategy_setting(workload, "paused"):
        return "its rollout is paused"
    if _is_on_delete(workload):
        return "under OnDelete its pods are replaced only when they are deleted"
    return None


def strategy_setting(workload: Object, name: str) -> object:
    """A field of the update strategy, which some kinds keep under `rollingUpdate` and others beside it."""
    strategy = dig(workload, "spec", "updateStrategy")
    return dig(strategy, name) or dig(strategy, "rollingUpdate", name)


def _replicas(live: Object) -> int:
    replicas: int | None = dig(live, "spec", "replicas")
    return 1 if replicas is None else replicas


def _is_on_delete(live: Object) -> bool:
    return bool(dig(live, "spec", "updateStrategy", "type") == "OnDelete")


def _short_of(live: Object, counter: str, wanted: int) -> Health | None:
    if count(live, counter) >= wanted:
        return None
    quality = "up to date" if counter.startswith("updated") else "available"
    return progressing(f"{count(live, counter)} of {wanted} pods are {quality}")


def _surplus(live: Object, wanted: int) -> Health | None:
    surplus = count(live, "replicas") - wanted
    return (
        progressing(f"{surplus} of {count(live, 'replicas')} pods have yet to stop") if surplus > 0 else None
    )


def _with_cause(live: Object, waiting: Health | None) -> Health:
    """Adds why pods cannot be made, such as a full quota or a missing ServiceAccount."""
    if waiting and (failure := condition(live, "ReplicaFailure", "True")):
        return progressing(f"{waiting.message}: {explain(failure, 'pods cannot be created')}")
    return waiting or READY
