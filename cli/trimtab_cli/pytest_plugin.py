"""Fixtures for the authors of operators. pytest loads this in every run, so it imports little until one is used."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pytest

_Word: TypeAlias = str | os.PathLike[str]


class Sandbox(NamedTuple):
    kubeconfig: Path
    """An admin's."""
    kubectl: Callable[..., str]
    """`kubectl(*arguments, stdin="")` returns what kubectl prints, and raises if it fails."""


@pytest.fixture(scope="session")
def trimtab_sandbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """A real control plane with a simulated node and Trimtab in it."""
    from trimtab_cli.sandbox.cluster import run_sandbox

    with run_sandbox(tmp_path_factory.mktemp("trimtab-sandbox"), durable=False) as running:
        yield Sandbox(running.plane.kubeconfig, running.plane.kubectl)


@pytest.fixture(scope="session")
def trimtab_check() -> Iterator[Callable[..., dict[str, Any]]]:
    """`trimtab check` as a function, which fails the test on a finding. All calls share one cluster."""
    from trimtab_cli import inputs
    from trimtab_cli.check import report
    from trimtab_cli.check.files import sort_files
    from trimtab_cli.check.findings import DEFAULT_BUDGET, Options, Probe, read_accepted
    from trimtab_cli.check.operator import require_program
    from trimtab_cli.check.run import check_sandbox, run_check
    from trimtab_cli.output import printable

    def check(
        files: Sequence[_Word],
        command: Sequence[_Word],
        *,
        probes: Sequence[str] = tuple(Probe),
        fields: Sequence[str] = (),
        skip_fields: Sequence[str] = (),
        budget: float = DEFAULT_BUDGET,
        patience: float | None = None,
        seed: int | None = None,
        accept: _Word | None = None,
        webhook_port: int = Options.webhook_port,
        fail: bool = True,
    ) -> dict[str, Any]:
        __tracebackhide__ = True
        options = Options(
            probes=[Probe(name) for name in _words(probes, "probes")],
            fields=_words(fields, "fields"),
            skipped_fields=_words(skip_fields, "skip_fields"),
            accepted=read_accepted(Path(accept)) if accept else (),
            budget=budget,
            patience=patience,
            seed=secrets.randbelow(10_000) if seed is None else seed,
            webhook_port=webhook_port,
        )
        words = _words(command, "command")
        require_program(words)
        result = run_check(plane, sort_files(inputs.read(_words(files, "files"))), words, options)
        if fail and result.findings:
            pytest.fail("\n".join(map(printable, report.lines_of(result))), pytrace=False)
        return report.data_of(result)

    with check_sandbox() as plane:
        yield check


def _words(given: Sequence[_Word], argument: str) -> list[str]:
    if isinstance(given, str | os.PathLike):
        raise TypeError(f"{argument} takes a list. Put a single one in a list too.")
    return [os.fspath(word) for word in given]
