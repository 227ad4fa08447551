"""Reading a status: the conventions that most kinds share."""

import re
from collections.abc import Iterator
from typing import Any

from trimtab.fields.objects import Object, dig
from trimtab.fields.paths import format_path
from trimtab.kinds.fields import each
from trimtab.kinds.kind import Fields, Health
from trimtab.kinds.vocabulary import (
    is_activity,
    is_change,
    is_error_field,
    is_past,
    meaning_of,
    opening_of,
    words_of,
)
from trimtab.names import State

READY = Health(State.READY)
UNOBSERVED = Health(State.PROGRESSING, "its controller has not seen the latest change yet")

_GRAVITY = (State.READY, State.PROGRESSING, State.FAILED)
# The first of these that an object has speaks for the whole of it.
_SUMMARY_CONDITIONS = ("Ready", "Available", "Healthy", "Succeeded")
# These count even beside a good summary, which can be about what ran before the latest change.
_OVERRIDING_CONDITIONS = {
    "Stalled",
    "Degraded",
    "Failed",
    "Error",
    "Healthy",
    "Synced",
    "Reconciled",
    "Accepted",
    "Valid",
    "Progressing",
}
_SUMMARY_FIELDS = ("phase", "state", "status", "health")
_SUMMARY_FLAGS = ("ready", "healthy")
_PRESENT = {"conditions", "health", *_SUMMARY_FLAGS}
_VERDICTS = (*_SUMMARY_FIELDS, "condition", "outcome", "result", "stage")
_WANTED = {"desired", "expected"}
_AIMED_AT = {*_WANTED, "target", "update"}
_REACHED = {"ready", "available", "updated", "healthy"}
_LACKING = {"unready", "unavailable", "unhealthy"}
_FILLERS = {"count", "current", "num", "number", "scheduled"}
_OBSERVED = ("observedGeneration", "lastObservedGeneration", "reconciledGeneration")
_DEEPEST = 2


def progressing(message: str) -> Health:
    return Health(State.PROGRESSING, message)


def failed(message: str) -> Health:
    return Health(State.FAILED, message)


def count(live: Object, field: str) -> int:
    """A counter of the status, where zero is omitted."""
    return dig(live, "status", field) or 0


def condition(live: Object, name: str, status: str | None = None) -> Object | None:
    """The condition of that type, if it is there and has the status asked for."""
    for entry in each(live, "status", "conditions"):
        if entry.get("type") == name and status in (None, entry.get("status")):
            return entry
    return None


def explain(entry: Object | None, otherwise: str) -> str:
    """What a condition says for itself."""
    return str(dig(entry, "message") or dig(entry, "reason") or otherwise)


def is_observed(live: Object) -> bool:
    """For kinds whose controller always reports `observedGeneration`."""
    return count(live, "observedGeneration") >= (dig(live, "metadata", "generation") or 0)


def when_true(live: Object, name: str) -> Health:
    """Ready once the condition is true."""
    if condition(live, name, "True"):
        return READY
    return progressing(explain(condition(live, name), f"waiting for the condition {name}"))


def at_once(live: Object) -> Health:
    """For kinds that do their work by existing, whatever their conditions say."""
    return READY


def is_outdated(report: Any, live: Object) -> bool:
    """Whether a status or a condition says that it describes an older generation, as a number or as text."""
    observed = str(next((it for field in _OBSERVED if (it := dig(report, field)) is not None), None))
    is_number = re.fullmatch(r"-?[0-9]{1,18}", observed)  # and not a hash, which some put there
    return bool(is_number) and int(observed) < (dig(live, "metadata", "generation") or 0)


def by_convention(live: Object) -> Health:
    """Ready unless its status says otherwise, in words that are known.

    An object that is wrongly held not ready stops a release for ever. So where a status sums itself up as good,
    its details do not count against it, and what is not understood counts for nothing.
    """
    status = live.get("status")
    if not isinstance(status, dict):
        return READY
    if is_outdated(status, live):
        return UNOBSERVED
    findings = _findings(status, live, ("status",))
    if not condition(live, "Ready", "True"):
        findings += (*_counts(status, live), *_versions(status))
    return max(findings, key=lambda finding: _GRAVITY.index(finding.state), default=READY)


