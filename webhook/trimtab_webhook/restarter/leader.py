"""The one replica that restarts workloads, and what it runs for as long as it leads."""

import asyncio
import logging
from dataclasses import replace
from typing import NoReturn

from trimtab.admission.context import OFFLINE, Context
from trimtab.kube import Client, LeaseLost, Recorder, lead
from trimtab.names import RESTARTER
from trimtab_webhook.namespaces import NamespaceLabels
from trimtab_webhook.restarter.follower import Follower
from trimtab_webhook.restarter.replacer import Replacer

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE = 5


class Restarter:
    def __init__(
        self,
        client: Client,
        namespace: str,
        key: bytes,
        recorder: Recorder,
        *,
        context: Context = OFFLINE,
        follows_config: bool = True,
    ) -> None:
        self._client = client.writing_as(RESTARTER)
        self._context = replace(context, own_namespace=namespace, key=key)
        self._recorder = recorder
        self._follows_config = follows_config

    async def run(self) -> NoReturn:
        """One replica does the work, and only that one holds the caches. It shares its process with admission."""
        while True:
            try:
                await lead(self._client, self._context.own_namespace, RESTARTER, self._work)
            except LeaseLost as error:
                logger.warning("%s; standing by", error)
            except Exception:
                logger.exception("the restarter failed, and starts over; admission goes on")
                await asyncio.sleep(_PAUSE_AFTER_FAILURE)

    async def _work(self) -> None:
        namespaces = NamespaceLabels(self._client)
        context = replace(self._context, namespaces=namespaces.labels)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(namespaces.cache.run())
            await namespaces.cache.synced.wait()
            if context.replaces_pods:
                tasks.create_task(Replacer(self._client, context, self._recorder).run())
            if self._follows_config:
                follower = Follower(self._client, context, self._recorder)
                namespaces.on_change = follower.on_namespace
                tasks.create_task(follower.run())
