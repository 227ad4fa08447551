"""What the words of a status mean: a phase such as `ScalingUp`, a condition's type, a reason."""

import re
from functools import lru_cache

from trimtab.names import State

_BAD = """
    aborted backoff blocked broken canceled cancelled cannot conflict conflicted corrupt corrupted crash
    crashed critical dead degraded denied down err error errored errors evicted exceeded exception expired
    fail failed failing failure failures fatal fault faulted faulty forbidden inconclusive insufficient
    invalid killed lost malformed misconfigured mismatch red refused rejected revoked stalled stuck timedout
    timeout unable unauthorized unhealthy unreachable unrecoverable unschedulable unsuccessful unsupported
"""
_UNSETTLED = """
    applying awaiting bootstrapping building configuring creating deleting deploying disconnected draining
    drifted finalizing incomplete init initialising initializing initiated inprogress installing issuing
    joining migrating notready offline outdated partial partially pending preparing processing progress
    progressing promoting provisioning pulling queued rebalancing reconciling reconfiguring recovering
    requested resizing restarting restoring retrying rolling scaling stale starting stopping submitted
    syncing terminating unapproved unavailable unbound uninitialized unknown unprovisioned unready
    unresolved unscheduled unsynced updating upgrading validating verifying wait waiting warning yellow
"""
# Not "running" or "active", which are said of unfinished work too, and are false of what is well and idle.
_GOOD = """
    accepted admitted applied approved attached available bound complete completed configured connected
    created deployed done established finished green healthy initialized installed issued ok online pass
    passed programmed provisioned reachable ready reconciled registered resolved succeeded success
    successful synced synchronized valid validated verified
"""
_MEANINGS = {
    word: state
    for words, state in ((_BAD, State.FAILED), (_UNSETTLED, State.PROGRESSING), (_GOOD, State.READY))
    for word in words.split()
}
_PHRASES = {
    "not found": State.PROGRESSING,
    "not running": State.PROGRESSING,
    "not started": State.PROGRESSING,
    "out of date": State.PROGRESSING,
    "out of sync": State.PROGRESSING,
    "rolled back": State.FAILED,
    "timed out": State.FAILED,
}
_CHANGES = "creating deleting initializing installing migrating provisioning restarting updating upgrading"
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
    spaced = " ".join(words_of(text))
    found = [state for phrase, state in _PHRASES.items() if phrase in spaced]
    negated = False
    for word in words_of(text):
        if state := _MEANINGS.get(word):
            found.append((State.PROGRESSING if state is State.READY else State.READY) if negated else state)
        negated = word in _NEGATIONS or (negated and not state)
    if State.FAILED in found:
        return State.FAILED
    return found[-1] if found else None


def opening_of(message: object) -> State | None:
    """What a sentence's first word says is amiss, as in `Failed to …` or `Waiting for …`."""
    state = meaning_of(" ".join(words_of(message)[:1]))
    return None if state is State.READY else state


def is_activity(phase: str) -> bool:
    """Whether a phase names work that will end, such as `Cloning`."""
    return any(word.endswith("ing") and word not in _LASTING.split() for word in words_of(phase)[:1])


def is_change(name: str) -> bool:
    """Whether a condition names a change of the object itself, such as `ControlPlaneUpdating`."""
    return meaning_of(name) is State.PROGRESSING and words_of(name)[-1] in _CHANGES.split()


def is_error_field(name: str) -> bool:
    """Such as `error`, `errMsg`, `syncErrors` or `failureReason`."""
    words = [word for word in words_of(name) if word not in ("description", "message", "msg", "reason")]
    return bool(words) and words[-1] in _ERRORS


def is_past(name: str) -> bool:
    """Whether it is about an earlier run, as `lastBackup` is, and not about the controller's latest attempt."""
    words = set(words_of(name))
    return bool(words & {"last", "previous", "history"}) and not words & {"operation", "reconcile", "sync"}