def _findings(report: Object, live: Object, where: Fields) -> list[Health]:
    """What a status says, or a part of one that has a status of its own."""
    # Where conditions are kept as a log, the last of each type stands.
    conditions = {entry["type"]: entry for entry in each(report, "conditions") if words_of(entry.get("type"))}
    if _truth(conditions.get("Reconciling")) and not _truth(conditions.get("Stalled")):
        # In kstatus this means that even a failure is still being retried.
        cause = conditions.get("Ready") if _truth(conditions.get("Ready")) is False else None
        return [progressing(explain(cause or conditions["Reconciling"], "reconciling"))]
    findings = [*_summary_conditions(conditions, live), *_summary_fields(report, where)]
    if READY not in findings:
        findings += _other_conditions(conditions, live)
        findings += _other_fields(report, live, where)
    elif not any(name in conditions for name in _SUMMARY_CONDITIONS):
        # A good phase is often left as it was when a later attempt goes wrong.
        details = (*_other_conditions(conditions, live), *_other_fields(report, live, where))
        findings += (it for it in details if it.state is State.FAILED)
    return findings


def _truth(entry: Object | None) -> bool | None:
    """None if it is unknown or absent. Some list only the conditions that hold, with no status."""
    return _boolean(entry.get("status", entry.get("state", True))) if entry else None


def _boolean(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower()) if isinstance(value, str | bool) else None


def _summary_conditions(conditions: dict[str, Object], live: Object) -> Iterator[Health]:
    summary = next((name for name in _SUMMARY_CONDITIONS if name in conditions), None)
    for name, entry in conditions.items():
        if name == summary and is_outdated(entry, live):
            yield UNOBSERVED
        elif name == summary:
            is_scaled_to_zero = name == "Available" and dig(live, "spec", "replicas") == 0
            yield READY if _truth(entry) or is_scaled_to_zero else _lacking(name, entry)
        elif not is_outdated(entry, live):
            # Ready is meant to sum up the others. Available or a phase may only say that something runs.
            is_failure = State.FAILED in (meaning_of(name), meaning_of(entry.get("reason")))
            is_unsummed = summary != "Ready" and is_failure and not is_past(name)
            if is_unsummed or name in _OVERRIDING_CONDITIONS or is_change(name):
                yield from _objections(name, entry)


def _other_conditions(conditions: dict[str, Object], live: Object) -> Iterator[Health]:
    current = {name: entry for name, entry in conditions.items() if not is_outdated(entry, live)}
    if conditions and not current:
        yield UNOBSERVED
    for name, entry in current.items():
        if not is_past(name):
            yield from _objections(name, entry)


def _objections(name: str, entry: Object) -> Iterator[Health]:
    """A condition objects if it is true and names something bad, or is not true and names something good."""
    meaning, truth = meaning_of(name), _truth(entry)
    reason = meaning_of(entry.get("reason"))
    if meaning is None or name == "Progressing":
        # Only the reason tells. On a Deployment and its imitators, Progressing stays true at rest.
        reason = reason or (None if meaning else opening_of(entry.get("message")))
        is_under_way = truth is None or (
            truth and reason is not State.READY if meaning else reason is State.PROGRESSING
        )
        if reason is State.FAILED:
            yield failed(explain(entry, name))
        elif is_under_way:
            yield progressing(explain(entry, name))
    elif meaning is State.READY:
        if not truth:
            yield _lacking(name, entry)
    elif truth and words_of(name)[-1] != "warning":
        yield Health(State.FAILED if reason is State.FAILED else meaning, explain(entry, name))


def _lacking(name: str, entry: Object) -> Health:
    is_failure = entry.get("severity") == "Error" or meaning_of(entry.get("reason")) is State.FAILED
    message = explain(entry, f"waiting for the condition {name}")
    return failed(message) if is_failure and _truth(entry) is False else progressing(message)


