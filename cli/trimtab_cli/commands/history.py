"""`trimtab history`."""

from functools import partial
from typing import Annotated

import typer

from trimtab_cli.options import Context, Kubeconfig, Namespace, Output, TargetName


def history(
    name: TargetName,
    diff: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show what this release changed.")
    ] = None,
    output: Output = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List a Render's last releases, and how each ended."""
    from trimtab_cli import cluster, releases

    show = releases.show_history if diff is None else partial(releases.show_changes, number=diff)
    cluster.run_on(name, partial(show, output=output), namespace, kubeconfig, context)
