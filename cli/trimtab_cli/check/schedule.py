"""One sample: which probe runs when, within the sample's share of the budget."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from trimtab.fields.objects import Object
from trimtab_cli.check import baseline
from trimtab_cli.check.findings import Probe
from trimtab_cli.check.lab import Hung, Lab
from trimtab_cli.check.probes import at_rest, restart, restore, shared
from trimtab_cli.check.search import Search

_OVERRUN = 1 / 6  # of the share, so that a suspicion is not dropped a moment before its proof
_WHOLE_PROBE = "the children"
_PROBES: dict[Probe, Callable[[Lab], Coroutine[Any, Any, None]]] = {
    Probe.AT_REST: at_rest.probe,
    Probe.RESTART: restart.probe,
    Probe.SHARED: shared.probe,
    Probe.RESTORE: restore.probe,
}


async def check_sample(lab: Lab, companions: Sequence[Object], *, is_needed_by_others: bool) -> None:
    """Ends within the budget whatever the operator does. `lab.coverage` says how far it got."""
    coverage, is_learnt = lab.coverage, False
    try:
        async with asyncio.timeout(lab.time_left * (1 + _OVERRUN)):
            await _create(lab, companions)
            if is_learnt := await baseline.learn(lab, is_needed_by_others=is_needed_by_others):
                await _probe(lab)
            elif not coverage.children and not is_needed_by_others:
                coverage.obstacle = (
                    "The operator created nothing for it. If it should not, use --prerequisite."
                )
    except* Hung as errors:
        coverage.obstacle = _message_of(errors)
    except* TimeoutError:
        if lab.control.is_stalled:
            coverage.obstacle = str(lab.control.hung())
        elif not is_learnt:
            coverage.obstacle = "The budget ran out before the sample's children were known. Raise --budget."
    coverage.under_way.clear()


def _message_of(error: BaseException) -> str:
    return _message_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)


async def _create(lab: Lab, companions: Sequence[Object]) -> None:
    for manifest in companions:
        await lab.create(await lab.client.resource(manifest["apiVersion"], manifest["kind"]), manifest)
    if companions:
        await lab.observer.settle(lab.time_left / 10)


async def _probe(lab: Lab) -> None:
    chosen = [probe for probe in _PROBES if probe in lab.options.probes]
    for probe in chosen:
        lab.coverage.plan(probe, _WHOLE_PROBE)

    async def run(probe: Probe) -> None:
        lab.coverage.finish(probe, _WHOLE_PROBE)  # from here on, the probe keeps its own account
        await _PROBES[probe](lab)

    async with asyncio.TaskGroup() as outer:
        control = outer.create_task(lab.control.run())
        if lab.resending or not lab.is_parallel:  # the search for a test edit must not share the operator
            await lab.control.is_ready.wait()
        if Probe.AT_REST in chosen:
            await at_rest.probe_resending(lab)
        async with asyncio.TaskGroup() as tasks:
            for probe in chosen:
                running = tasks.create_task(run(probe))
                if not lab.is_parallel:
                    await running
            if lab.coverage.fields:
                await Search(lab).run()
        if Probe.AT_REST in chosen:
            await at_rest.probe_resending(lab)
        control.cancel()
