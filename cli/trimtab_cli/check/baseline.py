"""What the operator makes of the sample as it is: its children, its pace, its noise, and how to keep copies apart."""

from trimtab import names
from trimtab.fields.objects import Object, key_of
from trimtab.kinds.health import health
from trimtab.kube import ApiError
from trimtab_cli.check.lab import Copy, Lab, Layout
from trimtab_cli.check.observer import UNMARKED
from trimtab_cli.check.snapshot import Snapshot, noise_between


async def learn(lab: Lab) -> bool:
    """False if the operator creates nothing for the sample."""
    original = Copy(lab, UNMARKED, lab.sample.manifest)
    await original.create()
    await original.until(lambda: _has_more_than_renders(original), 3 * lab.patience)
    # Longer than any later wait, since the operator's own pauses are not known yet.
    await original.rest(lab.patience / 3)
    await original.settle()
    lab.observer.allow_for(original.record.longest_pause)
    lab.baseline, lab.loops_at_rest = original.snapshot(), bool(original.record.looping)
    for render in filter(_is_render, original.children()):
        if (verdict := health(render)).state is not names.State.READY:
            lab.coverage.note(f"{key_of(render)} is not ready: {verdict.message}")
    has_children = _has_more_than_renders(original)
    await original.remove()
    if not has_children:
        return False

    for lab.layout in Layout:
        if lab.layout is Layout.NAMESPACES and not lab.sample.namespace:
            continue
        if lab.layout is Layout.IN_TURN:
            await original.remove()  # again, for the children that the other copies have shared
        first = await _twin(lab)
        # The second comes a while later, so that clocks in any format differ.
        if first and (second := await _twin(lab)):
            lab.baseline, lab.noise = first, noise_between(first, second)
            break
    lab.coverage.children = sorted(map(str, lab.noise.keyed(lab.baseline)))
    if lab.baseline.refused or lab.baseline.complaints:
        signs = ", ".join(sorted(lab.baseline.complaints)) or "the API server refuses one of its writes"
        lab.coverage.note(f"The operator has trouble with the sample itself ({signs}), so it may stop early.")
    if not lab.is_parallel:
        lab.coverage.note("Copies of the sample cannot live side by side, so they were tried one at a time.")
    return True


def _is_render(child: Object) -> bool:
    return (child["apiVersion"], child["kind"]) == (names.API_VERSION, names.RENDER_KIND)


def _has_more_than_renders(copy: Copy) -> bool:
    """A Render that has written nothing leaves nothing to probe, and that must not pass for a clean run."""
    return not all(map(_is_render, copy.children()))


async def _twin(lab: Lab) -> Snapshot | None:
    """None if a copy does not get what the original got."""
    try:
        async with lab.copy(lab.sample.manifest) as copy:
            is_whole = await copy.until(
                lambda: lab.baseline.kinds() <= copy.snapshot().kinds(), 2 * lab.observer.quiet_seconds
            )
            await copy.settle()
            snapshot = copy.snapshot()
    except ApiError as error:
        if error.transient or not lab.is_parallel:
            raise
        return None  # the definition demands this very name, say
    return snapshot if is_whole or not lab.is_parallel else None
