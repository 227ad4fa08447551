"""Removing Trimtab from a cluster while every application keeps running.

The order keeps the controller and the garbage collector away from the children:

1. Every Render is suspended, so that the controller stops between two writes.
2. The programs and their rights are deleted. From then on no object becomes a Render's dependent.
3. Every Render is released.
4. Only then are the CRDs deleted, and last what the programs stored.

Each step can be repeated, so an uninstall that was interrupted is simply run again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from trimtab import kube, names
from trimtab.child.marks import is_child
from trimtab.fields.managers import entries_of
from trimtab.fields.objects import Key, Object, annotations_of, controller_of, dig, key_of, labels_of
from trimtab.kube import ApiError, Client, Resource, retrying
from trimtab_cli import orphaning
from trimtab_cli.cluster import wait_until
from trimtab_cli.installation import CONTROLLER, home_of
from trimtab_cli.output import Failure, say
from trimtab_webhook.crd_policy import BINDINGS, POLICIES

_NAME_LABEL = "app.kubernetes.io/name"
_RBAC = "rbac.authorization.k8s.io"
# The webhook configuration comes first: without it, no write waits for a webhook that is gone.
_CLUSTER_SCOPED = (
    kube.MUTATING_WEBHOOKS,
    Resource(_RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings", False),
    Resource(_RBAC, "v1", "ClusterRole", "clusterroles", False),
)
_IN_EVERY_NAMESPACE = {("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")}

_CONTROLLER_SECONDS = 10  # it may be down, which must not prevent an uninstall
_CRD_SECONDS = 180  # the garbage collector looks for new kinds, such as Render, twice a minute
_AT_A_TIME = 8


class Found(NamedTuple):
    resource: Resource
    object: Object

    def __str__(self) -> str:
        return f"{self.resource.kind}/{key_of(self.object).name}"


@dataclass(frozen=True)
class Plan:
    home: str
    renders: list[Object]
    site_defaults: list[Object]
    programs: list[Found]
    """What the chart or install.yaml made."""
    crds: list[Found]
    leftovers: list[Found]
    """What the programs made, and last their namespace if it holds nothing else."""
    others: list[Found]
    """What else is in that namespace."""

    @property
    def is_empty(self) -> bool:
        return not (self.programs or self.crds or self.leftovers)

    def in_words(self) -> list[str]:
        if self.is_empty:
            return [f"Nothing of Trimtab is in the cluster or in namespace {self.home}."]
        lines = _section(
            "These Renders and their history will be deleted. Their children keep running:",
            [_render_in_words(render) for render in self.renders],
        )
        lines += _section(
            "These site defaults will be deleted. A workload keeps their values until a write drops them:",
            [str(key_of(each)) for each in self.site_defaults],
        )
        lines += _section(
            f"Trimtab's own objects will be deleted, in namespace {self.home} and cluster-wide:",
            [str(each) for each in (*self.programs, *self.crds, *self.leftovers)],
        )
        if self.others:
            lines.append(
                f"Namespace {self.home} stays, since it holds other objects, such as {self.others[0]}."
            )
        return lines


def _section(heading: str, items: Sequence[str]) -> list[str]:
    return [heading, *(f"  {item}" for item in items)] if items else []


def _render_in_words(render: Object) -> str:
    key, maker = key_of(render), controller_of(render)
    made = f" ({maker['kind']}/{maker['name']} made it, and can no longer update it)" if maker else ""
    return f"{key.namespace}/{key.name}{made}"


async def plan_for(client: Client, namespace: str | None) -> Plan:
    """Reads what there is to remove, and changes nothing."""
    configuration = await client.get(kube.MUTATING_WEBHOOKS, "", names.WEBHOOK_CONFIGURATION)
    home = home_of(configuration) if configuration or not namespace else namespace
    crds = [each for each in await _list(client, kube.CRDS) if _is_our_crd(each.object)]
    served = {key_of(each.object).name.partition(".")[0] for each in crds}
    renders, site_defaults = [
        [each.object for each in await _list(client, resource)] if resource.plural in served else []
        for resource in (kube.RENDERS, kube.WORKLOAD_DEFAULTS)
    ]
    programs = [
        each
        for resource in _CLUSTER_SCOPED
        for each in await _list(client, resource, selector=f"{_NAME_LABEL}=trimtab")
    ]
    leftovers = [
        Found(resource, policy)
        for resource in (BINDINGS, POLICIES)
        if (policy := await client.get(resource, "", names.CRD_POLICY))
    ]
    others = []
    for each in await _contents(client, home):
        if labels_of(each.object).get(_NAME_LABEL) == "trimtab":
            # Pods, Endpoints and the like inherit the label, and go with the object that they belong to.
            is_derived = controller_of(each.object) and not is_child(each.object)
            if not is_derived and each.resource.kind != "Endpoints":
                programs.append(each)
        elif _is_leftover(each) and not is_child(each.object):
            leftovers.append(each)
        else:
            others.append(each)
    is_removable = not others and home != "default" and not home.startswith("kube-")
    was_home = home == names.DEFAULT_NAMESPACE or any(it.resource.namespaced for it in programs + leftovers)
    if is_removable and was_home and (found := await client.get(kube.NAMESPACES, "", home)):
        leftovers.append(Found(kube.NAMESPACES, found))
    return Plan(home, renders, site_defaults, programs, crds, leftovers, others)


def _is_our_crd(crd: Object) -> bool:
    return key_of(crd).name.partition(".")[2] == names.GROUP


async def _list(client: Client, resource: Resource, namespace: str = "", selector: str = "") -> list[Found]:
    listing = client.list(resource, namespace, selector=selector, metadata_only=True)
    return [Found(resource, obj) async for obj in listing]


async def _contents(client: Client, namespace: str) -> list[Found]:
    """All that would be lost with a namespace, other than Trimtab's own kinds."""
    return [
        each
        for resource in await client.resources()
        if resource.namespaced and resource.kind != "Event" and resource.group != names.GROUP
        for each in await _list(client, resource, namespace)
        if (resource.kind, key_of(each.object).name) not in _IN_EVERY_NAMESPACE
    ]


