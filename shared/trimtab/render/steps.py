"""What a plan can ask for. Each step concerns one child, and comes to one `Result`."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from trimtab.child.refusals import Refusal
from trimtab.child.steps import Situation, Trial
from trimtab.fields.objects import Key, Object
from trimtab.fields.paths import Path
from trimtab.render.claims import Listing
from trimtab.render.inventory import Entry
from trimtab.render.item import Item


class Apply(NamedTuple):
    """Compare a listed child with the live object, and put that right."""

    item: Item
    entry: Entry
    enforcing: bool
    """False to report drift and write nothing."""
    defers_to: str | None = None
    """The other Render that enforces it."""
    claimed: Sequence[Path] = ()
    """Its fields that an autoscaler has taken over."""
    held: bool = False
    """A new form must wait, for an earlier wave or a refused release. Drift from an applied one is still repaired."""
    behind: Sequence[Key] = ()
    """Config that its pods use, and that is not yet as the Render has it."""
    is_new: bool = False
    """Nothing is known of it, so it probably does not exist."""

    def situation(self, entry: Entry, answers: Mapping[Trial, Object | Refusal]) -> Situation:
        return Situation(
            enforcing=self.enforcing,
            memory=entry.memory,
            claimed=self.claimed,
            behind=self.behind,
            answers=answers,
        )


class Prune(NamedTuple):
    """Let go of a child that the Render has dropped: delete it, unless it is kept or another Render wants it."""

    entry: Entry
    enforcing: bool
    held: bool = False
    """It may be read, and handed over, but not deleted yet."""
    has_heir: bool = False
    """Another Render wants it, and has shown its right to it."""
    claimants: Sequence[Listing] = ()
    """Renders that want it, and are its heirs only if the server says that they may read it."""
    wanted: Collection[Key] = ()
    """The Render's children that are to stay, and must not go along with it."""
    blocks: tuple[Item, Refusal] | None = None
    """A refused child that it may be in the way of. If dry runs show that, it goes although it is held."""
    is_inside: bool = False
    """A Namespace or CRD that would take it along is to be pruned after it."""


class Protect(NamedTuple):
    """Let a wish to keep a child reach it, in a Render that does nothing else."""

    item: Item
    entry: Entry


class Try(NamedTuple):
    """Ask by dry run whether a child of an atomic release could be written. Its result is Ready if so."""

    step: Apply
    earlier: Sequence[Item]
    """The changes that the release makes before this one."""
    dropped: Sequence[Entry]
    """Children of its kind that would make room for it."""

    @property
    def item(self) -> Item:
        return self.step.item

    @property
    def entry(self) -> Entry:
        return self.step.entry


Step: TypeAlias = Apply | Prune | Protect | Try
