"""Pausing, resuming and restarting. Each is one small patch that kubectl could have sent."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from trimtab import names
from trimtab.fields.objects import Object, annotations_of, dig, key_of
from trimtab.fields.times import format_time, parse_time
from trimtab.kinds import kind_of
from trimtab.kube import RENDERS, ApiError, Client, Resource
from trimtab.render.model import is_active, items_of
from trimtab_cli.output import Failure, note, say
from trimtab_cli.standing import restraint_of
from trimtab_cli.targets import Target


async def pause(client: Client, target: Target, duration: timedelta) -> None:
    until = format_time(datetime.now(UTC) + duration)
    await _patch(client, RENDERS, target.render, _annotation(names.PAUSE_UNTIL, until))
    say(f"{key_of(target.render)} paused until {until}: edits stand, and are reverted after that")


async def resume(client: Client, target: Target) -> None:
    render = target.render
    patch = _annotation(names.PAUSE_UNTIL, None) if names.PAUSE_UNTIL in annotations_of(render) else {}
    if dig(render, "spec", "suspend"):
        patch["spec"] = {"suspend": False}
    if patch:
        render = await _patch(client, RENDERS, render, patch)
    say(f"{key_of(render)} {'resumed' if patch else 'was not paused'}")
    if not is_active(render):
        note(f"warning: it still writes nothing, since spec.mode is {names.Mode.REPORT}.")


async def restart(client: Client, target: Target) -> None:
    if target.child is None:
        await _restart_render(client, target.render)
    else:
        await _restart_child(client, target.child, target.render)


async def _restart_render(client: Client, render: Object) -> None:
    workloads = [form for _, form in items_of(render) if kind_of(form).rolls]
    if not workloads:
        raise Failure(f"{key_of(render)} has no Deployment, StatefulSet or DaemonSet to restart.")
    running = [await _live(client, render, form) for form in workloads]  # one may have been restarted alone
    stamp = _stamp_after([render, *map(_template, [*workloads, *filter(None, running)])])
    await _patch(client, RENDERS, render, _annotation(names.RESTARTED_AT, stamp))
    say(f"{key_of(render)} restarted: {', '.join(str(key_of(form)) for form in workloads)}")
    if restraint := restraint_of(render):
        note(f"warning: the Render is {restraint}. Pods restart once it enforces again.")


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
    say(f"{key_of(child)} restarted")


async def _live(client: Client, render: Object, form: Object) -> Object | None:
    key = key_of(form)
    try:
        resource = await client.resource(form["apiVersion"], key.kind)
        return await client.get(resource, key.namespace or key_of(render).namespace, key.name)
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
