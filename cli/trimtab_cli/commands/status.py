"""`trimtab status`."""

from typing import Annotated

import typer

from trimtab_cli.durations import parse_duration
from trimtab_cli.options import AllNamespaces, Context, Kubeconfig, Namespace, Output
from trimtab_cli.output import Failure


def status(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="A Render, or its child or owner as KIND/NAME.")
    ] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list each Render and child that is Ready.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep showing changes.")] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait until ready. Exit with 1 if that fails.")
    ] = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long --wait waits.")] = "5m",
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show Renders and their children: what is wrong, and who did it."""
    from trimtab.kube import Client
    from trimtab_cli import cluster
    from trimtab_cli.status import watching

    seconds = parse_duration(timeout, "--timeout").total_seconds()
    if watch and wait:
        raise Failure("--watch never ends, and --wait does. Choose one.")
    if all_namespaces and name is not None:
        raise Failure("a name needs one namespace. Use -n rather than -A.")

    view = watching.View(output, everything)

    async def work(client: Client) -> bool:
        selection = await watching.select(
            client, "" if all_namespaces else namespace or client.namespace, name
        )
        if wait:
            return await watching.wait(client, selection, seconds, view)
        if watch:
            await watching.watch(client, selection, view)
        else:
            await watching.show_with_pods(client, selection, selection.renders, view)
        return True

    if not cluster.run(work, kubeconfig, context):
        raise typer.Exit(1)
