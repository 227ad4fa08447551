"""Who wrote what, as far as an admission request shows it."""

from enum import Enum, auto
from functools import lru_cache

from trimtab import names
from trimtab.admission.workloads import template_path
from trimtab.fields.managers import entries_of, holds_change, is_person, managers_of, with_managed_fields_of
from trimtab.fields.objects import Object
from trimtab.kinds.kind import Fields

_ROLLOUT = "kubectl-rollout"
# `rollout undo` names no field manager, so the server derives one from the name of the program.
_KUBECTL = (_ROLLOUT, "kubectl", "kubectl.exe", "oc", "oc.exe", "kubectl-argo-rollouts")
# People's tools that may send a file, which knows nothing of the stamps on the live object.
_SEND_FILES = frozenset({*_KUBECTL, "curl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace"})
_DEPLOY_TOOLS = frozenset(
    {"helm", "helm-controller", "kustomize-controller", "argocd-controller", "argocd-application-controller"}
)


@lru_cache(maxsize=256)  # every review of a restarted workload asks
def edits_live_object(manager: str) -> bool:
    """Whether a field manager starts from the live object, so that a stamp which it drops was meant to go."""
    return manager in ("Reloader", names.GIVE_WAY) or (manager not in _SEND_FILES and is_person(manager))


def is_written_from_manifests(workload: Object) -> bool:
    """Whether only people and deployment tools wrote its pod template. Those accept an added annotation.

    Without managedFields its writer is unknown, and may be an operator.
    """
    managers = managers_of(workload, template_path(workload))
    return bool(managers) and all(manager in _DEPLOY_TOOLS or is_person(manager) for manager in managers)


class RolloutCommand(Enum):
    """The `kubectl rollout` commands. Their write is stored even if its stamp is older, or gone."""

    RESTART = auto()
    UNDO = auto()


def rollout_command_of(
    new: Object, old: Object, path: Fields, field_manager: str, *, is_alike: bool
) -> RolloutCommand | None:
    """Which `kubectl rollout` command made this write, if one did. `is_alike`: it changes only stamps."""
    writer = field_manager or _kubectl_that_wrote(new, old, path)
    if writer == _ROLLOUT:
        return RolloutCommand.RESTART if is_alike else RolloutCommand.UNDO
    return RolloutCommand.UNDO if writer and not field_manager else None


def _kubectl_that_wrote(new: Object, old: Object, path: Fields) -> str | None:
    """managedFields already reflects the write."""
    for entry in entries_of(new, _KUBECTL):
        if entry.operation == "Update" and not entry.subresource and holds_change(entry, new, old, path):
            return entry.manager
    return None


def is_apply(workload: Object, field_manager: str) -> bool:
    """Whether the write is a server-side apply."""
    return any(it.operation == "Apply" for it in entries_of(workload, [field_manager]))


def as_no_op(admitted: Object, old: Object, field_manager: str) -> Object:
    """A write of which nothing is left, with the stored managedFields, so that the server stores nothing.

    The server has already taken the fields that the write dropped from their owners. That alone would be a
    new resourceVersion, and so an event for the operator to answer.
    """
    if admitted["spec"] != old["spec"] or (no_op := with_managed_fields_of(old, admitted)) is admitted:
        return admitted
    written = ("labels", "annotations", "finalizers", "ownerReferences")
    if any(admitted["metadata"].get(it) != old["metadata"].get(it) for it in written):
        return admitted
    # An apply that changes no value still says which fields its manager claims.
    return admitted if is_apply(admitted, field_manager) else no_op
