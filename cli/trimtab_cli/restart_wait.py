"""`trimtab restart --wait`: follows a restart until no old pod is left, and says what holds it."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab import kube
from trimtab.admission.loops import Loop, Progress
from trimtab.admission.site.selectors import as_text
from trimtab.admission.workloads import template_of
from trimtab.fields.objects import Object, annotations_of, dig, key_of
from trimtab.kinds.health import health
from trimtab.kinds.restarting import why_restart_waits
from trimtab.kube import Client
from trimtab.names import State
from trimtab_cli.output import Failure, note, say
from trimtab_cli.pods import troubles
from trimtab_cli.reading import Reader

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 3.0


@dataclass
class FollowedRestart:
    """What was there before the restart. Pods are known by UID, so no two clocks are compared."""

    workload: Object
    old_pods: set[str]
    old_events: set[str]
    obstacle: str | None = None
    """Why its Render does not pass the restart on for now."""
    stamp: str | None = None
    """The annotation that was written to its template, if the command wrote to the workload itself."""

    last_told: str = ""
    is_undone: bool = False


async def before_restart(client: Client, workload: Object) -> FollowedRestart:
    reader = Reader(client)
    pods = await reader.pods_of(workload)
    if reader.refused:
        raise Failure(
            f"--wait needs the right to list {' and '.join(sorted(reader.refused))}. Nothing was restarted."
        )
    running = [pod for pod in pods if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]
    return FollowedRestart(workload, _uids(running), _uids(await _reports(reader, workload)))


async def wait(client: Client, restarts: Sequence[FollowedRestart], seconds: float) -> bool:
    """Returns whether every restart has ended with its workload ready."""
    started, pending, is_lost = time.monotonic(), list(restarts), False
    while True:
        reader = Reader(client)
        for restart in list(pending):
            progress, words = await _look(client, reader, restart)
            if words != restart.last_told:
                say(f"{key_of(restart.workload)}: {words}")
                restart.last_told = words
            if progress in (Progress.DONE, Progress.LOST):
                pending.remove(restart)
                is_lost |= progress is Progress.LOST
        waited = time.monotonic() - started
        if not pending or waited >= seconds:
            break
        await asyncio.sleep(min(max(waited / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE, seconds - waited))
    for restart in pending:
        outlook = "Delete the old pods." if restart.is_undone else "The restart goes on."
        note(f"timed out after {seconds:g}s: {key_of(restart.workload)}: {restart.last_told}. {outlook}")
    return not (pending or is_lost)


async def _look(client: Client, reader: Reader, restart: FollowedRestart) -> tuple[Progress, str]:
    before, key = restart.workload, key_of(restart.workload)
    # By selector and not by owner, since an operator may recreate the workload and leave the pods.
    selector = as_text(dig(before, "spec", "selector") or {})
    left = restart.old_pods & _uids(await reader.listed(kube.PODS, key.namespace, labels=selector) or ())
    live = await client.get(await client.resource(before["apiVersion"], key.kind), key.namespace, key.name)
    if not left and (live is None or health(live).state is State.READY):
        return Progress.DONE, "no old pod is left" + ("" if live else ", and it was deleted")

    count = f"{len(left)} of {len(restart.old_pods)} old pods are left" if left else "no old pod is left"
    if live is None:
        return Progress.WAITING, f"{count}; it was deleted, and has yet to be created again"
    reports = [it for it in await _reports(reader, before) if it["metadata"]["uid"] not in restart.old_events]
    last = Loop.from_event(reports[-1]) if reports and left else None
    if last and last.progress is Progress.LOST:
        return Progress.LOST, reports[-1]["message"]
    # No verdict yet: the restarter reports only a moment after it has given way.
    restart.is_undone = bool(left and not reports) and _has_lost_its_stamp(restart, live)
    causes = [
        "another writer has taken the restart's stamp off" if restart.is_undone else None,
        *([restart.obstacle, why_restart_waits(live)] if left else ()),
        *troubles(live, await reader.pods_of(live), await reader.pod_warnings(key.namespace)),
        reports[-1]["message"].rstrip(".") if last and last.progress is Progress.WAITING else None,
        health(live).message,
    ]
    cause = next(filter(None, causes), None)
    return Progress.WAITING, f"{count}; {cause}" if cause else count


def _has_lost_its_stamp(restart: FollowedRestart, live: Object) -> bool:
    if restart.stamp is None:
        return False
    before, now = (annotations_of(template_of(it)).get(restart.stamp) for it in (restart.workload, live))
    return now in (None, before)


async def _reports(reader: Reader, workload: Object) -> list[Object]:
    """The restarter's Events about the workload, the oldest first."""
    events = await reader.events_about(workload)
    return [event for event in events if (loop := Loop.from_event(event)) and loop.progress]


def _uids(objects: Sequence[Object]) -> set[str]:
    return {obj["metadata"]["uid"] for obj in objects}
