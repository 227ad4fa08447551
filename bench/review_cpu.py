"""The CPU time that each webhook spends on one review, TLS and HTTP included."""

import asyncio
import base64
import json
import ssl
import uuid
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from statistics import median
from typing import NamedTuple

import jsonpatch  # type: ignore[import-untyped]
import uvloop

from bench import clusters, manifests, peers
from bench.report import Result, Row, listed, progress, spread, table
from bench.settings import Settings
from bench.usage import cpu_seconds
from trimtab import names
from trimtab.fields.objects import Object, annotations_of, clone
from trimtab_cli.sandbox.cluster import Sandbox
from trimtab_cli.sandbox.control_plane import ControlPlane
from trimtab_cli.sandbox.network import free_port
from trimtab_cli.sandbox.processes import Process

_CONNECTIONS = 8
_OBJECTS = 1000

TRIMTAB, GO, OPA, KOPF = "Trimtab", "Go, decodes it", "OPA, keeps the stamp", "kopf, keeps the stamp"
HANDLER, DEFAULTER = "controller-runtime, a handler that writes its patch", "controller-runtime, a defaulter"


class Server(NamedTuple):
    process: Process
    host: str
    port: int
    path: str
    keeps_stamp: bool = True
    share: float = 1
    """Of a round's reviews. A slow server gets fewer, and is still timed for longer than Trimtab."""


def measure(settings: Settings) -> Result:
    with clusters.with_trimtab() as sandbox:
        review = json.loads(settings.review.read_bytes()) if settings.review else _captured(sandbox.plane)
        cases = {
            "same template": [_encoded(review)],
            "new image": [_encoded(_with_new_image(review)) for _ in range(_OBJECTS)],
        }
        servers = _start_servers(sandbox)
        clusters.settle(sandbox.plane)
        costs: dict[str, dict[str, list[float]]] = {case: {name: [] for name in servers} for case in cases}
        for number in range(settings.review_rounds):
            for case, bodies in cases.items():
                for name, server in servers.items():
                    costs[case][name].append(
                        _microseconds(server, bodies, int(settings.reviews * server.share))
                    )
                    progress(f"round {number + 1}, {case}, {name}: {costs[case][name][-1]:,.0f} µs")

    source = f"`{settings.review.name}`" if settings.review else "captured from the cluster"
    details = [
        f"The review is {source}, {len(_encoded(review)) / 1000:.0f} kB. {peers.webhook_versions()}. "
        f"Median and range of {settings.review_rounds} rounds of {settings.reviews:,} reviews, "
        "of which OPA and the defaulter get two fifths and kopf a fifth.",
        table(
            ["Server", *(f"µs, {case}" for case in cases)],
            ([name, *(spread(costs[case][name], ",.0f") for case in cases)] for name in servers),
        ),
    ]
    return Result([*(_row(case, costs[case]) for case in cases), _runtime_row(costs)], details)


def _row(case: str, costs: dict[str, list[float]]) -> Row:
    ours, go, opa, kopf = (median(costs[name]) for name in (TRIMTAB, GO, OPA, KOPF))
    return Row(
        f"Webhook CPU a review, {case}",
        f"{ours:,.0f} µs",
        f"Go {go:,.0f}, OPA {opa:,.0f}, kopf {kopf:,.0f}",
        "at most Go's, a third of OPA's, a fifth of kopf's",
        ours <= min(go, opa / 3, kopf / 5),
    )


def _runtime_row(costs: dict[str, dict[str, list[float]]]) -> Row:
    """Held against the cheaper of the two forms, in both cases."""
    ours, handler, defaulter = (
        [median(case[name]) for case in costs.values()] for name in (TRIMTAB, HANDLER, DEFAULTER)
    )
    ratios = [mine / min(theirs) for mine, *theirs in zip(ours, handler, defaulter, strict=True)]
    return Row(
        f"Webhook CPU a review, beside controller-runtime: {', '.join(costs)}",
        f"{listed(ours, '.0f')} µs ({listed(ratios, '.2f')} times)",
        f"handler {listed(handler, '.0f')}; defaulter {listed(defaulter, '.0f')}",
        "at most half of the cheaper",
        max(ratios) <= 0.5,
    )


