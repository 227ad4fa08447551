"""What a comparison needs to know of the place that the manifests would go to."""

from collections.abc import Sequence
from typing import Protocol

from trimtab.fields.objects import Key, Object
from trimtab.render.model import Render
from trimtab_cli.diff.effects import Effect
from trimtab_cli.installation import Installation
from trimtab_controller.cluster import Cluster


class World(Protocol):
    @property
    def cluster(self) -> Cluster:
        """Only dry runs may be sent to it."""

    async def is_namespaced(self, api_version: str, kind: str) -> bool | None:
        """None if there is no such kind."""

    async def get(self, api_version: str, key: Key) -> Object | None: ...

    async def list(self, api_version: str, kind: str, namespace: str) -> Sequence[Object]:
        """As many as may be seen. An empty namespace means all."""

    async def custom_workloads(self, namespace: str) -> Sequence[Object]:
        """Of the kinds in the table of custom workloads, in any version."""

    async def namespace(self, name: str) -> Object | None:
        """None if there is none, or it may not be seen."""

    async def installation(self) -> Installation: ...

    async def effects_on_release(self, render: Render) -> tuple[Render, Sequence[Effect]]:
        """For a Render that follows a Helm release: the Render as it finds the release, and what it would repair."""

    async def admit(self, render: Object, stored: Object | None) -> Object:
        """The Render as it would be stored."""


class Stale(Exception):
    """The Render changed between reading it and trying its update."""
