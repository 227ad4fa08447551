"""Who else has a say in a child: other Renders that share it, and objects that take over one of its fields."""

from collections.abc import Callable

from trimtab.fields.objects import Key, Object, key_of
from trimtab.fields.paths import Path
from trimtab.kinds import kind_of
from trimtab.render.claims import Listing, listings_of


class Sharers:
    """The listings of shared objects by every Render in the cluster, whichever shard it is in."""

    def __init__(self, wake: Callable[[str], None]) -> None:
        self._wake = wake
        self._listings: dict[Key, set[Listing]] = {}

    def of(self, key: Key) -> list[Listing]:
        return [listing for listing in self._listings.get(_anywhere(key), ()) if listing.is_for(key)]

    def render_changed(self, old: Object | None, new: Object | None) -> None:
        before, after = (set(listings_of(render)) if render else set() for render in (old, new))
        for listing in before ^ after:
            place = _anywhere(listing.key)
            listings = self._listings.setdefault(place, set())
            (listings.add if listing in after else listings.discard)(listing)
            for other in listings:
                self._wake(other.render)
            if not listings:
                del self._listings[place]


def _anywhere(key: Key) -> Key:
    """A listing cannot know whether its kind has a namespace."""
    return key._replace(namespace="")


class Claims:
    """Fields that objects such as autoscalers have taken over."""

    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._claims: dict[Key, set[tuple[Key, Path]]] = {}

    def on(self, key: Key) -> list[Path]:
        return [path for _, path in self._claims.get(key, ())]

    def claimant_changed(self, old: Object | None, new: Object | None) -> None:
        before, after = _claims_of(old), _claims_of(new)
        for claim in before ^ after:
            target = claim[0]
            claims = self._claims.setdefault(target, set())
            (claims.add if claim in after else claims.discard)(claim[1:])
            if not claims:
                del self._claims[target]
            self._wake(target)


def _claims_of(claimant: Object | None) -> set[tuple[Key, Key, Path]]:
    if claimant is None or (claims := kind_of(claimant).claims) is None:
        return set()
    return {(target, key_of(claimant), path) for target, path in claims(claimant)}
