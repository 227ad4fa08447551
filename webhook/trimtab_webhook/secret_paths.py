"""How the webhook tells the API server from any other caller.

The API server sends no credentials to a webhook unless it is started with a flag. So each entry of the webhook
configuration gets a random path, which is injected as the CA bundle is, and only those paths are answered.

The API server quotes the URL to a client whose write it refuses because the webhook did not answer. That is why
each entry has a path of its own, and why all are replaced every hour and whenever a replica starts.
"""

import asyncio
import logging
import math
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn

from trimtab.fields.objects import Object, dig
from trimtab.kube import DEPLOYMENTS, MUTATING_WEBHOOKS, Client, retrying
from trimtab.names import WEBHOOK_CONFIGURATION, WEBHOOK_SERVICE
from trimtab_webhook.keeping import keep

logger = logging.getLogger(__name__)

SECRET_PATH = re.compile(r"/[a-z0-9-]+/[0-9a-f]{32}")
"""Such as /renders/3f9c...: the entry renders.trimtab.dev, and its secret."""

_LIFE_SECONDS = 3600
_REREAD_SECONDS = 2


class SecretPaths:
    """`overlap` is how many seconds a replaced path is still answered, until every API server has the new one."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        *,
        configuration: str = WEBHOOK_CONFIGURATION,
        overlap: float = 30,
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._configuration = configuration
        self._overlap = overlap
        self._current: dict[str, str] = {}  # by the name of the entry
        self._answered: dict[str, float] = {}  # until when, by path
        self._replace_at = -math.inf
        self._has_fixed_paths = False
        self._wake, self._read = asyncio.Event(), asyncio.Event()

    async def answers(self, path: str) -> bool:
        """Whether the API server calls this path."""
        if not self._knows(path) and SECRET_PATH.fullmatch(path):
            # An API server may have seen another replica's write before this replica did.
            with suppress(TimeoutError):
                async with asyncio.timeout(_REREAD_SECONDS):
                    for _ in range(2):  # the first read to end may have begun before the request came
                        if not self._knows(path):
                            self._wake.set()
                            await self._read.wait()
        return self._knows(path)

    def _knows(self, path: str) -> bool:
        return time.monotonic() < self._answered.get(path, -math.inf)

    async def run(self) -> NoReturn:
        await keep(
            self.converge,
            self._client,
            [(MUTATING_WEBHOOKS, "", self._configuration)],
            is_due=lambda: self._has_fixed_paths or time.monotonic() > self._replace_at,
            every=1,
            wake=self._wake,
        )

    async def converge(self) -> None:
        await retrying(self._converge_once, hint="Until then the API server may get no answer.")
        self._read.set()
        self._read = asyncio.Event()

    async def _converge_once(self) -> None:
        configuration = await self._client.get(MUTATING_WEBHOOKS, "", self._configuration)
        services = {
            webhook["name"]: webhook["clientConfig"]["service"]
            for webhook in dig(configuration, "webhooks") or ()
            # A Service elsewhere is another installation's.
            if dig(webhook, "clientConfig", "service", "namespace") == self._namespace
        }
        found = {entry: service["path"] for entry, service in services.items() if service.get("path")}
        if self._current and found.items() - self._current.items():
            self._replace_at = time.monotonic() + _LIFE_SECONDS  # another replica has just replaced them
        self._note(found)

        # Replicas of a release without secret paths answer only at their fixed ones. Those stay until the last
        # such replica is gone, or workloads would be stored without admission and lose their restart stamps.
        fixed = {entry: path for entry, path in found.items() if not SECRET_PATH.fullmatch(path)}
        self._has_fixed_paths = bool(fixed) and await self._is_rolling_out()
        is_due = time.monotonic() > self._replace_at
        for entry, service in services.items():
            if entry in fixed and self._has_fixed_paths:
                continue
            if is_due or entry in fixed or entry not in found:
                service["path"] = f"/{entry.partition('.')[0]}/{secrets.token_hex(16)}"

        wanted = {entry: service["path"] for entry, service in services.items()}
        if configuration and wanted != found:
            await self._client.update(MUTATING_WEBHOOKS, configuration)
            self._note(wanted)
            logger.info("injected secret paths", extra={"configuration": self._configuration})
        if is_due:
            self._replace_at = time.monotonic() + _LIFE_SECONDS

    def _note(self, paths: Mapping[str, str]) -> None:
        """Answers these from now on, and the others until the overlap has passed."""
        now = time.monotonic()
        earlier = {
            path: min(until, now + self._overlap) for path, until in self._answered.items() if now < until
        }
        self._answered = earlier | dict.fromkeys(paths.values(), math.inf)
        self._current = dict(paths)

    async def _is_rolling_out(self) -> bool:
        deployment = await self._client.get(DEPLOYMENTS, self._namespace, WEBHOOK_SERVICE)
        return deployment is not None and _has_old_replicas(deployment)


def _has_old_replicas(deployment: Object) -> bool:
    status = deployment.get("status", {})
    is_observed = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return not is_observed or status.get("replicas", 0) > status.get("updatedReplicas", 0)
