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
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Return a Render to the last release that was Ready, config included."""
    from trimtab_cli import cluster, releases

    cluster.run_on(name, partial(releases.roll_back, number=to), namespace, kubeconfig, context)
