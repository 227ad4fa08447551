"""Which item of one list is which item of another, when positions cannot be trusted."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias

from trimtab.fields.encoding import dumps
from trimtab.fields.objects import dig
from trimtab.fields.paths import MAX_SEGMENTS, name_of

_Trait: TypeAlias = tuple[tuple[str, ...], bytes]

_COMMON = 8  # a value that more items than this have tells none of them apart


def pair(
    ours: Sequence[Any], theirs: Sequence[Any], *, apart: Collection[int] = (), in_order: bool = False
) -> dict[int, int]:
    """For the position of each of `ours` that has a counterpart, the position of that in `theirs`.

    Counterparts are equal, or have one name, or else share half their values or texts. Those of `theirs` that
    stand `apart` are not paired by mere likeness. What remains is paired in order: nameless maps only if `in_order`.
    """
    pairs: dict[int, int] = {}
    for identity in (lambda item: dumps(item, sort_keys=True), name_of):
        free: dict[object, deque[int]] = defaultdict(deque)
        for position in _unpaired(theirs, pairs.values()):
            free[identity(theirs[position])].append(position)
        for position in _unpaired(ours, pairs):
            if (key := identity(ours[position])) is not None and free[key]:
                pairs[position] = free[key].popleft()

    def nameless(items: Sequence[Any], taken: Collection[int]) -> dict[int, Any]:
        return {at: items[at] for at in _unpaired(items, taken) if name_of(items[at]) is None}

    pairs |= _alike(nameless(ours, pairs), nameless(theirs, [*pairs.values(), *apart]))
    remaining = nameless(ours, pairs), nameless(theirs, [*pairs.values(), *apart])
    ordered = (
        [at for at, item in each.items() if in_order or not isinstance(item, dict)] for each in remaining
    )
    pairs.update(zip(*ordered, strict=False))
    return pairs


def pair_by_keys(
    ours: Sequence[Any], theirs: Sequence[Any], keys: Sequence[str], paired: dict[int, int]
) -> dict[int, int]:
    """More pairs, of items that the API server takes for one because they agree in `keys`.

    A port whose name was edited is still the same port. Taken for another, it would be written twice.
    """
    if not keys:
        return {}

    def identity(item: Any) -> bytes:
        return dumps([dig(item, key) for key in keys], sort_keys=True)

    free = {identity(theirs[at]): at for at in _unpaired(theirs, paired.values())}
    return {at: free.pop(it) for at in _unpaired(ours, paired) if (it := identity(ours[at])) in free}


def leaves(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Every value in it that has no members, with its position."""
    if not (value and isinstance(value, dict | list)) or len(path) == MAX_SEGMENTS:
        yield path, value
        return
    for place, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(member, (*path, place))


def _unpaired(items: Sequence[Any], taken: Collection[int]) -> list[int]:
    taken = set(taken)
    return [position for position in range(len(items)) if position not in taken]


def _alike(ours: dict[int, Any], theirs: dict[int, Any]) -> dict[int, int]:
    if not (ours and theirs):
        return {}
    our_traits, their_traits = ({at: _traits(item) for at, item in each.items()} for each in (ours, theirs))
    our_texts, their_texts = (
        {at: set(filter(_is_text, it)) for at, it in each.items()} for each in (our_traits, their_traits)
    )
    having = defaultdict(list)
    for position, traits in their_traits.items():
        for trait in traits:
            having[trait].append(position)

    ranked = []
    for position, traits in our_traits.items():
        votes: Counter[int] = Counter()
        for trait in traits:
            if len(having[trait]) <= _COMMON:
                votes.update(dict.fromkeys(having[trait], 3 if _is_text(trait) else 2))
        for other, score in votes.most_common(_COMMON):
            if _half(traits, their_traits[other]) or _half(our_texts[position], their_texts[other]):
                ranked.append((-score, abs(position - other), position, other))

    pairs, taken = {}, set()
    for _, _, position, other in sorted(ranked):
        if position not in pairs and other not in taken:
            pairs[position] = other
            taken.add(other)
    return pairs


def _half(ours: set[_Trait], theirs: set[_Trait]) -> bool:
    return 2 * len(ours & theirs) >= max(min(len(ours), len(theirs)), 1)


def _is_text(trait: _Trait) -> bool:
    """Text says what an item is. Numbers, such as weights, are what changes."""
    return trait[1].startswith(b'"')


def _traits(item: Any) -> set[_Trait]:
    return {
        (tuple(field for field in path if isinstance(field, str)), dumps(value, sort_keys=True))
        for path, value in leaves(item)
    }
