"""`python -m bench [MEASUREMENT ...]`, which `make bench` runs."""

import compileall
import time
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bench import following, growth, report, review_cpu, rollout, running, scanning, write_time
from bench.settings import Settings

_FULL = Settings()


class Measurement(StrEnum):
    REVIEW = "review"
    UPDATE = "update"
    ROLLOUT = "rollout"
    RUNNING = "running"
    SIZE = "size"
    COUNT = "count"
    SCAN = "scan"
    FOLLOW = "follow"


_MEASURES = {
    Measurement.REVIEW: review_cpu.measure,
    Measurement.UPDATE: write_time.measure,
    Measurement.ROLLOUT: rollout.measure,
    Measurement.RUNNING: running.measure,
    Measurement.SIZE: growth.measure_size,
    Measurement.COUNT: growth.measure_count,
    Measurement.SCAN: scanning.measure,
    Measurement.FOLLOW: following.measure,
}


def main(
    measurements: Annotated[list[Measurement] | None, typer.Argument(help="Default: all.")] = None,
    write: Annotated[bool, typer.Option("--write", help="Put the figures in docs/performance.md.")] = False,
    review: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="An AdmissionReview of a Deployment's update."),
    ] = None,
    rounds: Annotated[
        int, typer.Option(min=1, help="Of `rollout` and `scan`; `review` has three times as many.")
    ] = _FULL.rounds,
    reviews: Annotated[int, typer.Option(min=100, help="In each round.")] = _FULL.reviews,
    updates: Annotated[int, typer.Option(min=1, help="For each webhook.")] = _FULL.updates,
    renders: Annotated[
        int, typer.Option(min=1, help="Also of `follow`. `count` loads ten times this too.")
    ] = _FULL.renders,
    rest_seconds: Annotated[int, typer.Option(min=1)] = _FULL.rest_seconds,
    releases: Annotated[int, typer.Option(min=10, help="Helm releases, for `scan`.")] = _FULL.releases,
) -> None:
    """Measure Trimtab beside its peers, on local clusters. Leave the machine otherwise idle."""
    settings = Settings(
        review=review,
        rounds=rounds,
        reviews=reviews,
        updates=updates,
        renders=renders,
        rest_seconds=rest_seconds,
        releases=releases,
    )
    if write and replace(settings, review=None, rounds=_FULL.rounds) != _FULL:
        raise typer.BadParameter("the page holds full sizes only. Leave out --write, or the sizes.")
    chosen, order = measurements or list(Measurement), list(Measurement)
    for name in chosen if write else ():  # a page with no place for a result fails now, and not after it
        report.with_result(report.PAGE.read_text(), name, report.Result([], []), order)
    _compile_as_installed()
    for name in chosen:
        report.progress(f"measuring: {name}")
        started = time.monotonic()
        rows, details = _MEASURES[name](settings)
        result = report.Result(rows, [*details, f"Measured on {report.machine()}."])
        print("\n".join(row.line() for row in rows), *result.details, sep="\n\n", end="\n\n", flush=True)
        report.progress(f"{name} took {time.monotonic() - started:.0f} s")
        if write:
            report.PAGE.write_text(report.with_result(report.PAGE.read_text(), name, result, order))


def _compile_as_installed() -> None:
    """pip does so. A program that compiles its source at start keeps some of the memory that this took."""
    for folder in ("shared", "webhook", "controller", "cli"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)


if __name__ == "__main__":
    typer.run(main)