def _summary_fields(report: Object, where: Fields) -> Iterator[Health]:
    for field in _SUMMARY_FIELDS:
        if state := meaning_of(report.get(field)):
            yield READY if state is State.READY else _quoting(state, report, where, field)
    for field in _SUMMARY_FLAGS:
        if (is_set := _flag(report.get(field))) is not None:
            yield READY if is_set else _quoting(State.PROGRESSING, report, where, field)


def _flag(value: Any) -> bool | None:
    """Also as a column of kubectl shows it: `False`, or `1/3`."""
    share = re.fullmatch(r"([0-9]{1,9}) ?/ ?([0-9]{1,9})", value) if isinstance(value, str) else None
    return int(share[1]) >= int(share[2]) if share else _boolean(value)


def _other_fields(report: Object, live: Object, where: Fields) -> Iterator[Health]:
    has_verdict = report.get("conditions") or any(words_of(report.get(field)) for field in _SUMMARY_FIELDS)
    if not has_verdict and words_of(reason := report.get("reason")) and meaning_of(reason) is not State.READY:
        yield progressing(str(reason))  # as on a Pod, a bare reason is given for what is amiss
    if not has_verdict and meaning_of(report.get("message")) is State.FAILED:
        yield failed(report["message"])
    elif not has_verdict and report.get("conditions") == []:
        yield progressing("its controller has reported no condition yet")
    for field, value in report.items():
        if not (words := words_of(field)) or field == "conditions" or is_past(field):
            continue
        if value and is_error_field(field) and isinstance(value, str | list | dict):
            yield failed(
                value if isinstance(value, str) else explain(next(each(value), None), f"it reports {field}")
            )
        elif value is False and (meaning_of(words[0]) is State.READY or words[-1] in _SUMMARY_FLAGS):
            yield _quoting(State.PROGRESSING, report, where, field)
        elif isinstance(value, str) and words[-1] in _VERDICTS:
            state = meaning_of(value) or (State.PROGRESSING if is_activity(value) else State.READY)
            if state is not State.READY:
                yield _quoting(state, report, where, field)
        elif len(where) <= _DEEPEST:
            # An item of a list is a part only if it speaks of the present: other lists are often of past runs.
            for part in each(value):
                if part is value or not _PRESENT.isdisjoint(part):
                    yield from _findings(part, live, (*where, field))


def _quoting(state: State, report: Object, where: Fields, field: str) -> Health:
    value = report[field]
    said = f"{format_path((*where, field))} is {'false' if value is False else value}"
    return Health(state, f"{said}: {cause}" if (cause := explain(report, "")) else said)


def _counts(status: Object, live: Object) -> Iterator[Health]:
    """Fewer are ready than are wanted. A counter that is absent may be zero, or one that the kind lacks."""
    counters = [(words_of(field), value) for field, value in status.items() if type(value) is int]
    replicas = dig(live, "spec", "replicas")
    goals = {("replicas",): status.get("replicas") if replicas is None else replicas} | {
        _counted(words, _WANTED): value for words, value in counters if _WANTED.intersection(words)
    }
    for words, value in counters:
        if value > 0 and (lacking := _LACKING.intersection(words)) and "max" not in words:
            yield progressing(" ".join((str(value), *_counted(words, _LACKING), "are", min(lacking))))
        elif reached := _REACHED.intersection(words):
            things = _counted(words, _REACHED)
            if isinstance(goal := goals.get(things), int) and value < goal:
                yield progressing(" ".join((f"{value} of {goal}", *things, "are", min(reached))))


def _versions(status: Object) -> Iterator[Health]:
    """What runs is not yet what is aimed at, as with `currentRevision` and `updateRevision`."""
    texts = {words_of(field): value for field, value in status.items() if value and isinstance(value, str)}
    for (first, *thing), goal in filter(lambda pair: pair[0], texts.items()):
        if first in _AIMED_AT and thing and texts.get(("current", *thing), goal) != goal:
            yield progressing(f"its {' '.join(thing)} is {texts['current', *thing]}, and not yet {goal}")


def _counted(words: tuple[str, ...], qualities: set[str]) -> tuple[str, ...]:
    """What a counter counts: the same for `readyNodes`, `nodesReady` and `readyNodesCount`."""
    return tuple(word for word in words if word not in qualities and word not in _FILLERS)
