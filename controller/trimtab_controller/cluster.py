"""The cluster as the executor sees it. It has three forms.

| Form                          | Serves                                                  |
|-------------------------------|---------------------------------------------------------|
| `live.LiveCluster`            | the controller                                          |
| `dry_run.DryRunCluster`       | the trial of an atomic release, and `trimtab diff`      |
| `in_memory.InMemoryCluster`   | `trimtab diff --against`, `admit`, and the model test   |
"""

from collections.abc import Sequence
from typing import Protocol

from trimtab import names
from trimtab.child.refusals import Refusal
from trimtab.fields.objects import Key, Object
from trimtab.kube import ApiError, Resource


class Outdated(Exception):
    """The Render has changed since the turn began. The next turn starts from the new version."""


class Cluster(Protocol):
    """A request raises ApiError as the API server would answer it. A write may raise Outdated instead."""

    def acting_as(self, username: str) -> "Cluster": ...

    async def resource(self, api_version: str, kind: str) -> Resource:
        """Raises UnknownKind."""

    async def get(self, resource: Resource, key: Key) -> Object | None: ...

    async def list(
        self, resource: Resource, namespace: str = "", *, selector: str = "", metadata_only: bool = False
    ) -> Sequence[Object]: ...

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object: ...

    async def update(
        self,
        resource: Resource,
        body: Object,
        live: Object,
        *,
        manager: str = names.FIELD_MANAGER,
        dry_run: bool = False,
    ) -> Object:
        """Replaces the object, if it is still as `live` has it."""

    async def delete(self, resource: Resource, live: Object, *, orphans: bool = False) -> Object:
        """Deletes the object, if it is still `live`. The answer is the object if a finalizer holds it."""

    async def check_delete(self, resource: Resource, live: Object) -> None:
        """Raises what a delete would, as far as that is known without sending one."""
        return

    async def definition(self, resource: Resource) -> Object | None:
        """The CRD of a custom kind. Its versions' subresources are enough."""

    # Only a cluster that is watched has more to say to these.

    def check(self) -> None:
        """Raises Outdated if the Render has changed."""
        return

    def cached(self, resource: Resource, key: Key) -> Object | None:
        """The child, if a watch holds it. None proves nothing. From now on its changes wake the Render."""
        return None

    def saw(self, resource: Resource, key: Key, live: Object | None) -> None:
        """Takes in a child as it was last read or written."""
        return

    def forget(self, key: Key) -> None:
        """The object is no longer the Render's child."""
        return

    async def server_version(self, resource: Resource) -> str:
        """Changes with the server's version or the kind's definition."""
        return ""

    async def resource_in_any_version(self, group: str, kind: str) -> Resource | None:
        return None


def is_refusal(error: ApiError, name: str) -> bool:
    """Whether an error is a final no. It is not if it may pass, or only says that the object is not as it was read."""
    lacks_something_else = error.status == 404 and error.about not in ("", name)  # its namespace, or its role
    return not error.transient and (error.status not in (404, 409) or lacks_something_else)


def as_refusal(error: ApiError) -> Refusal:
    return Refusal(error.status, error.reason, error.message, error.causes)
