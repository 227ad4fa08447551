"""The one replica that restarts workloads, and what it runs for as long as it leads."""

import asyncio
import logging
from dataclasses import replace
from typing import NoReturn

from trimtab.admission import Context
from trimtab.kube import Client, LeaseLost, Recorder, lead
from trimtab.names import RESTARTER
from trimtab_webhook.namespaces import NamespaceLabels
from trimtab_webhook.restarter.follower import Follower
from trimtab_webhook.restarter.replacer import Replacer

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE = 5


async def run_restarter(
    client: Client, base: Context, recorder: Recorder, *, follows_config: bool
) -> NoReturn:
    """Only the leader holds the caches. It shares its process with admission, so no error may leave here."""
    client = client.writing_as(RESTARTER)

    async def work() -> None:
        namespaces = NamespaceLabels(client)
        context = replace(base, namespaces=namespaces.labels)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(namespaces.cache.run())
            await namespaces.cache.synced.wait()
            if context.replaces_pods:
                tasks.create_task(Replacer(client, context, recorder).run())
            if follows_config:
                follower = Follower(client, context, recorder)
                namespaces.on_change = follower.on_namespace
                tasks.create_task(follower.run())

    while True:
        try:
            await lead(client, base.own_namespace, RESTARTER, work)
        except LeaseLost as error:
            logger.warning("%s; standing by", error)
        except Exception:
            logger.exception("the restarter failed, and starts over; admission goes on")
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)
