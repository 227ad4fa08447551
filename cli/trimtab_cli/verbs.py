"""Pausing, resuming and restarting. Each is one small patch that kubectl could have sent."""

import asyncio
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from trimtab import names
from trimtab.child.marks import is_ours
from trimtab.fields.objects import Key, Object, annotations_of, dig, key_of
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds import kind_for, kind_of
from trimtab.kube import RENDERS, ApiError, Client, Resource, retrying
from trimtab.names import Reason, State
from trimtab.render.item import Item
from trimtab.render.model import Render, parse_render
from trimtab.render.pauses import Pause, as_annotations
from trimtab.render.status import pause_in, pause_of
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
    while pause_in(render.status) != pause_of(render, datetime.now(UTC)):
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


async def restart(client: Client, target: Target) -> None:
    if target.child is None:
        await _restart_render(client, target.render)
    else:
        await _restart_child(client, target.child, target.render)
    _point_to_owner(target)


def _point_to_owner(target: Target) -> None:
    if warning := owner_warning(target.render):
        note(f"warning: {warning}")


async def _restart_render(client: Client, stored: Object) -> None:
    render = parse_render(stored)
    workloads = [item for item in render.items.values() if kind_for(*item.key[:2]).rolls]
    if not workloads:
        raise Failure(f"{render.key} has no Deployment, StatefulSet or DaemonSet to restart.")
    running = [await _live(client, item) for item in workloads]  # one may have been restarted alone
    obstacles = {
        item.key: _obstacle(render, item, live) for item, live in zip(workloads, running, strict=True)
    }
    stamp = _stamp_after(
        [stored, *map(_template, [*(item.form for item in workloads), *filter(None, running)])]
    )
    await _patch(client, RENDERS, stored, _annotation(names.RESTARTED_AT, stamp))
    restraint = render.restraint(datetime.now(UTC))
    if restarted := ", ".join(str(key) for key, obstacle in obstacles.items() if not obstacle):
        say(f"{render.key} {'will restart' if restraint else 'restarted'}: {restarted}")
    for key, obstacle in obstacles.items():
        if obstacle:
            note(f"warning: {key} is not restarted yet: {obstacle}.")
    if restraint:
        note(f"warning: the Render is {restraint}. Pods restart once it enforces again.")


def _obstacle(render: Render, item: Item, live: Object | None) -> str | None:
    """Why a new stamp in the Render would replace no pod of this workload."""
    entry = render.status.entries.get(item.key)
    if pause := render.paused(datetime.now(UTC)).get(item.key):
        return f"it is {pause}"
    if live and not is_ours(render.owner, live):
        return "this Render does not write it. Restart it with kubectl rollout restart"
    if entry and (entry.state is State.DEFERRED or entry.reason in (Reason.NOT_OURS, Reason.FORBIDDEN)):
        return entry.message.rstrip(".")
    earlier = (it for it in render.status.entries.values() if it.wave < item.rank.wave and not it.is_ready)
    if awaited := next(earlier, None):
        return f"it waits for {awaited.key} of wave {awaited.wave} to be Ready"
    return _held_rollout(live or item.form)


def _held_rollout(workload: Object) -> str | None:
    strategy = dig(workload, "spec", "updateStrategy")
    if dig(workload, "spec", "paused"):
        return "its rollout is paused"
    if dig(strategy, "type") == "OnDelete":
        return "under OnDelete its pods are replaced only when you delete them"
    partition = dig(strategy, "rollingUpdate", "partition")
    return f"its partition holds back the first {partition} pods" if partition else None


async def _restart_child(client: Client, child: Object, render: Object) -> None:
    """Only this workload. The controller keeps a stamp that is newer than its own."""
    kind = kind_of(child)
    if not kind.rolls or kind.template is None:
        raise Failure(
            f"{key_of(child)} has no pods that a restart would replace. "
            f"To restart every workload of its Render: trimtab restart {render['metadata']['name']}"
        )
    patch = _annotation(names.RESTARTED_AT, _stamp_after([_template(child)]))
    for field in reversed(kind.template):
        patch = {field: patch}
    await _patch(client, await client.resource(child["apiVersion"], child["kind"]), child, patch)
    if held := _held_rollout(child):
        note(f"warning: {key_of(child)} is not restarted yet: {held}.")
    else:
        say(f"{key_of(child)} restarted")


async def _live(client: Client, item: Item) -> Object | None:
    try:
        return await client.get(await client.resource(item.api_version, item.key.kind), *item.key[2:])
    except ApiError as error:
        if error.status != 403:  # the right to restart a Render is enough
            raise
        return None


def _template(workload: Object) -> Object | None:
    template: Object | None = dig(workload, *kind_of(workload).template or ())
    return template


def _stamp_after(stamped: Iterable[Object | None]) -> str:
    """Now, unless a stamp is already as new: only a newer one restarts anything, and clocks differ."""
    stamps = (parse_time(annotations_of(obj).get(names.RESTARTED_AT)) for obj in stamped)
    return format_time(max([datetime.now(UTC), *(stamp + timedelta(seconds=1) for stamp in stamps if stamp)]))


def _annotation(key: str, value: str | None) -> Object:
    return {"metadata": {"annotations": {key: value}}}


async def _patch(client: Client, resource: Resource, obj: Object, patch: Object) -> Object:
    key = key_of(obj)
    return await client.patch(resource, key.namespace, key.name, patch)
