"""How time and memory grow with ten times the Renders, and with ten times the children in one."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import uvloop

from bench import clusters, manifests
from bench.loading import load_renders
from bench.repairs import time_repairs
from bench.report import Result, Row, progress, table
from bench.settings import Settings
from bench.usage import cpu_seconds, memory
from trimtab.fields.objects import Object
from trimtab.kube import CONFIG_MAPS

_SINGLES = 10
_TARGET = 11


class Cost(NamedTuple):
    what: str
    seconds: float
    controller_cpu: float
    idle: float
    peak: float
    """The controller's MiB, before the first Render and at most."""
    webhook: float

    def cells(self) -> list[str]:
        return [self.what, *(f"{it:,.2f}" for it in self[1:3]), *(f"{it:.0f}" for it in self[3:])]


def measure_count(settings: Settings) -> Result:
    counts = settings.renders, 10 * settings.renders
    costs = [_cost(f"{count:,} Renders", [manifests.fleet(count)]) for count in counts]
    tenth, whole = (cost.controller_cpu for cost in costs)
    cpu = Row(
        "10,000 Renders: the controller's CPU",
        f"{whole:.0f} s ({whole / tenth:.1f} times)",
        f"{costs[0].what}: {tenth:.1f} s",
        f"at most {_TARGET} times",
        whole <= _TARGET * tenth,
    )
    return Result([cpu, _row("10,000 Renders", *costs)], ["One run of each.", _table(costs)])


def measure_size(settings: Settings) -> Result:
    costs = [
        _cost(
            f"{3 * size} children", [[manifests.render(f"one-{it}", "shop", size)] for it in range(_SINGLES)]
        )
        for size in (1, 10, 100)
    ]
    text = f"{_SINGLES} Renders of each size, one after another. Times are the median for one."
    return Result([_row("One Render of 30 children", *costs[:2]), _repair_row()], [text, _table(costs)])


def _repair_row() -> Row:
    """Each of the smaller Render's ConfigMaps is edited four times at most, which is not yet a fight."""
    progress("repairs in Renders of 60 and 600")
    renders = [manifests.render(f"of-{3 * size}", "shop", size) for size in (20, 200)]
    used = [0.0, 0.0]
    with clusters.with_trimtab() as sandbox:
        clusters.prepare_for(sandbox.plane, renders)
        load_renders(sandbox, renders)
        for index in (0, 1, 1, 0) * 2:
            edited = renders[index] | {"spec": {"resources": renders[index]["spec"]["resources"][:60]}}
            clusters.settle(sandbox.plane)
            before = cpu_seconds(sandbox.controller.process)
            count = len(uvloop.run(time_repairs(sandbox.plane, CONFIG_MAPS, [edited])).edits)
            clusters.settle(sandbox.plane)
            used[index] += (cpu_seconds(sandbox.controller.process) - before) * 1000 / (4 * count)
    return Row(
        "Controller CPU for a repair in a Render of 600",
        f"{used[1]:.1f} ms ({used[1] / used[0]:.1f} times)",
        f"in a Render of 60: {used[0]:.1f} ms",
        "at most 2.5 times",
        used[1] <= 2.5 * used[0],
    )


def _cost(what: str, batches: Sequence[Sequence[Object]]) -> Cost:
    progress(what)
    with clusters.with_trimtab() as sandbox:
        controller = sandbox.controller.process
        clusters.prepare_for(sandbox.plane, (render for batch in batches for render in batch))
        idle = memory(controller).resident
        loads = [load_renders(sandbox, batch) for batch in batches]
        return Cost(
            what,
            median(load.ready for load in loads),
            median(load.cpu[controller.name] for load in loads),
            idle,
            memory(controller).peak,
            memory(sandbox.webhook.process).peak,
        )


def _row(measure: str, tenth: Cost, whole: Cost) -> Row:
    slower, larger = whole.seconds / tenth.seconds, whole.peak / tenth.peak
    return Row(
        f"{measure}: time, memory",
        f"{whole.seconds:.3g} s, {whole.peak:.0f} MiB ({slower:.1f}, {larger:.1f} times)",
        f"{tenth.what}: {tenth.seconds:.3g} s, {tenth.peak:.0f} MiB",
        f"at most {_TARGET} times",
        max(slower, larger) <= _TARGET,
    )


def _table(costs: Sequence[Cost]) -> str:
    heading = ["", "Seconds until Ready", "Controller CPU seconds", "Its MiB, idle", "At most", "Webhook MiB"]
    return table(heading, (cost.cells() for cost in costs))
