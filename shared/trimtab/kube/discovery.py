"""Which kinds a cluster serves."""

import asyncio
import logging
import re
from weakref import WeakValueDictionary

from trimtab.fields.objects import Object
from trimtab.kube.errors import ApiError, UnknownKind
from trimtab.kube.resources import Resource
from trimtab.kube.transport import Transport

logger = logging.getLogger(__name__)

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")
_HEADERS = {"Accept": "application/json", "User-Agent": "trimtab"}


class Discovery:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[str, dict[str, Resource]] = {}
        # One lock a group, so that a hanging aggregated API holds up nobody else.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def forget(self) -> None:
        self._known.clear()

    async def resource(self, api_version: str, kind: str) -> Resource:
        if kind not in self._known.get(api_version, ()) and _API_VERSION.fullmatch(api_version):
            async with self._locks.setdefault(api_version, asyncio.Lock()):
                if kind not in self._known.get(api_version, ()):
                    await self._read(api_version)
        try:
            return self._known[api_version][kind]
        except KeyError:
            raise UnknownKind(api_version, kind) from None

    async def watchable(self) -> list[Resource]:
        groups = (await self._transport.request("discover API groups", "GET", "/apis", _HEADERS))["groups"]
        # A group lists its versions in order of preference, and a kind need not be in the first.
        versions = ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]
        found: dict[tuple[str, str], Resource] = {}
        for resources in await asyncio.gather(*map(self._read_unless_broken, versions)):
            for resource in resources:
                found.setdefault((resource.group, resource.kind), resource)
        return list(found.values())

    async def _read_unless_broken(self, api_version: str) -> list[Resource]:
        try:
            return await self._read(api_version)
        except ApiError as error:
            if error.status != 503:  # what the server answers for an aggregated API that is down
                raise
            logger.warning("skipping an unavailable API: %s", error)
            return []

    async def _read(self, api_version: str) -> list[Resource]:
        """Learns the kinds of one group version, and returns those that can be listed and watched."""
        group, _, version = api_version.rpartition("/")
        path = f"/apis/{api_version}" if group else f"/api/{version}"
        try:
            answer = await self._transport.request(f"discover {api_version}", "GET", path, _HEADERS)
        except ApiError as error:
            if error.status != 404:
                raise
            self._known.pop(api_version, None)
            return []
        entries: list[Object] = [entry for entry in answer.get("resources") or () if "/" not in entry["name"]]
        kinds = self._known[api_version] = {
            entry["kind"]: Resource(
                group,
                version,
                entry["kind"],
                entry["name"],
                entry["namespaced"],
                tuple(entry.get("shortNames") or ()),
            )
            for entry in entries
        }
        return [kinds[entry["kind"]] for entry in entries if {"list", "watch"} <= set(entry["verbs"] or ())]
