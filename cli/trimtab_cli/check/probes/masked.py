"""`update` and `restore`, where an operator puts the resource's generation into a pod template.

Every edit then rewrites the template, whatever the operator's comparison forgets. Two things leave the generation
as it is: a hand edit of the workload, and a resource that is replaced while its children stay.
"""

import asyncio

from trimtab.fields.changes import Change, name_fields
from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.fields.paths import Path, graft, overlaps
from trimtab_cli.check.confirm import Move
from trimtab_cli.check.edits import compact, merge_patch
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Copy, Lab, kubectl, repeated
from trimtab_cli.check.probes.restore import edit_step, overwrite

_POD_SPEC = ("spec", "template", "spec")


def effects(lab: Lab, key: Key, move: Move) -> list[Path]:
    """What the edits put into the pod's spec."""
    before, after = (lab.noise.keyed(each.snapshot).get(key) for each in (move.origin, move.target))
    changes = lab.noise.changes(key, before, after) if before and after else []
    return [each.path for each in changes if each.path[:3] == _POD_SPEC and each.after is not None]


async def take_back(lab: Lab, copy: Copy, key: Key, move: Move) -> list[Change]:
    """Edits the effects out of the workload by hand. Returns what the operator leaves out."""
    if not (paths := effects(lab, key, move)):
        return []
    await copy.settle()
    if (child := copy.child(key)) is None:
        return []
    before = lab.noise.keyed(move.origin.snapshot)[key]
    for path in paths:
        child = graft(child, before, path)
    copy.record.begin()
    if not await overwrite(lab, child, _POD_SPEC, dig(child, *_POD_SPEC)):
        return []
    await copy.settle()
    return _missing(lab, copy, key, move)


async def probe(lab: Lab, key: Key, move: Move) -> None:
    """From a clean state, and with patience. `move` is of one field."""
    field, patience = move.edits[0].field.label, lab.patience_with_edits
    lab.coverage.plan(Probe.UPDATE, field)
    # The hand edit vouches for the other: an operator that merely ignores orphans would put it back.
    edited, replaced = await asyncio.gather(
        repeated(lambda: _edited(lab, key, move)), repeated(lambda: _replaced(lab, key, move))
    )
    if edited is not None:
        lab.coverage.finish(Probe.UPDATE, field)
    if not edited:
        return
    look = kubectl("get", key, "-o", "yaml")
    why = "A plain edit of the field gets through only because every edit rewrites the pod template."
    if replaced and Probe.UPDATE in lab.options.probes:
        message = (
            f"{patience:.0f} s after {field} was changed by replacing the resource, it differs from that of a "
            f"resource created that way, in {name_fields(replaced)}. {why}"
        )
        steps = [
            lab.creation_step(move.origin.manifest),
            kubectl("delete", key_of(lab.sample.manifest), "--cascade=orphan"),
            f"Create it again, now with {compact(merge_patch(move.origin.manifest, move.target.manifest))}",
        ]
        lab.report(Probe.UPDATE, key, message, [*steps, look], replaced, field)
    elif Probe.RESTORE in lab.options.probes:
        message = f"What {field} puts into it was edited out, and was not put back in {patience:.0f} s. {why}"
        steps = [lab.creation_step(move.target.manifest), edit_step(key)]
        lab.report(Probe.RESTORE, key, message, [*steps, look], edited, field)


async def _edited(lab: Lab, key: Key, move: Move) -> list[Change]:
    async with lab.copy(move.target.manifest) as copy:
        if not await take_back(lab, copy, key, move):
            return []
        await copy.eventually(lambda: not _missing(lab, copy, key, move), lab.patience_with_edits)
        if missing := _missing(lab, copy, key, move):
            await lab.control.vouch(copy, lambda: not _missing(lab, copy, key, move))
        return missing


async def _replaced(lab: Lab, key: Key, move: Move) -> list[Change]:
    async with lab.copy(move.origin.manifest) as copy:
        await copy.replace(move.target.manifest)
        await copy.eventually(lambda: not _missing(lab, copy, key, move), lab.patience_with_edits)
        is_declined = copy.snapshot().complaints - move.target.snapshot.complaints
        return [] if is_declined else _missing(lab, copy, key, move)


def _missing(lab: Lab, copy: Copy, key: Key, move: Move) -> list[Change]:
    expected: Object = lab.noise.keyed(move.target.snapshot)[key]
    found, paths = lab.noise.keyed(copy.snapshot()).get(key, expected), effects(lab, key, move)
    changes = lab.noise.changes(key, expected, found)
    return [change for change in changes if any(overlaps(change.path, path) for path in paths)]
