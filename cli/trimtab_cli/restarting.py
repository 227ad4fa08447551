"""Restarting a workload or a Render. Each is one small patch that kubectl could have sent."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from trimtab import names
from trimtab.admission.workloads import template_of
from trimtab.child.marks import is_child, is_ours
from trimtab.fields.objects import Key, Object, annotations_of, key_of
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds import kind_for, kind_of
from trimtab.kinds.restarting import restart_patch, why_restart_waits
from trimtab.kube import RENDERS, ApiError, Client
from trimtab.names import Reason
from trimtab.render.model import Render, parse_render
from trimtab.render.status import Entry
from trimtab_cli.cluster import resource_of
from trimtab_cli.installation import read_installation
from trimtab_cli.output import Failure, note, say
from trimtab_cli.reading import Reader
from trimtab_cli.restart_wait import FollowedRestart, before_restart, wait
from trimtab_cli.targets import find_object, find_target, warn_of_owner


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
    if render:
        warn_of_owner(render)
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
    with _refusing_the_last_stamp(key):
        patch = restart_patch(workload, stamp, datetime.now(UTC))
    await client.patch(resource, key.namespace, key.name, patch)
    for each in followed:
        each.stamp = None if kind_of(workload).restart_field else stamp
    if held := why_restart_waits(workload):
        note(f"warning: {key} is not restarted yet: {held}.")
    else:
        say(f"{key} {'is restarting' if waits else 'restarted'}")
    return followed


async def _restart_render(client: Client, stored: Object, waits: bool) -> list[FollowedRestart]:
    render, now = parse_render(stored), datetime.now(UTC)
    workloads = await _read(client, _workloads_of(render), must_read=waits or bool(render.helm_release))
    running = [live for live in workloads.values() if live]
    if not (running if render.helm_release else workloads):
        raise Failure(f"{render.key} has no Deployment, StatefulSet or DaemonSet to restart.")
    if render.helm_release:  # such a Render holds no template to stamp, so each is restarted by itself
        return [each for live in running for each in await _restart_workload(client, live, waits)]

    obstacles = {key: _obstacle(render, key, live) for key, live in workloads.items()}
    restraint = render.restraint(now)
    followed = [await before_restart(client, live) for live in running] if waits else []
    for each in followed:
        each.obstacle = f"its Render is {restraint}" if restraint else obstacles[key_of(each.workload)]

    # A workload may have been restarted alone, so its live stamp counts too.
    forms = [render.items[key].form for key in workloads if key in render.items]
    with _refusing_the_last_stamp(render.key):
        stamp = _stamp_after(now, [stored, *map(template_of, [*forms, *running])])
    patch = {"metadata": {"annotations": {names.RESTARTED_AT: stamp}}}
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


def _workloads_of(render: Render) -> list[Entry]:
    """Those that its restart is for: the listed ones but hooks, and those that a waiting release drops."""
    listed = [Entry.of(item) for item in render.items.values() if item.run_on is None]
    unlisted = [
        entry
        for key, entry in render.status.entries.items()
        if render.helm_release or (key not in render.items and entry.revision and not entry.pruning)
    ]
    return [entry for entry in (*listed, *unlisted) if kind_for(*entry.key[:2]).rolls]


async def _read(client: Client, entries: Iterable[Entry], *, must_read: bool) -> dict[Key, Object | None]:
    """Each live object. None stands for one that does not exist, and an empty map for one that may not be read."""
    found: dict[Key, Object | None] = {}
    for entry in entries:
        try:
            resource = await resource_of(client, entry)
            found[entry.key] = await client.get(resource, *entry.key[2:]) if resource else None
        except ApiError as error:
            # To restart without waiting, the right to the Render is enough.
            if error.status != 403 or must_read:
                raise
            found[entry.key] = {}
    return found


def _obstacle(render: Render, key: Key, live: Object | None) -> str | None:
    """Why a new stamp in the Render would replace no pod of this workload."""
    entry, item = render.status.entries.get(key), render.items.get(key)
    if pause := render.paused(datetime.now(UTC)).get(key):
        return f"it is {pause}"
    if live and (not is_ours(render.owner, live) or names.RUN in annotations_of(live)):
        return f"this Render does not write it. Restart it by itself: trimtab restart {key}"
    if entry and entry.reason in (Reason.NOT_OURS, Reason.FORBIDDEN):
        return entry.message.rstrip(".")
    if live is None:
        return "it does not exist"
    if item and kind_of(item.form).restart_field and template_of(item.form) is None:
        return f"it has no pod template to stamp. Restart it by itself: trimtab restart {key}"
    workload = live or (item.form if item else None)
    return why_restart_waits(workload) if workload else None


def _stamp_after(now: datetime, stamped: Iterable[Object | None]) -> str:
    """Now, unless a stamp is already as new: only a newer one restarts anything, and clocks differ."""
    stamps = (parse_time(annotations_of(obj).get(names.RESTARTED_AT)) for obj in stamped)
    return format_time(max([now, *(stamp + timedelta(seconds=1) for stamp in stamps if stamp)]))


@contextmanager
def _refusing_the_last_stamp(key: Key) -> Iterator[None]:
    try:
        yield
    except OverflowError:
        raise Failure(
            f"{key} has a restart stamp at the very end of the year 9999, so there is no newer one. "
            "Delete the pods instead."
        ) from None
