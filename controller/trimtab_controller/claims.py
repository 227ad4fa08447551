"""Who else has a say in a child: other Renders that list it, and autoscalers that take over one of its fields."""

from collections.abc import Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

from trimtab.fields.objects import Key, Object, key_of
from trimtab.fields.paths import Path
from trimtab.kinds import kind_of
from trimtab.names import Reason
from trimtab.render.identity import Identity, identity_of
from trimtab.render.model import Render

_Claim = TypeVar("_Claim", bound=Hashable)


class Listing(NamedTuple):
    """One Render's interest in an object that it shares or would adopt. Listings sort oldest first."""

    created: str
    render: str
    shared: bool
    adopts: bool
    active: bool
    refused: bool
    """It cannot write the object just now: its identity lacks the right, or it has no form in force yet."""
    has_read: bool
    """Its identity once had the right. Without that, listing an object must give no hold on it."""
    identity: Identity


class Claims:
    """An index over all Renders and autoscalers. Each change returns the keys whose claims it changed."""

    def __init__(self) -> None:
        self._listings: _Index[Listing] = _Index()
        self._scaled: _Index[Path] = _Index()

    def set_render(self, name: str, render: Render | None) -> set[Key]:
        listings: list[tuple[Key, Listing]] = []
        scaled: list[tuple[Key, Path]] = []
        if render and not render.deleting:
            items, entries = render.items, render.status.entries
            # A shared form that is in force counts, though a release that waits would drop it.
            shared = {key for key, entry in entries.items() if entry.shared and entry.revision}
            shared |= {key for key, item in items.items() if item.shared}
            for key in shared.union(items if render.owner.adopt else ()):
                listings.append((key, _listing(render, key, shared=key in shared)))
            for key, item in items.items():
                if item.scales and key in entries and entries[key].last_sync.uid:
                    scaled += item.scales  # a listed autoscaler holds even while it is absent
        return self._listings.replace(name, listings) | self._scaled.replace(name, scaled)

    def set_autoscaler(self, autoscaler: Object, *, exists: bool = True) -> set[Key]:
        claims = kind_of(autoscaler).claims
        return self._scaled.replace(key_of(autoscaler), claims(autoscaler) if claims and exists else ())

    def others(self, render: Render, key: Key) -> list[Listing]:
        """The other Renders' listings of an object."""
        return [listing for listing in self._listings.get(key) if listing.render != render.name]

    def has_adopter(self, render: Render) -> bool:
        """Whether another Render would adopt something that this one lists."""
        return any(
            listing.adopts
            for key in (render.items if self._listings else ())
            for listing in self.others(render, key)
        )

    def enforcer(self, render: Render, key: Key) -> str | None:
        """The older Render that enforces a shared object. A paused one counts, or its hot fix would be undone."""
        oldest = self.oldest_other(render, key)
        return oldest.render if oldest and oldest[:2] < (render.created, render.name) else None

    def oldest_other(self, render: Render, key: Key) -> Listing | None:
        """The Render that would enforce a shared object without this one."""
        contenders = (it for it in self.others(render, key) if it.shared and it.active and not it.refused)
        return min(contenders, default=None)

    def scaled(self, key: Key) -> list[Path]:
        """The fields of an object that autoscalers have taken over."""
        return self._scaled.get(key)


def _listing(render: Render, key: Key, *, shared: bool) -> Listing:
    entry, identity = render.status.entries.get(key), identity_of(render)
    is_unwritten = entry and not entry.revision and entry.reason in (Reason.HELD, Reason.INVALID)
    return Listing(
        created=render.created,
        render=render.name,
        shared=shared,
        adopts=render.owner.adopt and key in render.items,
        active=render.is_active,
        refused=bool(identity.objection(key) or is_unwritten or (entry and entry.reason == Reason.FORBIDDEN)),
        has_read=bool(entry and entry.last_sync.uid),
        identity=identity,
    )


class _Index(Generic[_Claim]):
    """Claims by the object that they are on, and by who makes them."""

    def __init__(self) -> None:
        self._on: dict[Key, dict[tuple[Hashable, _Claim], None]] = {}
        self._by: dict[Hashable, set[tuple[Key, _Claim]]] = {}

    def __bool__(self) -> bool:
        return bool(self._on)

    def get(self, key: Key) -> list[_Claim]:
        return [claim for _, claim in self._on.get(key, ())]

    def replace(self, claimant: Hashable, claims: Iterable[tuple[Key, _Claim]]) -> set[Key]:
        before, after = self._by.pop(claimant, set()), set(claims)
        if after:
            self._by[claimant] = after
        for key, claim in before - after:
            del self._on[key][claimant, claim]
            if not self._on[key]:
                del self._on[key]
        for key, claim in after - before:
            self._on.setdefault(key, {})[claimant, claim] = None
        return {key for key, _ in before ^ after}
