"""`trimtab scan`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.errors import InvalidInput
from trimtab.fields.selector import Selector
from trimtab_cli.durations import parse_duration
from trimtab_cli.options import AllNamespaces, Context, Format, Kubeconfig, Namespace
from trimtab_cli.output import emit, note
from trimtab_cli.report.accepted import Accepted, write_accepted
from trimtab_cli.scan.findings import ACCEPTED_KEYS, FindingType, Report

if TYPE_CHECKING:
    from trimtab.kube import Client

_INTERRUPTED = 130


class ScanFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    HTML = "html"


def scan(
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: Annotated[
        str, typer.Option("--selector", "-l", metavar="LABELS", help="Report only objects with these labels.")
    ] = "",
    types: Annotated[
        list[FindingType] | None, typer.Option("--type", help="Report only this type of finding. Repeatable.")
    ] = None,
    watch_for: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to watch for write loops. 0 for not at all.")
    ] = "30s",
    accept: Annotated[Path | None, typer.Option(metavar="FILE", help="A list of accepted findings.")] = None,
    write_accept: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write all findings to such a list.")
    ] = None,
    output: Annotated[
        ScanFormat | None, typer.Option("--output", "-o", help="Print data, or a page to send to others.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Find drift, undone restarts and write loops. It only reads, and needs nothing installed.

    Exit code 1 means findings.
    """
    from trimtab_cli import cluster, terminal
    from trimtab_cli.report.page import to_html
    from trimtab_cli.scan.output import as_data, as_lines, as_page
    from trimtab_cli.scan.run import Options, run_scan

    labels = Selector(selector)
    accepted = Accepted.read(accept, ACCEPTED_KEYS, list(FindingType)) if accept else Accepted()
    seconds = parse_duration(watch_for, "--watch-for").total_seconds()
    if set(types or ()) == {FindingType.LOOP} and not seconds:
        raise InvalidInput("--type loop finds nothing with --watch-for 0. Give it some time, such as 30s.")

    async def run(client: "Client") -> Report:
        options = Options(
            namespace="" if all_namespaces else namespace or client.namespace,
            types=types or list(FindingType),
            selector=labels,
            accepted=accepted,
            watch_seconds=seconds,
        )
        with terminal.spinner() as progress:
            return await run_scan(client, options, progress)

    try:
        report = cluster.run(run, kubeconfig, context)
    except KeyboardInterrupt:
        note("Interrupted.")
        raise typer.Exit(_INTERRUPTED) from None

    if output is ScanFormat.HTML:
        sys.stdout.buffer.write(to_html(as_page(report)))
    elif output:
        emit(as_data(report), Format(output))
    else:
        terminal.show(*as_lines(report))
    if write_accept:
        entries = [entry for finding in report.findings for entry in finding.as_entries()]
        write_accepted(write_accept, [*accepted.entries, *entries])
    raise typer.Exit(1 if report.findings else 0)
