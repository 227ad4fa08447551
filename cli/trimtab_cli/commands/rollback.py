"""`trimtab rollback`."""

from functools import partial
from typing import Annotated

import typer

from trimtab_cli.options import Context, Kubeconfig, Namespace, TargetName


def rollback(
    name: TargetName,
    to: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="A release, as trimtab history numbers them.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what going back would do, and write nothing.")
    ] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Return a Render to the last release that was Ready, config included."""
    from trimtab_cli import cluster
    from trimtab_cli.rollback import roll_back

    cluster.run_on(name, partial(roll_back, number=to, dry_run=dry_run), namespace, kubeconfig, context)
