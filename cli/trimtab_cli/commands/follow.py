"""`trimtab follow`."""

from typing import Annotated

import typer

from trimtab.fields.objects import Object
from trimtab.names import Mode
from trimtab_cli.options import Context, Kubeconfig, Namespace
from trimtab_cli.output import Failure


def follow(
    release: Annotated[str | None, typer.Argument(metavar="RELEASE", help="As helm list names it.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every release of the namespace.")] = False,
    mode: Annotated[
        Mode, typer.Option(case_sensitive=False, help="Report shows drift in status, and undoes none.")
    ] = Mode.ENFORCE,
    service_account: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read and repair as this account. See trimtab rbac.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND[/NAME][=FIELD]", help="Leave these objects, or that field, alone. Repeatable."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the drift that it would undo.")
    ] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Keep a Helm release true between Helm's runs. It first shows the drift that it would undo."""
    from trimtab_cli import cluster, following

    if release == "" or everything == (release is not None):
        raise Failure("name one release, as helm list shows it, or pass --all.")
    spec: Object = {"mode": mode.value}
    spec |= {"serviceAccountName": service_account} if service_account else {}
    spec |= {"ignore": [following.ignore_entry(text) for text in ignore]} if ignore else {}
    proposals = cluster.run(
        lambda client: following.propose(client, namespace or client.namespace, release, spec),
        kubeconfig,
        context,
    )
    if dry_run:
        return
    if not (yes or _agrees("Follow it?" if len(proposals) == 1 else f"Follow these {len(proposals)}?")):
        raise typer.Exit(1)
    cluster.run(lambda client: following.carry_out(client, proposals), kubeconfig, context)


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:  # nobody is there to answer
        raise Failure("nothing was changed. Add --yes to follow without being asked.") from None
