"""Why a workload's pods fail. What a container or a probe printed is never quoted: it may be a password."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trimtab.fields.objects import Object, dig, is_terminating, key_of, labels_of
from trimtab.kinds.status import condition, is_observed

REVISION_LABEL = "controller-revision-hash"

_NAMED = 3
_LONGEST = 200
_STARTING = ("ContainerCreating", "PodInitializing")
# The reasons whose messages name only images, objects and keys.
_QUOTED = (
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "FailedMount",
    "ImagePullBackOff",
    "InvalidImageName",
)


class Trouble(NamedTuple):
    pod: str
    cause: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"Pod/{self.pod}: {self.cause}" + (f". {self.remedy}" if self.remedy else "")


def troubles(workload: Object, pods: Sequence[Object], warnings: Sequence[Object] = ()) -> list[Trouble]:
    """The first few pods that fail, a stuck one before any other. `warnings` are Events about pods."""
    by_time = sorted(warnings, key=lambda event: event.get("lastTimestamp") or "")
    latest = {dig(event, "involvedObject", "uid"): event for event in by_time}
    failing = [(pod, cause) for pod in pods if (cause := _cause(pod, latest.get(pod["metadata"].get("uid"))))]
    stuck = {key_of(pod) for pod in _stuck(workload, [pod for pod, _ in failing])}
    found = [
        Trouble(key_of(pod).name, cause, _deletion(pod) if key_of(pod) in stuck else "")
        for pod, cause in failing
    ]
    return sorted(found, key=lambda trouble: (not trouble.remedy, trouble.pod))[:_NAMED]


def containers_of(pod: Object) -> list[Object]:
    """Their statuses, in the order in which they start."""
    return [
        it
        for field in ("initContainerStatuses", "containerStatuses")
        for it in dig(pod, "status", field) or ()
    ]


def ending(terminated: Object) -> str:
    return f"{terminated.get('reason') or 'Error'}, exit code {terminated.get('exitCode')}"


def _cause(pod: Object, warning: Object | None) -> str | None:
    status = pod.get("status") or {}
    if is_terminating(pod) or status.get("phase") == "Succeeded" or condition(pod, "Ready", "True"):
        return None
    if status.get("reason"):  # evicted, or past its deadline
        return _quoting(status["reason"], status.get("message"))
    if unscheduled := condition(pod, "PodScheduled", "False"):
        return _quoting(unscheduled.get("reason") or "Unschedulable", unscheduled.get("message"))
    if cause := next(_container_causes(pod), None):
        return cause
    if warning and warning.get("reason") in _QUOTED:
        return _quoting(warning["reason"], warning.get("message"))
    unready = (
        it for it in containers_of(pod) if dig(it, "state", "running") is not None and not it.get("ready")
    )
    if container := next(unready, None):
        return f"container {container['name']} runs, but is not ready"
    return "it has failed" if status.get("phase") == "Failed" else None


def _container_causes(pod: Object) -> Iterator[str]:
    for container in containers_of(pod):
        name, reason = f"container {container['name']}", dig(container, "state", "waiting", "reason")
        if reason and reason not in _STARTING:
            message = container["state"]["waiting"].get("message") if reason in _QUOTED else None
            last = dig(container, "lastState", "terminated")
            yield f"{name}: {_quoting(reason, message)}" + (
                f" (last ended with {ending(last)})" if last else ""
            )
        elif dig(container, "state", "terminated", "exitCode"):
            yield f"{name} ended with {ending(container['state']['terminated'])}"


def _quoting(reason: str, message: str | None) -> str:
    return f"{reason}: {message[:_LONGEST].rstrip('.')}" if message else reason


def _stuck(workload: Object, failing: Sequence[Object]) -> list[Object]:
    """A StatefulSet waits for a pod to be ready before it replaces it, even with the template that would mend it.

    https://github.com/kubernetes/kubernetes/issues/67250
    """
    wanted, strategy = dig(workload, "status", "updateRevision"), dig(workload, "spec", "updateStrategy")
    if key_of(workload)[:2] != ("apps", "StatefulSet") or not wanted or not is_observed(workload):
        return []
    if dig(workload, "spec", "podManagementPolicy") == "Parallel" and dig(strategy, "type") != "OnDelete":
        return []
    if any(labels_of(pod).get(REVISION_LABEL) == wanted for pod in failing):
        return []  # the present template is no cure
    first = (dig(workload, "spec", "ordinals", "start") or 0) + (
        dig(strategy, "rollingUpdate", "partition") or 0
    )
    ordinals = ((pod, key_of(pod).name.rpartition("-")[2]) for pod in failing)
    return [pod for pod, ordinal in ordinals if ordinal.isdecimal() and int(ordinal) >= first]


def _deletion(pod: Object) -> str:
    key = key_of(pod)
    return (
        "It has an earlier template, and the StatefulSet will not replace it. "
        f"Delete it: kubectl delete pod {key.name} -n {key.namespace}"
    )
