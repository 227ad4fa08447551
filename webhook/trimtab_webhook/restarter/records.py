"""What the restarter must remember of a workload whose operator would fight over any field of it.

Each record is a ConfigMap in Trimtab's own namespace, so it outlives a leader, and no tenant can write it.
"""

from dataclasses import asdict, dataclass, field
from typing import Self

import orjson

from trimtab import names
from trimtab.fields.objects import Key, Object, dig
from trimtab.kinds.stamps import Stamps

RESTART = "restart"
CONFIG = "config"


@dataclass(frozen=True)
class Survey:
    """The pods as the restarter found them, before it changed anything."""

    old_pods: list[str]
    """The UIDs of those that must go."""

    restarted_pods: list[str]
    """Of those that the stamp has already brought, which may stay."""

    stamped: str
    plain: str
    """Digests of the template with the stamps, and as its operator wants it."""

    evicts: bool
    """A disruption budget covers them, which the workload's own rollout would not heed."""


@dataclass(frozen=True)
class Restart:
    """One to be finished without the template's help. The record goes when it is over."""

    workload: Key
    uid: str
    writer: str = ""
    """Who insists. Nobody, if config has changed."""

    stamps: Stamps = field(default_factory=dict)
    """Those to give up. A pod without them is from before the restart; with none, every pod is."""

    offered: dict[str, str | None] = field(default_factory=dict)
    """What the writer has in their place."""

    survey: Survey | None = None

    def as_record(self, namespace: str, occasion: str) -> Object:
        """Two replicas that record the same occasion make one record."""
        return _record(namespace, RESTART, f"{self.uid}-{occasion}", self.as_data())

    def as_data(self) -> dict[str, str]:
        return {RESTART: orjson.dumps({**asdict(self), "workload": list(self.workload)}).decode()}

    @classmethod
    def of(cls, record: Object) -> Self:
        held = orjson.loads(record["data"][RESTART])
        survey = held["survey"] and Survey(**held["survey"])
        return cls(
            Key(*held["workload"]), held["uid"], held["writer"], held["stamps"], held["offered"], survey
        )


def config_record(namespace: str, workload: Key, uid: str, digest: str) -> Object:
    """Which config a workload's pods have. It lasts while the workload follows its config."""
    return _record(namespace, CONFIG, uid, {**workload._asdict(), "uid": uid, "digest": digest})


def workload_of(record: Object) -> Key:
    return Key(*(dig(record, "data", part) or "" for part in Key._fields))


def _record(namespace: str, sort: str, identity: str, data: dict[str, str]) -> Object:
    metadata = {"namespace": namespace, "name": f"trimtab-{sort}-{identity}", "labels": {names.RECORD: sort}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
