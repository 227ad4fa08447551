"""`trimtab loops`: what the webhook's loop radar has reported lately."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from trimtab.admission.loops import CURRENT_SECONDS, REASONS
from trimtab.fields.objects import Object
from trimtab_cli.events import current_loops
from trimtab_cli.options import AllNamespaces, Context, Kubeconfig, Namespace, Output
from trimtab_cli.output import emit, note

if TYPE_CHECKING:
    from trimtab.kube import Client


def loops(
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show workloads that are being written in a loop, by whom, and what Trimtab did about it."""
    from trimtab.kube import EVENTS
    from trimtab_cli import cluster, terminal

    async def read(client: "Client") -> tuple[str, list[Object]]:
        scope = "" if all_namespaces else namespace or client.namespace
        listings = (client.list(EVENTS, scope, field_selector=f"reason={reason}") for reason in REASONS)
        return scope, [event for listing in listings async for event in listing]

    scope, events = cluster.run(read, kubeconfig, context)
    now = datetime.now(UTC)
    found = current_loops(events, now)
    if output:
        emit({"loops": found}, output)
    elif not found:
        where = f"namespace {scope}" if scope else "any namespace"
        note(f"No write loop was reported in {where} in the last {CURRENT_SECONDS // 60} minutes.")
    else:
        headers = ["NAMESPACE", "OBJECT", "TYPE", "RATE", "REPORTED", "WRITERS", "FIELDS"]
        first = 0 if all_namespaces else 1
        terminal.show(terminal.table(headers[first:], (_row(loop, now)[first:] for loop in found)))


def _row(loop: Object, now: datetime) -> list[str]:
    age = max(0, (now - datetime.fromisoformat(loop["reported"])).total_seconds())
    return [
        loop["namespace"],
        f"{loop['kind']}/{loop['name']}",
        f"{loop['type']} (restart: {loop['restart']})" if "restart" in loop else loop["type"],
        f"{loop['rate']}/min" if loop["rate"] else "-",
        f"{age:.0f}s ago",
        ", ".join(loop["writers"]) or "-",
        ", ".join(loop["fields"]) or "-",
    ]
