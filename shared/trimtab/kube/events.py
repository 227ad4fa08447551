"""Kubernetes Events, sent in the background so that no work waits for one."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple, NoReturn

from trimtab.fields.objects import Key, Object, key_of
from trimtab.fields.times import format_time
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.resources import EVENTS
from trimtab.kube.retries import retrying

logger = logging.getLogger(__name__)

_MAX_PENDING = 50_000
_MAX_MESSAGE = 1024
_ATTEMPTS = 6
_FLUSH_SECONDS = 5
_AT_ONCE = 8
_TRICKLE_SECONDS = 0.25


class _Event(NamedTuple):
    api_version: str
    about: Key
    uid: str | None
    reason: str
    message: str
    warning: bool
    annotations: Mapping[str, str] | None
    nanoseconds: int


class Recorder:
    """While `is_busy` says that more urgent work is waiting, Events only trickle out, unless they pile up."""

    def __init__(self, client: Client, component: str, is_busy: Callable[[], bool] = lambda: False) -> None:
        self._client = client
        self._is_busy = is_busy
        self._component = component
        self._instance = secrets.token_hex(2)
        self._pending: deque[_Event] = deque()
        self._latest = 0
        self._wake = asyncio.Event()
        self._sending = asyncio.Lock()

    def record(
        self,
        obj: Object,
        reason: str,
        message: str,
        *,
        warning: bool = False,
        annotations: Mapping[str, str] | None = None,
    ) -> None:
        """Queues an Event about `obj`. `annotations` go on the Event, for programs that read it."""
        if len(self._pending) >= _MAX_PENDING:
            logger.warning("dropped an Event: too many are waiting", extra={"reason": reason})
            return
        if len(message) > _MAX_MESSAGE:
            message = message[: _MAX_MESSAGE - 3] + "..."
        self._latest = max(time.time_ns(), self._latest + 1)  # it names the Event, so it may not repeat
        uid = obj["metadata"].get("uid")
        self._pending.append(
            _Event(obj["apiVersion"], key_of(obj), uid, reason, message, warning, annotations, self._latest)
        )
        self._wake.set()

    async def run(self) -> NoReturn:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while self._pending:
                if self._is_busy() and len(self._pending) < _MAX_PENDING // 5:
                    await self._send_next(1)
                    await asyncio.sleep(_TRICKLE_SECONDS)
                else:
                    await self._send_next(_AT_ONCE)

    async def flush(self) -> None:
        """Sends what is waiting, whether or not `run` still runs. Gives up after a few seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                while self._pending:
                    await self._send_next(_AT_ONCE)

    async def _send_next(self, most: int) -> None:
        async with self._sending:
            batch = list(islice(self._pending, most))
            await asyncio.gather(*(self._send(self._body(event)) for event in batch))
            for _ in batch:  # only now, so that `flush` finds what a cancelled `run` was sending
                self._pending.popleft()

    async def _send(self, body: Object) -> None:
        try:
            await retrying(
                lambda: self._client.create(EVENTS, body),
                when=lambda error: error.transient,
                attempts=_ATTEMPTS,
            )
        except ApiError as error:
            # An earlier attempt arrived after all, or the namespace has gone or is going.
            is_moot = any(cause.get("reason") == "NamespaceTerminating" for cause in error.causes)
            if error.status not in (404, 409) and not is_moot:
                logger.warning("dropped an Event: %s", error)

    def _body(self, event: _Event) -> Object:
        about = event.about
        when = format_time(datetime.fromtimestamp(event.nanoseconds / 1e9, UTC))
        return {
            "apiVersion": EVENTS.api_version,
            "kind": EVENTS.kind,
            "metadata": {
                "namespace": about.namespace or "default",
                "name": f"{about.name[:200].rstrip('.-')}.{event.nanoseconds:x}{self._instance}",
                "annotations": event.annotations,
            },
            "involvedObject": {
                "apiVersion": event.api_version,
                "kind": about.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": event.uid,
            },
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message,
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "firstTimestamp": when,
            "lastTimestamp": when,
            "count": 1,
        }
