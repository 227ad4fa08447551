"""Chooses which writes are worth a close look, so that the radar's cost has a ceiling. No I/O and no clock.

Most writes only raise a counter in a table of fixed size. An object written three times within a minute
becomes a suspect, and its writes are compared field by field, within a budget for it and one for all.
"""

from collections import OrderedDict
from dataclasses import dataclass, field

from trimtab import names
from trimtab.admission.loops import Loop
from trimtab.fields.objects import Object, dig, key_of
from trimtab_webhook.radar.evidence import Evidence

WINDOW_SECONDS = 180
"""How long evidence counts. Then an object starts afresh, and a loop that goes on is found again."""
MAX_SUSPECTS = 256

_COUNTERS = 1 << 16  # two objects that share one are merely suspected sooner
_COUNTING_SECONDS = 60
_UNSUSPICIOUS_WRITES = 2
_IDLE_SECONDS = 20


@dataclass(slots=True)
class _Budget:
    amount: int
    seconds: float
    left: int = 0
    until: float = float("-inf")

    def is_spent(self, now: float) -> bool:
        if now >= self.until:
            self.left, self.until = self.amount, now + self.seconds
        return not self.left


@dataclass(slots=True)
class _Suspect:
    since: float
    examined: float
    budget: _Budget = field(default_factory=lambda: _Budget(40, seconds=10))
    evidence: Evidence = field(default_factory=Evidence)


class Detector:
    def __init__(self) -> None:
        self._counts = bytearray(_COUNTERS)
        self._counted_until = float("-inf")
        self._suspects: OrderedDict[str, _Suspect] = OrderedDict()  # by UID, the longest unexamined first
        self._budget = _Budget(500, seconds=5)

    def observe(self, request: Object, admitted: Object, now: float) -> Loop | None:
        """Takes the request of an AdmissionReview, and the object as admission left it."""
        is_deletion = request.get("operation") == "DELETE" and bool(request.get("oldObject"))
        if request.get("dryRun") or not (is_deletion or request.get("operation") == "UPDATE"):
            return None
        stored = request["oldObject"]["metadata"]
        # What is deleted comes back with another UID.
        uid = str(tuple(key_of(request["oldObject"]))) if is_deletion else stored.get("uid", "")
        suspect = self._suspects.get(uid)
        if suspect is not None and now - suspect.since > WINDOW_SECONDS:
            del self._suspects[uid]
            suspect = None
        if suspect is None and (suspect := self._suspect_if_busy(uid, now)) is None:
            return None
        if suspect.budget.is_spent(now) or self._budget.is_spent(now):
            return None

        if not is_deletion and not _is_evidence(request):
            return None
        suspect.budget.left -= 1
        self._budget.left -= 1
        suspect.examined = now
        self._suspects.move_to_end(uid)
        if is_deletion:
            return suspect.evidence.add_deletion(request, now)
        return suspect.evidence.add(request, admitted, now)

    def _suspect_if_busy(self, uid: str, now: float) -> _Suspect | None:
        if now >= self._counted_until:
            self._counts, self._counted_until = bytearray(_COUNTERS), now + _COUNTING_SECONDS
        counter = hash(uid) % _COUNTERS
        if self._counts[counter] < _UNSUSPICIOUS_WRITES:
            self._counts[counter] += 1
            return None
        if len(self._suspects) >= MAX_SUSPECTS:
            # Busy suspects keep their place: were each newcomer to evict one, none would ever be proven.
            if now - next(iter(self._suspects.values())).examined < _IDLE_SECONDS:
                return None
            self._suspects.popitem(last=False)
        suspect = self._suspects[uid] = _Suspect(since=now, examined=now)
        return suspect


def _is_evidence(update: Object) -> bool:
    # Admission runs before the server compares versions, so a write that is about to conflict comes too.
    version = update["oldObject"]["metadata"].get("resourceVersion")
    if (update["object"]["metadata"].get("resourceVersion") or version) != version:
        return False
    # The restarter paces itself, and reports for itself.
    return dig(update, "options", "fieldManager") not in (
        names.RESTARTER,
        names.CONFIG_RECORDER,
        names.GIVE_WAY,
    )
