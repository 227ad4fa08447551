"""`prune`: after an edit, a child stays that a new resource would not get."""

from trimtab.fields.objects import Key
from trimtab.kinds import kind_for
from trimtab_cli.check.snapshot import Noise, Snapshot, is_kept_true


def leftovers(origin: Snapshot, target: Snapshot, found: Snapshot, noise: Noise) -> list[Key]:
    """The children that `found` still has from `origin`, and that `target` lacks.

    Claims and other holders of data are not among them: careful operators leave those on purpose.
    """
    before, expected = noise.keyed(origin), noise.keyed(target)
    return [
        key
        for key in noise.keyed(found)
        if key in before
        and key not in expected
        and is_kept_true(key)
        and not kind_for(key.group, key.kind).precious
    ]
