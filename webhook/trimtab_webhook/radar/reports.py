"""Turns what the detector finds into Events, log lines and metrics."""

import asyncio
import logging
import time
from typing import NoReturn

from prometheus_client import Counter, Gauge

from trimtab.admission.loops import CURRENT_SECONDS, REASON, Loop, LoopType
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kube import Recorder
from trimtab_webhook.radar.detector import Detector

logger = logging.getLogger(__name__)

_NAMED_IN_METRICS = 20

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
        for loop_type in LoopType:
            _DETECTED.labels(loop_type)

    def observe(self, request: Object, admitted: Object) -> None:
        """Call it once the review has been answered. It changes neither argument, and never raises."""
        try:
            if loop := self._detector.observe(request, admitted, time.monotonic()):
                self._report(request["oldObject"], loop)
        except Exception:
            logger.exception("the loop radar failed on a review")

    async def run(self) -> NoReturn:
        """Keeps the gauges current."""
        while True:
            ended = time.monotonic() - CURRENT_SECONDS
            self._current = {loop: report for loop, report in self._current.items() if report[1] > ended}
            for loop_type in LoopType:
                _CURRENT.labels(loop_type).set(sum(found is loop_type for _, found in self._current))
            _RATE.clear()
            fastest = sorted(self._current.items(), key=lambda item: item[1], reverse=True)
            for (key, loop_type), (rate, _) in fastest[:_NAMED_IN_METRICS]:
                _RATE.labels(loop_type, key.kind, f"{key.namespace}/{key.name}").set(rate)
            await asyncio.sleep(2)

    def _report(self, workload: Object, loop: Loop) -> None:
        key = key_of(workload)
        self._current[key, loop.type] = loop.rate, time.monotonic()
        _DETECTED.labels(loop.type).inc()
        logger.warning("%s: %s", key, loop, extra={"namespace": key.namespace, "type": loop.type})
        self._recorder.record(workload, REASON, str(loop), warning=True, annotations=loop.annotations())
