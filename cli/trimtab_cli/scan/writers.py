"""What a field manager's name and entry say about who wrote an object."""

from trimtab.fields.managers import ManagerEntry, is_person

_KUBERNETES = frozenset(
    {"k3s", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubelite"}
)
_CREATING = frozenset(f"kubectl-{verb}" for verb in ("autoscale", "create", "expose", "run"))
_EDITING = frozenset(
    f"kubectl-{verb}" for verb in ("annotate", "edit", "label", "patch", "replace", "rollout", "set", "taint")
)
# The API server gives this manager the fields that nobody held when an object was first applied.
_NOBODY = "before-first-apply"


def is_kubernetes(manager: str) -> bool:
    """Whether a manager is a part of Kubernetes itself, whose writes follow from other people's."""
    return manager in _KUBERNETES


def only_creates(entry: ManagerEntry) -> bool:
    """Whether the entry proves that a person made the object."""
    return entry.manager in _CREATING


def only_edits(entry: ManagerEntry) -> bool:
    """Whether the entry's writer cannot have made the object."""
    return entry.manager in _EDITING or bool(entry.subresource)


def can_edit(entry: ManagerEntry) -> bool:
    """Whether what an entry holds can be an edit. A program that uses the scale subresource is an autoscaler."""
    if entry.subresource:
        return entry.subresource == "scale" and is_person(entry.manager)
    return entry.manager != _NOBODY
