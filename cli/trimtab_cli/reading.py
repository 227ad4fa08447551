"""Reading what surrounds a workload, as far as the user may. What is refused is noted, and is no error."""

from collections.abc import Iterable

from trimtab import kube
from trimtab.admission.site.selectors import as_text
from trimtab.admission.workloads import is_workload, template_path
from trimtab.fields.objects import Object, controller_of, dig, group_of, key_of
from trimtab.kinds import kind_of
from trimtab.kube import ApiError, Client, Resource
from trimtab_cli.events import event_order

_JOBS = Resource("batch", "v1", "Job", "jobs", True)
_REVISIONS = Resource("apps", "v1", "ControllerRevision", "controllerrevisions", True)
_LONGEST_CHAIN = 2  # from a Pod to its Deployment or CronJob


class Reader:
    """It lists each thing once, so make a new one for each look."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._listed: dict[tuple[Resource, str, str, str], list[Object] | None] = {}
        self.refused: set[str] = set()
        """The plurals of the kinds that could not be read."""

    async def get(self, resource: Resource, namespace: str, name: str) -> Object | None:
        try:
            return await self._client.get(resource, namespace, name)
        except ApiError as error:
            self._note(error, resource)
            return None

    async def listed(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> list[Object] | None:
        if (asked := (resource, namespace, labels, fields)) not in self._listed:
            try:
                listing = self._client.list(resource, namespace, selector=labels, field_selector=fields)
                self._listed[asked] = [obj async for obj in listing]
            except ApiError as error:
                self._note(error, resource)
                self._listed[asked] = None
        return self._listed[asked]

    async def workload_of(self, found: Object) -> Object:
        """The workload that made a Pod or a ReplicaSet. Anything else comes back as it is."""
        for _ in range(_LONGEST_CHAIN):
            owner = controller_of(found)
            if not owner or template_path(found) or not makes_pods(*key_of(found)[:2]):
                break
            if owner["kind"] == "Pod" or not makes_pods(group_of(owner["apiVersion"]), owner["kind"]):
                break
            resource = await self._client.resource(owner["apiVersion"], owner["kind"])
            found = await self.get(resource, key_of(found).namespace, owner["name"]) or found
        return found

    async def revisions_of(self, workload: Object) -> list[Object]:
        """A Deployment's ReplicaSets, a CronJob's Jobs, or ControllerRevisions."""
        if kind_of(workload).custom_plural:  # a Rollout keeps ReplicaSets, and OpenKruise ControllerRevisions
            replica_sets = await self._controlled(kube.REPLICA_SETS, workload, [workload])
            return replica_sets or await self._controlled(_REVISIONS, workload, [workload])
        match workload["kind"]:
            case "Deployment":
                return await self._controlled(kube.REPLICA_SETS, workload, [workload])
            case "StatefulSet" | "DaemonSet":
                return await self._controlled(_REVISIONS, workload, [workload])
            case "CronJob":
                return await self._controlled(_JOBS, workload, [workload])
        return []

    async def pods_of(self, workload: Object) -> list[Object]:
        """Of a CronJob, those of its latest Job."""
        if kind_of(workload).custom_plural:
            return await self._controlled(kube.PODS, workload, [workload, *await self.revisions_of(workload)])
        match workload["kind"]:
            case "Pod":
                return [workload]
            case "Deployment":
                return await self._controlled(kube.PODS, workload, await self.revisions_of(workload))
            case "CronJob":
                jobs = sorted(await self.revisions_of(workload), key=created)
                return await self.pods_of(jobs[-1]) if jobs else []
        return await self._controlled(kube.PODS, workload, [workload])

    async def events_about(self, obj: Object) -> list[Object]:
        """The oldest first. Those of an earlier object of the same name are among them."""
        key = key_of(obj)
        about = f"involvedObject.kind={key.kind},involvedObject.name={key.name}"
        return sorted(await self.listed(kube.EVENTS, key.namespace, fields=about) or (), key=event_order)

    async def pod_warnings(self, namespace: str) -> list[Object]:
        return await self.listed(kube.EVENTS, namespace, fields="involvedObject.kind=Pod,type=Warning") or []

    async def _controlled(
        self, resource: Resource, workload: Object, owners: Iterable[Object]
    ) -> list[Object]:
        uids = {it["metadata"]["uid"] for it in owners}
        labels = as_text(dig(workload, "spec", "selector") or {})
        found = await self.listed(resource, key_of(workload).namespace, labels=labels)
        return [obj for obj in found or () if dig(controller_of(obj), "uid") in uids]

    def _note(self, error: ApiError, resource: Resource) -> None:
        """A 404 is for a whole kind here, as when Trimtab is not installed: there are none to read."""
        if error.status == 403:
            self.refused.add(resource.plural)
        elif error.status != 404:
            raise error


def makes_pods(group: str, kind: str) -> bool:
    """Whether objects of this kind have pods, or are one."""
    return is_workload(group, kind) or (group, kind) in (("apps", "ReplicaSet"), ("", "Pod"))


def created(obj: Object) -> str:
    return str(obj["metadata"]["creationTimestamp"])