def _start_servers(sandbox: Sandbox) -> dict[str, Server]:
    plane, webhook, host = sandbox.plane, sandbox.webhook, sandbox.plane.host
    peers.issue_certificate(plane, "localhost")
    go = Server(
        peers.start_go(plane, host, port := free_port(host)), host, port, "/decode", keeps_stamp=False
    )
    runtime = Server(
        peers.start_controller_runtime(plane, host, port := free_port(host)), host, port, "/handler"
    )
    return {
        TRIMTAB: Server(webhook.process, webhook.host, webhook.port, _secret_path(plane)),
        GO: go,
        "Go, reads only its UID": go._replace(path="/nothing"),
        HANDLER: runtime,
        DEFAULTER: runtime._replace(path="/defaulter", share=0.4),
        OPA: Server(peers.start_opa(plane, host, port := free_port(host)), host, port, "/", share=0.4),
        KOPF: Server(
            peers.start_kopf_webhook(plane, host, port := free_port(host)), host, port, "/keep", share=0.2
        ),
    }


def _secret_path(plane: ControlPlane) -> str:
    """Where the API server sends its reviews of workloads."""
    query = '--output=jsonpath={.webhooks[?(@.name=="workloads.trimtab.dev")].clientConfig.service.path}'
    return plane.kubectl("get", "mutatingwebhookconfiguration", names.WEBHOOK_CONFIGURATION, query)


def _captured(plane: ControlPlane) -> Object:
    """An operator's update of a restarted Deployment, which drops the stamp."""
    plane.kubectl("apply", "--filename=-", stdin=json.dumps(manifests.deployment("default", "shop")))
    plane.kubectl("rollout", "restart", "deployment/shop")
    plane.kubectl("rollout", "status", "deployment/shop")
    old = json.loads(plane.kubectl("get", "deployment/shop", "--output=json", "--show-managed-fields"))
    new = clone(old)
    del new["spec"]["template"]["metadata"]["annotations"]
    request = {
        "uid": str(uuid.uuid4()),
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "namespace": "default",
        "name": "shop",
        "operation": "UPDATE",
        "userInfo": {"username": "operator"},
        "object": new,
        "oldObject": old,
        "dryRun": False,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def _with_new_image(review: Object) -> Object:
    """On an object of its own: with many busy objects, the radar uses all of its budget."""
    review = clone(review)
    new, old = review["request"]["object"], review["request"]["oldObject"]
    new["metadata"]["uid"] = old["metadata"]["uid"] = str(uuid.uuid4())
    new["spec"]["template"]["spec"]["containers"][0]["image"] += "-next"
    return review


def _microseconds(server: Server, bodies: Sequence[bytes], count: int) -> float:
    head = (
        f"POST {server.path} HTTP/1.1\r\nHost: {server.host}\r\nContent-Type: application/json\r\n".encode()
    )
    requests = [b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body) for body in bodies]
    (answer,) = uvloop.run(_send(server, iter(requests[:1])))
    _check(server, json.loads(bodies[0])["request"], json.loads(answer)["response"])
    uvloop.run(_send(server, islice(cycle(requests), count // 10)))  # to warm it up

    before = cpu_seconds(server.process)
    answers = uvloop.run(_send(server, islice(cycle(requests), count)))
    spent = cpu_seconds(server.process) - before
    if answers != {answer}:
        raise RuntimeError(f"{server.process.name} gave another answer under load")
    return spent / count * 1e6


def _check(server: Server, request: Object, response: Object) -> None:
    """A server that fails open is very fast."""
    admitted = jsonpatch.apply_patch(request["object"], base64.b64decode(response.get("patch", "")) or [])
    stored, stamp = (
        annotations_of(each["spec"]["template"]).get(names.KUBECTL_RESTARTED_AT)
        for each in (request["oldObject"], admitted)
    )
    if not response["allowed"] or (server.keeps_stamp and stamp != stored):
        raise RuntimeError(f"{server.process.name} did not admit the review and keep its stamp: {response}")


async def _send(server: Server, requests: Iterator[bytes]) -> set[bytes]:
    """The distinct answers. It speaks HTTP by hand so as to be several times faster than any server."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    answers = set()

    async def converse() -> None:
        reader, writer = await asyncio.open_connection(server.host, server.port, ssl=tls)
        for request in requests:
            writer.write(request)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            answers.add(await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])))
        writer.close()

    await asyncio.gather(*(converse() for _ in range(_CONNECTIONS)))
    return answers


def _encoded(review: Object) -> bytes:
    return json.dumps(review, separators=(",", ":")).encode()
