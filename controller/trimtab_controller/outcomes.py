"""The words for each way in which a step can end: the child's entry in status, and the Event."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeAlias

from trimtab.child.decisions import Blocked, Create, Delete, Update
from trimtab.child.drift import Comparison
from trimtab.child.last_sync import LastSync, ending_of
from trimtab.child.marks import is_ours
from trimtab.child.model import Child
from trimtab.child.readiness import criteria_of, health_by, is_queued, reported
from trimtab.fields.changes import Change, name_fields, without
from trimtab.fields.objects import Key, Object, annotations_of, dig
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds.fields import each
from trimtab.kinds.rollout import has_old_pods
from trimtab.kinds.sources import sources_of
from trimtab.names import IGNORE, READY_WHEN, Reason, State
from trimtab.render.status import Entry, in_words, report
from trimtab_controller.pacing import FIRST_REPORT_SECONDS
from trimtab_controller.state import Event, Result

Write: TypeAlias = Create | Update | Delete


def finished(entry: Entry) -> Entry:
    is_failed = entry.last_sync.finished == State.FAILED
    state, ending = (State.FAILED, "failed") if is_failed else (State.READY, "finished")
    return entry.now(state, f"{ending}, and was removed. Change its manifest to run it again.")


def in_sync(entry: Entry, child: Child, found: Comparison, last_sync: LastSync) -> Entry:
    live, admitted, _ = found
    criteria = criteria_of(child.form)
    state, message = health_by(criteria, live)
    if is_queued(child.form, live):
        state, message = State.PROGRESSING, "someone else has suspended it, so it has not run"
    values = reported(criteria, live) if criteria.report and is_ours(child.owner, live) else None
    still_uses = _still_used(child, live)
    if (values, None, still_uses) != (entry.values, entry.replicas, entry.still_uses):
        entry = replace(entry, values=values, replicas=None, still_uses=still_uses)
    if state is State.READY and admitted:
        message = f"in sync as admitted: the API server stores {name_fields(admitted)} differently"
    return entry.now(state, message, last_sync=last_sync)


def time_to_report(child: Child, live: Object, definition: Object | None, now: datetime) -> float:
    """For how many more seconds a new custom resource may take to get its first status. Some never get one."""
    version = child.form["apiVersion"].rpartition("/")[2]
    versions = (it for it in each(definition, "spec", "versions") if it.get("name") == version)
    has_status = any(dig(it, "subresources", "status") is not None for it in versions)
    created = parse_time(live["metadata"].get("creationTimestamp"))
    if not (has_status and created) or live.get("status") or READY_WHEN in annotations_of(child.form):
        return 0
    return min(max(FIRST_REPORT_SECONDS - (now - created).total_seconds(), 0), FIRST_REPORT_SECONDS)


def _still_used(child: Child, live: Object) -> frozenset[Key] | None:
    if child.kind.rolls and has_old_pods(live):
        return None
    path = () if child.kind.runs_once else child.kind.template
    if not path or dig(live, *path, "spec") == dig(child.form, *path, "spec"):
        return frozenset()
    running, listed = (
        frozenset(it.object for it in sources_of(dig(each, *path), child.key.namespace))
        for each in (live, child.form)
    )
    return running - listed


def expired(entry: Entry, last_seen: Object) -> Entry:
    """It finished and removed itself between two passes."""
    return replace(entry, last_sync=replace(entry.last_sync, finished=ending_of(last_seen)))


def left_alone(entry: Entry, live: Object | None, drift: Sequence[Change], enforcer: str | None) -> Entry:
    """It differs, and this Render does not write it. `enforcer` is the other Render that does, if any."""
    if live is None:
        entry = replace(entry, values=None)
        if enforcer:
            return entry.now(State.PROGRESSING, f"waiting for Render {enforcer} to create it")
        return entry.now(State.DRIFTED, "it does not exist")
    fields, last_sync = report(drift, live), entry.last_sync.for_object(live)
    if enforcer:
        message = f"Render {enforcer} enforces it, and it differs in {name_fields(drift)}"
        return entry.now(State.DEFERRED, message, drift=fields, last_sync=last_sync)
    return entry.now(State.DRIFTED, f"differs in {in_words(fields)}", drift=fields, last_sync=last_sync)


def blocked(entry: Entry, live: Object | None, why: Blocked) -> Entry:
    last_sync = entry.last_sync.for_object(live) if live and why.drift else entry.last_sync
    return entry.now(State.BLOCKED, why.message, why.reason, report(why.drift, live), last_sync)


def contested(entry: Entry, live: Object | None, drift: Sequence[Change]) -> Entry:
    if live is None:
        return entry.now(
            State.CONTESTED, "something keeps deleting it. Stop that, or remove it from the Render."
        )
    fields = report(drift, live)
    message = f"another writer keeps changing {in_words(fields)}. Stop it, or add the field to {IGNORE}."
    return entry.now(State.CONTESTED, message, drift=fields)


def never_run(entry: Entry) -> Entry:
    return entry.now(State.READY, "it is listed, and never written")


def not_run(entry: Entry) -> Entry:
    return entry.now(State.READY, "it is a hook that does not run in this release")


def held(result: Result) -> Result:
    """The child has not moved to the target, however well it does with its form in force."""
    entry = result.entry
    if entry.state in (State.READY, State.PROGRESSING, State.FAILED, State.DEFERRED):
        entry = entry.now(State.PROGRESSING, "its new form is held back", Reason.HELD)
    return replace(result, entry=entry, held=True)


def is_repair(entry: Entry, child: Child) -> bool:
    """Whether a write would put back what was there. Applying a changed form is no repair."""
    return entry.last_sync.applied == child.digest or child.owner.followed is not None


def created(entry: Entry, child: Child, now: datetime) -> tuple[Entry, list[Event]]:
    if is_repair(entry, child):
        return _repaired(entry, [], now), [Event(Reason.CREATED, "it had been deleted")]
    return entry, [Event(Reason.CREATED)]


def updated(
    entry: Entry, child: Child, step: Update, before: Object, found: Comparison, now: datetime
) -> tuple[Entry, list[Event]]:
    fields = report(without(step.drift, found.changes), before)
    if not is_ours(child.owner, before):
        return entry, [Event(Reason.ADOPTED)]
    if not fields:
        return entry, []
    if is_repair(entry, child):
        return _repaired(entry, fields, now), [Event(Reason.REPAIRED, in_words(fields))]
    return entry, [Event(Reason.UPDATED, in_words(fields))]


def deleted(
    entry: Entry, child: Child, step: Delete, before: Object, now: datetime, *, left_pods: bool
) -> Result:
    """What was known goes with the object, so the create that follows is not counted as a second repair."""
    fields = report(step.drift, before)
    pods = " without its pods, which stay as they are until they restart" if left_pods else ""
    message = f"being recreated: {name_fields(step.drift)} differed"
    # A Job that has run to its end must not run again if its replacement is refused.
    finished = ending_of(before)
    last_sync = LastSync(applied=entry.last_sync.applied, finished=finished) if finished else LastSync()
    entry = _repaired(entry, fields, now) if is_repair(entry, child) else entry
    entry = entry.now(State.PROGRESSING, message, last_sync=last_sync)
    return Result(
        entry, [Event(Reason.RECREATING, f"deleted{pods}, as it differed in {in_words(fields)}")], again=True
    )


def _repaired(entry: Entry, fields: list[Object], now: datetime) -> Entry:
    return replace(entry, last_repair={"time": format_time(now), "drift": fields})
