"""How one controller is set up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object, key_of, labels_of
from trimtab.fields.selector import Selector
from trimtab.kinds.stamps import RESTART_STAMPS, StampTable

_SHARD = re.compile(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?")


class Scope(NamedTuple):
    """The Renders that a shard selects. With no namespaces, those of any."""

    selector: Selector
    namespaces: frozenset[str]

    @classmethod
    def parse(cls, text: str) -> "Scope":
        """From `LABELS@NAMESPACE,NAMESPACE`, of which either part may be left out."""
        labels, _, namespaces = text.partition("@")
        return cls(Selector(labels), frozenset(namespaces.split(",")) - {""})

    def holds(self, render: Object) -> bool:
        is_inside = not self.namespaces or key_of(render).namespace in self.namespaces
        return is_inside and self.selector.matches(labels_of(render))


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Path | None = None
    namespace: str = names.DEFAULT_NAMESPACE
    shard: str = names.DEFAULT_SHARD
    selector: str = ""
    watch_namespaces: Sequence[str] = ()
    earlier_shards: Sequence[Scope] = ()
    """A Render that one of them selects is left to it. Two shards would relabel its children in turns."""
    require_service_account: bool = False
    stamps: StampTable = RESTART_STAMPS
    history: int = 10
    workers: int = 8
    log_level: str = "info"

    def __post_init__(self) -> None:
        if not _SHARD.fullmatch(self.shard):
            raise InvalidInput(
                f"--shard {self.shard!r} cannot name a Lease. Use up to 40 lower-case letters, digits and dashes."
            )

    @property
    def lease(self) -> str:
        return "trimtab-controller" + ("" if self.shard == names.DEFAULT_SHARD else f"-{self.shard}")

    @property
    def sees_every_render(self) -> bool:
        return not (self.selector or self.watch_namespaces or self.earlier_shards)
