"""`trimtab check`."""

import secrets
import signal
from pathlib import Path
from typing import Annotated

import typer

from trimtab.errors import InvalidInput
from trimtab_cli import inputs
from trimtab_cli.check.findings import CheckError, Options, Probe, read_accepted
from trimtab_cli.durations import parse_duration
from trimtab_cli.options import Filenames, Output, Recursive
from trimtab_cli.output import Failure, emit, note, say

_INTERRUPTED = 130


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
    budget: Annotated[str, typer.Option(metavar="DURATION", help="How long to probe.")] = "3m",
    patience: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long the operator may take to put something right."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Repeat the values and the order of an earlier run.")
    ] = None,
    accept: Annotated[Path | None, typer.Option(metavar="FILE", help="A list of accepted findings.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a JUnit report.")] = None,
    webhook_port: Annotated[
        int,
        typer.Option(min=1, max=65535, metavar="PORT", help="Where the operator serves the files' webhooks."),
    ] = 9443,
    output: Output = None,
) -> None:
    """Run an operator in a sandbox and find its drift bugs. Exit code 1 means findings."""
    from trimtab_cli.check import report
    from trimtab_cli.check.files import sort_files
    from trimtab_cli.check.operator import require_program
    from trimtab_cli.check.run import check_sandbox, coverage_for, run_check
    from trimtab_cli.terminal import spinner

    options = Options(
        probes=[probe for probe in Probe if probe in (probes or list(Probe))],
        fields=fields or (),
        skipped_fields=skipped_fields or (),
        accepted=read_accepted(accept) if accept else (),
        budget=parse_duration(budget, "--budget").total_seconds(),
        patience=parse_duration(patience, "--patience").total_seconds() if patience else None,
        seed=secrets.randbelow(10_000) if seed is None else seed,
        webhook_port=webhook_port,
    )
    # Every mistake that can be found without a cluster is found before one starts.
    files = sort_files(inputs.read(filenames, recursive=recursive))
    coverage_for(files, options)
    require_program(command or ())
    _write(junit, report.junit_of_error("The check did not finish."))

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with spinner() as progress, check_sandbox(progress) as plane:
            result = run_check(plane, files, command or (), options, progress)
    except CheckError as error:
        _write(junit, report.junit_of_error(str(error)))
        raise Failure(str(error)) from None
    except KeyboardInterrupt:
        note("Interrupted.")
        raise typer.Exit(_INTERRUPTED) from None

    _write(junit, report.junit_of(result))
    if output:
        emit(report.data_of(result), output)
    else:
        for line in report.lines_of(result):
            say(line)
    raise typer.Exit(1 if result.findings else 0)


def _write(path: Path | None, content: bytes) -> None:
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InvalidInput(f"--junit: cannot write {path}: {error.strerror}.") from None
