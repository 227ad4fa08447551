"""`trimtab uninstall`."""

import sys
from typing import Annotated

import typer

from trimtab_cli.options import Context, Kubeconfig, namespace_option
from trimtab_cli.output import Failure, say


def uninstall(
    namespace: Annotated[
        str | None, namespace_option("Where Trimtab was installed, if its webhook configuration is gone.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be done.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Remove Trimtab from a cluster, and leave every Render's children running."""
    from trimtab_cli import cluster, uninstalling

    plan = cluster.run(lambda client: uninstalling.plan_for(client, namespace), kubeconfig, context)
    for line in plan.in_words():
        say(line)
    if dry_run or plan.is_empty:
        return
    if not yes and not sys.stdin.isatty():
        raise Failure("nothing was changed. Add --yes to uninstall.")
    if not yes and not typer.confirm("Uninstall Trimtab?"):
        raise typer.Exit(1)
    cluster.run(lambda client: uninstalling.carry_out(client, plan), kubeconfig, context)
