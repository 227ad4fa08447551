"""Hand edits, one at a time, each timed until a watch shows it undone."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.loading import watching
from bench.report import percentile
from trimtab.fields.objects import Object, key_of
from trimtab.kube import CONFIG_MAPS, DEPLOYMENTS, Resource, connect
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.control_plane import ControlPlane
from trimtab_webhook.patches import pointer

FIELDS: dict[Resource, tuple[str | int, ...]] = {
    CONFIG_MAPS: ("data", "greeting"),
    DEPLOYMENTS: ("spec", "template", "spec", "containers", 0, "image"),
}
_EDITED = "edited"
_PAUSE_SECONDS = 0.1  # for the Event and the status that follow a repair
_PATIENCE_SECONDS = 300


@dataclass
class Repairs:
    """Milliseconds."""

    edits: list[float] = field(default_factory=list)
    repairs: list[float] = field(default_factory=list)
    conflicts: int = 0
    """How many of the controller's updates ran into another write."""

    @property
    def round_trip(self) -> float:
        return percentile(self.edits, 50)

    def round_trips(self, percent: int) -> float:
        return percentile(self.repairs, percent) / self.round_trip


async def time_repairs(
    plane: ControlPlane,
    resource: Resource,
    renders: Sequence[Object],
    stop: Callable[[], bool] = lambda: False,
) -> Repairs:
    """Edits one child of each Render, so that no edit is taken for a fight."""
    path, times, requests = FIELDS[resource], Repairs(), Requests(plane.audit_log)
    awaited: dict[tuple[str, str], asyncio.Future[float]] = {}

    def seen(obj: Object) -> None:
        if (place := key_of(obj)[2:]) in awaited and _at(obj, path) != _EDITED:
            awaited.pop(place).set_result(time.perf_counter())

    children = (it for render in renders for it in render["spec"]["resources"] if it["kind"] == resource.kind)
    async with connect(plane.kubeconfig, field_manager="by-hand") as client, watching(client, resource, seen):
        for child in children:
            place = key_of(child)[2:]
            repaired = awaited[place] = asyncio.get_running_loop().create_future()
            sent = time.perf_counter()
            await client.patch(resource, *place, [{"op": "replace", "path": pointer(path), "value": _EDITED}])
            answered = time.perf_counter()
            times.edits.append((answered - sent) * 1000)
            times.repairs.append((await asyncio.wait_for(repaired, _PATIENCE_SECONDS) - answered) * 1000)
            await asyncio.sleep(_PAUSE_SECONDS)
            if stop():
                break
    times.conflicts = sum(it.code == 409 and it.resource == resource.plural for it in requests.writes())
    return times


def _at(value: Any, path: Sequence[str | int]) -> Any:
    return _at(value[path[0]], path[1:]) if path else value
