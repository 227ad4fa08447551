"""Leader election on a Lease.

Clocks are never compared between machines: a candidate waits until the Lease has not changed for its whole
duration by the candidate's own clock, and the leader stops well before that by its own.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, NoReturn

from trimtab.fields.objects import Object, dig
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, LeaseLost
from trimtab.kube.resources import LEASES, version_number
from trimtab.kube.transport import may_write

logger = logging.getLogger(__name__)


class LeaseTiming(NamedTuple):
    """Seconds. The defaults are those of Kubernetes' own controllers."""

    duration: int = 15  # how long others wait for a silent leader
    deadline: float = 10  # how long a leader goes on without a renewal
    interval: float = 2


_USUAL_TIMING = LeaseTiming()


async def lead(
    client: Client,
    namespace: str,
    name: str,
    work: Callable[[], Awaitable[object]],
    *,
    timing: LeaseTiming = _USUAL_TIMING,
) -> None:
    """Waits for the Lease and runs `work` while it is held. On losing it, cancels `work`: `LeaseLost`.

    Past the deadline, writes by `work` and the tasks that it started are not sent. That stops a process which
    wakes from a freeze in the moment before the cancellation reaches it. Nor are they once the client has seen
    the cluster restored from a backup, since what `work` knows is then of a history that was lost.
    """
    lease = _Lease(client, namespace, name, timing)

    async def fenced_work() -> None:
        may_write.set(lambda: lease.is_held() and not lease.is_void())
        await work()

    tasks: list[asyncio.Task[None]] = []
    try:
        await lease.acquire()
        logger.info("leading", extra={"lease": name})
        tasks += asyncio.create_task(fenced_work()), asyncio.create_task(lease.keep())
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await lease.release()


class _Lease:
    def __init__(self, client: Client, namespace: str, name: str, timing: LeaseTiming) -> None:
        self._client = client
        self._namespace = namespace
        self._name = name
        self._timing = timing
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._written: Object | None = None  # the server's answer to our last write, unless it may be stale
        self._held_until = 0.0
        self._version = 0  # the last that was read or written
        self._restores = 0  # how many were known when the term began

    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    def is_void(self) -> bool:
        return self._client.restores != self._restores

    async def acquire(self) -> None:
        seen: Object = {}
        free_at = 0.0
        while True:
            try:
                async with asyncio.timeout(self._timing.deadline):
                    lease = await self._read()
                    # A deleted Lease frees nothing: its holder may not have noticed yet.
                    if lease is not None and lease["spec"] != seen:
                        seen = lease["spec"]
                        taken = seen.get("holderIdentity") not in (None, "", self._identity)
                        free_at = time.monotonic() + seen.get("leaseDurationSeconds", 0) if taken else 0
                    if time.monotonic() >= free_at:
                        await self._claim(lease)
                        self._restores = self._client.restores
                        return
            except (ApiError, TimeoutError) as error:
                self._log_failure(error)
            await asyncio.sleep(self._timing.interval)

    async def keep(self) -> NoReturn:
        while self.is_held():
            if self.is_void():
                raise LeaseLost("the cluster has gone back to an earlier version")
            with suppress(TimeoutError):
                async with asyncio.timeout(self._held_until - time.monotonic()):
                    await asyncio.sleep(self._timing.interval)
                    await self._renew()
        raise LeaseLost(f"Lease/{self._name} could not be renewed within {self._timing.deadline:g} s")

    async def release(self) -> None:
        """Lets the next candidate in without waiting. If this fails, the Lease runs out by itself."""
        if not self.is_held():
            return
        self._held_until = 0
        try:
            async with asyncio.timeout(self._timing.deadline / 2):
                lease = await self._read()
                if lease is not None and self._is_ours(lease):
                    del lease["spec"]["holderIdentity"]
                    await self._client.update(LEASES, lease)
        except (ApiError, TimeoutError) as error:
            self._log_failure(error)

    async def _renew(self) -> None:
        lease, self._written = self._written, None
        try:
            # Half the deadline, so that one request on a dead connection does not cost the Lease.
            async with asyncio.timeout(self._timing.deadline / 2):
                if lease is not None:
                    try:
                        return await self._claim(lease)
                    except ApiError as error:
                        if error.status not in (404, 409):
                            raise
                lease = await self._read()
                if lease is None or not self._is_ours(lease):
                    self._held_until = 0
                    raise LeaseLost(f"Lease/{self._name} was deleted or taken over")
                await self._claim(lease)
        except (ApiError, TimeoutError) as error:
            self._log_failure(error)

    async def _read(self) -> Object | None:
        """A Lease is written every few seconds, so it is older in any backup. What a leader knows is then void."""
        lease = await self._client.get(LEASES, self._namespace, self._name)
        before, self._version = self._version, _version_of(lease)
        if 0 < self._version < before:
            self._client.note_restore()
        return lease

    async def _claim(self, lease: Object | None) -> None:
        """The write is on the resourceVersion that was read, so of two candidates one gets a conflict."""
        started = time.monotonic()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._timing.duration,
            "renewTime": now,
        }
        if lease is None:
            metadata = {"namespace": self._namespace, "name": self._name}
            body = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
            self._written = await self._client.create(LEASES, {**body, "spec": {**spec, "acquireTime": now}})
        else:
            if not self._is_ours(lease):
                spec |= {"acquireTime": now, "leaseTransitions": lease["spec"].get("leaseTransitions", 0) + 1}
            self._written = await self._client.update(LEASES, {**lease, "spec": lease["spec"] | spec})
        self._version = _version_of(self._written)
        self._held_until = started + self._timing.deadline

    def _is_ours(self, lease: Object) -> bool:
        return bool(dig(lease, "spec", "holderIdentity") == self._identity)

    def _log_failure(self, error: Exception) -> None:
        lost_a_race = isinstance(error, ApiError) and error.status == 409
        level = logging.DEBUG if lost_a_race else logging.WARNING
        logger.log(
            level, "%s", str(error) or "the server did not answer in time", extra={"lease": self._name}
        )


def _version_of(lease: Object | None) -> int:
    return version_number(dig(lease, "metadata", "resourceVersion") or "")
