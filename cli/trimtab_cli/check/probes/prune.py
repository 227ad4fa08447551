"""`prune`: after an edit, a child stays that a new resource would not get."""

from trimtab.fields.objects import Key
from trimtab.kinds import kind_for
from trimtab_cli.check.snapshot import Noise, Snapshot, are_namesakes, is_kept_true


def leftovers(origin: Snapshot, target: Snapshot, found: Snapshot, noise: Noise) -> list[Key]:
    """The children that `found` still has from `origin`, and that `target` lacks.

    Claims and other holders of data are not among them: careful operators leave those on purpose.
    """
    before, expected = noise.keyed(origin), noise.keyed(target)
    left: list[Key] = []
    for key, child in noise.matched(found, expected).items():
        if key in expected or not is_kept_true(key) or kind_for(key.group, key.kind).precious:
            continue
        # One with a generated name may stay beside its successor, which has taken its key.
        unchanged = (
            it for it in before if are_namesakes(it, key) and not noise.changes(it, before[it], child)
        )
        if old := key if key in before else next(unchanged, None):
            left.append(old)
    return left
