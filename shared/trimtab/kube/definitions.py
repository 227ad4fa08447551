"""Whether the cluster has Trimtab's CRDs as this release needs them. Helm installs CRDs and never upgrades them."""

import asyncio
import logging

from trimtab import names
from trimtab.fields.objects import annotations_of
from trimtab.kube.client import Client
from trimtab.kube.resources import CRDS, RENDERS, REVISIONS, WORKLOAD_DEFAULTS

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 3

NEEDED_SCHEMA = 3
"""Raised with each change to the CRDs' fields. A later one serves too, since fields are only ever added."""
APPLY_THEM = "Run `kubectl apply --server-side --force-conflicts -f deploy/chart/crds` from this release."


async def outdated_definitions(client: Client) -> list[str]:
    """The names of those that are missing, or that would refuse or drop a field of this release."""
    outdated = []
    for resource in (RENDERS, REVISIONS, WORKLOAD_DEFAULTS):
        name = f"{resource.plural}.{resource.group}"
        schema = annotations_of(await client.for_metadata().get(CRDS, "", name) or {}).get(names.SCHEMA, "")
        if not schema.isdecimal() or int(schema) < NEEDED_SCHEMA:
            outdated.append(name)
    return outdated


async def wait_for_definitions(client: Client) -> None:
    while outdated := await outdated_definitions(client):
        logger.error("waiting for newer CRDs: %s. %s", ", ".join(outdated), APPLY_THEM)
        await asyncio.sleep(_PAUSE_SECONDS)
