"""What admission knows of its cluster: three small caches, and reads for the rare write that needs more."""

import asyncio
import contextlib
import logging
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import replace

from trimtab.admission import Admitted, Context, WorkloadDefaults, parse_defaults
from trimtab.admission.config_digest import fingerprint
from trimtab.admission.workloads import WORKLOADS
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, dig, group_of
from trimtab.kube import (
    CONFIG_MAPS,
    CRDS,
    NAMESPACES,
    REPLICA_SETS,
    REVISIONS,
    SECRETS,
    WORKLOAD_DEFAULTS,
    ApiError,
    Cache,
    Client,
    Resource,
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
_SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts", True)
_RESOURCES = {(it.group, it.kind): it for it in (NAMESPACES, REPLICA_SETS, REVISIONS, _SERVICE_ACCOUNTS)}
_ALWAYS_READ = (NAMESPACES.kind, REVISIONS.kind, _SERVICE_ACCOUNTS.kind)
_LARGE_FINGERPRINT = 10_000  # characters, which is about 200 keys
_LARGE_REMEMBERED = 16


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
        self._custom_resources: dict[tuple[str, str], Resource] = {}
        self._large_config: OrderedDict[Key, Object] = OrderedDict()  # fingerprints, the last used last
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

    async def lets_pass(self, review: Review, admitted: Admitted) -> bool:
        try:
            return await self._giving_way.lets_pass(review, admitted, self.context)
        except Exception as error:  # the stamps are still kept
            logger.error("counting an overwrite failed with %s", type(error).__name__)
            return False

    async def note_deletion(self, review: Review) -> None:
        await self._giving_way.note_deletion(review, self.context)

    async def read(self, keys: Collection[Key]) -> tuple[dict[Key, Object | None], bool]:
        """The objects that could be read, and whether that is all that this webhook may read of them.

        Fresh, not cached: config written a moment before its workload must be in that workload's digest, or
        one change would cost two rollouts.
        """
        pending = [key for key in keys if self._reads_workloads or key.kind in _ALWAYS_READ]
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
        if not key.group and key.kind in _CONFIG:
            return await self._fingerprint(key)
        resource = await self._resource(key.group, key.kind)
        return await self._client.get(resource, key.namespace, key.name) if resource else None

    async def _resource(self, group: str, name: str) -> Resource | None:
        kind = group, name
        if kind in WORKLOADS:
            return await self._client.resource(WORKLOADS[kind], name)
        if known := _RESOURCES.get(kind) or self._custom_resources.get(kind):
            return known
        if kind in self._definition_names and (found := await self._client.resource_in_any_version(*kind)):
            self._custom_resources[kind] = found
        return self._custom_resources.get(kind)

    async def _fingerprint(self, key: Key) -> Object | None:
        """A large ConfigMap or Secret is digested once for each version, however many workloads use it."""
        resource = _CONFIG[key.kind]
        if key in self._large_config:
            metadata = await self._client.for_metadata().get(resource, key.namespace, key.name)
            if known := self._remembered(key, metadata):
                return known
        config = await self._client.get(resource, key.namespace, key.name)
        if config is None:
            return None
        # Another review may have digested it while this one waited.
        found = self._remembered(key, config) or fingerprint(config, self.context.key)
        if len(found["digests"]) > _LARGE_FINGERPRINT:
            self._large_config[key] = found
            if len(self._large_config) > _LARGE_REMEMBERED:
                self._large_config.popitem(last=False)
        return found

    def _remembered(self, key: Key, config: Object | None) -> Object | None:
        known = self._large_config.get(key)
        if known is None or config is None or not known["metadata"].items() <= config["metadata"].items():
            return None
        self._large_config.move_to_end(key)
        return known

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
        self._custom_resources.pop(_defined_by(new or old or {}), None)
        if old is not None:
            self._definition_names.pop(_defined_by(old), None)
        if new is not None:
            self._definition_names[_defined_by(new)] = new["metadata"]["name"]


def _defined_by(definition: Object) -> tuple[str, str]:
    return definition["spec"]["group"], definition["spec"]["names"]["kind"]
