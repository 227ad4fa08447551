"""`trimtab controller`."""

from typing import Annotated

import typer

from trimtab import names
from trimtab_cli.options import Kubeconfig, WorkloadKinds


def controller(
    kubeconfig: Kubeconfig = None,
    namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Trimtab's own namespace, which holds its Lease and key.")
    ] = names.DEFAULT_NAMESPACE,
    host: Annotated[
        str, typer.Option(help="Where /healthz, /readyz and /metrics listen; :: for all.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Their port.")] = 8080,
    shard: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="This shard's name. Each has its own Lease and children."),
    ] = None,
    selector: Annotated[
        str, typer.Option(metavar="LABELS", help="Keep only the Renders with these labels.")
    ] = "",
    watch_namespace: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Keep only the Renders in this namespace. Repeatable."),
    ] = None,
    earlier_shard: Annotated[
        list[str] | None,
        typer.Option(metavar="LABELS@NAMESPACES", help="Leave these Renders to another shard. Repeatable."),
    ] = None,
    require_service_account: Annotated[
        bool, typer.Option("--require-service-account", help="Block Renders that name no ServiceAccount.")
    ] = False,
    restart_stamp: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help="Another tool's restart stamp, as given to the webhook. Repeatable."
        ),
    ] = None,
    workload_kind: WorkloadKinds = None,
    history: Annotated[
        int, typer.Option(min=0, max=100, help="How many releases of a Render are kept.")
    ] = 10,
    workers: Annotated[int, typer.Option(min=1, help="How many Renders are worked on at a time.")] = 8,
    log_level: Annotated[str, typer.Option(metavar="LEVEL", help="debug, info, warning or error.")] = "info",
) -> None:
    """Run the controller, which keeps the children of Renders as they were rendered."""
    from trimtab.kinds import add_workload_kinds
    from trimtab.kinds.stamps import RESTART_STAMPS
    from trimtab_cli import serving
    from trimtab_controller.server import run
    from trimtab_controller.settings import Scope, Settings

    add_workload_kinds(workload_kind or ())
    settings = Settings(
        kubeconfig=kubeconfig,
        namespace=namespace,
        shard=shard or names.DEFAULT_SHARD,
        selector=selector,
        watch_namespaces=watch_namespace or (),
        earlier_shards=[Scope.parse(each) for each in earlier_shard or ()],
        require_service_account=require_service_account,
        stamps=RESTART_STAMPS.extended(restart_stamp or ()),
        history=history,
        workers=workers,
        log_level=log_level,
    )
    serving.allow_all_open_files()
    run(settings, serving.listen(host, port))
