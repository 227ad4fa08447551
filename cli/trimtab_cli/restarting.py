"""Restarting a workload or a Render. Each is one small patch that kubectl could have sent."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from trimtab import names
from trimtab.admission.workloads import template_of
from trimtab.child.marks import is_child, is_ours
from trimtab.fields.objects import Object, annotations_of, key_of
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds import kind_for, kind_of
from trimtab.kinds.restarting import restart_patch, why_restart_waits
from trimtab.kube import RENDERS, ApiError, Client
from trimtab.names import Reason
from trimtab.render.item import Item
from trimtab.render.model import Render, parse_render
from trimtab_cli.installation import read_installation
from trimtab_cli.output import Failure, note, say
from trimtab_cli.reading import Reader
from trimtab_cli.restart_wait import FollowedRestart, before_restart, wait
from trimtab_cli.targets import find_object, find_target, owner_warning


async def restart(client: Client, namespace: str, name: str, wait_seconds: float | None) -> bool:
    """Returns False if it was to wait, and the restart has not ended well."""
    await read_installation(client)  # for the kinds that the chart adds
    found = await Reader(client).workload_of(await find_object(client, namespace, name))
    waits, render = wait_seconds is not None, None
    if kind_of(found).rolls:
        followed = await _restart_workload(client, found, waits)
        if is_child(found):
            with suppress(Failure, ApiError):  # it is restarted, and the Render only matters for a warning
                render = (await find_target(client, namespace, name)).render
    else:
        render = await _render_to_restart(client, namespace, name, found)
        followed = await _restart_render(client, render, waits)
    if render and (warning := owner_warning(render)):
        note(f"warning: {warning}")
    return wait_seconds is None or await wait(client, followed, wait_seconds)


async def _render_to_restart(client: Client, namespace: str, name: str, found: Object) -> Object:
    no_pods = f"{key_of(found)} has no pods that a restart would replace."
    if kind_of(found).template and not is_child(found):
        raise Failure(no_pods)
    target = await find_target(client, namespace, name)
    if target.child is not None:
        command = f"trimtab restart {key_of(target.render).name}"
        raise Failure(f"{no_pods} To restart every workload of its Render: {command}")
    return target.render


async def _restart_workload(client: Client, workload: Object, waits: bool) -> list[FollowedRestart]:
    """Outside a Render the stamp is kubectl's, because some operators know to leave that one alone."""
    followed = [await before_restart(client, workload)] if waits else []
    key, stamp = key_of(workload), names.RESTARTED_AT if is_child(workload) else names.KUBECTL_RESTARTED_AT
    resource = await client.resource(workload["apiVersion"], key.kind)
    await client.patch(resource, key.namespace, key.name, restart_patch(workload, stamp, datetime.now(UTC)))
    if held := why_restart_waits(workload):
        note(f"warning: {key} is not restarted yet: {held}.")
    else:
        say(f"{key} {'is restarting' if waits else 'restarted'}")
    return followed


async def _restart_render(client: Client, stored: Object, waits: bool) -> list[FollowedRestart]:
    render, now = parse_render(stored), datetime.now(UTC)
    if render.helm_release:
        return await _restart_release(client, render, waits)
    workloads = [item for item in render.items.values() if kind_for(*item.key[:2]).rolls]
    if not workloads:
        raise Failure(f"{render.key} has no Deployment, StatefulSet or DaemonSet to restart.")
    running = {item.key: live for item in workloads if (live := await _live(client, item, must_read=waits))}
    obstacles = {item.key: _obstacle(render, item, running.get(item.key)) for item in workloads}
    restraint = render.restraint(now)
    followed = [await before_restart(client, live) for live in running.values()] if waits else []
    for each in followed:
        each.obstacle = f"its Render is {restraint}" if restraint else obstacles[key_of(each.workload)]

    # A workload may have been restarted alone, so its live stamp counts too.
    templates = map(template_of, [*(item.form for item in workloads), *running.values()])
    patch = {"metadata": {"annotations": {names.RESTARTED_AT: _stamp_after(now, [stored, *templates])}}}
    await client.patch(RENDERS, render.key.namespace, render.key.name, patch)
    if restarted := ", ".join(str(key) for key, obstacle in obstacles.items() if not obstacle):
        verb = "will restart" if restraint else "is restarting" if waits else "restarted"
        say(f"{render.key} {verb}: {restarted}")
    for key, obstacle in obstacles.items():
        if obstacle:
            note(f"warning: {key} is not restarted yet: {obstacle}.")
    if restraint:
        note(f"warning: the Render is {restraint}. Pods restart once it enforces again.")
    return followed


async def _restart_release(client: Client, render: Render, waits: bool) -> list[FollowedRestart]:
    """A Render that follows a Helm release holds no template to stamp, so each workload is restarted by itself."""
    entries = [entry for key, entry in render.status.entries.items() if kind_for(*key[:2]).rolls]
    found = [
        await client.get(await client.resource(it.api_version, it.key.kind), *it.key[2:]) for it in entries
    ]
    if not any(found):
        raise Failure(f"{render.key} has no Deployment, StatefulSet or DaemonSet to restart.")
    return [each for live in filter(None, found) for each in await _restart_workload(client, live, waits)]


def _obstacle(render: Render, item: Item, live: Object | None) -> str | None:
    """Why a new stamp in the Render would replace no pod of this workload."""
    entry = render.status.entries.get(item.key)
    if pause := render.paused(datetime.now(UTC)).get(item.key):
        return f"it is {pause}"
    if live and not is_ours(render.owner, live):
        return f"this Render does not write it. Restart it by itself: trimtab restart {item.key}"
    if entry and entry.reason in (Reason.NOT_OURS, Reason.FORBIDDEN):
        return entry.message.rstrip(".")
    if kind_of(item.form).restart_field and template_of(item.form) is None:
        return f"it has no pod template to stamp. Restart it by itself: trimtab restart {item.key}"
    return why_restart_waits(live or item.form)


async def _live(client: Client, item: Item, *, must_read: bool) -> Object | None:
    try:
        return await client.get(await client.resource(item.api_version, item.key.kind), *item.key[2:])
    except ApiError as error:
        if error.status != 403 or must_read:  # to restart without waiting, the right to the Render is enough
            raise
        return None


def _stamp_after(now: datetime, stamped: Iterable[Object | None]) -> str:
    """Now, unless a stamp is already as new: only a newer one restarts anything, and clocks differ."""
    stamps = (parse_time(annotations_of(obj).get(names.RESTARTED_AT)) for obj in stamped)
    return format_time(max([now, *(stamp + timedelta(seconds=1) for stamp in stamps if stamp)]))
