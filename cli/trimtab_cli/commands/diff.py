"""`trimtab diff`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from trimtab.fields.changes import name_fields
from trimtab.fields.objects import key_of
from trimtab.manifests import Located
from trimtab_cli import exports, inputs
from trimtab_cli.options import Context, Filenames, Kubeconfig, Namespace, Output, Recursive
from trimtab_cli.output import Failure, emit, note


def diff(
    filenames: Filenames,
    against: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Compare with these files, not with a cluster.")
    ] = None,
    detailed_exit_code: Annotated[
        bool, typer.Option("--detailed-exit-code", help="Exit with 3, not 1, if a change is blocked.")
    ] = False,
    recursive: Recursive = False,
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what applying manifests or a Render would change, and whether pods would restart.

    Exits with 0 if nothing would, with 1 if something would, and with 2 on an error.
    """
    import asyncio

    from trimtab_cli import terminal
    from trimtab_cli.diff import offline, report
    from trimtab_cli.diff.effects import Action, Effect

    if against and "-" in against and "-" in filenames:
        raise Failure("-f and --against cannot both read standard input. Put one side in a file.")
    proposed = inputs.read(filenames, recursive=recursive)
    earlier = inputs.read(against or (), recursive=recursive, may_be_empty=True)
    new, old = _authored(proposed), _authored(earlier)
    if against:
        home = namespace or offline.only_namespace([*new, *old])
        effects = asyncio.run(offline.compare(new, old, home))
    else:
        from trimtab.kube import Client
        from trimtab_cli import cluster
        from trimtab_cli.diff.comparison import compare
        from trimtab_cli.diff.in_cluster import LiveWorld

        async def work(client: Client) -> tuple[str, list[Effect]]:
            home = namespace or client.namespace
            return home, await compare(LiveWorld(client), new, home)

        home, effects = cluster.run(work, kubeconfig, context)

    # Pods and ReplicaSets come and go in an export, and none of that is the doing of these manifests.
    made = {key_of(manifest) for manifest, _ in (*proposed, *earlier) if exports.maker_of(manifest)}
    one_sided = (Action.CREATED, Action.PRUNED, Action.DROPPED)
    if left_out := [effect.key for effect in effects if effect.key in made and effect.action in one_sided]:
        note(f"warning: left out {name_fields(left_out)}: the cluster makes and removes such objects itself.")
        effects = [effect for effect in effects if effect.key not in made or effect.action not in one_sided]

    if output is None:
        terminal.show(*report.as_lines(effects, home))
    else:
        emit(report.as_data(effects), output)
    if detailed_exit_code and any(effect.action is Action.BLOCKED for effect in effects):
        raise typer.Exit(3)
    if any(effect.action is not Action.UNCHANGED for effect in effects):
        raise typer.Exit(1)


def _authored(found: Sequence[Located]) -> list[Located]:
    return [Located(exports.authored(located), located.place) for located in found]
