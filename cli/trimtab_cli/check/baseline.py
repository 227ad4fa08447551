"""What the operator makes of the sample as it is: its children, its pace, its noise, and how to keep copies apart."""

import asyncio
import time
from contextlib import suppress

from trimtab import names
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kinds.health import health
from trimtab.kube import ApiError
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import POLL, Copy, Lab, Layout, delete
from trimtab_cli.check.observer import UNMARKED, new_mark
from trimtab_cli.check.probes import at_rest
from trimtab_cli.check.snapshot import Snapshot, noise_between

_CLOCK_TICK = 1.1  # between two twins, so that the time differs in any format
_LONGEST_STALL = 30
_MANY_CHILDREN = 30  # of one kind. A slow start makes fewer, and a loop soon makes more.


async def learn(lab: Lab, *, is_needed_by_others: bool) -> bool:
    """False if there is nothing to probe: the operator creates nothing for the sample, or never stops."""
    neighbours = {_key_at_home(lab, each) for each in lab.neighbours}
    lab.foreign = lab.observer.own | lab.observer.disregard_unmarked() | neighbours
    original, started = Copy(lab, UNMARKED, lab.sample.manifest), time.monotonic()
    await original.create()
    has_children = await _gets_children(lab, original, is_needed_by_others)
    if has_children and not await _comes_to_rest(lab, original):
        lab.coverage.children = sorted({f"{child['kind']}/*" for child in original.children()})
        lab.coverage.obstacle = "The operator never came to rest on the sample, so nothing could be compared."
        return False
    seconds = original.record.active - started
    lab.observer.longest_pause = original.record.longest_pause
    lab.baseline, lab.loops_at_rest = original.snapshot(), bool(original.record.looping)
    if at_rest.seems_to_resend(original.record):
        lab.resending[""] = lab.sample.manifest
    for render in filter(_is_render, original.children()):
        if (verdict := health(render)).state is not names.State.READY:
            lab.coverage.note(f"{key_of(render)} is not ready: {verdict.message}")
    if has_children:
        lab.coverage.children = sorted(map(str, lab.baseline.children))
    elif reasons := lab.baseline.reasons:
        lab.coverage.note(f"The operator says: {reasons}")
    await original.remove()
    if not has_children:
        return False

    twins = await _twins_side_by_side(lab, seconds)
    if twins is None:
        lab.layout = Layout.IN_TURN
        await original.remove()  # again, for the children that the other copies have shared
        twins = await _twin_in_turn(lab), await _twin_in_turn(lab)
        lab.coverage.note("Copies of the sample cannot live side by side, so they were tried one at a time.")
    lab.baseline, lab.noise = twins[0], noise_between(*twins)
    lab.coverage.children = sorted(map(str, lab.noise.keyed(lab.baseline)))
    if lab.baseline.refused or lab.baseline.complaints:
        signs = ", ".join(sorted(lab.baseline.complaints)) or "the API server refuses one of its writes"
        lab.coverage.note(f"The operator has trouble with the sample itself ({signs}), so it may stop early.")
    return True


def _key_at_home(lab: Lab, neighbour: Object) -> Key:
    return key_of(neighbour)._replace(namespace=lab.sample.namespace)


def _is_render(child: Object) -> bool:
    return (child["apiVersion"], child["kind"]) == (names.API_VERSION, names.RENDER_KIND)


async def _gets_children(lab: Lab, original: Copy, is_needed_by_others: bool) -> bool:
    def has_children() -> bool:
        """A Render that has written nothing leaves nothing to probe, and that must not pass for a clean run."""
        return not all(map(_is_render, original.children()))

    if is_needed_by_others:  # such a sample is often only configuration
        return await original.until(has_children, min(lab.patience, lab.time_left))
    # An operator that has not touched the resource at all may just not have run yet.
    await original.until(lambda: original.record.attempted, min(lab.longest_silence, lab.time_left))
    wait = 3 * lab.patience if original.record.attempted else 0
    return await original.until(has_children, min(wait, lab.time_left))


async def _comes_to_rest(lab: Lab, original: Copy) -> bool:
    """The wait is longer than any later one, since the operator's own pauses are not known yet."""
    record, started = original.record, time.monotonic()
    while True:
        latest = max([record.active, *(moment for moment, _ in record.creations[-1:])])
        if time.monotonic() - latest > lab.patience / 3 and lab.observer.is_quiet(record):
            return True
        seconds, is_last_chance = time.monotonic() - started, lab.time_left <= 0
        if is_last_chance or seconds > 3 * lab.patience:
            loops = list(at_rest.runaways(record.creations, _MANY_CHILDREN // (3 if is_last_chance else 1)))
            if loops and Probe.AT_REST in lab.options.probes:
                at_rest.report(lab, original, loops, seconds)
            if loops or is_last_chance:
                return False
        await asyncio.sleep(POLL)


async def _twins_side_by_side(lab: Lab, seconds: float) -> tuple[Snapshot, Snapshot] | None:
    """Sets the first layout in which two copies get all that the original got, which took so many `seconds`."""
    pairs: dict[Layout, list[Copy]] = {}

    def best() -> Layout | None:
        return next((layout for layout, pair in pairs.items() if all(map(Copy.is_whole, pair))), None)

    async def wait(at_most: float) -> None:
        deadline = time.monotonic() + at_most
        while not best() and (time.monotonic() < deadline or not lab.observer.is_all_quiet()):  # noqa: ASYNC110
            await asyncio.sleep(POLL)

    copies: list[Copy] = []
    for candidate in (Layout.NAMESPACES, Layout.NAMES) if lab.sample.namespace else (Layout.NAMES,):
        lab.layout = candidate
        pair = [Copy(lab, new_mark(), lab.sample.manifest) for _ in range(2)]
        copies += pair
        with suppress(ApiError):  # the definition demands this very name, say
            await pair[0].create()
            await asyncio.sleep(_CLOCK_TICK)
            await pair[1].create()
            pairs[lab.layout] = pair
            await wait(min(seconds, _LONGEST_STALL) + lab.observer.quiet_seconds)
        if best():
            break
    else:
        if pairs and not all(copy.record.attempted for copy in list(pairs.values())[-1]):
            await wait(min(_LONGEST_STALL, lab.time_left / 4))  # the operator may only have been held up

    twins = None
    if layout := best():
        lab.layout, (first, second) = layout, pairs[layout]
        await asyncio.gather(first.settle(), second.settle())
        # The original may have met an operator that was still starting, or was held up.
        pause = max(first.record.longest_pause, second.record.longest_pause)
        lab.observer.longest_pause = min(lab.observer.longest_pause, pause)
        twins = first.snapshot(), second.snapshot()
    for copy in copies:
        await copy.remove()
    if not twins:
        await lab.observer.settle(lab.longest_settling)
        await asyncio.gather(*(delete(lab.client, child) for copy in copies for child in copy.children()))
    return twins


async def _twin_in_turn(lab: Lab) -> Snapshot:
    async with lab.copy() as copy:
        return copy.snapshot()
