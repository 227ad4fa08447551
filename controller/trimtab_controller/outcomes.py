"""What each way of ending a child's turn comes to: its entry in status, and the Event. All pure."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypeAlias

from trimtab.child.marks import is_ours
from trimtab.child.memory import Memory, ending_of, remember
from trimtab.child.model import Child
from trimtab.child.steps import Blocked, Create, Delete, Update
from trimtab.fields.changes import Change, name_fields
from trimtab.fields.objects import Object
from trimtab.fields.times import format_time
from trimtab.kinds.health import health
from trimtab.names import IGNORE, Reason, State
from trimtab_controller.inventory import Entry, in_words, report

Write: TypeAlias = Create | Update | Delete


def in_sync(entry: Entry, child: Child, live: Object | None, admitted: Sequence[Change]) -> Entry:
    if live is None:
        state, ending = (
            (State.FAILED, "failed") if entry.memory.finished == State.FAILED else (State.READY, "finished")
        )
        return entry.now(state, f"{ending}, and was removed. Change its manifest to run it again.")
    state, message = health(live)
    if state is State.READY and admitted:
        message = f"in sync as admitted: the API server stores {name_fields(admitted)} differently"
    return entry.now(state, message, memory=remember(child, live, admitted))


def expired(entry: Entry, last_seen: Object) -> Entry:
    """It finished and removed itself between two passes."""
    return replace(entry, memory=replace(entry.memory, finished=ending_of(last_seen)))


def left_alone(entry: Entry, live: Object | None, drift: Sequence[Change], enforcer: str | None) -> Entry:
    """It differs, and this Render does not write it. `enforcer` is the other Render that does, if any."""
    if live is None:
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


def is_repair(entry: Entry, child: Child) -> bool:
    """Whether a write would put back what was there. Applying a changed form is no repair."""
    return entry.memory.applied == child.digest


class Written(NamedTuple):
    entry: Entry
    event: tuple[Reason, str] | None


def created(entry: Entry, child: Child, answer: Object, admitted: Sequence[Change], now: datetime) -> Written:
    repair = is_repair(entry, child)
    entry = _repaired(entry, [], now) if repair else entry
    return Written(in_sync(entry, child, answer, admitted), (Reason.CREATED, "it had been deleted" * repair))


def updated(
    entry: Entry,
    child: Child,
    step: Update,
    before: Object,
    answer: Object,
    admitted: Sequence[Change],
    now: datetime,
) -> Written:
    fields = report([change for change in step.drift if change not in admitted], before)
    event = None
    if not is_ours(child.owner, before):
        event = Reason.ADOPTED, ""
    elif fields and is_repair(entry, child):
        entry, event = _repaired(entry, fields, now), (Reason.REPAIRED, in_words(fields))
    elif fields:
        event = Reason.UPDATED, in_words(fields)
    return Written(in_sync(entry, child, answer, admitted), event)


def deleted(entry: Entry, step: Delete, before: Object, now: datetime) -> Written:
    """The memory goes with the object, so the create that follows is not counted as a second repair."""
    fields = report(step.drift, before)
    message = f"being recreated: {name_fields(step.drift)} differed"
    entry = _repaired(entry, fields, now).now(State.PROGRESSING, message, memory=Memory())
    return Written(entry, (Reason.RECREATING, f"deleted, as it differed in {in_words(fields)}"))


def _repaired(entry: Entry, fields: list[Object], now: datetime) -> Entry:
    return replace(entry, last_repair={"time": format_time(now), "drift": fields})
