"""The pods behind a child that is not ready. A Render's status does not hold them, since they come and go."""

from trimtab.fields.objects import Object, dig, group_of
from trimtab.kube import Client
from trimtab.names import State
from trimtab_cli.pods import troubles
from trimtab_cli.reading import Reader, makes_pods


async def with_failing_pods(client: Client, renders: list[Object]) -> tuple[list[Object], set[str]]:
    """The Renders with `pods` in those entries, and the plurals of what the user may not read."""
    reader = Reader(client)

    async def with_pods(entry: Object, home: str) -> Object:
        is_unwell = entry.get("state") in (State.PROGRESSING, State.FAILED)
        if not is_unwell or not makes_pods(group_of(entry.get("apiVersion", "")), entry.get("kind", "")):
            return entry
        namespace = entry.get("namespace") or home
        resource = await client.resource(entry["apiVersion"], entry["kind"])
        if (workload := await reader.get(resource, namespace, entry["name"])) is None:
            return entry
        found = troubles(workload, await reader.pods_of(workload), await reader.pod_warnings(namespace))
        return {**entry, "pods": [trouble._asdict() for trouble in found]} if found else entry

    told = []
    for render in renders:
        home = render["metadata"]["namespace"]
        entries = [await with_pods(entry, home) for entry in dig(render, "status", "resources") or ()]
        told.append({**render, "status": {**render["status"], "resources": entries}} if entries else render)
    return told, reader.refused
