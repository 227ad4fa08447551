"""How time and memory grow with ten times the Renders, and with ten times the children in one."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from bench import clusters, manifests
from bench.loading import load_renders
from bench.report import Result, Row, progress, table
from bench.settings import Settings
from bench.usage import memory
from trimtab.fields.objects import Object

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
    return Result([_row("10,000 Renders", *costs)], ["One run of each.", _table(costs)])


def measure_size(settings: Settings) -> Result:
    costs = [
        _cost(
            f"{3 * size} children", [[manifests.render(f"one-{it}", "shop", size)] for it in range(_SINGLES)]
        )
        for size in (1, 10, 100)
    ]
    text = f"{_SINGLES} Renders of each size, one after another. Times are the median for one."
    return Result([_row("One Render of 30 children", *costs[:2])], [text, _table(costs)])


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
