"""A Render's status, from the results of its children. The conditions are those that kstatus reads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import orjson

from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object
from trimtab.fields.times import format_time
from trimtab.names import Reason, State
from trimtab.render.model import Render
from trimtab.render.status import Entry, Release, Status
from trimtab.render.storage import status_allowance
from trimtab_controller.plan import Hold
from trimtab_controller.state import Result

_STALLED = (State.BLOCKED, State.FAILED, State.CONTESTED)
_WORST_FIRST = (*_STALLED, State.PROGRESSING, State.DRIFTED)
_PAUSED = "Paused"
_FOR_CONDITIONS = 4096


class Summary(NamedTuple):
    """How a Render is doing as a whole."""

    reason: str
    message: str
    ready: bool | None = False
    reconciling: bool = False
    stalled: bool = False


_SUSPENDED = Summary(
    Reason.SUSPENDED, "suspended: its children are neither compared nor repaired", ready=None
)
_NOT_ADMITTED = Summary(
    Reason.NOT_ADMITTED,
    "spec.normalized does not belong to spec.resources, and the webhook has not put that right. "
    "Nothing is written or pruned until it has: run `trimtab doctor`.",
    reconciling=True,
)


class StatusChange(NamedTuple):
    status: Status
    patch: list[Object]
    """A JSON patch. It is empty if nothing has changed."""


def entries_of(
    render: Render, results: Mapping[Key, Result], waiting: Mapping[Key, Hold], now: datetime
) -> list[Entry]:
    """The listed children in the order of writing, and then the dropped ones that are still there."""
    entries = {key: results[key].entry for key in render.items if key in results}
    if len(entries) < len(results):
        entries |= {key: results[key].entry for key in sorted(results.keys() - entries.keys())}
    for key, hold in waiting.items():
        if entries[key].state is State.PROGRESSING or hold.state is not State.PROGRESSING:
            entries[key] = entries[key].now(hold.state, hold.message, hold.reason)
    for child, pause in render.paused(now).items():
        if child and (entry := entries.get(child)):
            entries[entry.key] = replace(entry, message="; ".join(filter(None, (str(pause), entry.message))))
    return list(entries.values())


def summarize(
    render: Render, entries: Sequence[Entry], held: Collection[Key], release: Release | None
) -> Summary:
    if render.suspended:
        return _SUSPENDED
    if not render.resources.admitted:
        return _NOT_ADMITTED
    if render.problem:
        is_passing = render.resources.reason is Reason.HELM_WORKING
        return Summary(
            render.resources.reason, render.problem, reconciling=is_passing, stalled=not is_passing
        )
    # What an earlier release pruned, and a finalizer still holds, says nothing about this one.
    stuck = [
        it for it in entries if release and 0 < it.pruning < release.number and it.state is State.PROGRESSING
    ]
    counted = [entry for entry in entries if entry not in stuck] if stuck else entries
    others = [entry for entry in counted if entry.state is not State.READY]
    unready = [entry for entry in others if not entry.is_ready]
    if not unready:
        parts = [f"{len(counted) - len(others)} of {len(counted)} resources ready"]
        if others:
            parts.append(f"{len(others)} deferred")
        if stuck:
            parts.append(f"{name_fields([entry.key for entry in stuck])} still being deleted")
        return Summary(State.READY, ", ".join(parts), ready=True)
    worst = min(unready, key=lambda entry: (_WORST_FIRST.index(entry.state), entry.key in held))
    more = f" (and {len(unready) - 1} more not ready)" if len(unready) > 1 else ""
    return Summary(
        worst.state,
        f"{worst.key}: {worst.message or worst.state}{more}",
        reconciling=worst.state is State.PROGRESSING,
        stalled=worst.state in _STALLED,
    )


def status_change(
    render: Render, summary: Summary, release: Release | None, entries: Sequence[Entry], now: datetime
) -> StatusChange:
    """The least that must be written. A repair in a large Render sends one entry, not all of them."""
    stored, generation = render.status, render.version.generation
    conditions = _conditions(render, summary, now)
    allowance = status_allowance(len(entries), render.resources.reported_bytes) - _FOR_CONDITIONS
    changes = _entry_changes(stored, entries)
    if changes is None or changes[1] > allowance:
        # Detail gives way before the inventory does: a status that etcd refuses would lose both.
        if len(orjson.dumps([entry.stored() for entry in entries])) > allowance:
            entries = [
                replace(
                    it, message=it.message[:100], drift=(), last_repair=None, last_sync=it.last_sync.brief()
                )
                for it in entries
            ]
        changes = _entry_changes(stored, entries)

    by_key = {entry.key: entry for entry in entries}
    if changes is None or stored.observed_generation != generation:
        resources = [entry.stored() for entry in entries]
        whole = {"observedGeneration": generation, "conditions": conditions, "resources": resources}
        whole |= {"release": release.stored()} if release else {}
        # No resourceVersion: what was written to the children must be remembered even if the spec has moved on.
        patch: list[Object] = [
            {"op": "test", "path": "/metadata/uid", "value": render.owner.uid},
            {"op": "add", "path": "/status", "value": whole},
        ]
        return StatusChange(
            Status(generation, conditions, release, by_key, len(orjson.dumps(resources))), patch
        )

    patch, size = changes
    if conditions != list(stored.conditions):
        patch.append({"op": "add", "path": "/status/conditions", "value": conditions})
    if release and release != stored.release:
        patch.append({"op": "add", "path": "/status/release", "value": release.stored()})
    if patch:  # the server answers another version with a conflict
        patch.append({"op": "replace", "path": "/metadata/resourceVersion", "value": render.resource_version})
    return StatusChange(Status(generation, conditions, release, by_key, size), patch)


def _entry_changes(stored: Status, entries: Sequence[Entry]) -> tuple[list[Object], int] | None:
    """The operations that put these entries in place of the stored ones, and their size then."""
    if len(entries) != len(stored.entries) or not stored.size:
        return None
    patch, size = [], stored.size
    for index, (before, after) in enumerate(zip(stored.entries.values(), entries, strict=True)):
        if before is not after and (old := before.stored()) != (new := after.stored()):
            patch.append({"op": "replace", "path": f"/status/resources/{index}", "value": new})
            size += len(orjson.dumps(new)) - len(orjson.dumps(old))
    return patch, size


def _conditions(render: Render, summary: Summary, now: datetime) -> list[Object]:
    values = {"Ready": summary.ready, "Reconciling": summary.reconciling, "Stalled": summary.stalled}
    rows = [
        (
            name,
            "Unknown" if value is None else str(value),
            str(summary.reason),
            summary.message if value or name == "Ready" else "",
        )
        for name, value in values.items()
    ]
    if pause := render.pause_message(now):
        rows.append((_PAUSED, "True", _PAUSED, pause))
    since = {
        (each.get("type"), each.get("status")): each.get("lastTransitionTime")
        for each in render.status.conditions
    }
    return [
        {
            "type": name,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": render.version.generation,
            "lastTransitionTime": since.get((name, status)) or format_time(now),
        }
        for name, status, reason, message in rows
    ]