def _is_leftover(found: Found) -> bool:
    """A key, certificate, Lease or restart record of the programs, or Helm's record of the release `trimtab`."""
    obj, labels = found.object, labels_of(found.object)
    if names.RECORD in labels or (labels.get("owner"), labels.get("name")) == ("helm", "trimtab"):
        return True
    if found.resource.kind == "Secret" and key_of(obj).name == names.KEY_SECRET:
        return True  # whoever wrote it: it may have been restored from a backup
    if found.resource.kind not in ("Secret", "Lease") or not key_of(obj).name.startswith("trimtab-"):
        return False
    is_issued = annotations_of(obj).get("cert-manager.io/certificate-name") in (
        "trimtab-ca",
        "trimtab-webhook",
    )
    return is_issued or bool(entries_of(obj, [names.FIELD_MANAGER, names.RESTARTER]))


async def carry_out(client: Client, plan: Plan) -> None:
    has_renders = any(key_of(each.object).name.startswith(f"{kube.RENDERS.plural}.") for each in plan.crds)
    if has_renders:
        await _for_each_render(client, _suspend)
        if any(key_of(each.object).name.startswith(CONTROLLER) for each in plan.programs):
            await wait_until(partial(_all_observed, client), _CONTROLLER_SECONDS, every=0.5)
    for each in plan.programs:
        await _delete(client, each)
    if has_renders:
        await _for_each_render(client, _release)

    for each in plan.crds:
        allowed = {"metadata": {"annotations": {names.ALLOW_DELETION: "true"}}}
        await client.patch(kube.CRDS, "", key_of(each.object).name, allowed)
        await _delete(client, each)
    if not await wait_until(partial(_crds_are_gone, client), _CRD_SECONDS, every=0.5):
        raise Failure(
            "Trimtab's CRDs are still being deleted. See which finalizer holds a Render with "
            "kubectl get renders -A -o yaml, and then run trimtab uninstall again."
        )
    for each in plan.leftovers:
        await _delete(client, each)
    say("Trimtab is uninstalled.")


async def _for_each_render(client: Client, step: Callable[[Client, Key], Awaitable[None]]) -> None:
    pending = [key_of(each.object) for each in await _list(client, kube.RENDERS)]

    async def work() -> None:
        while pending:
            await step(client, pending.pop())

    await asyncio.gather(*(work() for _ in range(_AT_A_TIME)))


async def _suspend(client: Client, key: Key) -> None:
    try:
        await client.patch(kube.RENDERS, key.namespace, key.name, {"spec": {"suspend": True}})
    except ApiError as error:
        if error.status != 404:
            raise


async def _release(client: Client, key: Key) -> None:
    if render := await client.get(kube.RENDERS, key.namespace, key.name):
        await orphaning.release_without_controller(client, render)
        say(f"{key} in {key.namespace} released")


async def _all_observed(client: Client) -> bool:
    generations = [
        (render["metadata"]["generation"], dig(render, "status", "observedGeneration"))
        async for render in client.list(kube.RENDERS)
    ]
    return all(latest == observed for latest, observed in generations)


async def _crds_are_gone(client: Client) -> bool:
    return not any(_is_our_crd(each.object) for each in await _list(client, kube.CRDS))


async def _delete(client: Client, found: Found) -> None:
    key = key_of(found.object)

    async def delete() -> None:
        if live := await client.for_metadata().get(found.resource, key.namespace, key.name):
            await client.delete(found.resource, live)

    await retrying(delete, when=lambda error: error.status in (404, 409), attempts=20)
    say(f"{found} deleted")
