"""The only code that talks to a cluster. Everything is asynchronous, and objects are plain JSON."""

from trimtab.kube.cache import Cache, is_newer
from trimtab.kube.client import Client, connect
from trimtab.kube.errors import ApiError, LeaseLost, UnknownKind
from trimtab.kube.events import Recorder
from trimtab.kube.key import digest_key
from trimtab.kube.lease import LeaseTiming, lead
from trimtab.kube.resources import (
    CONFIG_MAPS,
    CRDS,
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    EVENTS,
    LEASES,
    MUTATING_WEBHOOKS,
    NAMESPACES,
    PODS,
    RENDERS,
    REPLICA_SETS,
    REVISIONS,
    SECRETS,
    STATEFUL_SETS,
    WORKLOAD_DEFAULTS,
    Resource,
)
from trimtab.kube.retries import retrying

__all__ = [
    "CONFIG_MAPS",
    "CRDS",
    "CRON_JOBS",
    "DAEMON_SETS",
    "DEPLOYMENTS",
    "EVENTS",
    "LEASES",
    "MUTATING_WEBHOOKS",
    "NAMESPACES",
    "PODS",
    "RENDERS",
    "REPLICA_SETS",
    "REVISIONS",
    "SECRETS",
    "STATEFUL_SETS",
    "WORKLOAD_DEFAULTS",
    "ApiError",
    "Cache",
    "Client",
    "LeaseLost",
    "LeaseTiming",
    "Recorder",
    "Resource",
    "UnknownKind",
    "connect",
    "digest_key",
    "is_newer",
    "lead",
    "retrying",
]
