"""The time from the first of many applications being sent until all are ready."""

import asyncio
import json
import resource
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from bench import clusters, manifests, peers
from bench.bare_client import plans_for, send_plans
from bench.loading import Load, load_renders, send_all, time_load
from bench.report import Result, Row, progress, spread, table
from bench.settings import Settings
from trimtab.fields.objects import Object
from trimtab.kube import DEPLOYMENTS, Client, Resource, connect

TRIMTAB, BARE, KOPF = "Trimtab", "bare client, same writes", "kopf operator"
KUBECTL, CHILDREN = "`kubectl apply --server-side`", "bare client, children alone"

_APPS = Resource("bench.trimtab.dev", "v1", "App", "apps", True)
_CPU_COLUMNS = {
    "API server": ("kube-apiserver",),
    "etcd": ("etcd",),
    "controller manager": ("kube-controller-manager",),
    "webhook": ("trimtab-webhook",),
    "controller": ("trimtab-controller", "kopf_operator"),
    "client": ("client",),
}


def measure(settings: Settings) -> Result:
    renders = manifests.fleet(settings.renders)
    loads: dict[str, list[Load]] = {name: [] for name in (TRIMTAB, BARE, KOPF, KUBECTL, CHILDREN)}
    contenders = {
        TRIMTAB: lambda: _trimtab(renders),
        BARE: lambda: _bare(renders, loads[TRIMTAB][-1]),
        KOPF: lambda: _kopf(renders),
        KUBECTL: lambda: _kubectl(renders),
        CHILDREN: lambda: _children_alone(renders),
    }
    for number in range(settings.rounds):
        for name, run in contenders.items():
            loads[name].append(load := run())
            progress(f"round {number + 1}, {name}: ready {load.ready:.1f} s, written {load.written:.1f} s")
    return Result(_rows(loads), _details(settings, loads))


def _rows(loads: dict[str, list[Load]]) -> list[Row]:
    ready = {name: median(load.ready for load in runs) for name, runs in loads.items()}
    written = median(load.written for load in loads[TRIMTAB])
    return [
        Row(
            "1,000 Renders, until Ready and all Events and history are written",
            f"{written:.1f} s ({written / ready[BARE]:.2f} times)",
            f"bare client {ready[BARE]:.1f}",
            "at most 1.1 times the bare client",
            written <= 1.1 * ready[BARE],
        ),
        Row(
            "1,000 Renders, until Ready",
            f"{ready[TRIMTAB]:.1f} s",
            f"kopf {ready[KOPF]:.1f}, kubectl {ready[KUBECTL]:.1f}, children alone {ready[CHILDREN]:.1f}",
            "ahead of kopf",
            ready[TRIMTAB] < ready[KOPF],
        ),
    ]


def _details(settings: Settings, loads: dict[str, list[Load]]) -> list[str]:
    def cpu(runs: list[Load], processes: Sequence[str]) -> str:
        used = median(sum(load.cpu.get(name, 0) for name in processes) for load in runs)
        return f"{used:.1f}" if used else ""

    times = (
        [
            name,
            spread([load.ready for load in runs], ".1f"),
            spread([load.written for load in runs], ".1f"),
            spread([load.writes.total() for load in runs], ",.0f"),
        ]
        for name, runs in loads.items()
    )
    costs = ([name, *(cpu(runs, each) for each in _CPU_COLUMNS.values())] for name, runs in loads.items())
    rounds = list(zip(loads[TRIMTAB], loads[BARE], loads[KOPF], strict=True))
    ratios = [
        [
            "all written, to the bare client",
            *(f"{ours.written / bare.ready:.2f}" for ours, bare, _ in rounds),
        ],
        ["Ready, to kopf", *(f"{ours.ready / kopf.ready:.2f}" for ours, _, kopf in rounds)],
    ]
    sent = ", ".join(f"{count:,} {name}" for name, count in sorted(loads[TRIMTAB][-1].writes.items()))
    return [
        f"{settings.renders:,} applications. Median and range of {settings.rounds} rounds. "
        f"In the last, the controller wrote {sent}.",
        table(["", "Seconds until ready", "Until all is written", "Writes, Renders and Apps apart"], times),
        table(["Trimtab's time", *(f"Round {number + 1}" for number in range(len(rounds)))], ratios),
        table(["CPU seconds", *_CPU_COLUMNS], costs),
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
            plane, DEPLOYMENTS, _deployments(renders), lambda author: send_plans(author, kubeconfig, plans)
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


def _kubectl(renders: Sequence[Object]) -> Load:
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": _children(renders)})
    with clusters.without_trimtab() as (plane, kubeconfig):
        clusters.prepare_for(plane, renders)
        apply = ["apply", "--server-side", "--filename=-", f"--kubeconfig={kubeconfig}"]
        before = _cpu_of_ended_processes()
        load = time_load(
            plane,
            DEPLOYMENTS,
            _deployments(renders),
            lambda _: asyncio.to_thread(plane.kubectl, *apply, stdin=listed),
        )
        load.cpu["client"] += _cpu_of_ended_processes() - before
        return load


def _children_alone(renders: Sequence[Object]) -> Load:
    with clusters.without_trimtab() as (plane, kubeconfig):

        async def send(_: Client) -> None:
            async with connect(kubeconfig) as client:

                async def create(child: Object) -> None:
                    await client.create(await client.resource(child["apiVersion"], child["kind"]), child)

                await send_all(_children(renders), create)

        clusters.prepare_for(plane, renders)
        return time_load(plane, DEPLOYMENTS, _deployments(renders), send)


def _children(renders: Sequence[Object]) -> list[Object]:
    return [child for render in renders for child in render["spec"]["resources"]]


def _deployments(renders: Sequence[Object]) -> list[Object]:
    return [child for child in _children(renders) if child["kind"] == DEPLOYMENTS.kind]


def _cpu_of_ended_processes() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
