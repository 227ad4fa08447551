"""How one controller is set up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.kinds.stamps import RESTART_STAMPS, StampTable

_SHARD = re.compile(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?")


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Path | None = None
    namespace: str = names.DEFAULT_NAMESPACE
    shard: str = names.DEFAULT_SHARD
    selector: str = ""
    watch_namespaces: Sequence[str] = ()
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
        return not self.selector and not self.watch_namespaces
