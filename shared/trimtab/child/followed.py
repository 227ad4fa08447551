"""What differs for a child that belongs to a Helm release.

Such a child carries no mark of Trimtab's, so nothing has to be taken off it when its Render goes. And what Helm's
run left in it is never drift, even where the record says otherwise: putting that right would undo Helm.
"""

from typing import NamedTuple

from trimtab import helm, names
from trimtab.fields.managers import ManagerEntry, Owners, entries_of, is_person
from trimtab.fields.objects import Object


class Followed(NamedTuple):
    """The Helm release that a Render follows."""

    namespace: str
    release: str
    finished: str = ""
    """When Helm's run ended, by the API server's clock."""
    hooks_began: str = ""
    """When it began, if it ran hooks."""

    @classmethod
    def of(cls, release: helm.Release) -> "Followed":
        return cls(release.namespace, release.record.release, release.finished, release.hooks_began)

    def other_release(self, live: Object) -> str | None:
        """The other release that has taken the object over, as `helm upgrade --take-ownership` does.

        An annotation of Helm's that a person has changed or removed names no other release. It is drift.
        """
        marked = helm.release_of(live)
        if marked is None or marked == self[:2]:
            return None
        marks = zip((helm.RELEASE_NAMESPACE, names.HELM_RELEASE), marked, self[:2], strict=True)
        is_taken = any(found != own and _program_holding(live, name) for name, found, own in marks)
        return "/".join(marked) if is_taken else None

    def entries_in(self, live: Object) -> list[ManagerEntry]:
        """Those of managedFields that are the release's doing: Helm's, and a program's that wrote before Helm ended.

        The second sort covers hooks, which may patch any of the release's objects. Many run kubectl, so while a run
        with hooks lasts, a person's tool counts too.
        """
        deployers = (helm.FIELD_MANAGER, deployer_of(live))
        return [
            entry for entry in entries_of(live) if entry.manager in deployers or self._may_be_a_hooks(entry)
        ]

    def _may_be_a_hooks(self, entry: ManagerEntry) -> bool:
        if not (entry.time and entry.time < self.finished):
            return False
        return not is_person(entry.manager) or "" < self.hooks_began < entry.time


def deployer_of(live: Object) -> str | None:
    """The field manager under which Helm wrote the object. A program that embeds Helm has its own."""
    return _program_holding(live, names.HELM_RELEASE)


def _program_holding(live: Object, annotation: str) -> str | None:
    holders = Owners.of(live).at("metadata", "annotations", annotation).managers
    return next((it for it in holders if not (it.startswith(names.FIELD_MANAGER) or is_person(it))), None)
