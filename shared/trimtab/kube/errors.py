"""How talking to a cluster fails."""

from http import HTTPStatus
from typing import Self

from trimtab.fields.objects import Object, dig

NO_ANSWER = 0


class ApiError(Exception):
    """A request that was refused or not answered.

    `message` and `causes` are the server's own words, which can echo a Secret's values. `str(error)` leaves
    them out and is always safe to show.
    """

    def __init__(
        self,
        action: str,
        status: int,
        reason: str,
        message: str = "",
        *,
        causes: tuple[Object, ...] = (),
        about: str = "",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(f"{action}: {status or 'no answer:'} {reason}")
        self.status = status
        self.reason = reason
        self.message = message
        self.causes = causes
        self.about = about  # the name of the object that the server says the failure concerns
        self.retry_after = retry_after

    @classmethod
    def from_answer(cls, action: str, status: int, answer: object, retry_after: str = "") -> Self:
        """Reads a Status. A proxy or a load balancer can answer with anything else."""
        seconds = retry_after or str(dig(answer, "details", "retryAfterSeconds"))
        return cls(
            action,
            status,
            dig(answer, "reason") or _phrase(status),
            dig(answer, "message") or "",
            causes=tuple(dig(answer, "details", "causes") or ()),
            about=dig(answer, "details", "name") or "",
            retry_after=float(seconds) if seconds.isdecimal() else None,
        )

    @property
    def transient(self) -> bool:
        """Whether the same request may well succeed later."""
        return self.status in (NO_ANSWER, 401, 408, 429) or self.status >= 500


class UnknownKind(Exception):
    """The cluster does not serve this kind in this version."""

    def __init__(self, api_version: str, kind: str) -> None:
        super().__init__(f"the cluster serves no kind {kind} in {api_version}")


class LeaseLost(Exception):
    """Another process holds the Lease, or may by now."""


def _phrase(status: int) -> str:
    return next((known.phrase.replace(" ", "") for known in HTTPStatus if known == status), "Unknown")
