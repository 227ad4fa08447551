"""A kopf operator that creates the children that an App lists, watches them, and says when they are ready.

It does less than Trimtab: it restores a deleted child but sees no edit, and it records no Events. Its handlers
are asynchronous and use Trimtab's client, so neither threads nor a slower client count against it. kopf runs
all handlers at once, which the API server answers with 429, so they take turns as Trimtab's workers do.
"""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

import kopf

from trimtab.fields.objects import Object
from trimtab.kinds.health import health
from trimtab.kube import ApiError, Resource, connect
from trimtab.names import State

APPS = Resource("bench.trimtab.dev", "v1", "App", "apps", True)
LABEL = "bench.trimtab.dev/app"
TURNS = asyncio.Semaphore(8)


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.posting.enabled = False
    memo.connection = AsyncExitStack()
    memo.client = await memo.connection.enter_async_context(connect(field_manager="kopf"))


@kopf.on.cleanup()
async def disconnect(memo: kopf.Memo, **_: Any) -> None:
    await memo.connection.aclose()


@kopf.on.create(APPS.group, APPS.version, APPS.plural)
async def create_children(spec: kopf.Spec, name: str | None, memo: kopf.Memo, **_: Any) -> None:
    async with TURNS:
        for manifest in spec["resources"]:
            child = {**manifest, "metadata": {**manifest["metadata"], "labels": {LABEL: name}}}
            kopf.adopt(child)
            await _create(memo, child)


@kopf.on.event("v1", "configmaps", labels={LABEL: kopf.PRESENT})
@kopf.on.event("v1", "services", labels={LABEL: kopf.PRESENT})
@kopf.on.event("apps", "v1", "deployments", labels={LABEL: kopf.PRESENT})
async def follow_child(event: kopf.RawEvent, memo: kopf.Memo, **_: Any) -> None:
    child: Object = dict(event["object"])
    metadata = child["metadata"]
    if event["type"] == "DELETED":
        kept = {field: metadata[field] for field in ("namespace", "name", "labels", "ownerReferences")}
        await _create(memo, child | {"metadata": kept})
    elif child["kind"] == "Deployment" and not memo.get("reported") and health(child)[0] is State.READY:
        memo.reported = True
        status = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        app = metadata["labels"][LABEL]
        async with TURNS:
            await memo.client.patch(APPS, metadata["namespace"], app, status, subresource="status")


async def _create(memo: kopf.Memo, child: Object) -> None:
    try:
        await memo.client.create(await memo.client.resource(child["apiVersion"], child["kind"]), child)
    except ApiError as error:
        if error.reason != "AlreadyExists":  # kopf may call a handler again
            raise
