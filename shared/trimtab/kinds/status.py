"""Reading a status: the conventions that most kinds share."""

import re
from typing import Any

from trimtab.fields.objects import Object, dig
from trimtab.kinds.fields import each
from trimtab.kinds.kind import Health
from trimtab.names import State

READY = Health(State.READY)
UNOBSERVED = Health(State.PROGRESSING, "its controller has not seen the latest change yet")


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


def by_convention(live: Object) -> Health:
    """The rules of kstatus. An object that reports nothing is Ready."""
    if is_outdated(live.get("status"), live):
        return UNOBSERVED
    if stalled := condition(live, "Stalled", "True"):
        return failed(explain(stalled, "stalled"))
    if reconciling := condition(live, "Reconciling", "True"):
        return progressing(explain(reconciling, "reconciling"))
    if ready := condition(live, "Ready"):
        return UNOBSERVED if is_outdated(ready, live) else when_true(live, "Ready")
    return READY


def is_outdated(report: Any, live: Object) -> bool:
    """Whether a status or a condition says that it describes an older generation, as a number or as text."""
    observed = str(dig(report, "observedGeneration"))
    is_number = re.fullmatch(r"-?[0-9]{1,18}", observed)  # and not a hash, which some put there
    return bool(is_number) and int(observed) < (dig(live, "metadata", "generation") or 0)
