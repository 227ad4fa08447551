"""A Render's releases: listing them, going back to one, and approving what one prunes."""

from datetime import UTC, datetime

from trimtab import names
from trimtab.fields.changes import name_fields
from trimtab.fields.managers import is_person, managers_of
from trimtab.fields.objects import Object, clone, controller_of, dig
from trimtab.kube import RENDERS, REVISIONS, Client, retrying
from trimtab.names import Reason
from trimtab.render import history, storage
from trimtab.render.history import Release
from trimtab.render.model import Render, parse_render
from trimtab.render.settings import settings_of, with_lost_settings
from trimtab.render.warnings import about_write
from trimtab_cli import terminal
from trimtab_cli.options import Format
from trimtab_cli.output import Failure, emit, note, say
from trimtab_cli.targets import Target

_ATTEMPTS = 10
_MANIFEST_FIELDS = ("resources", storage.PACKED_RESOURCES)


async def show_history(client: Client, target: Target, output: Format | None) -> None:
    releases = await _releases(client, parse_render(target.render))
    if output is not None:
        shown = ("number", "outcome", "message", "time")
        rows = [
            {field: getattr(it, field) for field in shown} | {"current": it is releases[-1]}
            for it in releases
        ]
        return emit({"releases": rows}, output)
    lines = [
        (f"{it.number}{' (current)' if it is releases[-1] else ''}", it.outcome, it.time, it.message)
        for it in releases
    ]
    return terminal.show(terminal.table(("RELEASE", "OUTCOME", "RECORDED", "MESSAGE"), lines))


async def roll_back(client: Client, target: Target, number: int | None) -> None:
    render = parse_render(target.render)
    *earlier, present = await _releases(client, render)
    see = f"See them with: trimtab history {render.owner.name} -n {render.owner.namespace}"
    if number is None:
        chosen, missing = history.last_ready(earlier, present), "no earlier release that was Ready"
    else:
        chosen, missing = (
            next((it for it in (*earlier, present) if it.number == number), None),
            f"no release {number}",
        )
    if chosen is None:
        raise Failure(f"{render.key} has {missing}. {see}")
    if chosen.digest == present.digest or chosen.revision is None:
        return say(f"{render.key} already holds the manifests of release {chosen.number}")

    rolled_back = await _return_to(client, target.render, chosen.revision)
    say(f"{render.key} rolled back from release {present.number} to the manifests of release {chosen.number}")
    if regained := [name for name in settings_of(rolled_back) if name not in render.settings]:
        say(f"It has its {name_fields(regained, len(regained))} again")
    if not chosen.was_ready:
        note(f"warning: release {chosen.number} was never Ready.")
    for warning in about_write(parse_render(rolled_back), render, datetime.now(UTC)):
        note(f"warning: {warning}")
    if render.reports_only:
        note("warning: the Render is only reporting. Its children change once it enforces again.")
    if writer := _maintainer(target.render):
        note(
            f"warning: {writer} writes this Render, and will put release {present.number} back. Roll back there too."
        )
    return None


async def approve(client: Client, target: Target) -> None:
    render = parse_render(target.render)
    if render.status.observed_generation != render.version.generation:
        raise Failure(
            f"the controller has not seen this generation of {render.key} yet. See it first: trimtab status"
        )
    held = [key for key, entry in render.status.entries.items() if entry.reason == Reason.UNAPPROVED]
    if not held:
        return say(f"{render.key} has nothing that waits for approval")
    patch = {"metadata": {"annotations": {names.APPROVED: render.version.approval}}}
    await client.patch(RENDERS, render.owner.namespace, render.owner.name, patch)
    return say(f"{render.key} may prune {len(held)} children: {name_fields(held, 10)}")


async def _releases(client: Client, render: Render) -> list[Release]:
    """The oldest first. The last is the present one, recorded or not."""
    await client.resource(REVISIONS.api_version, REVISIONS.kind)  # Helm does not add a CRD on an upgrade
    listed = client.list(REVISIONS, render.owner.namespace, selector=history.selector_for(render))
    releases, present = history.releases_in([revision async for revision in listed]), history.current(render)
    if releases and releases[-1].digest == present.digest:
        return [*releases[:-1], releases[-1]._replace(outcome=present.outcome, message=present.message)]
    return [*releases, present._replace(number=releases[-1].number + 1 if releases else 1)]


async def _return_to(client: Client, stored: Object, revision: Object) -> Object:
    metadata = stored["metadata"]
    place = metadata["namespace"], metadata["name"]

    async def update() -> Object:
        live = await client.get(RENDERS, *place)
        if live is None or any(live["metadata"][it] != metadata[it] for it in ("uid", "generation")):
            raise Failure("the Render has changed meanwhile. Look at it, and run this again.")
        live = with_lost_settings(live, revision["spec"].get("settings") or {})
        return await client.update(RENDERS, storage.with_manifests(live, storage.manifests_in(revision)))

    written = await retrying(update, when=lambda error: error.status == 409, attempts=_ATTEMPTS)
    if entries := _handed_back(metadata.get("managedFields") or [], written):
        await client.patch(RENDERS, *place, {"metadata": {"managedFields": entries}})
    return written


def _handed_back(earlier: list[Object], written: Object) -> list[Object]:
    """The entries by which whoever held the manifests holds them again, be they plain or packed now.

    Otherwise the author's next server-side apply would meet a conflict, or leave the other spelling beside its own.
    """
    entries, spellings = clone(earlier), {f"f:{field}" for field in _MANIFEST_FIELDS}
    for held in (dig(entry, "fieldsV1", "f:spec") or {} for entry in entries):
        for key in spellings & held.keys():
            del held[key]
            held |= {f"f:{field}": {} for field in _MANIFEST_FIELDS if field in written["spec"]}
    return entries


def _maintainer(stored: Object) -> str | None:
    """The operator or the tool that wrote the present manifests, and goes on writing them."""
    if owner := controller_of(stored):
        return f"{owner['kind']}/{owner['name']}"
    writers = (name for field in _MANIFEST_FIELDS for name in managers_of(stored, ("spec", field)))
    return next((name for name in writers if not is_person(name)), None)
