"""The simulated node: a program that stands in for kubelet, scheduler, volume provisioner and load balancer.

Run as `python -m trimtab_cli.sandbox.node KUBECONFIG`.
"""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn, TypeAlias

from trimtab import logs
from trimtab.fields.objects import Object, key_of
from trimtab.fields.times import format_time
from trimtab.kube import ApiError, Cache, Client, Resource, connect
from trimtab_cli.sandbox import simulation

logger = logging.getLogger(__name__)

_Step: TypeAlias = Callable[[Client, Object], Awaitable[None]]

_RETRY_SECONDS = 1


async def _run_pod(client: Client, pod: Object) -> None:
    if binding := simulation.binding_for(pod):
        await client.create(await _resource_of(client, binding), binding)
        return
    pod = await _report(client, pod, simulation.pod_status(pod, format_time(datetime.now(UTC))))
    if simulation.awaits_last_delete(pod):
        await client.delete(await _resource_of(client, pod), pod, grace_seconds=0)


async def _provision(client: Client, claim: Object) -> None:
    if volume := simulation.volume_for(claim):
        await client.create(await _resource_of(client, volume), volume)
    await _report(client, claim, simulation.claim_status(claim))


async def _reclaim(client: Client, volume: Object) -> None:
    if simulation.is_spent(volume):
        await client.delete(await _resource_of(client, volume), volume)


async def _give_address(client: Client, obj: Object) -> None:
    await _report(client, obj, simulation.balancer_status(obj))


_STEPS: dict[tuple[str, str], _Step] = {
    ("v1", "Pod"): _run_pod,
    ("v1", "PersistentVolumeClaim"): _provision,
    ("v1", "PersistentVolume"): _reclaim,
    ("v1", "Service"): _give_address,
    ("networking.k8s.io/v1", "Ingress"): _give_address,
}


async def _resource_of(client: Client, obj: Object) -> Resource:
    return await client.resource(obj["apiVersion"], obj["kind"])


async def _report(client: Client, obj: Object, status: Object) -> Object:
    if status == obj["status"]:
        return obj
    return await client.update(
        await _resource_of(client, obj), obj | {"status": status}, subresource="status"
    )


async def _follow(client: Client, resource: Resource, step: _Step) -> NoReturn:
    """Take `step` for each object of a kind whenever it changes."""
    changed: asyncio.Queue[tuple[str, str]] = asyncio.Queue()

    def on_change(_: Object | None, new: Object | None) -> None:
        if new is not None:
            changed.put_nowait(key_of(new)[2:])

    cache = Cache(client, resource, on_change=on_change)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(cache.run())
        while True:
            place = await changed.get()
            if (obj := cache.get(*place)) is None:
                continue
            try:
                await step(client, obj)
            except ApiError as error:
                if error.status not in (404, 409):  # after these, the watch brings the news
                    logger.warning("%s; trying again", error)
                    asyncio.get_running_loop().call_later(_RETRY_SECONDS, changed.put_nowait, place)


async def _register(client: Client) -> None:
    for obj in (simulation.NODE, simulation.STORAGE_CLASS):
        resource = await _resource_of(client, obj)
        if await client.get(resource, "", obj["metadata"]["name"]) is None:
            await client.create(resource, obj)
    # The API server taints a new node as not ready, and the controller that would lift that is off.
    nodes = await _resource_of(client, simulation.NODE)
    await client.patch(nodes, "", simulation.NODE_NAME, {"spec": {"taints": None}})


async def run(kubeconfig: Path) -> None:
    async with connect(kubeconfig, field_manager="simulated-node") as client, asyncio.TaskGroup() as tasks:
        await _register(client)
        for kind, step in _STEPS.items():
            tasks.create_task(_follow(client, await client.resource(*kind), step))


if __name__ == "__main__":
    logs.configure()
    asyncio.run(run(Path(sys.argv[1])))
