"""Helm's releases as the user may read them, and the Renders that follow them."""

from trimtab import helm, names
from trimtab.fields.objects import Object
from trimtab.kube import ApiError, Client
from trimtab.render.identity import Identity
from trimtab.render.model import Render
from trimtab_cli.output import Failure
from trimtab_controller.cluster import Cluster, Outdated
from trimtab_controller.following.reading import Reading, read_release
from trimtab_controller.following.records import DRIVERS, Stored

AS_THE_USER = Identity("")


def follower(release: str, namespace: str, spec: Object) -> Object:
    """The Render that follows a release, under the release's name."""
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.RENDER_KIND,
        "metadata": {"name": release, "namespace": namespace},
        "spec": {"helmRelease": release, **spec},
    }


def lasting_settings(stored: Object) -> Object:
    """What a command takes over from the Render that follows a release already."""
    return {name: it for name, it in stored["spec"].items() if name in ("serviceAccountName", "ignore")}


async def latest_records(client: Client, namespace: str, release: str = "") -> dict[str, Stored]:
    """The latest record of each release in a namespace, or of this one."""
    selector, found = helm.record_selector(release) if release else helm.RECORD_SELECTOR, []
    for resource in DRIVERS:
        try:
            listing = client.list(resource, namespace, selector=selector, metadata_only=True)
            found += [stored async for obj in listing if (stored := Stored.of(obj))]
        except ApiError as error:
            if error.status != 403 or not found:  # Helm's own users need the right to only one of the two
                raise
    return {it.record.release: it for it in sorted(found, key=lambda it: it.record.revision)}


async def read(client: Client, cluster: Cluster, render: Render, identity: Identity) -> Reading:
    """The release that a Render follows, as the controller would find it now."""
    latest = await latest_records(client, render.owner.namespace, render.helm_release)
    try:
        return await read_release(cluster, render, identity, latest.get(render.helm_release))
    except Outdated:
        raise Failure(
            f"Helm is changing release {render.helm_release}. Run this again once it has ended."
        ) from None
