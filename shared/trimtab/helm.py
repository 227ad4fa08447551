"""Reads the records in which Helm 3 and 4 keep their releases.

Helm stores each revision of a release in a Secret, or with `HELM_DRIVER=configmap` in a ConfigMap. The labels
name the release, the revision and its status, so `Record` needs only metadata. The data is JSON, gzipped and
base64-encoded, and `unpack` reads it.

Only the latest record tells how a release stands. The one before it still says `deployed` while an upgrade runs,
and after an upgrade has failed.

A record holds the chart's values and the manifests of its Secrets, so no error here quotes it.
"""

import base64
import re
import zlib
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

import orjson

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.managers import Owners, is_person
from trimtab.fields.objects import Object, annotations_of, dig, labels_of
from trimtab.fields.times import format_time, parse_time
from trimtab.manifests import parse

RECORD_SELECTOR = "owner=helm"
"""Selects the records of every release. `record_selector` narrows it to one."""
FIELD_MANAGER = "helm"
"""The manager of the `helm` command. A program that embeds Helm writes under its own name."""

MAX_UNPACKED_BYTES = 32 * 1024 * 1024
"""A record is at most 1 MiB as stored, but gzip can make a gigabyte of that."""
MAX_UNPACKED_VALUES = 1_000_000
"""Parsed, an empty list takes thirty times the room of its text, so the bytes alone do not bound memory."""

RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
MANAGED_BY = "app.kubernetes.io/managed-by"
MARKS = (
    ("metadata", "labels", MANAGED_BY),
    ("metadata", "annotations", names.HELM_RELEASE),
    ("metadata", "annotations", RELEASE_NAMESPACE),
)
"""The fields that Helm adds to each object of a release."""
HOOK = "helm.sh/hook"
"""The annotation that makes an object a hook."""

RESOURCE_POLICY = "helm.sh/resource-policy"
"""With `keep`, the annotation that stops Helm from deleting an object."""

_GZIP_MAGIC = b"\x1f\x8b\x08"
_LONGEST_RUN = timedelta(days=1)
_REVISION = re.compile(r"[0-9]{1,18}")


class Phase(StrEnum):
    """What the latest record of a release says about the release's objects."""

    DEPLOYED = "Deployed"
    """Helm is at rest, and the objects should be as this record lists them."""
    WORKING = "Working"
    """An install, upgrade, rollback or uninstall is under way, or was killed."""
    FAILED = "Failed"
    """Helm gave up part of the way, so no record describes the objects."""
    UNINSTALLED = "Uninstalled"
    """The release is gone, and only its history was kept."""
    UNKNOWN = "Unknown"
    """The record is superseded by one that is not there, or has a status that Helm does not define."""


_PHASES = {
    "deployed": Phase.DEPLOYED,
    "pending-install": Phase.WORKING,
    "pending-upgrade": Phase.WORKING,
    "pending-rollback": Phase.WORKING,
    "uninstalling": Phase.WORKING,
    "failed": Phase.FAILED,
    "uninstalled": Phase.UNINSTALLED,
}


@dataclass(frozen=True, slots=True)
class Record:
    """One revision of a release, as its labels describe it."""

    namespace: str
    release: str
    revision: int
    status: str
    """In Helm's words, such as `pending-upgrade`."""
    name: str
    """The name of the Secret or ConfigMap."""

    @classmethod
    def of(cls, obj: Object) -> "Record | None":
        """The record that a Secret or ConfigMap is, or None if it is not one. Its metadata is enough."""
        labels, name = labels_of(obj), dig(obj, "metadata", "name")
        release, revision = labels.get("name", ""), labels.get("version", "")
        if labels.get("owner") != "helm" or not _REVISION.fullmatch(revision):
            return None
        if name != record_name(release, revision):  # such as a backup copy
            return None
        namespace = dig(obj, "metadata", "namespace") or ""
        return cls(namespace, release, int(revision), labels.get("status", ""), name)

    @property
    def phase(self) -> Phase:
        return _PHASES.get(self.status, Phase.UNKNOWN)


def record_name(release: str, revision: int | str) -> str:
    return f"sh.helm.release.v1.{release}.v{revision}"


def record_selector(release: str) -> str:
    """The label selector of one release's records."""
    return f"{RECORD_SELECTOR},name={release}"


def release_of(live: Object) -> tuple[str, str] | None:
    """The namespace and name of the release that Helm has marked a live object with, if any."""
    annotations = annotations_of(live)
    if release := annotations.get(names.HELM_RELEASE):
        return annotations.get(RELEASE_NAMESPACE, ""), release
    return None


@dataclass(frozen=True, slots=True)
class Release:
    """What one revision of a release consists of."""

    record: Record
    namespace: str
    """Where its objects go. Flux can keep the record in another."""
    finished: str
    """When Helm's run ended, by the API server's clock. Empty if the record does not tell."""
    hooks_began: str
    """When that run began, by the same clock. Empty if it ran no hook that has pods."""
    manager: str
    """The field manager under which Helm wrote the objects, as far as the record tells."""
    server_side: bool
    """Whether Helm applied it server-side, as Helm 4 does by default. Otherwise Helm created and patched."""
    objects: list[Object] = field(repr=False)
    """The objects as Helm sent them, in its order, with the label and the two annotations that it adds.

    `metadata.namespace` is as the chart wrote it, since only the API server knows a kind's scope. Helm puts a
    namespaced object that has none in `namespace`, and ignores that of a cluster-scoped one.
    """
    hooks: list[Object] = field(repr=False)
    """Hooks and tests. Helm makes and deletes them as it runs, so they say nothing of the release at rest."""


