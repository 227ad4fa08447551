"""Trimtab's library: know what the API server will store, and decide what to do about a difference.

The names below are the public API. Everything in a submodule may change between releases.
"""

from trimtab.admission.offline import Admission, admit
from trimtab.child.decisions import decide
from trimtab.child.model import Child, Owner, child_of
from trimtab.child.refusals import Refusal
from trimtab.child.steps import (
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
from trimtab.errors import InvalidInput
from trimtab.fields.changes import Change, diff
from trimtab.normal import normalize
from trimtab.render.authoring import Readiness, build_render, readiness, readiness_of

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
