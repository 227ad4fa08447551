"""Admission: canonical form, site defaults, API defaults, stamps.

The pipeline is pure and idempotent. It has no clock and does no I/O, and all that it remembers is on the
object, so every replica of the webhook gives the same answer.
"""

from trimtab.admission.context import Admitted, Context, Step
from trimtab.admission.pod import admit_pod
from trimtab.admission.previews import preview
from trimtab.admission.render import admit_render
from trimtab.admission.site.defaults import WorkloadDefaults, parse_defaults
from trimtab.admission.workload import admit_workload

__all__ = [
    "Admitted",
    "Context",
    "Step",
    "WorkloadDefaults",
    "admit_pod",
    "admit_render",
    "admit_workload",
    "parse_defaults",
    "preview",
]
