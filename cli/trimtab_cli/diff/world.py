"""What a plan needs to know of the place that the manifests would go to."""

from collections.abc import Sequence
from typing import Protocol

from trimtab.child.refusals import Refusal
from trimtab.child.steps import Trial
from trimtab.fields.objects import Key, Object
from trimtab_cli.installation import Installation
from trimtab_cli.rbac.needs import Permission


class World(Protocol):
    async def is_namespaced(self, api_version: str, kind: str) -> bool | None:
        """None if there is no such kind."""

    async def plural(self, api_version: str, kind: str) -> str | None:
        """None if it is not known."""

    async def allows(self, user: str, permission: Permission) -> bool | None:
        """None if it is not known."""

    async def get(self, api_version: str, key: Key) -> Object | None: ...

    async def list(self, api_version: str, kind: str, namespace: str) -> Sequence[Object]:
        """As many as may be seen. An empty namespace means all."""

    async def namespace(self, name: str) -> Object | None:
        """None if there is none, or it may not be seen."""

    async def installation(self) -> Installation: ...

    async def admit(self, render: Object, stored: Object | None) -> Object:
        """The Render as it would be stored."""

    async def try_out(self, trial: Trial, body: Object, live: Object | None) -> Object | Refusal:
        """The answer to a dry run."""


class Stale(Exception):
    """The object changed between reading it and trying an update."""
