"""Starting to follow Helm releases: what that would undo, and then the Renders."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from trimtab import helm, names
from trimtab.admission import admit_render
from trimtab.fields.objects import Object, dig, key_of
from trimtab.kube import RENDERS, Client
from trimtab.names import Reason
from trimtab.render.following import ignored_in
from trimtab.render.identity import identity_of
from trimtab.render.model import Render, parse_render
from trimtab_cli import helm_releases, terminal
from trimtab_cli.diff import report
from trimtab_cli.diff.effects import Action
from trimtab_cli.diff.in_cluster import LiveWorld
from trimtab_cli.output import Failure, note, say
from trimtab_cli.targets import followers_of

_IGNORED = re.compile(r"(?P<kind>[A-Za-z][-A-Za-z0-9]*)(/(?P<name>[^=]+))?(=(?P<field>.+))?")


class Proposal(NamedTuple):
    render: Object
    is_new: bool


def ignore_entry(text: str) -> Object:
    """An entry of `spec.ignore`, from KIND[/NAME][=FIELD]."""
    if not (parts := _IGNORED.fullmatch(text)):
        raise Failure(f"--ignore {text!r}: write KIND[/NAME][=FIELD], such as Deployment/web=spec.replicas.")
    entry = {"kind": parts["kind"], "name": parts["name"], "fields": parts["field"] and [parts["field"]]}
    return {name: value for name, value in entry.items() if value}


async def propose(client: Client, namespace: str, release: str | None, spec: Object) -> list[Proposal]:
    """Shows what following this release would undo, or with None, each release of the namespace."""
    await client.resource(RENDERS.api_version, RENDERS.kind)
    if release is not None:
        return [await _proposal(client, namespace, release, spec, is_one_of_many=False)]
    latest, proposals = await helm_releases.latest_records(client, namespace), []
    releases = sorted(name for name, it in latest.items() if it.record.phase is not helm.Phase.UNINSTALLED)
    for name in releases:
        try:
            proposals.append(await _proposal(client, namespace, name, spec, is_one_of_many=True))
        except Failure as error:
            note(f"warning: {name} is left out: {error}")
    if not proposals:
        raise Failure(f"namespace {namespace} has no Helm release{' that can be followed' * bool(releases)}.")
    return proposals


async def carry_out(client: Client, proposals: Sequence[Proposal]) -> None:
    for render, is_new in proposals:
        key, spec = key_of(render), render["spec"]
        if is_new:
            await client.create(RENDERS, render)
        else:
            await client.patch(RENDERS, key.namespace, key.name, {"spec": spec})
        verb = "reports the drift of" if spec["mode"] == names.Mode.REPORT else "follows"
        say(
            f"{key} {verb} Helm release {spec['helmRelease']}. "
            f"See it with: trimtab status {key.name} -n {key.namespace}"
        )


async def _proposal(
    client: Client, namespace: str, release: str, spec: Object, *, is_one_of_many: bool
) -> Proposal:
    manifest = helm_releases.follower(release, namespace, spec)
    admit_render(manifest)  # before the name goes into a request
    stored = next(iter(await followers_of(client, namespace, release)), None)
    stored = stored or await client.get(RENDERS, namespace, release)
    if stored and dig(stored, "spec", "helmRelease") != release:
        raise Failure(
            f"{key_of(stored)} exists, and does not follow this release. If it should: trimtab release "
            f"{release} -n {namespace}, and run this again. Otherwise write a Render of another name."
        )
    if stored:
        kept = helm_releases.lasting_settings(stored)
        manifest["metadata"]["name"], manifest["spec"] = key_of(stored).name, kept | manifest["spec"]
        if ignored := kept.get("ignore"):  # to drop an entry would undo what it protects
            manifest["spec"]["ignore"] = ignored + [it for it in spec.get("ignore", ()) if it not in ignored]
    render = parse_render(manifest)
    if problem := identity_of(render).unusable:
        raise Failure(problem)
    render, effects = await LiveWorld(client).effects_on_release(render)

    if render.resources.reason in (Reason.HELM_WORKING, Reason.HELM_FAILED):
        note(f"warning: its drift cannot be shown now: {render.problem}")
        return Proposal(manifest, stored is None)
    if render.problem:
        raise Failure(render.problem)
    if not is_one_of_many:
        _check_ignored(render)
    doing = "would undo this" if render.is_active else "in Report mode would report this, and change nothing"
    say(f"Following Helm release {release} {doing}:")
    terminal.show(*report.as_lines(effects, namespace))
    if any(it.action is Action.BLOCKED and "spec.serviceAccountName" in it.message for it in effects):
        account = render.service_account or "ACCOUNT"
        note(
            f"warning: it lacks rights. Grant them with: trimtab rbac {release} -n {namespace} --service-account "
            f"{account} | kubectl apply -f -"
            + ("" if render.service_account else ", and pass that flag here too.")
        )
    return Proposal(manifest, stored is None)


def _check_ignored(render: Render) -> None:
    for each in ignored_in(render.ignore):
        if not any(map(each.covers, render.items)):
            named = "/".join(filter(None, (each.kind, each.name)))
            note(f"warning: the release has no {named} to ignore. Name a kind in full, such as Deployment.")
