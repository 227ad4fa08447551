"""`trimtab restart`."""

from typing import Annotated

import typer

from trimtab_cli.durations import parse_duration
from trimtab_cli.options import Context, Kubeconfig, Namespace


def restart(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="A Render, or any workload as KIND/NAME, such as deploy/web."),
    ],
    namespace: Namespace = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait until no old pod is left. Exit with 1 if that fails.")
    ] = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long --wait waits.")] = "5m",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Restart one workload, or every workload of a Render."""
    from trimtab_cli import cluster, restarting

    seconds = parse_duration(timeout, "--timeout").total_seconds()
    is_done = cluster.run(
        lambda client: restarting.restart(
            client, namespace or client.namespace, name, seconds if wait else None
        ),
        kubeconfig,
        context,
    )
    if not is_done:
        raise typer.Exit(1)
