"""`trimtab wrap`."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

import orjson
import typer

from trimtab import names
from trimtab.admission import admit_render
from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, annotations_of, ensure, key_of, labels_of
from trimtab.manifests import Located
from trimtab.names import Mode
from trimtab.normal import canonical, is_namespaced
from trimtab.render.authoring import build_render
from trimtab_cli import exports, inputs
from trimtab_cli.options import Filenames, Format, ManifestOutput, Recursive, namespace_option
from trimtab_cli.output import emit, note
from trimtab_cli.wrap import flux, hooks

_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_ITEM = r"spec\.resources\[(\d+)\]"
_MOST_ANNOTATED = 256 * 1024  # client-side apply keeps a copy in an annotation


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
    atomic: Annotated[
        bool | None,
        typer.Option(
            "--atomic/--no-atomic",
            show_default=False,
            help="Whether a release waits if some part of it would be refused. By default it does.",
        ),
    ] = None,
    prune_limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Pruning more children waits for trimtab approve.")
    ] = None,
    occasion: Annotated[
        hooks.Occasion | None,
        typer.Option(
            "--hooks",
            case_sensitive=False,
            help="Run this release's hooks, whatever the cluster takes it for.",
        ),
    ] = None,
    output: ManifestOutput = Format.YAML,
    # kubectl takes these two with any command, so aliases and scripts pass them to every one.
    kubeconfig: Annotated[str | None, typer.Option(hidden=True)] = None,
    context: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Print a Render that holds the manifests. It needs no cluster."""
    for flag, value in (("NAME", name), ("--service-account", service_account)):
        if value is not None and not _NAME.fullmatch(value):
            raise InvalidInput(
                f"{flag}: {value!r} is not a valid name. Use lower-case letters, digits and -."
            )
    given = inputs.read(filenames, recursive=recursive)
    found, warnings = hooks.translate(_authored(given), occasion, adopt=adopt)
    for warning in warnings:
        note(f"warning: {warning}")
    if not found:
        raise InvalidInput("nothing is left to wrap: all of these are hooks for another occasion.")

    definitions = inputs.definitions_in(found)
    keys = [_key(manifest, definitions) for manifest, _ in found]
    namespace = namespace or _common_namespace(keys)
    render = build_render(
        name,
        (manifest for manifest, _ in found),
        namespace=namespace,
        mode=mode,
        adopt=adopt,
        atomic=atomic,
        prune_limit=prune_limit,
        service_account_name=service_account,
        restart_on_change=restart_on_change,
    )
    if for_flux := flux.annotations_for_render(found):
        ensure(render, "metadata", "annotations").update(for_flux)
    if hidden := flux.hidden_variables(render, found):
        note(f"warning: {hidden}")

    _rehearse_admission(render, found)
    for problem in () if service_account else _out_of_reach(keys, namespace):
        note(f"warning: {problem}")
    if adopt:
        _warn_of_helm_release(given)
    emit(render, output)


def _authored(given: Sequence[Located]) -> list[Located]:
    """The manifests as an author would write them: each with a name, and none with what a cluster added."""
    found = []
    for located in given:
        manifest, place = hooks.named(exports.authored(located)), located.place
        with inputs.at(place):
            inputs.require_name(manifest)
            canonical(manifest)  # only to refuse a field of the wrong type
            flux.refuse_encrypted_values(manifest)
        if maker := exports.maker_of(located.manifest):
            note(f"warning: {place}: left out {key_of(manifest)}, which {maker} controls.")
        else:
            found.append(Located(manifest, place))
    if not found:
        raise InvalidInput("nothing is left to wrap. Export the objects that control these instead.")
    return found


def _rehearse_admission(render: Object, found: Sequence[Located]) -> None:
    """Refuse now what the webhook would refuse later."""
    with inputs.placing(_ITEM, found):
        admitted = admit_render(render)
    for warning in admitted.warnings:
        note(f"warning: {inputs.with_places(warning, _ITEM, found)}")
    if len(orjson.dumps(render)) > _MOST_ANNOTATED:
        note("warning: this Render is too large for client-side apply. Use kubectl apply --server-side.")


def _warn_of_helm_release(given: Sequence[Located]) -> None:
    held = [
        key_of(hooks.named(manifest))
        for manifest, _ in given
        if names.HELM_RELEASE in annotations_of(manifest)
        or labels_of(manifest).get("app.kubernetes.io/managed-by") == "Helm"
    ]
    if held:
        note(
            f"warning: if a Helm release still holds {name_fields(held)}, Helm and this Render will undo each other. "
            "To keep a release true, use trimtab follow instead."
        )


def _out_of_reach(keys: Sequence[tuple[Key, bool]], namespace: str | None) -> Iterator[str]:
    remedy = "outside its namespace a Render needs --service-account."
    elsewhere = {key.namespace for key, namespaced in keys if namespaced} - {"", namespace}
    beyond = [key for key, namespaced in keys if not namespaced or (namespace and key.namespace in elsewhere)]
    if beyond:
        yield f"{name_fields(beyond)} will be Blocked: {remedy}"
    if namespace is None and len(elsewhere) > 1:
        yield f"the manifests are in namespaces {name_fields(sorted(elsewhere))}: {remedy}"


def _key(manifest: Object, definitions: Sequence[Object]) -> tuple[Key, bool]:
    """Which object it is, and whether its kind has namespaces, as an unknown one is taken to."""
    key = key_of(manifest)
    return key, is_namespaced(key.group, key.kind, definitions) is not False


def _common_namespace(keys: Sequence[tuple[Key, bool]]) -> str | None:
    """The namespace that every object names, if they all name the same."""
    named = {str(key.namespace) for key, namespaced in keys if namespaced}
    return (named.pop() or None) if len(named) == 1 else None
