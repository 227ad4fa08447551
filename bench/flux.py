"""Flux's `ssa` library with the objects that the Renders list, each Render's as one Kustomization."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench import clusters, manifests
from bench.loading import SENDERS, Load, time_load
from bench.usage import cpu_of_ended_processes
from interop import kustomizations
from trimtab.fields.objects import Object, key_of
from trimtab.kube import DEPLOYMENTS
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.control_plane import ControlPlane


class Interval(NamedTuple):
    """The requests of one reconciliation of everything, when nothing has changed."""

    reads: int
    dry_runs: int


def converge(renders: Sequence[Object]) -> Load:
    with clusters.without_trimtab() as (plane, kubeconfig):
        return _load(plane, kubeconfig, renders)


def at_rest(renders: Sequence[Object]) -> Interval:
    with clusters.without_trimtab() as (plane, kubeconfig):
        _load(plane, kubeconfig, renders)
        requests = Requests(plane.audit_log)
        _reconcile(kubeconfig, _encoded(renders), "unchanged")
        clusters.settle(plane)
        # Discovery names no resource. A controller that keeps running would not repeat it.
        return Interval(sum(bool(each.resource) for each in requests.reads()), len(requests.dry_runs()))


def _load(plane: ControlPlane, kubeconfig: Path, renders: Sequence[Object]) -> Load:
    kustomizations.program()
    lines = _encoded(renders)
    clusters.prepare_for(plane, renders)
    before = cpu_of_ended_processes()
    load = time_load(
        plane,
        DEPLOYMENTS,
        manifests.deployments_in(renders),
        lambda _: asyncio.to_thread(_reconcile, kubeconfig, lines, "created"),
    )
    load.cpu["flux"] = cpu_of_ended_processes() - before
    return load


def _encoded(renders: Sequence[Object]) -> str:
    return kustomizations.encoded(
        kustomizations.Kustomization(*key_of(render)[2:], render["spec"]["resources"]) for render in renders
    )


def _reconcile(kubeconfig: Path, lines: str, expected: str) -> None:
    """As many at once as Trimtab has workers, which is twice Flux's default."""
    outcomes = kustomizations.reconcile(kubeconfig, lines, concurrent=SENDERS)
    seen = Counter(each for it in outcomes for each in ([it.error] if it.error else it.actions.values()))
    if seen.keys() != {expected}:
        raise RuntimeError(f"Flux should have found every object {expected}: {seen.most_common(3)}")
