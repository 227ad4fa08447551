"""The controller's metrics. Their number is bounded, however many Renders there are."""

import collections
from collections.abc import Sequence
from datetime import datetime

from prometheus_client import Counter, Gauge, Histogram

from trimtab.names import Reason, State
from trimtab_controller.state import RenderState

LEADER = Gauge("trimtab_controller_leader", "1 while this process holds its shard's Lease.")
QUEUE_DEPTH = Gauge("trimtab_queue_depth", "Renders that are waiting for a pass.")
PASSES = Histogram(
    "trimtab_reconcile_seconds",
    "How long a pass over one Render took.",
    buckets=(0.001, 0.01, 0.05, 0.25, 1, 5, 30),
)
ERRORS = Counter("trimtab_reconcile_errors", "Failures, of a pass or of one child, that will be tried again.")
WRITES = Counter("trimtab_writes", "Writes sent to the API server, Events and the Lease apart.", ["verb"])
REPAIRS = Counter("trimtab_repairs", "Children put back after someone changed or deleted them.")
FIGHTS = Counter("trimtab_fights", "Times that a child became contested.")
RENDERS = Gauge("trimtab_renders", "Renders, by the reason of their Ready condition.", ["reason"])
PAUSED = Gauge("trimtab_renders_paused", "Renders that are paused, as a whole or for some child.")
NOT_READY = Gauge(
    "trimtab_render_not_ready", "1 for each Render that is not Ready, up to 100.", ["render", "reason"]
)
PAUSE_END = Gauge(
    "trimtab_render_pause_end_timestamp_seconds",
    "When a Render's next pause ends, for up to 100.",
    ["render"],
)

_MOST_NAMED = 100
_STANDING_BACK = (
    Reason.HELM_WORKING,
    Reason.HELM_FAILED,
    Reason.NO_RELEASE,
    Reason.UNREADABLE,
    Reason.NOT_OURS,
)
_RENDER_REASONS = (*State, Reason.SUSPENDED, Reason.NOT_ADMITTED, Reason.INVALID, *_STANDING_BACK)

for verb in ("create", "update", "delete", "dry_run", "status", "render", "history"):
    WRITES.labels(verb)


def describe_renders(states: Sequence[RenderState], now: datetime) -> None:
    """Sets the gauges that follow from the Renders' states."""
    counts = collections.Counter(state.reason for state in states)
    for reason in _RENDER_REASONS:
        RENDERS.labels(reason).set(counts[reason])
    PAUSED.set(sum(bool(state.render.status.pause) for state in states))

    NOT_READY.clear()
    unready = [state for state in states if state.reason not in ("", State.READY)]
    for state in sorted(unready, key=lambda it: (it.reason == State.PROGRESSING, it.render.name))[
        :_MOST_NAMED
    ]:
        is_unapproved = any(it.reason == Reason.UNAPPROVED for it in state.render.status.entries.values())
        NOT_READY.labels(state.render.name, Reason.UNAPPROVED if is_unapproved else state.reason).set(1)

    PAUSE_END.clear()
    paused = ((it.render.name, it.render.paused(now).values()) for it in states)
    ends = sorted((min(pause.until for pause in pauses), name) for name, pauses in paused if pauses)
    for end, name in ends[:_MOST_NAMED]:
        PAUSE_END.labels(name).set(end.timestamp())
