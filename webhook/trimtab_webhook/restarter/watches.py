"""The leader's caches of config and of workloads. A custom kind is watched for as long as its CRD exists."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from trimtab import kube, names
from trimtab.admission.config_digest import fingerprint, watched_config
from trimtab.admission.workloads import template_path
from trimtab.fields.managers import managers_of
from trimtab.fields.objects import Key, Object, key_of
from trimtab.kinds import Kind, custom_workload_kinds
from trimtab.kube import ApiError, Cache, Client

logger = logging.getLogger(__name__)

OnChange: TypeAlias = Callable[[Object | None, Object | None], None]


class Watches:
    def __init__(self, client: Client, key: bytes, on_config: OnChange, on_workload: OnChange) -> None:
        self._client, self._on_workload = client, on_workload
        self.caches: dict[tuple[str, str], Cache] = {}  # by group and kind
        for it in (kube.CONFIG_MAPS, kube.SECRETS):
            self._add(Cache(client, it, keep=partial(fingerprint, key=key), on_change=on_config))
        for it in (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS, kube.CRON_JOBS):
            self._add(Cache(client, it, keep=trim_workload, on_change=on_workload))
        self._add(Cache(client, kube.CRDS, metadata_only=True, keep=_trim_crd, on_change=self._on_crd))
        self.built_in = list(self.caches.values())
        self._kinds = {f"{kind.custom_plural}.{kind.group}": kind for kind in custom_workload_kinds()}
        self._custom: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            for cache in self.built_in:
                self._tasks.create_task(cache.run())

    def get(self, key: Key) -> Object | None:
        cache = self.caches.get(key[:2])
        return None if cache is None else cache.get(key.namespace, key.name)

    def has_listed(self, key: Key) -> bool:
        """Whether an object that `get` does not find is really gone."""
        cache = self.caches.get(key[:2])
        return key[:2] not in self._custom if cache is None else cache.synced.is_set()

    def _add(self, cache: Cache) -> Cache:
        self.caches[cache.resource.group, cache.resource.kind] = cache
        return cache

    def _on_crd(self, old: Object | None, new: Object | None) -> None:
        """A changed CRD may no longer serve the version that is watched, so the watch starts over."""
        if (kind := self._kinds.get((new or old or {})["metadata"]["name"])) is None:
            return
        if task := self._custom.pop((kind.group, kind.name), None):
            task.cancel()
        if (cache := self.caches.pop((kind.group, kind.name), None)) is not None:
            for workload in cache.values():
                self._on_workload(workload, None)
        if new:
            self._custom[kind.group, kind.name] = self._tasks.create_task(self._watch(kind))

    async def _watch(self, kind: Kind) -> None:
        resource, pause = None, 0.25
        while resource is None:  # a new CRD takes a moment to be served
            await asyncio.sleep(pause := min(2 * pause, 30))
            with suppress(ApiError):
                resource = await self._client.resource_in_any_version(kind.group, kind.name)
        await self._add(Cache(self._client, resource, keep=trim_workload, on_change=self._on_workload)).run()


def trim_workload(workload: Object) -> Object:
    """Only what tells whether a workload's config is fresh, whatever its namespace's labels come to say."""
    metadata = dict(workload["metadata"])
    for field in ("annotations", "labels"):
        held = metadata.get(field) or {}
        metadata[field] = {key: value for key, value in held.items() if key.startswith(f"{names.GROUP}/")}
    writers = sorted(managers_of(workload, template_path(workload)))
    metadata["managedFields"] = [{"manager": writer, "fieldsV1": {"f:spec": {}}} for writer in writers]
    trimmed = {"apiVersion": workload["apiVersion"], "kind": workload["kind"], "metadata": metadata}
    try:
        return {**trimmed, "spec": workload["spec"]} if watched_config(workload, by_default=True) else trimmed
    except (AttributeError, KeyError, TypeError):  # a CRD need not check its pod template
        logger.warning("%s is not followed: its pod template is malformed", key_of(workload))
        return trimmed


def _trim_crd(crd: Object) -> Object:
    return {"metadata": {field: crd["metadata"].get(field) for field in ("name", "uid", "generation")}}
