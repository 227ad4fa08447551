"""Trimtab's library: know what the API server will store, and decide what to do about a difference.

The names below are the public API. Everything in a submodule may change between releases.
"""

from typing import TYPE_CHECKING, Any

from trimtab.child.decide import decide
from trimtab.child.decisions import (
    Blocked,
    Create,
    Decision,
    Delete,
    DryRun,
    Nothing,
    Situation,
    Trial,
    Update,
    Wait,
)
from trimtab.child.model import Child, Owner, child_of
from trimtab.child.refusals import Refusal
from trimtab.errors import InvalidInput
from trimtab.fields.changes import Change, diff
from trimtab.normal import normalize
from trimtab.render.authoring import Readiness, build_render, readiness, readiness_of

if TYPE_CHECKING:
    from trimtab_controller.forecast import Admission, admit

__all__ = [
    "Admission",
    "Blocked",
    "Change",
    "Child",
    "Create",
    "Decision",
    "Delete",
    "DryRun",
    "InvalidInput",
    "Nothing",
    "Owner",
    "Readiness",
    "Refusal",
    "Situation",
    "Trial",
    "Update",
    "Wait",
    "admit",
    "build_render",
    "child_of",
    "decide",
    "diff",
    "normalize",
    "readiness",
    "readiness_of",
]


def __getattr__(name: str) -> Any:
    """`admit` runs the controller's own executor, which the webhook and most callers have no need to load."""
    if name in ("Admission", "admit"):
        from trimtab_controller import forecast

        return getattr(forecast, name)
    raise AttributeError(f"module 'trimtab' has no attribute {name!r}")
