"""How a command reaches a cluster. Import it inside the command: offline ones do without the client."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from trimtab.child.refusals import describe
from trimtab.kube import RENDERS, ApiError, Client, Resource, UnknownKind, connect
from trimtab.render.status import Entry
from trimtab_cli.output import Failure
from trimtab_cli.targets import Target, find_target

_Result = TypeVar("_Result")

# Flux takes over the fields of every manager whose name starts with "kubectl", which would end a pause.
_FIELD_MANAGER = "trimtab-cli"


def run(
    work: Callable[[Client], Awaitable[_Result]], kubeconfig: Path | None, context: str | None
) -> _Result:
    """Await `work(client)`. What the cluster refuses becomes a `Failure`."""

    async def connected() -> _Result:
        async with connect(kubeconfig, context, field_manager=_FIELD_MANAGER) as client:
            try:
                return await work(client)
            except ApiError as error:
                if error.status == 404:
                    await client.resource(RENDERS.api_version, RENDERS.kind)  # is Trimtab installed at all?
                raise

    try:
        return asyncio.run(connected())
    except ApiError as error:
        raise Failure(describe_error(error)) from None
    except UnknownKind as error:
        raise Failure(f"{error}. Check the installation with: trimtab doctor") from None


def run_on(
    name: str,
    work: Callable[[Client, Target], Awaitable[None]],
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """`run`, for the Render that `name` leads to."""

    async def found(client: Client) -> None:
        await work(client, await find_target(client, namespace or client.namespace, name))

    run(found, kubeconfig, context)


async def resource_of(client: Client, child: Entry) -> Resource | None:
    """None if the kind is gone. If the listed version is not served, the object may have been written in another."""
    try:
        return await client.resource(child.api_version, child.key.kind)
    except UnknownKind:
        return await client.resource_in_any_version(child.key.group, child.key.kind)


async def wait_until(is_done: Callable[[], Awaitable[bool]], seconds: float, *, every: float = 0.2) -> bool:
    """Asks again and again. Returns False if the time ran out first."""
    deadline = time.monotonic() + seconds
    while not await is_done():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(every)
    return True


def describe_error(error: ApiError) -> str:
    if not error.status:
        return (
            f"{error}. Check that the cluster is up, and that the kubeconfig and context are the right ones."
        )
    if error.status == 401:
        return f"{error}. Log in to the cluster again."
    return f"{error}: {describe(error.message, error.causes)}." if error.message else f"{error}."
