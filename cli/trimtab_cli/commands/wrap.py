"""`trimtab wrap`."""

import re
from collections.abc import Sequence
from typing import Annotated

import orjson
import typer

from trimtab.admission import admit_render
from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.manifests import Located
from trimtab.names import Mode
from trimtab.normal import is_namespaced
from trimtab.render.authoring import build_render
from trimtab_cli import exports, inputs
from trimtab_cli.options import Filenames, Format, ManifestOutput, Recursive, namespace_option
from trimtab_cli.output import emit, note

_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_ITEM = r"spec\.resources\[(\d+)\]"
_MOST_ANNOTATED = 256 * 1024  # client-side apply keeps a copy in an annotation
_HELM_HOOK = "helm.sh/hook"


def wrap(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The Render's name.")],
    filenames: Filenames,
    recursive: Recursive = False,
    namespace: Annotated[str | None, namespace_option("The Render's namespace.")] = None,
    mode: Annotated[
        Mode, typer.Option(case_sensitive=False, help="Report only shows drift, and writes nothing.")
    ] = Mode.ENFORCE,
    adopt: Annotated[bool, typer.Option("--adopt", help="Take over objects that already exist.")] = False,
    service_account: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write the children as this ServiceAccount.")
    ] = None,
    restart_on_change: Annotated[
        bool, typer.Option("--restart-on-change", help="Restart workloads when their config changes.")
    ] = False,
    output: ManifestOutput = Format.YAML,
) -> None:
    """Print a Render that holds the manifests. Needs no cluster."""
    for flag, value in (("NAME", name), ("--service-account", service_account)):
        if value is not None and not _NAME.fullmatch(value):
            raise InvalidInput(
                f"{flag}: {value!r} is not a valid name. Use lower-case letters, digits and -."
            )
    found = _resources(inputs.read(filenames, recursive=recursive))
    definitions = inputs.definitions_in(found)
    keys = [_key(manifest, definitions) for manifest, _ in found]
    namespace = namespace or _common_namespace(keys)
    render = build_render(
        name,
        (manifest for manifest, _ in found),
        namespace=namespace,
        mode=mode,
        adopt=adopt,
        service_account_name=service_account,
        restart_on_change=restart_on_change,
    )
    with inputs.placing(_ITEM, found):  # refuse now what the webhook would refuse later
        admitted = admit_render(render)
    for warning in admitted.warnings:
        note(f"warning: {inputs.with_places(warning, _ITEM, found)}")
    if not service_account:
        _warn_of_reach(keys, namespace)
    if len(orjson.dumps(render)) > _MOST_ANNOTATED:
        note("warning: this Render is too large for client-side apply. Use kubectl apply --server-side.")
    emit(render, output)


def _resources(found: Sequence[Located]) -> list[Located]:
    resources = []
    for located in found:
        manifest, place = exports.authored(located), located.place
        with inputs.at(place):
            inputs.require_name(manifest)
        if maker := exports.maker_of(located.manifest):
            note(f"warning: {place}: left out {key_of(manifest)}, which {maker} controls.")
            continue
        if dig(manifest, "metadata", "annotations", _HELM_HOOK):
            note(
                f"warning: {place}: {key_of(manifest)} is a Helm hook, which a Render keeps like any "
                "other object. To leave hooks out: helm template --no-hooks"
            )
        resources.append(Located(manifest, place))
    if not resources:
        raise InvalidInput("nothing is left to wrap. Export the objects that control these instead.")
    return resources


def _warn_of_reach(keys: Sequence[tuple[Key, bool]], namespace: str | None) -> None:
    remedy = "outside its namespace a Render needs --service-account."
    elsewhere = {key.namespace for key, namespaced in keys if namespaced} - {"", namespace}
    beyond = [key for key, namespaced in keys if not namespaced or (namespace and key.namespace in elsewhere)]
    if beyond:
        note(f"warning: {name_fields(beyond)} will be Blocked: {remedy}")
    if namespace is None and len(elsewhere) > 1:
        note(f"warning: the manifests are in namespaces {name_fields(sorted(elsewhere))}: {remedy}")


def _key(manifest: Object, definitions: Sequence[Object]) -> tuple[Key, bool]:
    """Which object it is, and whether its kind has namespaces, as an unknown one is taken to."""
    key = key_of(manifest)
    return key, is_namespaced(key.group, key.kind, definitions) is not False


def _common_namespace(keys: Sequence[tuple[Key, bool]]) -> str | None:
    """The namespace that every object names, if they all name the same."""
    named = {str(key.namespace) for key, namespaced in keys if namespaced}
    return (named.pop() or None) if len(named) == 1 else None
