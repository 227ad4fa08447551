"""What the words of a status mean: a phase such as `ScalingUp`, a condition's type, a reason."""

import re
from functools import lru_cache

from trimtab.names import State

_BAD = """
    aborted backoff blocked broken conflicted crash crashed degraded denied err error errored errors
    exceeded fail failed failing failure failures fatal faulted invalid lost misconfigured red refused
    rejected stalled timeout unhealthy unreachable unrecoverable unschedulable
"""
_UNSETTLED = """
    applying bootstrapping building configuring creating deleting deploying disconnected inprogress
    initialising initializing installing migrating offline pending preparing processing progress progressing
    provisioning queued reconciling recovering resizing restarting restoring rolling scaling starting
    stopping terminating unavailable unknown unready updating upgrading waiting warning yellow
"""
# Not "running" or "active", which are said of unfinished work too, and are false of what is well and idle.
_GOOD = """
    accepted admitted applied available bound complete completed configured connected created deployed
    established green healthy initialized installed ok online programmed provisioned ready reconciled
    resolved succeeded success successful synced synchronized valid validated
"""
_MEANINGS = {
    word: state
    for words, state in ((_BAD, State.FAILED), (_UNSETTLED, State.PROGRESSING), (_GOOD, State.READY))
    for word in words.split()
}
_LASTING = """
    existing following leading listening missing monitoring operating passing polling replicating running
    serving sleeping streaming watching working
"""
_ERRORS = {"err", "error", "errors", "failure"}
_NEGATIONS = {"no", "non", "not", "without"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST = 100


def words_of(text: object) -> tuple[str, ...]:
    """`NotReady`, `NOT_READY` and `not ready` are the same two words. What is not text has none."""
    return _split(text[:_LONGEST]) if isinstance(text, str) else ()


@lru_cache(maxsize=1024)
def _split(text: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(text))


def meaning_of(text: object) -> State | None:
    """What holds of an object that this is said of. None if no word is known.

    A failure outranks the rest. Otherwise the last word decides: `ProvisioningSucceeded`, `InstallPending`.
    """
    found: list[State] = []
    negated = False
    for word in words_of(text):
        if state := _MEANINGS.get(word):
            found.append((State.PROGRESSING if state is State.READY else State.READY) if negated else state)
        negated = word in _NEGATIONS or (negated and not state)
    if State.FAILED in found:
        return State.FAILED
    return found[-1] if found else None


def is_activity(phase: str) -> bool:
    """Whether a phase names work that will end, such as `Cloning`."""
    return any(word.endswith("ing") and word not in _LASTING.split() for word in words_of(phase)[:1])


def is_error_field(name: str) -> bool:
    """Such as `error`, `errMsg`, `syncErrors` or `failureReason`."""
    words = [word for word in words_of(name) if word not in ("description", "message", "msg", "reason")]
    return bool(words) and words[-1] in _ERRORS


def is_past(name: str) -> bool:
    """Whether it is about an earlier run, as `lastBackup` is, and not about the controller's latest attempt."""
    words = set(words_of(name))
    return bool(words & {"last", "previous", "history"}) and not words & {"operation", "reconcile", "sync"}
