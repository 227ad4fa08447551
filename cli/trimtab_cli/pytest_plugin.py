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
    client: Any
    """The admin's `kubernetes.client.ApiClient`, as in `CoreV1Api(trimtab_sandbox.client)`."""


@pytest.fixture(scope="session")
def trimtab_sandbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """A real control plane with a simulated node and Trimtab in it."""
    from kubernetes.config import new_client_from_config

    from trimtab_cli.sandbox.cluster import run_sandbox

    with (
        run_sandbox(tmp_path_factory.mktemp("trimtab-sandbox"), durable=False) as running,
        new_client_from_config(str(running.plane.kubeconfig), persist_config=False) as client,  # type: ignore[no-untyped-call]
    ):
        yield Sandbox(running.plane.kubeconfig, running.plane.kubectl, client)


@pytest.fixture(scope="session")
def trimtab_check() -> Iterator[Callable[..., dict[str, Any]]]:
    """`trimtab check` as a function, which fails the test unless the operator passes. All calls share a cluster."""
    from trimtab_cli import inputs
    from trimtab_cli.check import evidence, report
    from trimtab_cli.check.accepted import read_accepted
    from trimtab_cli.check.files import changes_since, sort_files
    from trimtab_cli.check.findings import DEFAULT_BUDGET, Options, Probe
    from trimtab_cli.check.operator import require_program
    from trimtab_cli.check.pod_labels import parse_pod_label
    from trimtab_cli.check.run import check_sandbox, run_check
    from trimtab_cli.output import printable

    def check(
        files: Sequence[_Word],
        command: Sequence[_Word],
        *,
        probes: Sequence[str] = tuple(Probe),
        fields: Sequence[str] = (),
        skip_fields: Sequence[str] = (),
        since: _Word | None = None,
        prerequisites: Sequence[str] = (),
        pod_labels: Sequence[str] = (),
        min_coverage: float | None = None,
        keep: _Word | None = None,
        budget: float = DEFAULT_BUDGET,
        patience: float | None = None,
        seed: int | None = None,
        accept: _Word | None = None,
        webhook_port: int = Options.webhook_port,
        fail: bool = True,
    ) -> dict[str, Any]:
        __tracebackhide__ = True
        found = sort_files(inputs.read(_words(files, "files")), _words(prerequisites, "prerequisites"))
        options = Options(
            probes=[Probe(name) for name in _words(probes, "probes")],
            fields=_words(fields, "fields"),
            skipped_fields=_words(skip_fields, "skip_fields"),
            accepted=read_accepted(*([Path(accept)] if accept else [])),
            changed_fields=changes_since(inputs.read([os.fspath(since)]), found) if since else {},
            pod_labels=[parse_pod_label(text) for text in _words(pod_labels, "pod_labels")],
            min_coverage=min_coverage,
            keep=Path(keep) if keep else None,
            budget=budget,
            patience=patience,
            seed=secrets.randbelow(10_000) if seed is None else seed,
            webhook_port=webhook_port,
        )
        words = _words(command, "command")
        require_program(words)
        if options.keep:
            evidence.prepare(options.keep)
        result = run_check(plane, found, words, options)
        if fail and result.result != "passed":
            pytest.fail("\n".join(map(printable, report.lines_of(result))), pytrace=False)
        return report.data_of(result)

    with check_sandbox() as plane:
        yield check


def _words(given: Sequence[_Word], argument: str) -> list[str]:
    if isinstance(given, str | os.PathLike):
        raise TypeError(f"{argument} takes a list. Put a single one in a list too.")
    return [os.fspath(word) for word in given]
