"""`trimtab wrap`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import orjson
import typer

from trimtab.admission import admit_render
from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, key_of
from trimtab.manifests import Located
from trimtab.names import Mode
from trimtab.normal import canonical, is_namespaced
from trimtab.render import hooks
from trimtab.render.authoring import build_render
from trimtab_cli import exports, helm, helm_process, inputs
from trimtab_cli.options import Context, Format, Kubeconfig, ManifestOutput, Recursive, namespace_option
from trimtab_cli.output import emit, emit_manifests, note

_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_ITEM = r"spec\.resources\[(\d+)\]"
_MOST_ANNOTATED = 256 * 1024  # client-side apply keeps a copy in an annotation


def wrap(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The Render's name.")],
    filenames: Annotated[
        list[str] | None,
        typer.Option(
            "--filename", "-f", metavar="PATH", help="A file, a folder, or - for standard input. Repeatable."
        ),
    ] = None,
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
        bool, typer.Option("--atomic", help="Write nothing of a release of which some part would be refused.")
    ] = False,
    prune_limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Pruning more children waits for trimtab approve.")
    ] = None,
    occasion: Annotated[
        hooks.Occasion | None,
        typer.Option(
            "--hooks", case_sensitive=False, help="Take Helm's hooks for this alone, and not for both."
        ),
    ] = None,
    post_renderer: Annotated[
        bool, typer.Option("--post-renderer", help="Serve Helm: read standard input, and check the cluster.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: ManifestOutput = Format.YAML,
) -> None:
    """Print a Render that holds the manifests. Only under Helm does it need a cluster."""
    if not (filenames or post_renderer):
        raise InvalidInput("--filename is missing. Pass -f PATH, or -f - for standard input.")
    given = inputs.read(filenames or ["-"], recursive=recursive)
    is_helm_4 = any(helm.is_from_helm_4(manifest) for manifest, _ in given)
    with helm.failing_visibly() if is_helm_4 else nullcontext():
        _check_flags(name, service_account, namespace, post_renderer=post_renderer)
        for_helm: list[Object] = []
        if post_renderer or is_helm_4:
            for_helm = [manifest for manifest, _ in given if hooks.is_helm_hook(manifest)]
            given = [located for located in given if not hooks.is_helm_hook(located.manifest)]
        if not given:
            return emit_manifests(for_helm, output)

        found = _resources(given, occasion, yields=post_renderer)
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
        _rehearse_admission(render, found)
        for problem in () if service_account else _out_of_reach(keys, namespace):
            if post_renderer:  # Helm shows no warning, and would report success
                raise InvalidInput(problem)
            note(f"warning: {problem}")
        caller = helm_process.find()
        if post_renderer or caller.is_upgrade:
            existing = _read_existing([key for key, _ in keys], namespace, caller, kubeconfig, context)
            helm.check_handed_over(existing, adopt=adopt or not post_renderer)
        elif adopt:
            _warn_of_release(given)
            _warn_of_second_install(found, occasion)
        return emit_manifests([render, *for_helm], output) if for_helm else emit(render, output)


def _check_flags(
    name: str, service_account: str | None, namespace: str | None, *, post_renderer: bool
) -> None:
    for flag, value in (("NAME", name), ("--service-account", service_account)):
        if value is not None and not _NAME.fullmatch(value):
            raise InvalidInput(
                f"{flag}: {value!r} is not a valid name. Use lower-case letters, digits and -."
            )
    if post_renderer and not namespace:
        raise InvalidInput(
            "Helm does not tell a post-renderer the release's namespace. Add --post-renderer-args=--namespace=NAME."
        )


def _rehearse_admission(render: Object, found: Sequence[Located]) -> None:
    """Refuse now what the webhook would refuse later."""
    with inputs.placing(_ITEM, found):
        admitted = admit_render(render)
    for warning in admitted.warnings:
        note(f"warning: {inputs.with_places(warning, _ITEM, found)}")
    if len(orjson.dumps(render)) > _MOST_ANNOTATED:
        note("warning: this Render is too large for client-side apply. Use kubectl apply --server-side.")


def _resources(given: Sequence[Located], occasion: hooks.Occasion | None, *, yields: bool) -> list[Located]:
    found = []
    for located in given:
        manifest, place = hooks.named(exports.authored(located)), located.place
        with inputs.at(place):
            inputs.require_name(manifest)
            canonical(manifest)  # only to refuse a field of the wrong type
        if maker := exports.maker_of(located.manifest):
            note(f"warning: {place}: left out {key_of(manifest)}, which {maker} controls.")
        elif yields or helm.is_from_helm_4(manifest):
            found.append(Located(helm.as_child(manifest, yields=yields), place))
        else:
            found.append(Located(manifest, place))
    if not found:
        raise InvalidInput("nothing is left to wrap. Export the objects that control these instead.")
    resources, warnings = hooks.translate(found, occasion)
    for warning in warnings:
        note(f"warning: {warning}")
    if not resources:
        raise InvalidInput("nothing is left to wrap: all of these are hooks for another occasion.")
    return resources


def _warn_of_release(given: Sequence[Located]) -> None:
    if held := [key_of(hooks.named(manifest)) for manifest, _ in given if helm.is_of_a_release(manifest)]:
        note(
            f"warning: if a Helm release still holds {name_fields(held)}, helm upgrade will report success and be "
            "reverted, and helm uninstall will delete them. Move the release in with helm upgrade --post-renderer "
            'instead: see "Helm" in docs/recipes.md.'
        )


def _warn_of_second_install(found: Sequence[Located], occasion: hooks.Occasion | None) -> None:
    again = [key_of(manifest) for manifest, _ in found if hooks.runs_only_at_install(manifest)]
    if again and not occasion:
        note(
            f"warning: {name_fields(again)} will run as at an install. If that is past, add --hooks upgrade."
        )


def _read_existing(
    keys: Sequence[Key],
    namespace: str | None,
    caller: helm_process.HelmCommand,
    kubeconfig: Path | None,
    context: str | None,
) -> list[Object]:
    """In the cluster that Helm is about to change, unless our own flags name one."""
    from trimtab_cli import cluster

    if caller.server and not (kubeconfig or context):
        raise InvalidInput(
            "Helm was given an API server's address, so the kubeconfig may lead to another cluster. "
            "Name the same one with --post-renderer-args=--context=NAME."
        )
    return cluster.run(
        lambda client: helm.read_existing(client, keys, namespace or caller.namespace or client.namespace),
        kubeconfig or caller.kubeconfig,
        context or caller.context,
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
