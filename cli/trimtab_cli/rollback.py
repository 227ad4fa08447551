"""Returning a Render to the manifests of an earlier release. That is a new release like any other."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from trimtab import names
from trimtab.admission.succession import about_write
from trimtab.child.policy import policy_of
from trimtab.fields.changes import diff, name_fields
from trimtab.fields.managers import is_person, managers_of
from trimtab.fields.objects import Key, Object, annotations_of, clone, controller_of, dig, ensure, key_of
from trimtab.fields.paths import Path, format_path, graft, overlaps, with_value
from trimtab.kinds import kind_of
from trimtab.kube import RENDERS, ApiError, Client, Resource, UnknownKind, retrying
from trimtab.manifests import Located
from trimtab.names import UpdatePolicy
from trimtab.normal import is_namespaced, normalize
from trimtab.render import revisions, storage
from trimtab.render.item import Item
from trimtab.render.model import parse_render, settings_of, with_lost_settings
from trimtab.render.revisions import Record
from trimtab.render.sealing import split_sealed
from trimtab_cli import terminal
from trimtab_cli.diff import report
from trimtab_cli.diff.comparison import compare
from trimtab_cli.diff.in_cluster import LiveWorld
from trimtab_cli.output import Failure, note, say
from trimtab_cli.reading import Reader
from trimtab_cli.releases import History
from trimtab_cli.targets import Target
from trimtab_controller.cluster import as_refusal

_ATTEMPTS = 10
_MANIFEST_FIELDS = ("resources", storage.PACKED_RESOURCES)
_SELECTOR = ("spec", "selector")


async def roll_back(client: Client, target: Target, number: int | None, *, dry_run: bool) -> None:
    render = parse_render(target.render)
    history = await History.read(client, render)
    chosen = _last_ready(history) if number is None else history.numbered(number)
    present = history.releases[-1]
    if chosen.digest == present.digest:
        return say(f"{render.key} already holds the manifests of release {chosen.number}")

    manifests, staying = await _as_far_as_possible(client, history, chosen)
    digest = revisions.release_digest(render.items_of((it, it) for it in manifests))
    if digest == present.digest:
        say(f"{render.key} already holds the manifests of release {chosen.number}, as far as it can")
        return _name_what_stays(staying)
    settings = history.settings_of(chosen)

    def rolled_back(stored: Object) -> Object:
        marked = with_value(stored, ("metadata", "annotations", names.ROLLED_BACK_TO), digest)
        return storage.with_manifests(with_lost_settings(marked, settings), manifests)

    route = f"from release {present.number} to the manifests of release {chosen.number}"
    if dry_run:
        say(f"{render.key} would be rolled back {route}:")
        await _show_effects(client, rolled_back(target.render))
    else:
        regained = [it.path for it in diff(target.render, with_lost_settings(target.render, settings))]
        written = await _write(client, target.render, rolled_back, regained)
        say(f"{render.key} rolled back {route}")
        if regained:
            named = [name for name in settings_of(written) if name not in render.settings]
            say(f"It has its {name_fields(named, len(named))} again")
        in_force = revisions.forms_in_force(render, history.stored)
        for warning in about_write(parse_render(written), render, datetime.now(UTC), in_force):
            note(f"warning: {warning}")
    _name_what_stays(staying)
    if not chosen.was_ready:
        note(f"warning: release {chosen.number} was never Ready.")
    if render.reports_only:
        note("warning: the Render is only reporting. Its children change once it enforces again.")
    if writer := _maintainer(target.render):
        note(
            f"warning: {writer} writes this Render, and will put release {present.number} back. Roll back there too."
        )
    return None


def _name_what_stays(staying: Mapping[Key, Sequence[str]]) -> None:
    for key, fields in staying.items():
        say(f"{key} keeps its present {name_fields(fields)}, which cannot go back")


def _last_ready(history: History) -> Record:
    *earlier, present = history.releases
    for release in reversed(earlier):
        if release.was_ready and release.digest != present.digest:
            return release
    raise Failure(f"{history.render.key} has no earlier release that was Ready. {history.hint}")


async def _as_far_as_possible(
    client: Client, history: History, chosen: Record
) -> tuple[list[Object], dict[Key, list[str]]]:
    """The release's manifests with the present value in each field that cannot go back, and those fields."""
    render, revision = history.render, history.revision_of(chosen)
    # A child that was dropped and kept, as a claim is, still has the form of the last good release that listed it.
    in_force: dict[Key, Item] = {}
    for release in history.releases:
        if release.was_ready:
            in_force |= render.items_of(storage.pairs_in(history.revision_of(release)))
    in_force |= revisions.forms_in_force(render, history.stored)
    # A revision of format 2 holds no forms.
    pairs = storage.pairs_in(revision) or [
        (it, normalize(split_sealed(it)[0])) for it in storage.manifests_in(revision)
    ]
    manifests, staying = [], {}
    for manifest, form in pairs:
        (key,) = render.items_of([(manifest, form)])
        if (present := in_force.get(key)) and (fields := await _fixed_fields(client, form, present)):
            # A Secret's manifest may spell as stringData what its form has as data.
            spellings = [*fields, ("stringData",)] if ("data",) in fields else fields
            manifest = graft(manifest, present.manifest, *spellings)
            staying[key] = [format_path(it) for it in fields]
        manifests.append(manifest)
    return manifests, staying


