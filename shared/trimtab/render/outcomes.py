"""The words for each way in which a step can end: the child's entry in status, and the Event."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeAlias

from trimtab.child.answers import remember
from trimtab.child.drift import Comparison
from trimtab.child.marks import is_ours
from trimtab.child.memory import Memory, ending_of
from trimtab.child.model import Child
from trimtab.child.readiness import criteria_of, health_by, reported
from trimtab.child.steps import Blocked, Create, Delete, Situation, Update
from trimtab.fields.changes import Change, name_fields, without
from trimtab.fields.objects import Key, Object, dig
from trimtab.fields.times import format_time
from trimtab.kinds.rollout import has_old_pods
from trimtab.kinds.sources import sources_of
from trimtab.names import IGNORE, Reason, State
from trimtab.render.inventory import Entry, in_words, report
from trimtab.render.results import Event, Result
from trimtab.render.steps import Protect, Prune, Step

Write: TypeAlias = Create | Update | Delete


def finished(entry: Entry) -> Entry:
    is_failed = entry.memory.finished == State.FAILED
    state, ending = (State.FAILED, "failed") if is_failed else (State.READY, "finished")
    return entry.now(state, f"{ending}, and was removed. Change its manifest to run it again.")


def in_sync(entry: Entry, child: Child, found: Comparison, situation: Situation) -> Entry:
    live, admitted, _ = found
    criteria = criteria_of(child.form)
    state, message = health_by(criteria, live)
    values = reported(criteria, live) if criteria.report and is_ours(child.owner, live) else None
    still_uses = _still_used(child, live)
    if (values, None, still_uses) != (entry.values, entry.replicas, entry.still_uses):
        entry = replace(entry, values=values, replicas=None, still_uses=still_uses)
    if state is State.READY and admitted:
        message = f"in sync as admitted: the API server stores {name_fields(admitted)} differently"
    return entry.now(state, message, memory=remember(child, found, situation))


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
    return replace(entry, memory=replace(entry.memory, finished=ending_of(last_seen)))


def left_alone(entry: Entry, live: Object | None, drift: Sequence[Change], enforcer: str | None) -> Entry:
    """It differs, and this Render does not write it. `enforcer` is the other Render that does, if any."""
    if live is None:
        entry = replace(entry, values=None)
        if enforcer:
            return entry.now(State.PROGRESSING, f"waiting for Render {enforcer} to create it")
        return entry.now(State.DRIFTED, "it does not exist")
    fields, memory = report(drift, live), entry.memory.about(live)
    if enforcer:
        message = f"Render {enforcer} enforces it, and it differs in {name_fields(drift)}"
        return entry.now(State.DEFERRED, message, drift=fields, memory=memory)
    return entry.now(State.DRIFTED, f"differs in {in_words(fields)}", drift=fields, memory=memory)


def blocked(entry: Entry, live: Object | None, why: Blocked) -> Entry:
    memory = entry.memory.about(live) if live and why.drift else entry.memory
    return entry.now(State.BLOCKED, why.message, why.reason, report(why.drift, live), memory)


def contested(entry: Entry, live: Object | None, drift: Sequence[Change]) -> Entry:
    if live is None:
        return entry.now(
            State.CONTESTED, "something keeps deleting it. Stop that, or remove it from the Render."
        )
    fields = report(drift, live)
    message = f"another writer keeps changing {in_words(fields)}. Stop it, or add the field to {IGNORE}."
    return entry.now(State.CONTESTED, message, drift=fields)


def never_run(entry: Entry) -> Entry:
    return entry.now(State.READY, "it is a hook for a test, a rollback or a deletion, and is never run")


def held_back(result: Result) -> Result:
    """Its new form has yet to be written, however well it does with the old one."""
    entry = result.entry
    if entry.state in (State.READY, State.PROGRESSING):
        entry = entry.now(State.PROGRESSING, "its new form is held back")
    return replace(result, entry=entry, held=True, behind=True)


def with_progress(result: Result, child: Child) -> Result:
    """Adds whether the child's present form has yet to be written by this Render."""
    entry = result.entry
    is_anothers = entry.state is State.DEFERRED or entry.reason == Reason.NOT_OURS
    return result if is_anothers or entry.memory.has_applied(child) else replace(result, behind=True)


def unfinished(step: Step, result: Result) -> Result:
    """The result of a step that could not get at its object."""
    entry = result.entry
    if isinstance(step, Protect):
        return replace(result, entry=step.entry)
    if not isinstance(step, Prune):
        return replace(result, behind=True)
    # What this identity was never allowed to read, it has not written either.
    is_moot = entry.state is State.BLOCKED and entry.reason != Reason.UNKNOWN_KIND and not entry.memory.uid
    return replace(
        result, entry=replace(entry, message=f"it cannot be pruned: {entry.message}"), gone=is_moot
    )


def is_repair(entry: Entry, child: Child) -> bool:
    """Whether a write would put back what was there. Applying a changed form is no repair."""
    return entry.memory.applied == child.digest


def created(entry: Entry, child: Child, found: Comparison, situation: Situation, now: datetime) -> Result:
    repair = is_repair(entry, child)
    entry = _repaired(entry, [], now) if repair else entry
    return Result(
        in_sync(entry, child, found, situation),
        [Event(Reason.CREATED, "it had been deleted" * repair)],
        wrote=True,
    )


def updated(
    entry: Entry,
    child: Child,
    step: Update,
    before: Object,
    found: Comparison,
    situation: Situation,
    now: datetime,
) -> Result:
    fields = report(without(step.drift, found.changes), before)
    events = []
    if not is_ours(child.owner, before):
        events = [Event(Reason.ADOPTED)]
    elif fields and is_repair(entry, child):
        entry, events = _repaired(entry, fields, now), [Event(Reason.REPAIRED, in_words(fields))]
    elif fields:
        events = [Event(Reason.UPDATED, in_words(fields))]
    return Result(in_sync(entry, child, found, situation), events, wrote=True)


def deleted(entry: Entry, step: Delete, before: Object, now: datetime, *, left_pods: bool) -> Result:
    """The memory goes with the object, so the create that follows is not counted as a second repair."""
    fields = report(step.drift, before)
    pods = " without its pods, which stay as they are until they restart" if left_pods else ""
    message = f"being recreated: {name_fields(step.drift)} differed"
    entry = _repaired(entry, fields, now).now(State.PROGRESSING, message, memory=Memory())
    return Result(
        entry, [Event(Reason.RECREATING, f"deleted{pods}, as it differed in {in_words(fields)}")], wrote=True
    )


def _repaired(entry: Entry, fields: list[Object], now: datetime) -> Entry:
    return replace(entry, last_repair={"time": format_time(now), "drift": fields})
