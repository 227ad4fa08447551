"""A Render's releases: listing them, showing what one changed, and approving what one prunes."""

from datetime import UTC, datetime
from typing import NamedTuple

from trimtab import names
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Object
from trimtab.kube import RENDERS, REVISIONS, Client
from trimtab.manifests import Located
from trimtab.names import Reason, State
from trimtab.render import revisions, storage
from trimtab.render.model import Render, parse_render, with_lost_settings
from trimtab.render.revisions import Record
from trimtab_cli import terminal
from trimtab_cli.diff import offline, report
from trimtab_cli.options import Format
from trimtab_cli.output import Failure, emit, say
from trimtab_cli.targets import Target
from trimtab_controller.forecast import approval_of_next


class History(NamedTuple):
    render: Render
    releases: list[Record]
    """The oldest first. The last is the one that the Render holds, whether the controller has stored it or not."""
    stored: list[Object]
    """The RenderRevisions."""

    @classmethod
    async def read(cls, client: Client, render: Render) -> "History":
        if render.helm_release:
            release = f"{render.helm_release} -n {render.owner.namespace}"
            raise Failure(
                f"{render.key} follows a Helm release, whose history is Helm's. See it with: helm history {release}. "
                f"Go back with: helm rollback {release}"
            )
        await client.resource(REVISIONS.api_version, REVISIONS.kind)  # Helm does not add a CRD on an upgrade
        listed = client.list(REVISIONS, render.owner.namespace, selector=revisions.selector_for(render))
        stored = [revision async for revision in listed]
        releases = revisions.history_of(map(Record.of, stored), render)
        digest = revisions.release_digest(render.items)
        if not releases or releases[-1].digest != digest:
            releases.append(Record(releases[-1].number + 1 if releases else 1, 0, digest, State.PROGRESSING))
        return cls(render, releases, stored)

    @property
    def hint(self) -> str:
        return f"See them with: trimtab history {self.render.owner.name} -n {self.render.owner.namespace}"

    def numbered(self, number: int) -> Record:
        for release in self.releases:
            if release.number == number:
                return release
        raise Failure(f"{self.render.key} has no release {number}. {self.hint}")

    def revision_of(self, release: Record) -> Object:
        return next(it for it in self.stored if Record.of(it).metadata == release.metadata)

    def settings_of(self, release: Record) -> Object:
        if release.metadata is None:
            return self.render.settings
        return self.revision_of(release)["spec"].get("settings") or {}

    def manifests_of(self, release: Record) -> list[Object]:
        if release.metadata is None:
            return self.render.manifests
        return list(storage.manifests_in(self.revision_of(release)))


async def show_history(client: Client, target: Target, output: Format | None) -> None:
    releases = (await History.read(client, parse_render(target.render))).releases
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


async def show_changes(client: Client, target: Target, number: int, output: Format | None) -> None:
    """What a release changed in the manifests of the one before it."""
    history = await History.read(client, parse_render(target.render))
    release, namespace = history.numbered(number), history.render.owner.namespace
    earlier = [it for it in history.releases if it.number < number]
    if number > 1 and not earlier:
        raise Failure(f"release {number} is the oldest that is kept, so none is left to compare it with.")

    def as_render(record: Record | None) -> list[Located]:
        name = history.render.owner.name
        approved = {names.APPROVED: approval_of_next(name)}
        metadata = {"name": name, "namespace": namespace, "annotations": approved}
        render: Object = {
            "apiVersion": names.API_VERSION,
            "kind": names.RENDER_KIND,
            "metadata": metadata,
            "spec": {},
        }
        manifests = history.manifests_of(record) if record else []
        settings = history.settings_of(record) if record else {}
        render = with_lost_settings(storage.with_manifests(render, manifests), settings)
        # The question is what differs, so nothing is to be held back, or be out of the Render's reach.
        render["spec"] |= {"atomic": False, "serviceAccountName": "anyone"}
        return [Located(render, f"release {record.number if record else 0}")]

    effects = await offline.compare(
        as_render(release), as_render(earlier[-1] if earlier else None), namespace
    )
    effects = [effect for effect in effects if effect.key != history.render.key]
    if output is not None:
        return emit(report.as_data(effects), output)
    say(f"Release {number}, compared with {f'release {earlier[-1].number}' if earlier else 'nothing'}:")
    return terminal.show(*report.as_lines(effects, namespace))


async def approve(client: Client, target: Target) -> None:
    render = parse_render(target.render)
    if not render.is_observed:
        raise Failure(
            f"the controller has not seen this generation of {render.key} yet. See it first: trimtab status"
        )
    held = [key for key, entry in render.status.entries.items() if entry.reason == Reason.UNAPPROVED]
    if not held:
        restraint = render.restraint(datetime.now(UTC))  # it asks for approval only once it writes again
        since = f" while it is {restraint}" if restraint else ""
        return say(f"{render.key} has nothing that waits for approval{since}")
    patch = {"metadata": {"annotations": {names.APPROVED: render.version.approval}}}
    await client.patch(RENDERS, render.owner.namespace, render.owner.name, patch)
    return say(f"{render.key} may prune {len(held)} children: {name_fields(held, 10)}")
