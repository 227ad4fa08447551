"""Compares a prediction with the server's answer."""

import re
from functools import cache
from pathlib import Path

from trimtab.fields.changes import diff
from trimtab.kinds import kind_of
from trimtab.manifests import parse
from trimtab.normal import normalize

# Spelt out here, not asked of `Kind.allocated`: a fault there must not be able to excuse a wrong prediction.
_TOKEN = r"\[(name=)?kube-api-access-\w{5}\]"
_JOB_LABEL = r"(controller-uid|job-name)\W*"
ALLOCATED = {
    "Service": r"spec\.(clusterIPs?|ipFamilies|healthCheckNodePort|ports\[.*\]\.nodePort)",
    "Pod": rf"spec\.(volumes|.*\.volumeMounts){_TOKEN}|spec\.(affinity|topology).*matchExpressions",
    "Node": r"spec\.taints",
    "Job": rf"(spec\.selector\.matchLabels|(spec\.template\.)?metadata\.labels).*{_JOB_LABEL}",
    "DaemonSet": r"metadata\.annotations.*deprecated\.daemonset\.template\.generation.*",
}
SERVER_METADATA = {"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"}


@cache
def specimens():
    """Valid manifests of each kind, by `Kind/name`. Treat them as read-only."""
    files = sorted(Path(__file__).with_name("specimens").glob("*.yaml"))
    found = [manifest for file in files for manifest in parse(file.read_bytes())]
    return {f"{manifest['kind']}/{manifest['metadata']['name']}": manifest for manifest in found}


def as_written(answer):
    """The server's answer without its status and its own metadata."""
    metadata = {field: value for field, value in answer["metadata"].items() if field not in SERVER_METADATA}
    return {**answer, "metadata": metadata, "status": None}


def differences(predicted, answer):
    """`{path: (predicted, stored)}` for each field that differs, allocated values aside."""
    allocated = re.compile(ALLOCATED.get(predicted["kind"], "(?!)"))
    return {
        str(change): (change.before, change.after)
        for change in diff(predicted, as_written(answer))
        if not (change.before is None and allocated.fullmatch(str(change)))
    }


def body_for(manifest, live):
    """The update that takes `live` to the manifest. Others' metadata is kept, as the controller keeps it."""
    body = normalize(manifest, namespace=live["metadata"].get("namespace"))
    kind_of(body).allocated(body, live)
    return {**body, "metadata": live["metadata"], "status": live.get("status")}


def mispredicted(api, manifest, definitions=()):
    """How a dry run of the manifest differs from its normal form. Raises Refused if it is invalid."""
    answer = api.create(manifest, api.namespace, dry_run=True)
    return differences(normalize(manifest, namespace=api.namespace, definitions=definitions), answer)
