"""Pausing and resuming. Each is one small patch that kubectl could have sent."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from trimtab import names
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kube import RENDERS, Client, retrying
from trimtab.render.model import Render, parse_render
from trimtab.render.pauses import Pause, as_annotations
from trimtab_cli.cluster import wait_until
from trimtab_cli.output import Failure, note, say
from trimtab_cli.targets import Target, warn_of_owner

_Pauses = dict[Key | None, Pause]

_ATTEMPTS = 20
_CONFIRM_SECONDS = 10


async def pause(client: Client, target: Target, duration: timedelta, reason: str, only: bool) -> None:
    if only and target.child is None:
        raise Failure("--only pauses one child. Name it as KIND/NAME, such as deploy/web.")
    key = key_of(target.child) if only and target.child else None
    asked = Pause(datetime.now(UTC) + duration, reason)
    render = parse_render(await _set_pauses(client, target.render, lambda running: running | {key: asked}))
    is_in_force = not render.is_active or await _is_confirmed(client, render)
    restraint = render.restraint(asked.until)
    after = "are reverted after that" if render.is_active else f"after that too: it is {restraint}"
    say(f"{key or render.key} {asked}: edits stand, and {after}")
    if not is_in_force:
        note(
            f"warning: the controller has not confirmed the pause in {_CONFIRM_SECONDS}s. "
            "If it is running, it may still revert an edit: see trimtab status."
        )
    warn_of_owner(target.render)


async def _is_confirmed(client: Client, render: Render) -> bool:
    """The pause and an edit reach the controller by different watches, so a quick edit could overtake it."""

    async def is_seen() -> bool:
        live = await client.get(RENDERS, *render.key[2:])
        latest = parse_render(live, earlier=render) if live else render
        return latest.status.pause == latest.pause_message(datetime.now(UTC))

    return await wait_until(is_seen, _CONFIRM_SECONDS, every=0.1)


async def resume(client: Client, target: Target) -> None:
    """If the Render was named by a child, the pauses of other single children go on."""
    render, child = parse_render(target.render), target.child and key_of(target.child)
    ending = {key for key in render.pauses if not child or key in (None, child)}
    is_unreadable = bool(render.problem) and not render.pauses and any(render.version.pauses)
    stored = target.render
    if ending or is_unreadable:
        stored = await _set_pauses(
            client, stored, lambda running: {key: running[key] for key in running.keys() - ending}
        )
    if render.suspended:
        stored = await client.patch(RENDERS, *render.key[2:], {"spec": {"suspend": False}})
    ended = ending & render.paused(datetime.now(UTC)).keys()
    if render.suspended or is_unreadable or None in ended or (ended and not child):
        say(f"{render.key} resumed")
    else:
        say(f"{child or render.key} {'resumed' if ended else 'was not paused'}")
    if not parse_render(stored).is_active:
        note(f"warning: it still writes nothing, since spec.mode is {names.Mode.REPORT}.")


async def _set_pauses(client: Client, stored: Object, change: Callable[[_Pauses], _Pauses]) -> Object:
    """The pauses of all children share one annotation, so the write must be on the version that was read."""

    async def attempt() -> Object:
        live = await client.get(RENDERS, *key_of(stored)[2:]) or stored
        annotations = as_annotations(change(parse_render(live).paused(datetime.now(UTC))))
        metadata = {"annotations": annotations, "resourceVersion": live["metadata"]["resourceVersion"]}
        return await client.patch(RENDERS, *key_of(live)[2:], {"metadata": metadata})

    return await retrying(attempt, when=lambda error: error.status == 409, attempts=_ATTEMPTS)