def unpack(obj: Object) -> Release:
    """The release in a whole Secret or ConfigMap. Raises InvalidInput if it is damaged or too large."""
    record = Record.of(obj)
    if record is None:
        raise InvalidInput(f"{dig(obj, 'metadata', 'name')} is not a record of a Helm release.")
    content = _content(obj, record)
    manifest, hooks = content.get("manifest") or "", content.get("hooks") or []
    if not isinstance(manifest, str) or not isinstance(hooks, list):
        raise _damaged(record, "its manifest is not text, or its hooks are not a list")
    hook_manifests = [text for hook in hooks if isinstance(text := dig(hook, "manifest"), str)]
    # Whoever has only labelled the record, such as a backup tool, is not among these.
    writers = Owners.of(obj).at("data").naming
    # The `helm` command writes its records as `Helm`. A program that embeds it has one name for both.
    embedders = (it.manager for it in writers if it.manager != "Helm" and not is_person(it.manager))
    namespace = content.get("namespace")
    namespace = namespace if namespace and isinstance(namespace, str) else record.namespace
    return Release(
        record,
        namespace,
        finished=_end_of_run(obj, content, written=max((it.time or "" for it in writers), default="")),
        hooks_began=(any(map(_has_run_pods, hooks)) and dig(obj, "metadata", "creationTimestamp")) or "",
        manager=next(embedders, FIELD_MANAGER),
        server_side=content.get("apply_method") == "ssa",
        objects=[
            _as_sent(each, record.release, namespace)
            for each in _named_objects(manifest, f"{record.name} (manifest)")
        ],
        hooks=_readable_hooks(hook_manifests),
    )


def _has_run_pods(hook: Object) -> bool:
    has_run = dig(hook, "events") != ["test"] and parse_time(dig(hook, "last_run", "started_at"))
    return bool(has_run) and hook.get("kind") in ("Job", "Pod")


def _end_of_run(obj: Object, content: Object, written: str) -> str:
    """Helm writes the record when a run ends, but `helm test` writes it again, perhaps months later.

    Then the last hook stands for the end. Helm's clock may differ from the server's, so only a duration is taken
    from it: from the beginning of the run, which is when the record was created.
    """
    began = parse_time(dig(content, "info", "last_deployed"))
    created = parse_time(dig(obj, "metadata", "creationTimestamp"))
    if not (began and created):
        return written
    ends, is_tested = [began], False
    for hook in content.get("hooks") or ():
        if dig(hook, "events") == ["test"]:
            is_tested |= bool(parse_time(dig(hook, "last_run", "started_at")))
        elif end := parse_time(dig(hook, "last_run", "completed_at")):
            ends.append(end)
    if not is_tested:
        return written
    return min(written, format_time(created + min(max(ends) - began, _LONGEST_RUN) + timedelta(seconds=1)))


def _content(obj: Object, record: Record) -> Object:
    text = dig(obj, "data", "release")
    if not isinstance(text, str):
        raise _damaged(record, "it has no data.release")
    try:
        data = base64.b64decode(text)
        if obj.get("kind") == "Secret" or "type" in obj:  # the items of a list have no `kind`
            data = base64.b64decode(data)  # the API encodes a Secret's values once more
        if data.startswith(_GZIP_MAGIC):
            data = zlib.decompressobj(wbits=31).decompress(data, MAX_UNPACKED_BYTES + 1)
    except (ValueError, zlib.error):
        raise _damaged(record, "it is not gzip in base64") from None
    if len(data) > MAX_UNPACKED_BYTES or sum(map(data.count, b"[{,")) > MAX_UNPACKED_VALUES:
        raise InvalidInput(
            f"{record.name} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB or {MAX_UNPACKED_VALUES:,} "
            "values, which is the most that Trimtab reads. Split the chart into several releases."
        )
    try:
        content = orjson.loads(data)
    except orjson.JSONDecodeError:
        raise _damaged(record, "it does not hold JSON") from None
    if not isinstance(content, dict) or content.get("name") != record.release:
        raise _damaged(record, f"it does not hold the release {record.release}")
    return content


def _damaged(record: Record, cause: str) -> InvalidInput:
    return InvalidInput(
        f"{record.name} is damaged: {cause}. Restore it from a backup, or install the release anew."
    )


def _named_objects(text: str, source: str) -> list[Object]:
    """An object with `generateName` is left out: Helm does not record the name that it got."""
    objects = parse(text, source)
    return [each for each in objects if (name := dig(each, "metadata", "name")) and isinstance(name, str)]


def _readable_hooks(manifests: list[str]) -> list[Object]:
    """Helm parses a hook only when it runs it, so a working release may hold a test that is no manifest."""
    try:
        return _named_objects("\n---\n".join(manifests), "hooks")  # as one input, so under one limit
    except InvalidInput:
        return []


def _as_sent(manifest: Object, release: str, namespace: str) -> Object:
    added = {
        "labels": {MANAGED_BY: "Helm"},
        "annotations": {names.HELM_RELEASE: release, RELEASE_NAMESPACE: namespace},
    }
    metadata = manifest["metadata"]
    for name, values in added.items():
        written = metadata[name] if isinstance(metadata.get(name), dict) else {}
        metadata[name] = {key: "" if value is None else value for key, value in written.items()} | values
    return manifest
