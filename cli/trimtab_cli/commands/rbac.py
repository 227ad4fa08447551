"""`trimtab rbac`."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from trimtab.admission import admit_render
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object
from trimtab.manifests import Located
from trimtab.render.identity import identity_of
from trimtab.render.item import Item
from trimtab.render.model import Render, parse_render
from trimtab_cli import inputs
from trimtab_cli.options import (
    Context,
    Format,
    Kubeconfig,
    ManifestOutput,
    OptionalFilenames,
    Recursive,
    namespace_option,
)
from trimtab_cli.output import emit_manifests, note
from trimtab_cli.rbac.grants import Account, grants
from trimtab_cli.rbac.needs import Permission


def rbac(
    release: Annotated[
        str | None,
        typer.Argument(metavar="RELEASE", help="In place of -f: a Helm release that is to be followed."),
    ] = None,
    filenames: OptionalFilenames = None,
    service_account: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="With RELEASE: the account, if not its Render's or RELEASE-follower."
        ),
    ] = None,
    recursive: Recursive = False,
    namespace: Annotated[str | None, namespace_option("The namespace of a Render that names none.")] = None,
    any_name: Annotated[
        bool,
        typer.Option("--any-name", help="Allow all objects of the children's kinds, not only those listed."),
    ] = False,
    output: ManifestOutput = Format.YAML,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print the least ServiceAccount, roles and bindings that a Render needs. Only a Helm release needs a cluster."""
    if bool(release) == bool(filenames):
        raise InvalidInput("pass a Render with -f, or name a Helm release.")
    if service_account and not release:
        raise InvalidInput(
            "--service-account goes with a Helm release. A Render has spec.serviceAccountName."
        )
    found = inputs.read(filenames, recursive=recursive) if filenames else []
    definitions = inputs.definitions_in(found)
    renders = _renders(found, namespace, definitions) if found else []
    followed: dict[Account, list[Permission]] = {}
    if release or any(render.helm_release for render in renders):
        from trimtab_cli import cluster
        from trimtab_cli.rbac.releases import with_releases

        work = partial(
            with_releases, renders=renders, release=release, namespace=namespace, account=service_account
        )
        renders, followed = cluster.run(work, kubeconfig, context)
    children: dict[Account, list[Item]] = {}
    for render in renders:
        account = Account.of(render)
        if not render.service_account:
            note(
                f"warning: {render.key} names no ServiceAccount. For these rights to apply, set "
                f"spec.serviceAccountName: {account.name}, or wrap with --service-account {account.name}."
            )
        children.setdefault(account, []).extend(() if render.helm_release else render.items.values())
    manifests = []
    for account, items in children.items():
        granted = grants(account, items, definitions, by_name=not any_name, also=followed.get(account, ()))
        manifests += granted.manifests
        for warning in granted.warnings:
            note(f"warning: {warning}")
    emit_manifests(manifests, output)


def _renders(found: Sequence[Located], namespace: str | None, definitions: Sequence[Object]) -> list[Render]:
    scopes, renders = inputs.scopes_in(definitions), []
    for manifest, place in (located for located in found if inputs.is_render(located.manifest)):
        with inputs.at(place):
            metadata = inputs.form_of(manifest, namespace, definitions)["metadata"]
            if not (metadata.get("namespace") or namespace):
                note(
                    f"warning: {place}: the Render names no namespace, so this is for default. Pass -n for another."
                )
            metadata["namespace"] = metadata.get("namespace") or namespace or "default"
            render = parse_render(admit_render({**manifest, "metadata": metadata}).object, scopes=scopes)
            if problem := identity_of(render).unusable:
                raise InvalidInput(problem)
            renders.append(render)
    if not renders:
        raise InvalidInput(
            "there is no Render among the manifests. Make one first: "
            "trimtab wrap NAME --service-account ACCOUNT -f PATH | trimtab rbac -f -"
        )
    return renders
