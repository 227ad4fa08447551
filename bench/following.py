"""With Helm releases followed: memory, requests at rest, and repairs."""

import base64
import gzip
import json
import random
import time
from collections.abc import Sequence

import uvloop

from bench import clusters, manifests
from bench.loading import send_all, time_load
from bench.repairs import FIELDS, time_repairs
from bench.report import Result, Row, percentile, progress
from bench.settings import Settings
from bench.usage import memory
from trimtab import helm
from trimtab.fields.objects import Object, key_of
from trimtab.kube import RENDERS, connect
from trimtab_cli.helm_releases import follower
from trimtab_cli.sandbox.audit import Requests
from trimtab_cli.sandbox.control_plane import ControlPlane

_MOST_EDITS = 200
_BALLAST_BYTES = 768 * 1024  # one such Secret for every ten releases


def measure(settings: Settings) -> Result:
    places = [key_of(render)[2:] for render in manifests.fleet(settings.renders)]
    records = [_record(*place) for place in places]
    releases = [helm.unpack(record).objects for record in records]
    renders = [follower(name, namespace, {}) for namespace, name in places]
    with clusters.with_trimtab() as sandbox:
        plane = sandbox.plane
        clusters.prepare_for(plane, renders)
        progress(f"writing {len(records):,} releases")
        ballast = [_ballast(*place) for place in places[::10]]
        uvloop.run(_apply(plane, [*(each for objects in releases for each in objects), *records, *ballast]))
        clusters.settle(plane)
        requests = Requests(plane.audit_log)
        load = time_load(plane, RENDERS, renders)
        clusters.settle(plane)
        written = sum(bool(each.acting_as) for each in requests.writes())

        progress(f"resting for {settings.rest_seconds} s")
        requests = Requests(plane.audit_log)
        time.sleep(settings.rest_seconds)
        at_rest = sum(not each.is_upkeep for each in requests.all())
        progress("editing by hand")
        edited = [{"spec": {"resources": objects}} for objects in releases[:_MOST_EDITS]]
        found = {it.kind: uvloop.run(time_repairs(plane, it, edited)) for it in FIELDS}
        peak = memory(sandbox.controller.process).peak

    rows = [
        Row("Controller memory, 1,000 followed releases", f"{peak:.0f} MiB", "", "150 MiB", peak <= 150),
        Row(
            "Requests at rest for 60 s, following", str(at_rest), "", "0 but watches and Leases", not at_rest
        ),
    ]
    rows += [
        Row(
            f"Repair of a release's {kind}: median",
            f"{times.round_trips(50):.1f} round trips",
            f"the edit's round trip, {times.round_trip:.1f} ms",
            "3",
            times.round_trips(50) <= 3,
        )
        for kind, times in found.items()
    ]
    slowest = " and ".join(f"{percentile(it.repairs, 99):.0f} ms for a {kind}" for kind, it in found.items())
    text = (
        f"{len(renders):,} Renders were Ready in {load.ready:.0f} s, with {written} writes to the releases' "
        f"objects. The 99th percentile of a repair was {slowest}."
    )
    return Result(rows, [text])


async def _apply(plane: ControlPlane, objects: Sequence[Object]) -> None:
    async with connect(plane.kubeconfig, field_manager=helm.FIELD_MANAGER) as client:

        async def apply(obj: Object) -> None:
            await client.apply(await client.resource(obj["apiVersion"], obj["kind"]), obj)

        await send_all(objects, apply)


def _record(namespace: str, name: str) -> Object:
    objects = [*manifests.application(namespace, name), _secret(namespace, name, {}, token=b"shop")]
    content = {"name": name, "manifest": "\n---\n".join(map(json.dumps, objects)), "apply_method": "ssa"}
    labels = {"owner": "helm", "name": name, "version": "1", "status": "deployed"}
    packed = base64.b64encode(gzip.compress(json.dumps(content).encode()))
    return _secret(namespace, helm.record_name(name, 1), labels, release=packed)


def _ballast(namespace: str, name: str) -> Object:
    labels = {"app.kubernetes.io/managed-by": "Helm"}
    return _secret(namespace, f"{name}-other", labels, value=random.randbytes(_BALLAST_BYTES))


def _secret(namespace: str, name: str, labels: dict[str, str], **values: bytes) -> Object:
    metadata = {"namespace": namespace, "name": name, "labels": labels}
    data = {key: base64.b64encode(value).decode() for key, value in values.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
