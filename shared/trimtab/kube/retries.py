"""Trying a request again."""

import logging
import math
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from trimtab.kube.errors import ApiError

logger = logging.getLogger(__name__)

_Answer = TypeVar("_Answer")

_RACES = 10
_FIRST = 0.2
_LONGEST = 8.0
_LONGEST_ASKED = 60.0


def backoff(failures: int, error: ApiError | None = None) -> float:
    """Seconds to pause. Jitter keeps replicas from returning to a recovering server all at once."""
    asked = min(error.retry_after or 0, _LONGEST_ASKED) if error else 0
    return max(asked, min(_FIRST * 2.0 ** min(failures - 1, 30), _LONGEST) * random.uniform(0.5, 1))


async def retrying(
    request: Callable[[], Awaitable[_Answer]],
    *,
    when: Callable[[ApiError], bool] = lambda error: True,
    attempts: float = math.inf,
    hint: str = "",
) -> _Answer:
    """Repeats a request while it fails as `when` says. One that only lost a race goes again at once."""

    def pause(state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, ApiError)
        if error.status == 409:
            return 0 if state.attempt_number <= _RACES else backoff(state.attempt_number - _RACES)
        if state.attempt_number < attempts:
            logger.warning("%s; trying again%s", error, hint and f". {hint}")
        return backoff(state.attempt_number, error)

    async def attempt() -> _Answer:  # tenacity awaits only what it knows for a coroutine function
        return await request()

    return await AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, ApiError) and when(error)),
        stop=lambda state: state.attempt_number >= attempts,
        wait=pause,
        reraise=True,
    )(attempt)
