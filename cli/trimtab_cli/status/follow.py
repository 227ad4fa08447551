"""Reading Renders once, or for as long as they change."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass

from rich.console import Group
from rich.live import Live

from trimtab.fields.objects import Object, dig, key_of
from trimtab.kube import RENDERS, Cache, Client
from trimtab.names import State
from trimtab.render.authoring import readiness
from trimtab_cli import terminal
from trimtab_cli.options import Format
from trimtab_cli.output import Failure, emit, note
from trimtab_cli.status.tree import draw
from trimtab_cli.targets import find_target

# A status can lag behind what has just been put right, such as a permission or a pause.
_STALLED_SECONDS = 5
_SHOWN = (
    "apiVersion",
    "kind",
    "namespace",
    "name",
    "state",
    "reason",
    "message",
    "drift",
    "lastRepair",
    "values",
)


@dataclass(frozen=True)
class Selection:
    namespace: str
    """Empty for all of them."""
    name: str
    renders: list[Object]

    @property
    def nothing(self) -> str:
        return f"no Renders in {f'namespace {self.namespace}' if self.namespace else 'any namespace'}."


async def select(client: Client, namespace: str, name: str | None) -> Selection:
    if name is None:
        return Selection(
            namespace, "", [_trimmed(render) async for render in client.list(RENDERS, namespace)]
        )
    render = (await find_target(client, namespace, name)).render
    return Selection(key_of(render).namespace, key_of(render).name, [_trimmed(render)])


def show(selection: Selection, renders: list[Object], output: Format | None) -> None:
    if output is not None:
        emit({"renders": [_summary(render) for render in renders]}, output)
    elif renders:
        terminal.show(*draw(renders))
    else:
        note(selection.nothing)


async def watch(client: Client, selection: Selection, output: Format | None) -> None:
    """A terminal is redrawn. Anything else gets each Render again when it changes."""
    screen = terminal.console()
    async with aclosing(_snapshots(client, selection)) as snapshots:
        if screen.is_terminal and output is None:
            with Live(console=screen, auto_refresh=False) as live:
                async for renders in snapshots:
                    live.update(Group(*draw(renders) or [terminal.text(selection.nothing)]), refresh=True)
        before: list[Object] = []
        async for renders in snapshots:
            if changed := [render for render in renders if render not in before]:
                if output is Format.YAML:
                    print("---")
                show(selection, changed, output)
            for gone in {key_of(render) for render in before} - {key_of(render) for render in renders}:
                note(f"Render {gone.namespace}/{gone.name} was deleted")
            before = renders


async def wait(client: Client, selection: Selection, seconds: float, output: Format | None) -> bool:
    """Whether all became ready. A Render that needs a person ends the wait early."""
    renders, reported = selection.renders, ""
    if not renders:
        raise Failure(f"nothing to wait for: {selection.nothing}")
    unstalled = time.monotonic()
    if not all(map(readiness, renders)) and seconds:
        with suppress(TimeoutError), terminal.spinner() as report:
            async with asyncio.timeout(seconds), aclosing(_snapshots(client, selection)) as snapshots:
                async for renders in snapshots:
                    if not renders:
                        raise Failure("the Render was deleted before it became ready.")
                    if not any(readiness(render).stalled for render in renders):
                        unstalled = time.monotonic()
                    if all(map(readiness, renders)) or time.monotonic() - unstalled > _STALLED_SECONDS:
                        break
                    if (progress := _progress(renders)) != reported:
                        report(reported := progress)
    show(selection, renders, output)
    unready = [verdict for verdict in map(readiness, renders) if not verdict]
    if unready:
        is_stalled = any(verdict.stalled for verdict in unready)
        note("Not ready, and waiting will not help." if is_stalled else f"Not ready after {seconds:g}s.")
    return not unready


async def _snapshots(client: Client, selection: Selection) -> AsyncGenerator[list[Object], None]:
    """The selected Renders after each change, and at least once a second."""
    changed = asyncio.Event()
    cache = Cache(
        client,
        RENDERS,
        namespace=selection.namespace,
        field_selector=f"metadata.name={selection.name}" if selection.name else "",
        keep=_trimmed,
        on_change=lambda old, new: changed.set(),
    )
    running = asyncio.create_task(cache.run())
    try:
        while not running.done():
            if cache.error and not cache.error.transient:
                raise cache.error
            changed.clear()
            if cache.synced.is_set():
                yield sorted(cache.values(), key=key_of)
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), 1)
        running.result()
    finally:
        running.cancel()
        await asyncio.wait([running])


def _trimmed(render: Object) -> Object:
    """Without the manifests, which are large and may be secret."""
    spec = {field: dig(render, "spec", field) for field in ("mode", "suspend")}
    return {**render, "metadata": {**render["metadata"], "managedFields": None}, "spec": spec}


def _summary(render: Object) -> Object:
    key = key_of(render)
    resources = [
        {field: entry[field] for field in _SHOWN if field in entry}
        for entry in dig(render, "status", "resources") or ()
    ]
    return {
        "namespace": key.namespace,
        "name": key.name,
        **readiness(render)._asdict(),
        "resources": resources,
    }


def _progress(renders: list[Object]) -> str:
    entries = [entry for render in renders for entry in dig(render, "status", "resources") or ()]
    done = sum(entry.get("state") in (State.READY, State.DEFERRED) for entry in entries)
    waiting = next(render for render in renders if not readiness(render))
    return f"{done} of {len(entries)} children ready; {key_of(waiting)}: {readiness(waiting).message}"
