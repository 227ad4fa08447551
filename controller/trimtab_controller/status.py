"""A Render's status, from the entries of its children. The conditions are those that kstatus reads."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import orjson

from trimtab.fields.objects import Object, dig
from trimtab.fields.times import format_time
from trimtab.names import Reason, State
from trimtab.render.model import status_allowance
from trimtab_controller.inventory import Entry

_STALLED = (State.BLOCKED, State.FAILED, State.CONTESTED)
_WORST_FIRST = (*_STALLED, State.PROGRESSING, State.DRIFTED)


class Summary(NamedTuple):
    """How a Render stands as a whole."""

    reason: str
    message: str
    ready: bool | None = False
    reconciling: bool = False
    stalled: bool = False


SUSPENDED = Summary(Reason.SUSPENDED, "suspended: its children are neither read nor written", ready=None)
NOT_ADMITTED = Summary(
    Reason.NOT_ADMITTED,
    "spec.normalized does not belong to spec.resources, and the webhook has not put that right. "
    "Nothing is written or pruned until it has: run `trimtab doctor`.",
    reconciling=True,
)


def invalid(message: str) -> Summary:
    return Summary(Reason.INVALID, message, stalled=True)


def summarize(entries: Sequence[Entry]) -> Summary:
    unready = [entry for entry in entries if entry.state in _WORST_FIRST]
    if not unready:
        deferred = sum(entry.state is State.DEFERRED for entry in entries)
        message = f"{len(entries) - deferred} of {len(entries)} resources ready"
        return Summary(State.READY, f"{message}, {deferred} deferred" if deferred else message, ready=True)
    worst = min(unready, key=lambda entry: _WORST_FIRST.index(entry.state))
    others = f" (and {len(unready) - 1} more not ready)" if len(unready) > 1 else ""
    return Summary(
        worst.state,
        f"{worst.key}: {worst.message or worst.state}{others}",
        reconciling=worst.state is State.PROGRESSING,
        stalled=worst.state in _STALLED,
    )


def status_of(render: Object, summary: Summary, entries: Sequence[Entry], now: datetime) -> Object:
    """Equal to the stored status unless something changed."""
    generation = render["metadata"]["generation"]
    earlier = {condition.get("type"): condition for condition in dig(render, "status", "conditions") or ()}
    conditions = []
    for name, value in (
        ("Ready", summary.ready),
        ("Reconciling", summary.reconciling),
        ("Stalled", summary.stalled),
    ):
        status = "Unknown" if value is None else str(value)
        since = dig(earlier, name, "lastTransitionTime") if dig(earlier, name, "status") == status else None
        conditions.append(
            {
                "type": name,
                "status": status,
                "reason": str(summary.reason),
                "message": summary.message if value or name == "Ready" else "",
                "observedGeneration": generation,
                "lastTransitionTime": since or format_time(now),
            }
        )
    return {
        "observedGeneration": generation,
        "conditions": conditions,
        "resources": _within_allowance(entries),
    }


def _within_allowance(entries: Sequence[Entry]) -> list[Object]:
    """Detail gives way before the inventory does: a status that etcd refuses would lose both."""
    stored = [entry.stored() for entry in entries]
    if len(orjson.dumps(stored)) > status_allowance(len(entries)) - 4096:  # the conditions' share
        brief = (replace(entry, message=entry.message[:100], drift=(), last_repair=None) for entry in entries)
        stored = [entry.stored() for entry in brief]
    return stored
