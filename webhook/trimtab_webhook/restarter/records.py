"""What the restarter must remember of a workload whose writer would fight over any annotation on it.

Each record is a ConfigMap in Trimtab's own namespace, so it outlives a leader, and no tenant can write it.
Records outlive releases too: a field may be added with a default, and one that is no longer known is ignored.
"""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import orjson

from trimtab import names
from trimtab.admission.site.selectors import as_text
from trimtab.fields.objects import Key, Object, dig, key_of
from trimtab.kinds.stamps import Stamps
from trimtab.kube import CONFIG_MAPS, ApiError, Cache, Client
from trimtab_webhook.restarter.watches import OnChange

RESTART = "restart"
CONFIG = "config"


@dataclass(frozen=True)
class Survey:
    """The pods as the restarter found them, before it changed anything."""

    old_pods: list[str]
    """The UIDs of those that must go."""

    restarted_pods: list[str]
    """The UIDs of those that the stamp has already brought, which may stay."""

    stamped: str
    plain: str
    """Digests of the template with the stamps, and as its operator wants it."""


@dataclass(frozen=True)
class Restart:
    """A restart that is finished without a change of the template. Its record goes when no old pod is left."""

    workload: Key
    uid: str
    api_version: str = "apps/v1"
    selector: str = ""
    """Finds the pods while the workload is deleted and not yet created again."""

    writer: str = ""
    """Who insists on dropping the stamps. Nobody, if config has changed."""

    stamps: Stamps = field(default_factory=dict)
    """The stamps to give up. A pod that has them all is from after the restart."""

    offered: dict[str, str | None] = field(default_factory=dict)
    """What the writer has in their place."""

    recreates: bool = False
    """The writer drops the stamps by deleting the workload, and leaves the pods to its successor."""

    seconds_ago: float = 0
    """How long before the record the config changed. Pods that were created since then have the new config."""

    inherited_pods: list[str] = field(default_factory=list)
    """The old pods of earlier restarts, which this one has taken over."""

    survey: Survey | None = None

    @classmethod
    def of_workload(cls, workload: Object, **details: Any) -> Self:
        selector = as_text(dig(workload, "spec", "selector") or {})
        uid = workload["metadata"].get("uid", "")
        return cls(key_of(workload), uid, workload["apiVersion"], selector, **details)

    @classmethod
    def of_record(cls, record: Object) -> Self:
        stored = orjson.loads(record["data"][RESTART])
        stored["workload"] = Key(*stored["workload"])
        stored["survey"] = stored["survey"] and Survey(**_known_fields(Survey, stored["survey"]))
        return cls(**_known_fields(cls, stored))

    async def store(self, client: Client, namespace: str, occasion: str) -> None:
        """Two replicas that record the same occasion make one record."""
        try:
            await client.create(
                CONFIG_MAPS, _record(namespace, RESTART, f"{self.uid}-{occasion}", self.as_data())
            )
        except ApiError as error:
            if error.status != 409:
                raise

    def as_data(self) -> dict[str, str]:
        return {RESTART: orjson.dumps({**asdict(self), "workload": list(self.workload)}).decode()}

    @property
    def old_pods(self) -> set[str]:
        return {*self.inherited_pods, *(self.survey.old_pods if self.survey else ())}


def watch_records(client: Client, namespace: str, sort: str, on_change: OnChange) -> Cache:
    return Cache(
        client, CONFIG_MAPS, namespace=namespace, selector=f"{names.RECORD}={sort}", on_change=on_change
    )


def config_record(namespace: str, workload: Key, uid: str, digest: str) -> Object:
    """Which config a workload's pods have. It lasts while the workload follows its config."""
    return _record(namespace, CONFIG, uid, {**workload._asdict(), "uid": uid, "digest": digest})


def workload_of(record: Object) -> Key:
    return Key(*(dig(record, "data", part) or "" for part in Key._fields))


def _known_fields(cls: Any, stored: Object) -> Object:
    return {each.name: stored[each.name] for each in fields(cls) if each.name in stored}


def _record(namespace: str, sort: str, identity: str, data: dict[str, str]) -> Object:
    metadata = {"namespace": namespace, "name": f"trimtab-{sort}-{identity}", "labels": {names.RECORD: sort}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