async def _fixed_fields(client: Client, form: Object, present: Item) -> Sequence[Path]:
    """The fields in which a child can neither be updated to this form, nor be recreated with it."""
    kind = kind_of(form)
    is_custom = is_namespaced(*present.key[:2]) is None
    if not (form != present.form if is_custom else kind.immutable(form, present.form)):
        return ()
    is_irreplaceable = kind.precious or any(
        names.GENERATE in annotations_of(it) for it in (form, present.form)
    )
    is_recreated = policy_of(form).update is not UpdatePolicy.IN_PLACE and not is_irreplaceable
    if is_recreated or present.run_on is not None:
        return ()
    try:
        resource = await client.resource(present.api_version, present.key.kind)
    except UnknownKind:
        return ()
    if (live := await Reader(client).get(resource, *present.key[2:])) is None:
        return ()
    fields: Sequence[Path]
    if is_custom:
        fields = await _refused_changes(client, resource, live, form, present.form)
    else:  # a claim can take back a growth that has not happened yet, which only its status tells
        fields = kind.immutable(form, {**present.form, "status": live.get("status")})
    # The earlier pod template and Services go with the earlier selector, so the controller must refuse it.
    return () if any(overlaps(it, _SELECTOR) for it in fields) else fields


async def _refused_changes(
    client: Client, resource: Resource, live: Object, form: Object, present: Object
) -> list[Path]:
    """Only the server knows a custom kind's rules, such as that a database's volume cannot shrink."""
    if form["apiVersion"] != present["apiVersion"]:
        return []
    paths = [change.path for change in diff(present, form) if change.path[0] != "metadata"]
    try:
        await client.update(resource, graft(live, form, *paths), dry_run=True)
    except ApiError as error:
        if (refusal := as_refusal(error)).is_about_fields:
            return [path for path in paths if refusal.blames(path)]
    return []


async def _show_effects(client: Client, proposed: Object) -> None:
    key = key_of(proposed)
    metadata = {
        name: proposed["metadata"].get(name) for name in ("namespace", "name", "annotations", "labels")
    }
    manifest = storage.without_computed({**proposed, "metadata": metadata, "status": None})
    effects = await compare(LiveWorld(client), [Located(manifest, str(key))], key.namespace)
    terminal.show(*report.as_lines([it for it in effects if it.key != key], key.namespace))


async def _write(
    client: Client, stored: Object, change: Callable[[Object], Object], regained: Sequence[Path]
) -> Object:
    metadata = stored["metadata"]
    place = metadata["namespace"], metadata["name"]

    async def update() -> Object:
        live = await client.get(RENDERS, *place)
        if live is None or any(live["metadata"][it] != metadata[it] for it in ("uid", "generation")):
            raise Failure("the Render has changed meanwhile. Look at it, and run this again.")
        return await client.update(RENDERS, change(live))

    written = await retrying(update, when=lambda error: error.status == 409, attempts=_ATTEMPTS)
    if entries := _handed_back(metadata.get("managedFields") or [], written, regained):
        await client.patch(RENDERS, *place, {"metadata": {"managedFields": entries}})
    return written


def _handed_back(earlier: list[Object], written: Object, regained: Sequence[Path]) -> list[Object]:
    """The managedFields in which whoever held the manifests holds them again, be they plain or packed now.

    Otherwise the author's next server-side apply would meet a conflict, or leave the other spelling beside its own.
    That author also gets the settings that came back, or no apply could ever remove them.
    """
    entries, spellings = clone(earlier), {f"f:{field}" for field in _MANIFEST_FIELDS}
    for entry in entries:
        held = dig(entry, "fieldsV1", "f:spec") or {}
        for key in spellings & held.keys():
            del held[key]
            held |= {f"f:{field}": {} for field in _MANIFEST_FIELDS if field in written["spec"]}
            for path in regained:
                ensure(entry["fieldsV1"], *(f"f:{field}" for field in path))
    return entries


def _maintainer(stored: Object) -> str | None:
    """The operator or the tool that wrote the present manifests, and goes on writing them."""
    if owner := controller_of(stored):
        return f"{owner['kind']}/{owner['name']}"
    writers = (name for field in _MANIFEST_FIELDS for name in managers_of(stored, ("spec", field)))
    return next((name for name in writers if not is_person(name)), None)
