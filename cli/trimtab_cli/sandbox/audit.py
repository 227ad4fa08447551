"""Trimtab's requests, as the API server's audit log records them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import orjson

from trimtab import names
from trimtab.fields.objects import Object, dig

# The Metadata level records no bodies, so no Secret reaches the log. The Request level would not show what a
# client sent anyway: it logs an update with the defaults filled in, and loses a patch that is written in YAML.
POLICY: Object = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{names.DEFAULT_NAMESPACE}"]}],
}

_WRITE_VERBS = frozenset({"create", "update", "patch", "delete", "deletecollection"})


@dataclass(frozen=True)
class Request:
    verb: str
    group: str
    resource: str  # the plural, with any subresource: "deployments", "renders/status"; "" for discovery
    namespace: str
    name: str
    code: int
    dry_run: bool
    account: str  # the ServiceAccount that sent it: "trimtab-controller"
    acting_as: str  # the user whom it impersonated, or ""
    message: str = ""  # why the server refused it
    time: float = 0.0  # when the server received it, in seconds since 1970
    selector: str = ""  # the label selector of a list

    @property
    def is_write(self) -> bool:
        return self.verb in _WRITE_VERBS and not self.dry_run

    @property
    def is_upkeep(self) -> bool:
        """Whether it is a watch or a Lease's renewal: all that Trimtab sends at rest."""
        return self.verb == "watch" or (
            self.resource == "leases" and self.namespace == names.DEFAULT_NAMESPACE
        )


class Requests:
    """The requests that Trimtab makes from this object's creation on, in one namespace or anywhere."""

    def __init__(self, audit_log: Path, namespace: str | None = None) -> None:
        self._audit_log = audit_log
        self._namespace = namespace
        self._offset = audit_log.stat().st_size
        self._seen: list[Request] = []

    def all(self) -> list[Request]:
        self._seen += self.news()
        return list(self._seen)

    def news(self) -> Iterator[Request]:
        """Those that have not been read yet. They are not kept."""
        with self._audit_log.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break  # still being written
                self._offset += len(line)
                # The first offset may lie inside a line that was being written then.
                request = _request_of(orjson.loads(line)) if line.startswith(b'{"kind":"Event"') else None
                if request and self._namespace in (None, request.namespace):
                    yield request

    def writes(self) -> list[Request]:
        """Real writes, refused ones too, apart from the Leases."""
        return [request for request in self.all() if request.is_write and not request.is_upkeep]

    def dry_runs(self) -> list[Request]:
        return [request for request in self.all() if request.dry_run]

    def reads(self) -> list[Request]:
        return [
            request for request in self.all() if request.verb in ("get", "list") and not request.is_upkeep
        ]


def _request_of(event: Object) -> Request | None:
    if event["verb"] == "watch" and event["stage"] != "ResponseStarted":
        return None  # a watch is logged when it starts and again when it ends
    target, query = event.get("objectRef", {}), parse_qs(urlsplit(event["requestURI"]).query)
    return Request(
        verb=event["verb"],
        group=target.get("apiGroup", ""),
        resource="/".join(target[part] for part in ("resource", "subresource") if part in target),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=dig(event, "responseStatus", "code") or 0,
        dry_run="dryRun" in query,
        account=event["user"]["username"].rpartition(":")[2],
        acting_as=dig(event, "impersonatedUser", "username") or "",
        message=dig(event, "responseStatus", "message") or "",
        time=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        selector=query.get("labelSelector", [""])[0],
    )
