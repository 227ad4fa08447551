"""Restarting. It is one small patch that kubectl could have sent."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from trimtab import names
from trimtab.child.marks import is_ours
from trimtab.fields.objects import Object, annotations_of, dig, key_of
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds import kind_for, kind_of
from trimtab.kube import RENDERS, ApiError, Client, Resource
from trimtab.names import Reason, State
from trimtab.render.item import Item
from trimtab.render.model import Render, parse_render
from trimtab_cli.output import Failure, note, say
from trimtab_cli.targets import Target, owner_warning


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
