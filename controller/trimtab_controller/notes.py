"""What the controller knows of a Render beyond what is stored. Losing it costs a few reads, and nothing else."""

from dataclasses import dataclass, field

from trimtab.fields.objects import Key, Object
from trimtab_controller.inventory import Entry
from trimtab_controller.pacing import Fight, Retry


@dataclass(slots=True)
class ChildNotes:
    read_as: tuple[str, str] | None = None
    """The identity that has shown that it may read the object, and the form that was then asked about."""
    verdict: tuple[str, Entry] | None = None
    """What the server's answers came to, by a digest of all that was asked, so as not to ask again."""
    expired: Object | None = None
    """The object as last seen, if it had finished and removed itself."""
    spared: str = ""
    """The form for which the marks that save it from deletion have been written."""
    retry: Retry | None = None
    fight: Fight | None = None


@dataclass(slots=True)
class Notes:
    uid: str = ""
    generation: int = 0
    reason: str = ""
    """That of the Ready condition after the last pass."""
    children: dict[Key, ChildNotes] = field(default_factory=dict)
    strays: dict[Key, str] = field(default_factory=dict)
    """Objects seen with this Render's mark that its status may not list, with their apiVersion."""
    unsaved: dict[Key, Entry] | None = None
    """The inventory, while it is not yet in status."""
    status_due: float = 0
    """When a new Render gets its first status, Ready or not."""
    retry: Retry = field(default_factory=Retry)

    def of(self, key: Key) -> ChildNotes:
        return self.children.setdefault(key, ChildNotes())

    def follow(self, render: Object) -> None:
        """A changed Render ends every back-off, and one made anew under the same name inherits nothing."""
        uid, generation = render["metadata"]["uid"], render["metadata"]["generation"]
        if uid != self.uid:
            self.children, self.unsaved, self.status_due = {}, None, 0
        elif generation != self.generation:
            for child in self.children.values():
                child.verdict = child.retry = child.fight = None
        self.uid, self.generation = uid, generation
