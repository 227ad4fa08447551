"""What it costs to take many applications from being sent to being ready."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median

from bench import clusters, flux, manifests, peers
from bench.bare_client import plans_for, send_plans
from bench.loading import Load, load_renders, time_load
from bench.report import Result, Row, progress, spread, table, verdict
from bench.settings import Settings
from interop.programs import version_of
from trimtab.fields.objects import Object
from trimtab.kube import DEPLOYMENTS, Resource

TRIMTAB, BARE, KOPF, FLUX = "Trimtab", "a bare client", "kopf", "Flux's `ssa`"

_APPS = Resource("bench.trimtab.dev", "v1", "App", "apps", True)
_CPU_COLUMNS = {
    "API server": ("kube-apiserver",),
    "etcd": ("etcd",),
    "controller manager": ("kube-controller-manager",),
    "webhook": ("trimtab-webhook",),
    "controller": ("trimtab-controller", "kopf_operator", "flux"),
    "client": ("client",),
}


def measure(settings: Settings) -> Result:
    renders = manifests.fleet(settings.renders)
    loads: dict[str, list[Load]] = {name: [] for name in (TRIMTAB, BARE, KOPF, FLUX)}
    contenders = {
        TRIMTAB: lambda: _trimtab(renders),
        BARE: lambda: _bare(renders, loads[TRIMTAB][-1]),
        KOPF: lambda: _kopf(renders),
        FLUX: lambda: flux.converge(renders),
    }
    for number in range(settings.rounds):
        for name, run in contenders.items():
            loads[name].append(load := run())
            progress(f"round {number + 1}, {name}: ready {load.ready:.1f} s, CPU {_total_cpu(load):.0f} s")
    return Result(_rows(loads), _details(settings, loads))


def _rows(loads: dict[str, list[Load]]) -> list[Row]:
    """Judged by CPU, since on saturated cores the time is the CPU plus much noise."""
    used = {name: median(map(_total_cpu, runs)) for name, runs in loads.items()}
    return [
        Row(
            f"1,000 Renders: the CPU of all processes, beside {peer}",
            f"{used[TRIMTAB]:.0f} s ({used[TRIMTAB] / used[peer]:.2f} times)",
            f"{used[peer]:.0f} s",
            target,
            verdict(ratio < most for ratio in _ratios(loads, peer)),
        )
        for peer, target, most in ((BARE, "under 1.1 times", 1.1), (KOPF, "less", 1), (FLUX, "less", 1))
    ]


def _total_cpu(load: Load) -> float:
    return sum(load.cpu.values())


def _ratios(loads: dict[str, list[Load]], peer: str) -> list[float]:
    """Of Trimtab's CPU to the peer's, round by round."""
    pairs = zip(loads[TRIMTAB], loads[peer], strict=True)
    return [_total_cpu(ours) / _total_cpu(theirs) for ours, theirs in pairs]


def _details(settings: Settings, loads: dict[str, list[Load]]) -> list[str]:
    def cpu(runs: list[Load], processes: Sequence[str]) -> str:
        used = median(sum(load.cpu.get(name, 0) for name in processes) for load in runs)
        return f"{used:.1f}" if used else ""

    lines = (
        [
            name,
            f"{median(load.ready for load in runs):.1f}",
            f"{median(load.writes.total() for load in runs):,.0f}",
            *(cpu(runs, each) for each in _CPU_COLUMNS.values()),
            spread([_total_cpu(load) for load in runs], ".0f"),
        ]
        for name, runs in loads.items()
    )
    sent = ", ".join(f"{count:,} {name}" for name, count in sorted(loads[TRIMTAB][-1].writes.items()))
    return [
        f"{settings.renders:,} applications. Median and range of {settings.rounds} rounds. "
        f"kopf {version('kopf')}, `ssa` {version_of('ssa')}. "
        f"In the last, the controller wrote {sent}.",
        table(["", "Seconds until ready", "Writes", *(f"CPU: {it}" for it in _CPU_COLUMNS), "All"], lines),
    ]


def _trimtab(renders: Sequence[Object]) -> Load:
    with clusters.with_trimtab() as sandbox:
        clusters.prepare_for(sandbox.plane, renders)
        return load_renders(sandbox, renders)


def _bare(renders: Sequence[Object], trimtabs: Load) -> Load:
    plans = plans_for(renders, trimtabs.writes["renders/status"])
    with clusters.with_trimtab() as sandbox:
        plane, kubeconfig = sandbox.plane, sandbox.controller.kubeconfig
        sandbox.controller.process.stop()
        clusters.prepare_for(plane, renders)
        return time_load(
            plane,
            DEPLOYMENTS,
            manifests.deployments_in(renders),
            lambda author: send_plans(author, kubeconfig, plans),
        )


def _kopf(renders: Sequence[Object]) -> Load:
    apps = [render | {"apiVersion": _APPS.api_version, "kind": _APPS.kind} for render in renders]
    with clusters.without_trimtab() as (plane, kubeconfig):
        definition = f"--filename={Path(peers.__file__).with_name('apps.yaml')}"
        plane.kubectl("create", definition)
        plane.kubectl("wait", "--for=condition=Established", definition)
        operator = peers.start_kopf_operator(plane, kubeconfig)
        operator.wait_until(lambda: f"/{_APPS.plural}?watch=true" in plane.audit_log.read_text())
        clusters.prepare_for(plane, renders)
        return time_load(plane, _APPS, apps)
