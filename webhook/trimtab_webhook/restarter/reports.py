"""What a person is told of a restart that the template does not show: Events, `trimtab loops`, metrics."""

import logging

from prometheus_client import Counter

from trimtab.admission.loops import Loop, LoopType, Progress
from trimtab.fields.changes import name_fields
from trimtab.kube import Recorder
from trimtab_webhook.restarter.records import Restart

logger = logging.getLogger(__name__)

_GIVEN_WAY = Counter("trimtab_given_way", "Times that a writer insisted on its own pod template, and got it.")
_ENDED = Counter(
    "trimtab_pod_replacements", "Restarts that were left to the restarter, as they ended.", ["result"]
)
_FINISHED, _LOST = _ENDED.labels("finished"), _ENDED.labels("lost")


def gave_way(recorder: Recorder, restart: Restart, consequence: str = "") -> None:
    """For a writer that insists while no pod is waiting to be replaced."""
    _GIVEN_WAY.inc()
    _tell(recorder, restart, None, f"{_cause(restart)}.{consequence}")


def started(recorder: Recorder, restart: Restart, old_pods: int) -> None:
    if restart.writer:
        _GIVEN_WAY.inc()
    replacing(recorder, restart, old_pods)


def replacing(recorder: Recorder, restart: Restart, old_pods: int) -> None:
    message = f"{_cause(restart)}. Pods from before the restart that are still to be replaced: {old_pods}."
    _tell(recorder, restart, Progress.REPLACING, message)


def waiting(recorder: Recorder, restart: Restart, cause: str) -> None:
    _tell(recorder, restart, Progress.WAITING, f"The restart waits: {cause}.")


def finished(recorder: Recorder, restart: Restart, how: str) -> None:
    _FINISHED.inc()
    _tell(recorder, restart, Progress.DONE, f"The restart is over: {how}.")


def lost(recorder: Recorder, restart: Restart, cause: str) -> None:
    _LOST.inc()
    if restart.writer and not restart.survey:
        _GIVEN_WAY.inc()
    message = f"{_cause(restart)}. The restart was lost: {cause}. Delete the old pods to finish it."
    _tell(recorder, restart, Progress.LOST, message)


def _cause(restart: Restart) -> str:
    if not restart.writer:
        return "Its config has changed"
    insists = "recreates it to drop" if restart.recreates else "insists on dropping"
    return f"{restart.writer} {insists} {name_fields(list(restart.offered))}, so Trimtab lets it"


def _tell(recorder: Recorder, restart: Restart, progress: Progress | None, message: str) -> None:
    key, warning = restart.workload, progress not in (Progress.REPLACING, Progress.DONE)
    loop = Loop(LoopType.CONFIG, (), (), 0, progress)
    if restart.writer:
        loop = Loop(LoopType.GAVE_WAY, (restart.writer,), tuple(restart.offered)[:5], 0, progress)
    level = logging.WARNING if warning else logging.INFO
    logger.log(level, "%s: %s", key, message, extra={"namespace": key.namespace})
    metadata = {"namespace": key.namespace, "name": key.name, "uid": restart.uid}
    workload = {"apiVersion": restart.api_version, "kind": key.kind, "metadata": metadata}
    recorder.record(workload, loop.reason, message, warning=warning, annotations=loop.annotations())
