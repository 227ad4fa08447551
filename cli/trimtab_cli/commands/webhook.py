"""`trimtab webhook`: the admission webhook."""

import ipaddress
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab_cli.options import Kubeconfig, WorkloadKinds

if TYPE_CHECKING:
    from trimtab.admission import WorkloadDefaults

_DRAIN_SECONDS_IN_A_POD = 5


def webhook(
    kubeconfig: Kubeconfig = None,
    namespace: Annotated[
        str,
        typer.Option("--namespace", "-n", metavar="NAME", help="The namespace that Trimtab is installed in."),
    ] = names.DEFAULT_NAMESPACE,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on; :: for all.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port of all routes.")] = 8443,
    offline: Annotated[
        bool, typer.Option("--offline", help="No cluster, and plain HTTP on loopback: for curl.")
    ] = False,
    defaults: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="With --offline: WorkloadDefaults to apply. Repeatable."),
    ] = None,
    tls_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Serve tls.crt and tls.key from here, and issue no certificates."),
    ] = None,
    restart_on_change: Annotated[
        bool,
        typer.Option(help="Follow the config of opted-in workloads. Off, it reads no config or workload."),
    ] = True,
    drain_seconds: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="Keep answering so long after SIGTERM. In a pod 5, elsewhere 0."
        ),
    ] = None,
    log_level: Annotated[str, typer.Option(metavar="LEVEL", help="debug, info, warning or error.")] = "info",
    replace_pods: Annotated[
        bool | None,
        typer.Option(help="Finish a restart whose stamp an operator drops. Unset, as --restart-on-change."),
    ] = None,
    observe: Annotated[
        bool,
        typer.Option("--observe", help="Leave workload writes as sent, and tell what would have been done."),
    ] = False,
    restart_stamp: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help="One more annotation, or env:NAME, that a tool restarts with. Repeatable."
        ),
    ] = None,
    workload_kind: WorkloadKinds = None,
    exclude_namespace: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave its workloads alone. Repeatable.")
    ] = None,
) -> None:
    """Run the admission webhook."""
    if defaults and not offline:
        raise InvalidInput(
            "--defaults needs --offline. In a cluster, apply the WorkloadDefaults with kubectl."
        )
    if offline and (kubeconfig or tls_dir or not _is_loopback(host)):
        raise InvalidInput(
            "--offline serves plain HTTP on loopback: leave out --kubeconfig, --tls-dir and --host."
        )
    if drain_seconds is None:
        drain_seconds = (
            _DRAIN_SECONDS_IN_A_POD if "KUBERNETES_SERVICE_HOST" in os.environ and not offline else 0
        )

    from trimtab import logs
    from trimtab.kinds import add_workload_kinds
    from trimtab.kinds.stamps import RESTART_STAMPS
    from trimtab_cli import serving
    from trimtab_webhook.server import Settings, run

    add_workload_kinds(workload_kind or ())
    logs.configure(log_level)
    serving.allow_all_open_files()
    run(
        Settings(
            listen=lambda: serving.listen(host, port),
            kubeconfig=kubeconfig,
            namespace=namespace,
            offline=offline,
            defaults=_read_defaults(defaults) if defaults else (),
            tls_dir=tls_dir,
            restart_on_change=restart_on_change,
            replace_pods=restart_on_change if replace_pods is None else replace_pods,
            observe=observe,
            stamps=RESTART_STAMPS.extended(restart_stamp or ()),
            excluded_namespaces=exclude_namespace or (),
            drain_seconds=drain_seconds,
        )
    )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _read_defaults(paths: list[str]) -> "list[WorkloadDefaults]":
    from trimtab.admission import parse_defaults
    from trimtab_cli import inputs

    found = []
    for manifest, place in inputs.read(paths):
        with inputs.at(place):
            if (manifest["apiVersion"], manifest["kind"]) != (
                names.API_VERSION,
                names.WORKLOAD_DEFAULTS_KIND,
            ):
                raise InvalidInput(
                    f"--defaults takes only {names.API_VERSION} {names.WORKLOAD_DEFAULTS_KIND}"
                )
            found.append(parse_defaults(manifest))
    return found
