"""What a person is told of a restart: Events, which `trimtab loops` reads, log lines and metrics."""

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
    "trimtab_pod_replacements", "Restarts that the restarter carried, as they ended.", ["result"]
)
_ENDS = {Progress.DONE: _ENDED.labels("finished"), Progress.LOST: _ENDED.labels("lost")}
_MESSAGES = {
    None: "{cause}.{detail}",
    Progress.REPLACING: "{cause}. Pods from before the restart that are still to be replaced: {detail}.",
    Progress.WAITING: "The restart waits: {detail}.",
    Progress.DONE: "The restart is over: {detail}.",
    Progress.LOST: "{cause}. The restart was lost: {detail}. Delete the old pods to finish it.",
}


def report(recorder: Recorder, restart: Restart, progress: Progress | None, detail: object = "") -> None:
    """`progress` is None where a writer insists while no pod is waiting to be replaced."""
    loop, cause = Loop(LoopType.CONFIG, (), (), 0, progress), "Its config has changed"
    if restart.writer:
        loop = Loop(LoopType.GAVE_WAY, (restart.writer,), tuple(restart.offered)[:5], 0, progress)
        insists = "recreates it to drop" if restart.recreates else "insists on dropping"
        cause = f"{restart.writer} {insists} {name_fields(list(restart.offered))}, so Trimtab lets it"
        if not restart.survey and progress is not Progress.WAITING:  # its first report
            _GIVEN_WAY.inc()
    if progress in _ENDS:
        _ENDS[progress].inc()
    metadata = {"namespace": restart.workload.namespace, "name": restart.workload.name, "uid": restart.uid}
    workload = {"apiVersion": restart.api_version, "kind": restart.workload.kind, "metadata": metadata}
    message = _MESSAGES[progress].format(cause=cause, detail=detail)
    tell(recorder, workload, loop, message, warning=progress not in (Progress.REPLACING, Progress.DONE))


def tell(recorder: Recorder, workload: Object, about: Loop | str, message: str, *, warning: bool) -> None:
    """An Event and a log line. `about` is a plain reason, or what `trimtab loops` is to show."""
    key, level = key_of(workload), logging.WARNING if warning else logging.INFO
    logger.log(level, "%s: %s", key, message, extra={"namespace": key.namespace})
    reason, annotations = (about, None) if isinstance(about, str) else (about.reason, about.annotations())
    recorder.record(workload, reason, message, warning=warning, annotations=annotations)
