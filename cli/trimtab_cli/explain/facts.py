"""All that is read to explain a workload. It takes only `get` and `list`, and never touches a Secret."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from trimtab import kube
from trimtab.admission.loops import REASON
from trimtab.child.marks import is_child
from trimtab.fields.objects import Object, dig, key_of
from trimtab.kube import ApiError, Client, Resource
from trimtab.render.model import marked_render
from trimtab_cli.installation import Installation, read_installation
from trimtab_cli.output import Failure
from trimtab_cli.reading import Reader, makes_pods
from trimtab_cli.targets import find_object, follower_of

_AUTOSCALERS = Resource("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True)


@dataclass(frozen=True, kw_only=True)
class Facts:
    workload: Object
    installation: Installation = field(default_factory=Installation)
    namespace: Object | None = None
    render: Object | None = None
    revisions: Sequence[Object] = ()
    pods: Sequence[Object] = ()
    events: Sequence[Object] = ()
    pod_warnings: Sequence[Object] = ()
    autoscalers: Sequence[Object] = ()
    defaults: Sequence[Object] = ()
    refused: Collection[str] = ()
    """The plurals of the kinds that the user may not read."""


async def gather(client: Client, namespace: str, name: str) -> Facts:
    if "/" not in name:
        raise Failure(f"name the workload with its kind, such as deploy/{name}.")
    reader = Reader(client)
    installation = await read_installation(client)  # first, for the kinds that the chart adds
    found = await find_object(client, namespace, name)
    if not makes_pods(*key_of(found)[:2]):
        raise Failure(
            f"{key_of(found)} is no workload. Name a Deployment, StatefulSet, DaemonSet, CronJob, Job or Pod, "
            f"or a custom workload such as a Rollout. Or try: trimtab status {key_of(found)}"
        )
    workload = await reader.workload_of(found)
    key, holder = key_of(workload), marked_render(workload) if is_child(workload) else None
    events = await reader.events_about(workload)
    if holder:
        render = await reader.get(kube.RENDERS, holder.namespace, holder.name)
    else:
        render = await _follower(client, workload)
    return Facts(
        workload=workload,
        installation=installation,
        namespace=await reader.get(kube.NAMESPACES, "", key.namespace),
        render=render,
        revisions=await reader.revisions_of(workload),
        pods=await reader.pods_of(workload),
        # Of an earlier object of this name, only loop reports count: the loop may be one of recreates.
        events=[
            event
            for event in events
            if dig(event, "involvedObject", "uid") in (None, workload["metadata"]["uid"])
            or event.get("reason") == REASON
        ],
        pod_warnings=await reader.pod_warnings(key.namespace),
        autoscalers=await reader.listed(_AUTOSCALERS, key.namespace) or [],
        defaults=await reader.listed(kube.WORKLOAD_DEFAULTS) or [],
        refused=reader.refused,
    )


async def _follower(client: Client, workload: Object) -> Object | None:
    """None too if Trimtab is not installed, or the user may not list Renders."""
    try:
        return await follower_of(client, workload)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None
