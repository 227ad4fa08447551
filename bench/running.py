"""With the Renders loaded: memory, requests at rest, repairs, and a restart of the controller."""

import asyncio
import time
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import uvloop

from bench import clusters, flux, manifests
from bench.loading import load_renders
from bench.repairs import FIELDS, Repairs, time_repairs
from bench.report import Result, Row, percentile, progress, table
from bench.settings import Settings
from bench.usage import cpu_seconds, memory
from trimtab.fields.objects import Object
from trimtab_cli.sandbox.audit import Request, Requests
from trimtab_cli.sandbox.cluster import Sandbox

_MOST_EDITS = 200


def measure(settings: Settings) -> Result:
    renders = manifests.fleet(settings.renders)
    with clusters.with_trimtab() as sandbox:
        clusters.prepare_for(sandbox.plane, renders)
        load_renders(sandbox, renders)
        clusters.settle(sandbox.plane)
        loading = memory(sandbox.controller.process).peak
        parts = [_rest(sandbox, renders, settings.rest_seconds), _restart(sandbox, len(renders))]
        parts += [_memory(sandbox, loading), _repairs(sandbox, renders)]
    details = [f"{len(renders):,} Renders.", *(text for part in parts for text in part.details)]
    return Result([row for part in parts for row in part.rows], details)


def _memory(sandbox: Sandbox, loading: float) -> Result:
    restarted, webhook = memory(sandbox.controller.process).peak, memory(sandbox.webhook.process)
    controller = max(loading, restarted)
    rows = [
        Row("Controller memory, 1,000 Renders", f"{controller:.0f} MiB", "", "110 MiB", controller <= 110),
        Row("Webhook memory", f"{webhook.peak:.1f} MiB", "", "110 MiB", webhook.peak <= 110),
    ]
    text = (
        f"The controller's peak was {loading:.0f} MiB while the Renders arrived and {restarted:.0f} MiB after "
        f"the restart. Of the webhook's {webhook.resident:.0f} MiB, {webhook.files:.0f} are mapped files."
    )
    return Result(rows, [text])


def _rest(sandbox: Sandbox, renders: Sequence[Object], seconds: int) -> Result:
    """Flux works meanwhile in a cluster of its own, since requests are counted and nothing is timed."""

    def rest() -> tuple[list[Request], dict[str, float]]:
        requests, before = Requests(sandbox.plane.audit_log), clusters.cpu_by_process(sandbox.plane)
        time.sleep(seconds)
        after = clusters.cpu_by_process(sandbox.plane)
        return requests.all(), {name: cpu - before[name] for name, cpu in after.items()}

    progress(f"resting for {seconds} s")
    with ThreadPoolExecutor() as threads:
        resting, interval = threads.submit(rest), flux.at_rest(renders)
    sent, used = resting.result()
    watches = sum(each.verb == "watch" for each in sent)
    others = sum(not each.is_upkeep for each in sent)
    text = (
        f"At rest for {seconds} s, the two programs renewed {watches} watches, made "
        f"{len(sent) - watches - others} requests for their Leases, and sent {others} others. The controller used "
        f"{used['trimtab-controller']:.2f} s of CPU and the webhook {used['trimtab-webhook']:.2f} s. "
        f"To find the same objects unchanged, Flux's `ssa` sent {interval.reads:,} reads "
        f"and {interval.dry_runs:,} dry runs."
    )
    beside = f"Flux's `ssa` {sum(interval):,} in each interval"
    return Result(
        [Row("Requests at rest for 60 s", str(others), beside, "0 but watches and Leases", not others)],
        [text],
    )


def _restart(sandbox: Sandbox, count: int) -> Result:
    controller = sandbox.controller

    def has_seen_all() -> bool:
        with urllib.request.urlopen(f"{controller.url}/metrics") as answer:
            return f'trimtab_renders{{reason="Ready"}} {count}.0'.encode() in answer.read()

    controller.process.stop()
    requests, started = Requests(sandbox.plane.audit_log), time.monotonic()
    controller.process.start()
    controller.wait_until_ready()
    controller.process.wait_until(has_seen_all)
    seconds = time.monotonic() - started
    clusters.settle(sandbox.plane)
    writes, dry_runs = len(requests.writes()), len(requests.dry_runs())
    text = (
        f"After a restart, the controller had checked every Render in {seconds:.1f} s, with "
        f"{len(requests.reads()):,} reads, {dry_runs} dry runs and {writes} writes. It used "
        f"{cpu_seconds(controller.process):.1f} s of CPU."
    )
    return Result([Row("Writes after a controller restart", str(writes), "", "0", not writes)], [text])


def _repairs(sandbox: Sandbox, renders: Sequence[Object]) -> Result:
    progress("editing by hand")
    edited, newcomers = renders[:_MOST_EDITS], manifests.fleet(len(renders), "more")
    found = {it.kind: uvloop.run(time_repairs(sandbox.plane, it, edited)) for it in FIELDS}
    clusters.prepare_for(sandbox.plane, newcomers)
    found |= uvloop.run(_repairs_during_load(sandbox, renders, newcomers))
    rows = [
        Row(
            f"Repair of a {case}: median, p99",
            f"{times.round_trips(50):.1f}, {times.round_trips(99):.1f} round trips",
            f"the edit's round trip, {times.round_trip:.1f} ms",
            "2, 8",
            times.round_trips(50) <= 2 and times.round_trips(99) <= 8,
        )
        for case, times in found.items()
    ]
    lines = (
        [
            case,
            str(len(times.edits)),
            str(times.conflicts),
            *(f"{percentile(each, it):.1f}" for each in (times.edits, times.repairs) for it in (50, 99)),
        ]
        for case, times in found.items()
    )
    heading = ["Milliseconds", "Edits", "Conflicts", "Edit, p50", "Edit, p99", "Repair, p50", "Repair, p99"]
    return Result(rows, [table(heading, lines)])


async def _repairs_during_load(
    sandbox: Sandbox, renders: Sequence[Object], newcomers: Sequence[Object]
) -> dict[str, Repairs]:
    load = asyncio.create_task(asyncio.to_thread(load_renders, sandbox, newcomers))
    times = await asyncio.gather(*(time_repairs(sandbox.plane, it, renders, load.done) for it in FIELDS))
    await load
    return {f"{it.kind} during a load": each for it, each in zip(FIELDS, times, strict=True)}
