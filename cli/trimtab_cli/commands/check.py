"""`trimtab check`."""

import secrets
import signal
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trimtab.errors import InvalidInput
from trimtab_cli import inputs
from trimtab_cli.check.findings import CheckError, Options, Probe
from trimtab_cli.durations import parse_duration
from trimtab_cli.options import Filenames, Format, Recursive
from trimtab_cli.output import Failure, emit, note, say

_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}
_INTERRUPTED = 130


class ReportFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    HTML = "html"


def check(
    filenames: Filenames,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND...", help="The operator. It gets a KUBECONFIG.")
    ] = None,
    recursive: Recursive = False,
    probes: Annotated[
        list[Probe] | None, typer.Option("--probe", help="Run only this probe. Repeatable.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", metavar="PATH", help="Vary only this field, and those inside it. Repeatable."
        ),
    ] = None,
    skipped_fields: Annotated[
        list[str] | None,
        typer.Option("--skip-field", metavar="PATH", help="Do not vary this field. Repeatable."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="OLD_CRD", help="Try first the fields that were added or altered since this file."
        ),
    ] = None,
    prerequisites: Annotated[
        list[str] | None,
        typer.Option(
            "--prerequisite", metavar="KIND[/NAME]", help="Create this sample, and do not probe it."
        ),
    ] = None,
    pod_labels: Annotated[
        list[str] | None,
        typer.Option(
            "--pod-label",
            metavar="[PODS:]KEY=VALUE",
            help="A label that the pods' program would set. PODS is a pattern such as *-0. Repeatable.",
        ),
    ] = None,
    budget: Annotated[str, typer.Option(metavar="DURATION", help="How long to probe.")] = "3m",
    min_coverage: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT",
            help="The share of fields that a pass must cover. By default, all near the top must be tried.",
        ),
    ] = None,
    patience: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long the operator may take to put something right."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Repeat the values and the order of an earlier run.")
    ] = None,
    accept: Annotated[Path | None, typer.Option(metavar="FILE", help="A list of accepted findings.")] = None,
    write_accept: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Accept what this run finds, and add it to this list.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a JUnit report.")] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the operator's log and its writes here.")
    ] = None,
    webhook_port: Annotated[
        int,
        typer.Option(min=1, max=65535, metavar="PORT", help="Where the operator serves the files' webhooks."),
    ] = 9443,
    output: Annotated[
        ReportFormat | None, typer.Option("--output", "-o", help="Print the report in this format.")
    ] = None,
) -> None:
    """Run an operator in a sandbox and find its drift bugs. Exit code 1 means findings, and 3 inconclusive."""
    from trimtab_cli.check import evidence, report
    from trimtab_cli.check.accepted import add_accepted, read_accepted
    from trimtab_cli.check.files import changes_since, sort_files
    from trimtab_cli.check.operator import require_program
    from trimtab_cli.check.page import html_of
    from trimtab_cli.check.pod_labels import parse_pod_label
    from trimtab_cli.check.run import check_sandbox, coverage_for, run_check
    from trimtab_cli.terminal import spinner

    # Every mistake that can be found without a cluster is found before one starts.
    files = sort_files(inputs.read(filenames, recursive=recursive), prerequisites or ())
    recorded = write_accept if write_accept and write_accept.exists() else None
    options = Options(
        probes=[probe for probe in Probe if probe in (probes or list(Probe))],
        fields=fields or (),
        skipped_fields=skipped_fields or (),
        changed_fields=changes_since(inputs.read([since]), files) if since else {},
        accepted=read_accepted(*filter(None, (accept, recorded))),
        min_coverage=None if min_coverage is None else _percentage(min_coverage),
        budget=parse_duration(budget, "--budget").total_seconds(),
        patience=parse_duration(patience, "--patience").total_seconds() if patience else None,
        seed=secrets.randbelow(10_000) if seed is None else seed,
        webhook_port=webhook_port,
        pod_labels=[parse_pod_label(text) for text in pod_labels or ()],
        keep=keep,
    )
    coverage_for(files, options)
    require_program(command or ())
    _write(junit, report.junit_of_error("The check did not finish."), "--junit")
    _write(write_accept, b"", "--write-accept", mode="ab")
    if keep:
        evidence.prepare(keep)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with spinner() as progress, check_sandbox(progress) as plane:
            result = run_check(plane, files, command or (), options, progress)
    except CheckError as error:
        _write(junit, report.junit_of_error(str(error)), "--junit")
        raise Failure(str(error)) from None
    except KeyboardInterrupt:
        note("Interrupted.")
        raise typer.Exit(_INTERRUPTED) from None

    if write_accept:
        added = add_accepted(write_accept, [*result.findings, *result.accepted])
        note(f"{write_accept} accepts {added} more findings now.")
        result = replace(result, findings=(), accepted=[*result.accepted, *result.findings])
    _write(junit, report.junit_of(result), "--junit")
    if output is ReportFormat.HTML:
        sys.stdout.buffer.write(html_of(result))
    elif output:
        emit(report.data_of(result), Format(output))
    else:
        for line in report.lines_of(result):
            say(line)
    raise typer.Exit(_EXIT_CODES[result.result])


def _percentage(text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise InvalidInput(f"--min-coverage: {text!r} is no percentage. Write it like 40%.") from None
    if 0 < number < 1 and not text.endswith("%"):
        raise InvalidInput(f"--min-coverage takes a percentage. Write {100 * number:g}%, or else {text}%.")
    return number


def _write(path: Path | None, content: bytes, flag: str, mode: str = "wb") -> None:
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open(mode) as file:
                file.write(content)
    except OSError as error:
        raise InvalidInput(f"{flag}: cannot write {path}: {error.strerror}.") from None
