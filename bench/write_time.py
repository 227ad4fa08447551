"""The time that admission adds to an update of a Deployment, as its writer sees it."""

import base64
import time
from itertools import permutations

import uvloop

from bench import clusters, manifests, peers
from bench.report import Result, Row, listed, percentile, table
from bench.settings import Settings
from trimtab import names
from trimtab.fields.objects import Object, annotations_of
from trimtab.kube import DEPLOYMENTS, connect
from trimtab_cli.sandbox.control_plane import ControlPlane

# Namespaces. Their labels choose the webhook.
_NONE, _IDLE, _CANNED, _TRIMTAB = "no-webhook", "do-nothing", "canned-patch", "trimtab"
_TITLES = {
    _NONE: "no webhook",
    _IDLE: "a webhook that does nothing",
    _CANNED: "one that always sends the same patch",
    _TRIMTAB: "Trimtab",
}
_PEERS = {_IDLE: "/nothing", _CANNED: "/stamp"}
_CASES = {"no patch": False, "stamp put back": True}
_DEPLOYMENTS = 50
_PORT = 8443
_STAMP = {names.KUBECTL_RESTARTED_AT: "2026-01-05T10:00:00Z"}


def measure(settings: Settings) -> Result:
    with clusters.with_trimtab() as sandbox:
        plane = sandbox.plane
        exempt = {"trimtab.dev/admission": "disabled"}
        clusters.create(plane, (manifests.namespace(it, {} if it == _TRIMTAB else exempt) for it in _TITLES))
        _install_peers(plane)
        plane.controller_manager.stop()  # its answer to one update would delay the next
        clusters.create(
            plane, (_update(it, index, _STAMP) for it in _TITLES for index in range(_DEPLOYMENTS))
        )
        clusters.settle(plane)
        times = {case: uvloop.run(_time(plane, settings.updates, drops)) for case, drops in _CASES.items()}

    lines = (
        [title, *(f"{percentile(times[case][namespace], it):.2f}" for case in _CASES for it in (50, 99))]
        for namespace, title in _TITLES.items()
    )
    heading = ["Milliseconds with", *(f"p{it}, {case}" for case in _CASES for it in (50, 99))]
    details = [f"{settings.updates:,} updates for each figure.", table(heading, lines)]
    return Result([_row(case, times[case]) for case in _CASES], details)


def _row(case: str, times: dict[str, list[float]]) -> Row:
    none, idle, _, ours = ([percentile(times[namespace], it) for it in (50, 99)] for namespace in _TITLES)
    ratios = [mine / theirs for mine, theirs in zip(ours, idle, strict=True)]
    return Row(
        f"Deployment update, {case}: p50, p99",
        f"{listed(ours, '.1f')} ms ({listed(ratios, '.2f')} times)",
        f"do-nothing webhook {listed(idle, '.1f')}; none {listed(none, '.1f')}",
        "at most 1.2 times the do-nothing webhook",
        max(ratios) <= 1.2,
    )


def _update(namespace: str, number: int, stamp: dict[str, str]) -> Object:
    body = manifests.deployment(namespace, f"shop-{number % _DEPLOYMENTS}", f"registry.example/shop:{number}")
    body["spec"]["template"]["metadata"]["annotations"] = stamp
    return body


async def _time(plane: ControlPlane, count: int, drops_stamp: bool) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {namespace: [] for namespace in _TITLES}
    orders = list(permutations(_TITLES))  # so that none always follows the same other
    async with connect(plane.kubeconfig, field_manager="operator") as client:
        for number in range(_DEPLOYMENTS, 2 * _DEPLOYMENTS + count):
            for namespace in orders[number % len(orders)]:
                body = _update(namespace, number, {} if drops_stamp else _STAMP)
                started = time.perf_counter()
                stored = await client.update(DEPLOYMENTS, body)
                times[namespace].append((time.perf_counter() - started) * 1000)
                is_stamped = bool(annotations_of(stored["spec"]["template"]))
                if drops_stamp and is_stamped != (namespace in (_CANNED, _TRIMTAB)):
                    raise RuntimeError(f"the wrong webhook answered in namespace {namespace}")
    return {namespace: samples[-count:] for namespace, samples in times.items()}  # the first warm it up


def _install_peers(plane: ControlPlane) -> None:
    """Behind a Service, as Trimtab is. They fail closed, so no write can have gone round them."""
    plane.kubectl("create", "service", "clusterip", "peer", f"--tcp={_PORT}")
    address = plane.kubectl("get", "service", "peer", "--output=jsonpath={.spec.clusterIP}")
    authority = peers.issue_certificate(plane, "peer.default.svc")
    peers.start_go(plane, address, _PORT)
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["*"]}
    webhooks = [
        {
            "name": f"{namespace}.bench.trimtab.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [rule],
            "clientConfig": {
                "service": {"namespace": "default", "name": "peer", "port": _PORT, "path": path},
                "caBundle": base64.b64encode(authority).decode(),
            },
        }
        for namespace, path in _PEERS.items()
    ]
    configuration = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "peers"},
        "webhooks": webhooks,
    }
    clusters.create(plane, [configuration])
