"""What a person is told of a restart that the template does not show: Events, `trimtab loops`, metrics."""

import logging

from prometheus_client import Counter

from trimtab.admission.loops import Loop, LoopType, Progress
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Object, key_of
from trimtab.kube import Recorder
from trimtab_webhook.restarter.records import Restart

logger = logging.getLogger(__name__)

_GIVEN_WAY = Counter("trimtab_given_way", "Times that a writer insisted on its own pod template, and got it.")
_ENDED = Counter(
    "trimtab_pod_replacements", "Restarts that were left to the restarter, as they ended.", ["result"]
)
_FINISHED, _LOST = _ENDED.labels("finished"), _ENDED.labels("lost")


def gave_way(
    recorder: Recorder, workload: Object, writer: str, fields: tuple[str, ...], message: str
) -> None:
    """With no pod left to replace."""
    _GIVEN_WAY.inc()
    _tell(recorder, workload, Loop(LoopType.GAVE_WAY, (writer,), fields[:5], 0), message, warning=True)


def started(recorder: Recorder, workload: Object, restart: Restart, old_pods: int) -> None:
    if restart.writer:
        _GIVEN_WAY.inc()
    replacing(recorder, workload, restart, old_pods)


def replacing(recorder: Recorder, workload: Object, restart: Restart, old_pods: int) -> None:
    message = f"{_cause(restart)}. Pods from before the restart that are still to be replaced: {old_pods}."
    _tell(recorder, workload, _loop(restart, Progress.REPLACING), message)


def waiting(recorder: Recorder, workload: Object, restart: Restart, cause: str) -> None:
    _tell(recorder, workload, _loop(restart, Progress.WAITING), f"The restart waits: {cause}.", warning=True)


def finished(recorder: Recorder, workload: Object, restart: Restart) -> None:
    _FINISHED.inc()
    _tell(
        recorder,
        workload,
        _loop(restart, Progress.DONE),
        "The restart is done: no pod from before it is left.",
    )


def lost(recorder: Recorder, workload: Object, restart: Restart, cause: str) -> None:
    _LOST.inc()
    if restart.writer and not restart.survey:
        _GIVEN_WAY.inc()
    message = f"{_cause(restart)}. The restart was lost: {cause}. Delete the old pods to finish it."
    _tell(recorder, workload, _loop(restart, Progress.LOST), message, warning=True)


def _cause(restart: Restart) -> str:
    if not restart.writer:
        return "Its config has changed"
    return f"{restart.writer} insists on dropping {name_fields(list(restart.stamps))}, so Trimtab lets it"


def _loop(restart: Restart, progress: Progress) -> Loop:
    if not restart.writer:
        return Loop(LoopType.CONFIG, (), (), 0, progress)
    return Loop(LoopType.GAVE_WAY, (restart.writer,), tuple(restart.stamps)[:5], 0, progress)


def _tell(recorder: Recorder, workload: Object, loop: Loop, message: str, *, warning: bool = False) -> None:
    key = key_of(workload)
    logger.log(
        logging.WARNING if warning else logging.INFO,
        "%s: %s",
        key,
        message,
        extra={"namespace": key.namespace},
    )
    recorder.record(workload, loop.reason, message, warning=warning, annotations=loop.annotations())
