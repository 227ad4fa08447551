"""`trimtab rbac`."""

from collections.abc import Sequence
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
from trimtab_cli.options import Filenames, Format, ManifestOutput, Recursive, namespace_option
from trimtab_cli.output import emit_manifests, note
from trimtab_cli.rbac.grants import Account, grants


def rbac(
    filenames: Filenames,
    recursive: Recursive = False,
    namespace: Annotated[str | None, namespace_option("The namespace of a Render that names none.")] = None,
    any_name: Annotated[
        bool,
        typer.Option("--any-name", help="Allow all objects of the children's kinds, not only those listed."),
    ] = False,
    output: ManifestOutput = Format.YAML,
) -> None:
    """Print the least ServiceAccount, roles and bindings that a Render needs. It needs no cluster."""
    found = inputs.read(filenames, recursive=recursive)
    definitions = inputs.definitions_in(found)
    children: dict[Account, list[Item]] = {}
    for render in _renders(found, namespace, definitions):
        account = Account(render.owner.namespace, render.service_account or render.owner.name)
        if not render.service_account:
            note(
                f"warning: {render.key} names no ServiceAccount. For these rights to apply, set "
                f"spec.serviceAccountName: {account.name}, or wrap with --service-account {account.name}."
            )
        children.setdefault(account, []).extend(render.items.values())
    manifests = []
    for account, items in children.items():
        granted = grants(account, items, definitions, by_name=not any_name)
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
