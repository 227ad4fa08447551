"""Gives the simulated pods the labels that their programs would set, such as a database's role."""

import asyncio
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NoReturn

from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, key_of, labels_of
from trimtab.kube import PODS, ApiError, Cache, Client
from trimtab_cli.check.findings import PodLabel

_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL = re.compile(rf"(?:(?P<pods>[^:=]+):)?(?P<key>(?:[-a-z0-9.]+/)?{_WORD})=(?P<value>{_WORD}|)")


def parse_pod_label(text: str) -> PodLabel:
    if not (match := _LABEL.fullmatch(text)):
        raise InvalidInput(
            f"{text!r} is no pod label. Write role=replica, or '*-0:role=primary' for the pods of such a name."
        )
    return PodLabel(match["pods"] or "*", match["key"], match["value"])


def missing_labels(pod: Object, labels: Sequence[PodLabel]) -> dict[str, str]:
    """Of two labels with one key, the later wins. A key that the pod has is left to the operator."""
    name, present = pod["metadata"]["name"], labels_of(pod)
    return {
        each.key: each.value for each in labels if fnmatchcase(name, each.pods) and each.key not in present
    }


async def label_pods(client: Client, labels: Sequence[PodLabel]) -> NoReturn:
    created: asyncio.Queue[Object] = asyncio.Queue()

    def on_change(old: Object | None, new: Object | None) -> None:
        if new and (old is None or old["metadata"]["uid"] != new["metadata"]["uid"]):
            created.put_nowait(new)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(Cache(client, PODS, metadata_only=True, on_change=on_change).run())
        while True:
            pod = await created.get()
            try:
                if missing := missing_labels(pod, labels):
                    await client.patch(PODS, *key_of(pod)[2:], {"metadata": {"labels": missing}})
            except ApiError as error:
                if error.transient:
                    asyncio.get_running_loop().call_later(1, created.put_nowait, pod)
