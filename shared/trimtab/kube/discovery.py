"""Which kinds a cluster serves.

The API server passes a question about an aggregated API's kinds on to that API, which may hang or fail. So
such an API is asked only for a caller that needs one of its own kinds, and its failure is never read as "none".
"""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from trimtab.fields.objects import Object
from trimtab.kube.errors import NO_ANSWER, ApiError, UnknownKind
from trimtab.kube.resources import Resource
from trimtab.kube.transport import Transport

PATIENCE = 5.0
"""Seconds for one version's kinds to arrive. The API server's own probe of an aggregated API waits as long."""

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")
_HEADERS = {"Accept": "application/json", "User-Agent": "trimtab"}
_SURVEY = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_SURVEY_HEADERS = {**_HEADERS, "Accept": ",".join(map(_SURVEY.format, ("v2", "v2beta1")))}


class Survey(NamedTuple):
    resources: list[Resource]
    """The kinds that can be listed and watched, in their preferred versions."""
    unavailable: list[str]
    """The aggregated APIs that are down, as GROUP/VERSION. Their kinds are not among `resources`."""


class Discovery:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[str, dict[str, Resource]] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._silent_until: dict[str, float] = {}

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

    async def in_any_version(self, group: str, kind: str) -> Resource | None:
        """None only if every version of the group has answered, and none has the kind."""
        doubt = None
        for api_version in await self._versions(group):
            try:
                kinds = await self._read(api_version)
            except ApiError as error:
                doubt = error
                continue
            if kinds is None:
                doubt = ApiError(f"discover {api_version}", 503, "registered, but not served")
            elif kind in kinds:
                return kinds[kind]
        if doubt:
            raise doubt
        return None

    async def survey(self) -> Survey:
        """From the API server's own summary, which waits for no aggregated API."""
        found: dict[tuple[str, str], Resource] = {}
        unavailable = []
        for path in ("/api", "/apis"):
            answer = await self._transport.request("discover all kinds", "GET", path, _SURVEY_HEADERS)
            with _understood("discover all kinds"):
                for group, version in _group_versions(answer):
                    if version.get("freshness") == "Stale":
                        unavailable.append(f"{group}/{version['version']}")
                        continue
                    for resource in _watchable(group, version):
                        found.setdefault((resource.group, resource.kind), resource)
        return Survey(list(found.values()), unavailable)

    async def _versions(self, group: str) -> list[str]:
        if not group:
            return ["v1"]
        answer = await self._transport.request("discover API groups", "GET", "/apis", _HEADERS)
        with _understood("discover API groups"):
            listed = [each for each in answer["groups"] if each["name"] == group]
            return [version["groupVersion"] for each in listed for version in each["versions"]]

    async def _read(self, api_version: str) -> dict[str, Resource] | None:
        """Learns the kinds of one group version. None if there is no such version."""
        action = f"discover {api_version}"
        # Those who queued behind a question that hung, or come just after it, do not each wait in turn.
        if time.monotonic() < self._silent_until.get(api_version, 0):
            raise ApiError(action, NO_ANSWER, "timed out")
        group, _, version = api_version.rpartition("/")
        path = f"/apis/{api_version}" if group else f"/api/{version}"
        try:
            async with asyncio.timeout(PATIENCE):
                answer = await self._transport.request(action, "GET", path, _HEADERS)
        except TimeoutError:
            self._silent_until[api_version] = time.monotonic() + PATIENCE
            raise ApiError(action, NO_ANSWER, "timed out") from None
        except ApiError as error:
            if error.status != 404:
                raise
            self._known.pop(api_version, None)
            return None
        with _understood(action):
            kinds = self._known[api_version] = {
                entry["kind"]: Resource(
                    group, version, entry["kind"], entry["name"], entry["namespaced"], _short_names(entry)
                )
                for entry in answer["resources"] or ()
                if "/" not in entry["name"]
            }
        return kinds


def _group_versions(summary: Object) -> Iterator[tuple[str, Object]]:
    """A group lists its versions in order of preference, and a kind need not be in the first."""
    for group in summary["items"] or ():
        for version in group.get("versions") or ():
            yield group["metadata"].get("name", ""), version


def _watchable(group: str, version: Object) -> Iterator[Resource]:
    for entry in version.get("resources") or ():
        if {"list", "watch"} <= set(entry.get("verbs") or ()) and entry.get("responseKind"):
            kind, namespaced = entry["responseKind"]["kind"], entry["scope"] == "Namespaced"
            yield Resource(
                group, version["version"], kind, entry["resource"], namespaced, _short_names(entry)
            )


def _short_names(entry: Object) -> tuple[str, ...]:
    return tuple(entry.get("shortNames") or ())


@contextmanager
def _understood(action: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError):
        raise ApiError(action, NO_ANSWER, "what came is not a discovery document") from None
