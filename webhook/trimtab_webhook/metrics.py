"""Admission metrics. Every label takes its values from a fixed set, whatever a request says."""

from enum import StrEnum
from functools import cache

from prometheus_client import Counter, Histogram

from trimtab import names
from trimtab.admission.workloads import WORKLOADS
from trimtab.kinds import custom_workload_kinds

_KINDS = {names.RENDER_KIND, names.WORKLOAD_DEFAULTS_KIND, "Pod", *(kind for _, kind in WORKLOADS)}
OTHER = "other"


class Outcome(StrEnum):
    UNCHANGED = "unchanged"
    PATCHED = "patched"
    OBSERVED = "observed"
    REFUSED = "refused"
    ERROR = "error"
    MALFORMED = "malformed"


_REVIEWS = Counter(
    "trimtab_admission_reviews", "Admission reviews answered.", ["kind", "operation", "outcome"]
)
_DURATION = Histogram(
    "trimtab_admission_duration_seconds",
    "Time from a review being parsed to its answer being ready.",
    ["kind"],
    buckets=(0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10),
)
RESTARTS_KEPT = Counter("trimtab_admission_restarts_kept", "Writes that would have reverted a restart.")
RESTARTS_REVERTED = Counter("trimtab_admission_restarts_reverted", "Such writes where Trimtab only observes.")
READ_FAILURES = Counter(
    "trimtab_admission_read_failures", "Reads from the cluster that failed during a review."
)


def count_review(kind: str, operation: str, outcome: Outcome, seconds: float) -> None:
    if kind not in _KINDS and kind not in (custom.name for custom in custom_workload_kinds()):
        kind = OTHER
    reviews, duration = _series(kind, operation, outcome)
    reviews.inc()
    duration.observe(seconds)


def count_malformed() -> None:
    _REVIEWS.labels(OTHER, OTHER, Outcome.MALFORMED).inc()


@cache
def _series(kind: str, operation: str, outcome: Outcome) -> tuple[Counter, Histogram]:
    return _REVIEWS.labels(kind, operation, outcome), _DURATION.labels(kind)


# An alert on a rate misses the first error of a series that did not exist before it.
for _kind in sorted(_KINDS):
    for _operation in ("CREATE", "UPDATE"):
        _series(_kind, _operation, Outcome.ERROR)
