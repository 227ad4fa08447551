"""Turns what the detector finds into Events, log lines and metrics."""

import asyncio
import logging
import time
from typing import NoReturn

from prometheus_client import Counter, Gauge

from trimtab.admission import Admitted
from trimtab.admission.loops import CURRENT_SECONDS, WRITE_LOOPS, Loop, LoopType
from trimtab.fields.changes import diff
from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.kube import Recorder
from trimtab_webhook.radar.detector import WINDOW_SECONDS, Detector

logger = logging.getLogger(__name__)

_NAMED_IN_METRICS = 20
_MAX_WITHHELD = 1000

_DETECTED = Counter("trimtab_loops_detected", "Reports of a write loop.", ["type"])
_CURRENT = Gauge("trimtab_loops", "Workloads with a write loop reported lately.", ["type"])
_RATE = Gauge(
    "trimtab_loop_writes_per_minute",
    f"The rate of the {_NAMED_IN_METRICS} fastest write loops reported lately.",
    ["type", "kind", "workload"],
)


class Radar:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._detector = Detector()
        self._current: dict[tuple[Key, LoopType], tuple[int, float]] = {}  # rate, and time of the report
        self._withheld: dict[Key, float] = {}  # the time of the report
        for loop_type in WRITE_LOOPS:
            _DETECTED.labels(loop_type)

    def observe(self, request: Object, admitted: Admitted) -> None:
        """Call it once the review has been answered. It changes neither argument, and never raises."""
        try:
            if loop := self._detector.observe(request, admitted.object, time.monotonic()):
                self._report(request["oldObject"], loop)
            if admitted.withheld and not request.get("dryRun"):
                self._report_withheld(request, admitted.withheld)
        except Exception:
            logger.exception("the loop radar failed on a review")

    async def run(self) -> NoReturn:
        """Keeps the gauges current."""
        while True:
            try:
                self._update_gauges()
            except Exception:  # it shares its process with admission
                logger.exception("the loop radar failed to update its metrics")
            await asyncio.sleep(2)

    def _update_gauges(self) -> None:
        ended = time.monotonic() - CURRENT_SECONDS
        self._current = {loop: report for loop, report in self._current.items() if report[1] > ended}
        for loop_type in WRITE_LOOPS:
            _CURRENT.labels(loop_type).set(sum(found is loop_type for _, found in self._current))
        due = time.monotonic() - WINDOW_SECONDS
        self._withheld = {key: at for key, at in self._withheld.items() if at > due}
        _RATE.clear()
        fastest = sorted(self._current.items(), key=lambda item: item[1], reverse=True)
        for (key, loop_type), (rate, _) in fastest[:_NAMED_IN_METRICS]:
            _RATE.labels(loop_type, key.kind, f"{key.namespace}/{key.name}").set(rate)

    def _report_withheld(self, request: Object, withheld: Object) -> None:
        """Only what bears on the pods, and once a window for each workload."""
        sent, now = request["object"], time.monotonic()
        if not sent["metadata"].get("name") or (key := key_of(sent)) in self._withheld:
            return
        changes = diff({"spec": sent.get("spec")}, {"spec": withheld.get("spec")})
        if changes and len(self._withheld) < _MAX_WITHHELD:
            self._withheld[key] = now
            writer = (
                dig(request, "options", "fieldManager") or dig(request, "userInfo", "username") or "unknown"
            )
            loop = Loop(LoopType.OBSERVED, (writer[:200],), tuple(str(it)[:200] for it in changes[:5]), 0)
            self._recorder.record(
                request.get("oldObject") or sent, loop.reason, str(loop), annotations=loop.annotations()
            )

    def _report(self, workload: Object, loop: Loop) -> None:
        key = key_of(workload)
        self._current[key, loop.type] = loop.rate, time.monotonic()
        _DETECTED.labels(loop.type).inc()
        logger.warning("%s: %s", key, loop, extra={"namespace": key.namespace, "type": loop.type})
        self._recorder.record(workload, loop.reason, str(loop), warning=True, annotations=loop.annotations())
