"""The controller's metrics. No label holds a name, so their number is bounded."""

from prometheus_client import Counter, Gauge, Histogram

from trimtab.names import Reason, State

LEADER = Gauge("trimtab_controller_leader", "1 while this process holds its shard's Lease.")
QUEUE_DEPTH = Gauge("trimtab_queue_depth", "Renders that are waiting for a pass.")
PASSES = Histogram(
    "trimtab_reconcile_seconds",
    "How long a pass over one Render took.",
    buckets=(0.001, 0.01, 0.05, 0.25, 1, 5, 30),
)
ERRORS = Counter("trimtab_reconcile_errors", "Failures, of a pass or of one child, that will be tried again.")
WRITES = Counter("trimtab_writes", "Writes sent to the API server, Events and the Lease apart.", ["verb"])
REPAIRS = Counter("trimtab_repairs", "Children put back after someone changed or deleted them.")
FIGHTS = Counter("trimtab_fights", "Times that a child became contested.")
RENDERS = Gauge("trimtab_renders", "Renders, by the reason of their Ready condition.", ["reason"])
PAUSED = Gauge("trimtab_renders_paused", "Renders that are paused, as a whole or for some child.")

RENDER_REASONS = (*State, Reason.SUSPENDED, Reason.NOT_ADMITTED, Reason.INVALID)

for verb in ("create", "update", "delete", "dry_run", "status", "render", "history"):
    WRITES.labels(verb)
