"""Turns what a turn has done into Events, log lines and metrics."""

import logging
from collections.abc import Sequence

from trimtab.fields.objects import Key
from trimtab.kube import Recorder
from trimtab.names import Reason
from trimtab_controller import metrics
from trimtab_controller.state import Event, RenderState

logger = logging.getLogger(__name__)

_NAMED_TOGETHER = 10
_COUNTERS = {"errors": metrics.ERRORS, "repairs": metrics.REPAIRS, "fights": metrics.FIGHTS}


def announce(recorder: Recorder, state: RenderState) -> None:
    events, state.events, name = state.events, [], state.render.name
    while state.tally:
        counter, count = state.tally.popitem()
        _COUNTERS[counter].inc(count)
    for key, event in events:
        if event.reason is Reason.REPAIRED and key and key in state.results:
            message = f"Render {name} reverted an edit of {event.detail}"
            recorder.record(state.results[key].entry.reference, event.reason, message, warning=True)
    for reason, message, warning in _in_words(events):
        recorder.record(state.render.reference, reason, message, warning=warning)
        logger.log(
            logging.WARNING if warning else logging.INFO, "%s %s", reason, message, extra={"render": name}
        )


def _in_words(events: Sequence[tuple[Key | None, Event]]) -> list[Event]:
    """Events with their children named. Those that say nothing more become one for each reason."""
    plain: dict[Reason, list[Key | None]] = {}
    detailed = []
    for key, event in events:
        if event.detail:
            detailed.append(event._replace(detail=f"{key}: {event.detail}") if key else event)
        else:
            plain.setdefault(event.reason, []).append(key)
    return detailed + [
        Event(reason, ", ".join(map(str, keys[start : start + _NAMED_TOGETHER])))
        for reason, keys in plain.items()
        for start in range(0, len(keys), _NAMED_TOGETHER)
    ]
