"""Trimtab's writes without its controller: nothing is watched, compared or waited for.

For each Render it creates the Render and its revision, then as the impersonated built-in identity each child,
then an Event for each child, and then patches status. All bodies are made before the clock starts.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from bench.loading import send_all
from trimtab import names
from trimtab.admission import admit_render
from trimtab.child.drift import new_body
from trimtab.child.last_sync import LastSync
from trimtab.child.model import Owner
from trimtab.fields.objects import Object, key_of
from trimtab.fields.times import format_time
from trimtab.kube import EVENTS, RENDERS, REVISIONS, Client, connect
from trimtab.render.model import parse_render
from trimtab.render.revisions import Revision, to_store
from trimtab.render.status import Entry, Release
from trimtab_controller.status import status_change, summarize

_SOME_UID = "00000000-0000-0000-0000-000000000000"


class Plan(NamedTuple):
    render: Object
    children: list[Object]
    events: list[Object]
    statuses: list[Object]
    revision: Object


def plans_for(renders: Sequence[Object], status_writes: int) -> list[Plan]:
    """`status_writes` in all, spread evenly."""
    each, extra = divmod(status_writes, len(renders))
    return [_plan(render, each + (index < extra)) for index, render in enumerate(renders)]


async def send_plans(author: Client, controller_kubeconfig: Path, plans: Sequence[Plan]) -> None:
    async with connect(controller_kubeconfig) as controller:
        identity = controller.acting_as(names.BUILT_IN_IDENTITY)

        async def send(plan: Plan) -> None:
            metadata = (await author.create(RENDERS, plan.render))["metadata"]
            plan.revision["metadata"]["ownerReferences"][0]["uid"] = metadata["uid"]
            await controller.create(REVISIONS, plan.revision)
            for child in plan.children:
                child["metadata"]["ownerReferences"][0]["uid"] = metadata["uid"]
                await identity.create(await controller.resource(child["apiVersion"], child["kind"]), child)
            for event in plan.events:
                await controller.create(EVENTS, event)
            for status in plan.statuses:
                patch: list[Object] = [
                    {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
                    {"op": "add", "path": "/status", "value": status},
                ]
                await controller.patch(
                    RENDERS, metadata["namespace"], metadata["name"], patch, subresource="status"
                )

        await send_all(plans, send)


def _plan(render: Object, status_writes: int) -> Plan:
    _, _, namespace, name = key_of(render)
    owner, now = Owner(namespace, name, _SOME_UID), datetime.now(UTC)
    parsed = parse_render(
        admit_render({**render, "metadata": {**render["metadata"], "generation": 1}}).object
    )
    children = [item.child(owner) for item in parsed.items.values()]
    ready = [
        Entry(
            it.form["apiVersion"],
            it.key,
            names.State.READY,
            last_sync=LastSync(_SOME_UID, it.digest),
            revision=1,
        )
        for it in children
    ]
    # Each differs from the one before, or the server would store nothing.
    steps = [
        [*ready[:-1], ready[-1].now(names.State.PROGRESSING, f"step {step}")]
        for step in range(1, status_writes)
    ]
    release = Release(1, 1, 1, names.ReleaseType.INSTALL)
    statuses = [
        status_change(parsed, summarize(parsed, it, {}, release), release, it, now).patch[-1]["value"]
        for it in (*steps, ready)
    ]
    events = [
        {
            "metadata": {"namespace": namespace, "name": f"{name}.0"},
            "involvedObject": {
                "apiVersion": names.API_VERSION,
                "kind": names.RENDER_KIND,
                "namespace": namespace,
                "name": name,
                "uid": _SOME_UID,
            },
            "type": "Normal",
            "reason": names.Reason.CREATED.value,
            "message": ", ".join(str(child.key) for child in children),
            "source": {"component": "trimtab-controller"},
            "reportingComponent": "trimtab-controller",
            "firstTimestamp": format_time(now),
            "lastTimestamp": format_time(now),
            "count": 1,
        }
    ]
    revision = to_store(replace(parsed, owner=owner), Revision.of_target(parsed, 1, 1), release.type, now)
    return Plan(render, [new_body(child) for child in children], events, statuses, revision)
