"""`trimtab wrap` as Helm's post-renderer.

Helm 3 keeps hooks to itself. Helm 4 passes them in, and takes back those that come out again. Only Helm knows
whether this is an install, and it alone sees a test or a deletion, so under both it runs every hook.

Helm deletes what leaves its manifest, unless the live object says `helm.sh/resource-policy: keep`. All of a
release leaves it on the upgrade that brings the Render, so that upgrade is refused until it is safe.
"""

import asyncio
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from trimtab import names
from trimtab.child import marks
from trimtab.errors import InvalidInput
from trimtab.fields.changes import name_fields
from trimtab.fields.objects import Key, Object, annotations_of, clone, dig, ensure, key_of, labels_of
from trimtab.render.hooks import HELM_POLICY
from trimtab_cli.output import Failure, printable

if TYPE_CHECKING:
    from trimtab.kube import Client

_FILENAME = "postrenderer.helm.sh/postrender-filename"
_MANAGED_BY = "app.kubernetes.io/managed-by"
_AT_ONCE = 16


def is_from_helm_4(manifest: Object) -> bool:
    return dig(manifest, "metadata", "annotations", _FILENAME) is not None


def as_child(manifest: Object, *, yields: bool) -> Object:
    """Without Helm 4's note of its file, so that both versions make the same Render."""
    child = clone(manifest)
    annotations = ensure(child, "metadata", "annotations")
    annotations.pop(_FILENAME, None)
    if yields:
        annotations.pop(names.HELM_RELEASE, None)
        annotations[names.YIELD_TO_HELM] = "true"
    if not annotations:
        del child["metadata"]["annotations"]
    return child


def is_of_a_release(obj: Object) -> bool:
    return names.HELM_RELEASE in annotations_of(obj) or labels_of(obj).get(_MANAGED_BY) == "Helm"


async def read_existing(client: "Client", keys: Sequence[Key], namespace: str) -> list[Object]:
    turns = asyncio.Semaphore(_AT_ONCE)

    async def read(key: Key) -> Object | None:
        async with turns:
            resource = await client.resource_in_any_version(key.group, key.kind)
            return await client.get(resource, key.namespace or namespace, key.name) if resource else None

    return [live for live in await asyncio.gather(*map(read, keys)) if live]


def check_handed_over(existing: Sequence[Object], *, adopt: bool) -> None:
    """Raises InvalidInput if Helm would delete any of these, or the Render could not take one."""
    if claimed := [live for live in existing if names.HELM_RELEASE in annotations_of(live)]:
        releases = sorted({annotations_of(live)[names.HELM_RELEASE] for live in claimed})
        raise InvalidInput(
            f"Helm's release {name_fields(releases)} holds {len(claimed)} of these objects, and Helm deletes what "
            "moves into a Render. If that is this release, hand them over and upgrade again, giving wrap "
            f"--post-renderer and --adopt: {_handing_over(list(map(key_of, claimed)))}"
        )
    if not adopt and (strangers := [key_of(live) for live in existing if marks.holder_of(live) is None]):
        raise InvalidInput(
            f"the cluster already has {name_fields(strangers)}. To take that over, add --post-renderer-args=--adopt."
        )


def _handing_over(keys: Sequence[Key]) -> str:
    commands = []
    for namespace in sorted({key.namespace for key in keys}):
        objects = [
            f"{key.kind.lower()}{key.group and '.'}{key.group}/{key.name}"
            for key in keys
            if key.namespace == namespace
        ]
        where = ["-n", namespace] if namespace else []
        changes = [f"{HELM_POLICY}=keep", f"{names.HELM_RELEASE}-"]
        commands.append(shlex.join(["kubectl", "annotate", "--overwrite", *where, *objects, *changes]))
    return " && ".join(commands)


@contextmanager
def failing_visibly() -> Iterator[None]:
    """Helm 4 discards what a post-renderer says when it fails, but quotes output that is no manifest, and stops."""
    try:
        yield
    except (InvalidInput, Failure) as error:
        print(f"|-\n  trimtab wrap: {printable(str(error))}")
