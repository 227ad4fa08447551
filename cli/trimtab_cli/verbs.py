"""Pausing and resuming. Each is one small patch that kubectl could have sent."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from trimtab import names
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kube import RENDERS, Client, Resource, retrying
from trimtab.render.model import Render, parse_render
from trimtab.render.pauses import Pause, as_annotations
from trimtab_cli.output import Failure, note, say
from trimtab_cli.targets import Target, owner_warning

_Pauses = dict[Key | None, Pause]

_ATTEMPTS = 20
_CONFIRM_SECONDS, _POLL_SECONDS = 10, 0.1


async def pause(client: Client, target: Target, duration: timedelta, reason: str, only: bool) -> None:
    if only and target.child is None:
        raise Failure("--only pauses one child. Name it as KIND/NAME, such as deploy/web.")
    key = key_of(target.child) if only and target.child else None
    asked = Pause(datetime.now(UTC) + duration, reason)
    render = parse_render(await _set_pauses(client, target.render, lambda running: running | {key: asked}))
    is_in_force = not render.is_active or await _is_confirmed(client, render)
    after = (
        "are reverted after that"
        if render.is_active
        else f"after that too: it is {render.restraint(asked.until)}"
    )
    say(f"{key or render.key} {asked}: edits stand, and {after}")
    if not is_in_force:
        note(
            f"warning: the controller has not confirmed the pause in {_CONFIRM_SECONDS}s. "
            "If it is running, it may still revert an edit: see trimtab status."
        )
    _point_to_owner(target)


async def _is_confirmed(client: Client, render: Render) -> bool:
    """The pause and an edit reach the controller by different watches, so a quick edit could overtake it."""
    deadline = time.monotonic() + _CONFIRM_SECONDS
    while render.status.pause != render.pause_message(datetime.now(UTC)):
        await asyncio.sleep(_POLL_SECONDS)
        if time.monotonic() > deadline or not (live := await client.get(RENDERS, *render.key[2:])):
            return False
        render = parse_render(live, earlier=render)
    return True


async def resume(client: Client, target: Target) -> None:
    """Through a child, it leaves the pauses of single other children running."""
    render, child = parse_render(target.render), target.child and key_of(target.child)
    ending = {key for key in render.pauses if not child or key in (None, child)}
    is_unreadable = bool(render.problem) and not render.pauses and any(render.version.pauses)
    stored = target.render
    if ending or is_unreadable:
        stored = await _set_pauses(
            client, stored, lambda running: {key: running[key] for key in running.keys() - ending}
        )
    if render.suspended:
        stored = await _patch(client, RENDERS, stored, {"spec": {"suspend": False}})
    ended = ending & render.paused(datetime.now(UTC)).keys()
    if render.suspended or is_unreadable or None in ended or (ended and not child):
        say(f"{render.key} resumed")
    else:
        say(f"{child or render.key} {'resumed' if ended else 'was not paused'}")
    if not parse_render(stored).is_active:
        note(f"warning: it still writes nothing, since spec.mode is {names.Mode.REPORT}.")


async def _set_pauses(client: Client, stored: Object, change: Callable[[_Pauses], _Pauses]) -> Object:
    """They share an annotation, so the write is on the version that was read."""

    async def attempt() -> Object:
        live = await client.get(RENDERS, *key_of(stored)[2:]) or stored
        annotations = as_annotations(change(parse_render(live).paused(datetime.now(UTC))))
        metadata = {"annotations": annotations, "resourceVersion": live["metadata"]["resourceVersion"]}
        return await _patch(client, RENDERS, live, {"metadata": metadata})

    return await retrying(attempt, when=lambda error: error.status == 409, attempts=_ATTEMPTS)


def _point_to_owner(target: Target) -> None:
    if warning := owner_warning(target.render):
        note(f"warning: {warning}")


async def _patch(client: Client, resource: Resource, obj: Object, patch: Object) -> Object:
    key = key_of(obj)
    return await client.patch(resource, key.namespace, key.name, patch)
