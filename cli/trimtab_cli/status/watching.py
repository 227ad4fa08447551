"""Reading Renders once, or for as long as they change."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from rich.console import Group
from rich.live import Live

from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.kube import RENDERS, Cache, Client
from trimtab.names import State
from trimtab.render.authoring import readiness
from trimtab.render.model import parse_render
from trimtab_cli import terminal
from trimtab_cli.options import Format
from trimtab_cli.output import Failure, emit, note
from trimtab_cli.restraints import why_never_ready
from trimtab_cli.status.failing import with_failing_pods
from trimtab_cli.status.tree import draw
from trimtab_cli.targets import find_targets

# A status can lag behind what has just been put right, such as a permission or a pause.
_STALLED_SECONDS = 5
_POD_SECONDS = 3  # between two looks at pods, which are not watched
_SHOWN = (
    "apiVersion",
    "kind",
    "namespace",
    "name",
    "state",
    "reason",
    "message",
    "drift",
    "kept",
    "lastRepair",
    "values",
    "pods",
)


@dataclass(frozen=True)
class Selection:
    namespace: str
    """Empty for all of them."""
    names: frozenset[Key] | None
    """None for whatever is there."""
    renders: list[Object]
    child: Key | None = None
    """The child by which the Render was named."""

    @property
    def nothing(self) -> str:
        return f"no Renders in {f'namespace {self.namespace}' if self.namespace else 'any namespace'}."


class View(NamedTuple):
    output: Format | None
    """None for the tree."""
    everything: bool
    """Whether the tree shows what is Ready too."""


async def select(client: Client, namespace: str, name: str | None) -> Selection:
    if name is None:
        return Selection(
            namespace, None, [_trimmed(render) async for render in client.list(RENDERS, namespace)]
        )
    targets = await find_targets(client, namespace, name)
    renders, child = [_trimmed(target.render) for target in targets], targets[0].child
    keys = frozenset(map(key_of, renders))
    first, *others = {key.namespace for key in keys}
    return Selection("" if others else first, keys, renders, key_of(child) if child else None)


async def show_with_pods(client: Client, selection: Selection, renders: list[Object], view: View) -> None:
    renders, refused = await with_failing_pods(client, renders)
    show(selection, renders, view)
    if refused:
        note(f"warning: you may not read {', '.join(sorted(refused))}, so why pods fail may be left out.")


def show(selection: Selection, renders: list[Object], view: View) -> None:
    if view.output is not None:
        emit({"renders": [_summary(render) for render in renders]}, view.output)
    elif renders:
        terminal.show(*draw(renders, everything=view.everything, named=selection.child))
    else:
        note(selection.nothing)


async def watch(client: Client, selection: Selection, view: View) -> None:
    """A terminal is redrawn. Anything else gets each Render again when it changes."""
    screen = terminal.console()
    async with aclosing(_snapshots_with_pods(client, selection)) as snapshots:
        if screen.is_terminal and view.output is None:
            with Live(console=screen, auto_refresh=False) as live:
                async for renders in snapshots:
                    lines = draw(renders, everything=view.everything, named=selection.child)
                    live.update(Group(*lines or [terminal.text(selection.nothing)]), refresh=True)
        before: list[Object] = []
        async for renders in snapshots:
            if changed := [render for render in renders if render not in before]:
                if view.output is Format.YAML:
                    print("---")
                show(selection, changed, view)
            for gone in {key_of(render) for render in before} - {key_of(render) for render in renders}:
                note(f"Render {gone.namespace}/{gone.name} was deleted")
            before = renders


async def wait(client: Client, selection: Selection, seconds: float, view: View) -> bool:
    """Whether all became ready. A Render that needs a person ends the wait early."""
    renders, reported = selection.renders, ""
    if not renders:
        raise Failure(f"nothing to wait for: {selection.nothing}")
    unstalled, deadline = time.monotonic(), datetime.now(UTC) + timedelta(seconds=seconds)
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
                    if _holds(renders, deadline):
                        break
                    if (progress := _progress(renders)) != reported:
                        report(reported := progress)
    await show_with_pods(client, selection, renders, view)
    unready = [verdict for verdict in map(readiness, renders) if not verdict]
    for hold in _holds(renders):
        note(hold)
    if unready:
        is_stalled = any(verdict.stalled for verdict in unready) or _holds(renders, deadline)
        note("Not ready, and waiting will not help." if is_stalled else f"Not ready after {seconds:g}s.")
    return not unready


def _holds(renders: list[Object], at: datetime | None = None) -> list[str]:
    unready = (parse_render(render) for render in renders if not readiness(render))
    return [hold for render in unready if (hold := why_never_ready(render, at or datetime.now(UTC)))]


async def _snapshots_with_pods(client: Client, selection: Selection) -> AsyncGenerator[list[Object], None]:
    """A Render's pods are read when it changes, and else every few seconds."""
    known: dict[str, Object] = {}
    read_at = 0.0
    async with aclosing(_snapshots(client, selection)) as snapshots:
        async for renders in snapshots:
            if time.monotonic() - read_at > _POD_SECONDS:
                known, read_at = {}, time.monotonic()
            changed, _ = await with_failing_pods(client, [it for it in renders if _version(it) not in known])
            known |= {_version(render): render for render in changed}
            yield [known[_version(render)] for render in renders]


def _version(render: Object) -> str:
    return f"{render['metadata']['uid']}/{render['metadata']['resourceVersion']}"


async def _snapshots(client: Client, selection: Selection) -> AsyncGenerator[list[Object], None]:
    """The selected Renders after each change, and at least once a second."""
    changed, keys = asyncio.Event(), selection.names
    only = next(iter(keys)).name if keys and len(keys) == 1 else None
    cache = Cache(
        client,
        RENDERS,
        namespace=selection.namespace,
        field_selector=f"metadata.name={only}" if only else "",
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
                yield sorted((it for it in cache.values() if keys is None or key_of(it) in keys), key=key_of)
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), 1)
        running.result()
    finally:
        running.cancel()
        await asyncio.wait([running])


def _trimmed(render: Object) -> Object:
    """Without the manifests, which are large and may be secret."""
    spec = {field: dig(render, "spec", field) for field in ("mode", "suspend", "helmRelease")}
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
    why = next(iter(_holds(renders)), f"{key_of(waiting)}: {readiness(waiting).message}")
    return f"{done} of {len(entries)} children ready; {why}"
