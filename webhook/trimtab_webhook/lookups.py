"""What admission knows of its cluster: three small caches, and reads for the rare write that needs more."""

import asyncio
import contextlib
import logging
from collections.abc import Collection
from dataclasses import replace

from trimtab.admission import Context, WorkloadDefaults, parse_defaults
from trimtab.admission.config import fingerprint
from trimtab.admission.context import PutBack
from trimtab.admission.pod import OWNERS
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, dig, group_of
from trimtab.kube import (
    CONFIG_MAPS,
    CRDS,
    NAMESPACES,
    SECRETS,
    WORKLOAD_DEFAULTS,
    ApiError,
    Cache,
    Client,
)
from trimtab.normal import trim_definition
from trimtab_webhook.giving_way import GivingWay
from trimtab_webhook.metrics import READ_FAILURES
from trimtab_webhook.namespaces import NamespaceLabels
from trimtab_webhook.reviews import Review

logger = logging.getLogger(__name__)

_READ_SECONDS = 3
"""For all the reads of one round. The API server waits ten seconds for an answer."""

_CONFIG = {resource.kind: resource for resource in (CONFIG_MAPS, SECRETS)}


class ClusterLookups:
    def __init__(
        self, client: Client, context: Context, giving_way: GivingWay, *, reads_workloads: bool
    ) -> None:
        self._namespaces = NamespaceLabels(client)
        self.context = replace(context, namespaces=self._namespaces.labels)
        self._giving_way = giving_way
        self._client = client
        self._reads_workloads = reads_workloads
        self._defaults: dict[str, WorkloadDefaults] = {}
        self._definition_names: dict[tuple[str, str], str] = {}
        self._definitions = Cache(client, CRDS, keep=trim_definition, on_change=self._on_definition)
        self.caches = (
            Cache(client, WORKLOAD_DEFAULTS, on_change=self._on_defaults),
            self._definitions,
            self._namespaces.cache,
        )

    def unready(self) -> str | None:
        waiting = [cache.resource.plural for cache in self.caches if not cache.synced.is_set()]
        return f"still listing {' and '.join(waiting)}" if waiting else None

    async def wait_until_ready(self) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_READ_SECONDS):
                for cache in self.caches:
                    await cache.synced.wait()
        return not self.unready()

    def definitions_for(self, manifests: object) -> list[Object]:
        kinds = {
            (group_of(str(dig(manifest, "apiVersion"))), str(dig(manifest, "kind")))
            for manifest in (manifests if isinstance(manifests, list) else ())
        }
        found = (
            self._definitions.get("", self._definition_names[kind])
            for kind in kinds & self._definition_names.keys()
        )
        return [definition for definition in found if definition]

    async def learn_namespace(self, name: str) -> None:
        key = Key("", NAMESPACES.kind, "", name)
        objects, _ = await self.read([key])
        if namespace := objects.get(key):
            self._namespaces.cache.put(namespace)
        elif key in objects:
            self._namespaces.note_absent(name)

    async def lets_pass(self, review: Review, kept: PutBack) -> bool:
        return await self._giving_way.lets_pass(review, kept, self.context)

    async def read(self, keys: Collection[Key]) -> tuple[dict[Key, Object | None], bool]:
        """The objects that could be read, and whether that is all that this webhook may read of them.

        Fresh, not cached: config written a moment before its workload must be in that workload's digest, or
        one change would cost two rollouts.
        """
        pending = [key for key in keys if self._reads_workloads or key.kind == NAMESPACES.kind]
        wanted = len(pending)
        objects: dict[Key, Object | None] = {}

        async def work() -> None:
            while pending:
                key = pending.pop()
                try:
                    objects[key] = await self._get(key)
                except (ApiError, InvalidInput) as error:
                    logger.warning("cannot read %s: %s", key, error, extra={"namespace": key.namespace})

        try:
            async with asyncio.timeout(_READ_SECONDS):
                await asyncio.gather(*(work() for _ in range(min(wanted, 8))))
        except TimeoutError:
            logger.warning(
                "the API server did not answer %d reads in %d s", wanted - len(objects), _READ_SECONDS
            )
        READ_FAILURES.inc(wanted - len(objects))
        return objects, len(objects) == wanted

    async def _get(self, key: Key) -> Object | None:
        if key.kind in _CONFIG:
            config = await self._client.get(_CONFIG[key.kind], key.namespace, key.name)
            return config and fingerprint(config, self.context.key)
        if key.kind == NAMESPACES.kind:
            return await self._client.get(NAMESPACES, "", key.name)
        resource = await self._client.resource(OWNERS[key.group, key.kind], key.kind)
        return await self._client.get(resource, key.namespace, key.name)

    def _on_defaults(self, old: Object | None, new: Object | None) -> None:
        name = dig(new or old, "metadata", "name")
        self._defaults.pop(name, None)
        if new is not None:
            try:
                self._defaults[name] = parse_defaults(new)
            except InvalidInput as error:
                logger.error("WorkloadDefaults/%s is ignored: %s", name, error)
        self.context = replace(self.context, defaults=tuple(self._defaults.values()))

    def _on_definition(self, old: Object | None, new: Object | None) -> None:
        if old is not None:
            self._definition_names.pop(_defined_by(old), None)
        if new is not None:
            self._definition_names[_defined_by(new)] = new["metadata"]["name"]


def _defined_by(definition: Object) -> tuple[str, str]:
    return definition["spec"]["group"], definition["spec"]["names"]["kind"]
