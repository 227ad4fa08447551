"""The sizes of a run. The defaults are those of the published figures."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Settings:
    rounds: int = 3
    review: Path | None = None
    reviews: int = 2500
    updates: int = 1000
    renders: int = 1000
    rest_seconds: int = 60
    releases: int = 200

    @property
    def review_rounds(self) -> int:
        """Many and short, since a shared machine's speed drifts within a minute."""
        return 3 * self.rounds
