"""One pass over one Render: what every step of it shares, and the writes to the Render itself."""

import asyncio
import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from trimtab import names
from trimtab.child.decisions import blocked_by
from trimtab.child.refusals import Refusal, describe
from trimtab.fields.objects import Key, Object, dig
from trimtab.kube import RENDERS, ApiError, Resource, UnknownKind
from trimtab.names import Reason, State
from trimtab.render.model import is_active, owner_of
from trimtab_controller import metrics
from trimtab_controller.cluster import Cluster
from trimtab_controller.identity import identity_of
from trimtab_controller.inventory import Entry, inventory_of
from trimtab_controller.pacing import AFTER_FAILURE, FIRST_STATUS_GRACE, Pace, Retry
from trimtab_controller.status import Summary, status_of
from trimtab_controller.watches import Scope

logger = logging.getLogger(__name__)


class Outdated(Exception):
    """The Render has changed since the pass began. The watch will bring the next one."""


class Visit:
    def __init__(self, cluster: Cluster, render: Object) -> None:
        self.cluster, self.render = cluster, render
        self.owner = owner_of(render, cluster.settings.shard)
        self.name = str(self.owner)
        self.notes = cluster.notes[self.name]
        self.notes.follow(render)
        self.inventory = inventory_of(render) if self.notes.unsaved is None else self.notes.unsaved
        self.identity = identity_of(render, require_account=cluster.settings.require_service_account)
        self.client = cluster.client.acting_as(self.identity.username)
        self.enforcing = is_active(render)
        self.again_in: float | None = None
        self.unsure = False
        """Some child's fate is unknown, because a request failed."""
        self.needs_finalizer = False
        self.wanted: set[Key] = set()
        self.behind: set[Key] = set()
        """The children so far whose present form could not be written."""
        self._keys: set[Key] = set()
        self._scopes: set[Scope] = set()
        self._finalizing = asyncio.Lock()

    def finish(self) -> None:
        """Lets go of the watches and notes that this pass had no use for."""
        self.cluster.watches.keep_only(self.name, self._keys, self._scopes)
        for key in self.notes.children.keys() - self.wanted - self._keys:
            del self.notes.children[key]

    def make_room(self) -> None:
        """Something was pruned, and may have held the port or the quota for which another child was refused."""
        for notes in self.notes.children.values():
            if notes.verdict and notes.retry:
                notes.verdict = None
                self.come_back_in(AFTER_FAILURE.first)

    def come_back_in(self, seconds: float) -> None:
        self.again_in = min(seconds, self.again_in or seconds)

    def retry(self, key: Key, pace: Pace = AFTER_FAILURE, at_least: float = 0) -> None:
        notes = self.notes.of(key)
        notes.retry = notes.retry or Retry()
        self.come_back_in(notes.retry.failed(pace, time.monotonic(), at_least))

    def cached(self, resource: Resource, key: Key) -> Object | None:
        self._keys.add(key)
        self._scopes.add(Scope(resource))
        return self.cluster.watches.cached(self.name, resource, key)

    def saw(self, resource: Resource, key: Key, live: Object | None) -> None:
        self._scopes.add(self.cluster.watches.saw(self.name, resource, key, live))

    def event(self, reason: Reason, key: Key, detail: str = "", *, warning: bool = False) -> None:
        message = f"{key}: {detail}" if detail else str(key)
        self.cluster.recorder.record(self.render, reason, message, warning=warning)
        logger.log(
            logging.WARNING if warning else logging.INFO,
            "%s %s",
            reason,
            message,
            extra={"render": self.name},
        )

    def failed(self, entry: Entry, error: ApiError | UnknownKind, sent: Object | None) -> Entry:
        """The entry of a child that could not be read or written. Its memory stands, and it is tried again."""
        if isinstance(error, UnknownKind):
            self.retry(entry.key)
            return entry.now(
                State.BLOCKED, f"{error}. Install its CRD, or correct the manifest.", Reason.UNKNOWN_KIND
            )
        self.retry(entry.key, at_least=error.retry_after or 0)
        if refusal := refusal_in(error, entry.key.name):
            self.notes.of(entry.key).read_as = None
            blocked = blocked_by(refusal, sent)
            return entry.now(State.BLOCKED, blocked.message, blocked.reason)
        if error.status == 404:
            self.cluster.client.forget_discovery()  # its kind may have been removed
        self.unsure = True
        metrics.ERRORS.inc()
        logger.warning("%s; trying again", error, extra={"render": self.name})
        detail = f" ({describe(error.message, error.causes, sent)})" if error.status == 500 else ""
        return entry.now(State.PROGRESSING, f"{error}{detail}; trying again")

    async def confirm(self) -> None:
        """Asks the server, before a step that cannot be undone, whether the cached Render is still the Render."""
        metadata = self.render["metadata"]
        fresh = await self.cluster.client.get(RENDERS, self.owner.namespace, self.owner.name)
        if fresh is None or any(fresh["metadata"][name] != metadata[name] for name in ("uid", "generation")):
            raise Outdated

    async def set_finalizer(self, wanted: bool) -> None:
        async with self._finalizing:
            metadata = self.render["metadata"]
            finalizers = metadata.get("finalizers", [])
            if wanted != (names.FINALIZER in finalizers):
                others = [name for name in finalizers if name != names.FINALIZER]
                finalizers = [*others, names.FINALIZER] if wanted else others
                patch = {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}
                self.render = await self.patch({"metadata": patch})

    async def save(self, summary: Summary, entries: Sequence[Entry]) -> None:
        """Writes status, if it changed."""
        self.notes.reason = summary.reason
        status = status_of(self.render, summary, entries, datetime.now(UTC))
        if status != self.render.get("status"):
            self.notes.unsaved = {entry.key: entry for entry in reversed(entries)}
            if summary.reconciling and (grace := self._grace()) > 0:
                self.come_back_in(grace)
                return
            # No resourceVersion: what this pass wrote must be remembered even if the spec has moved on.
            patch: list[Object] = [
                {"op": "test", "path": "/metadata/uid", "value": self.owner.uid},
                {"op": "add", "path": "/status", "value": status},
            ]
            await self.patch(patch, subresource="status")
        self.notes.unsaved = None

    def _grace(self) -> float:
        """A new Render has a moment to become Ready before its first status, which often halves those writes."""
        if dig(self.render, "status", "conditions"):
            return 0
        self.notes.status_due = self.notes.status_due or time.monotonic() + FIRST_STATUS_GRACE
        return self.notes.status_due - time.monotonic()

    async def patch(self, patch: Object | list[Object], subresource: str = "") -> Object:
        metrics.WRITES.labels(subresource or "render").inc()
        client, owner = self.cluster.client, self.owner
        answer = await client.patch(RENDERS, owner.namespace, owner.name, patch, subresource=subresource)
        self.cluster.saved(self.render, answer)
        return answer


def refusal_in(error: ApiError, name: str) -> Refusal | None:
    """The error as a final no. None if it may pass, or only says that the object is not as it was read."""
    lacks_something_else = error.status == 404 and error.about not in ("", name)  # its namespace, or its role
    if error.transient or (error.status in (404, 409) and not lacks_something_else):
        return None
    return Refusal(error.status, error.reason, error.message, error.causes)
