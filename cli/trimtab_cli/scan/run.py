"""One scan, from discovery to its report."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from trimtab import helm, names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, annotations_of, is_terminating, key_of, labels_of
from trimtab.fields.paths import Path
from trimtab.fields.selector import Selector
from trimtab.fields.times import format_time
from trimtab.kinds import kind_for, kind_of
from trimtab.kube import NAMESPACES, PODS, SECRETS, Client, Resource
from trimtab.render.following import runs_to_an_end
from trimtab.render.sealing import is_sealed, values_in
from trimtab_cli.output import Failure
from trimtab_cli.report.accepted import Accepted
from trimtab_cli.scan import openapi
from trimtab_cli.scan.drift import Drifted, drift_of
from trimtab_cli.scan.findings import Finding, FindingType, Origin, Report, marked_source
from trimtab_cli.scan.hand_edits import hand_edit_of
from trimtab_cli.scan.loops import LoopWatch
from trimtab_cli.scan.manifests import Awaited, Stored, is_applied_after_helm, last_applied
from trimtab_cli.scan.pods import OldPods
from trimtab_cli.scan.reader import Reader, name_of
from trimtab_cli.scan.releases import Releases
from trimtab_cli.scan.renders import Renders

# They are written all the time, by design, and nobody deploys them.
_ROUTINE = {("", "Event"), ("events.k8s.io", "Event"), ("coordination.k8s.io", "Lease")}
_PROGRESS_STEP = 2000  # objects
_NOT_A_RELEASE_RECORD = "type!=helm.sh/release.v1"


@dataclass(frozen=True, kw_only=True)
class Options:
    namespace: str = ""
    """Empty for all, and for the objects that have none."""
    types: Collection[FindingType] = tuple(FindingType)
    selector: Selector = field(default_factory=Selector)
    accepted: Accepted = field(default_factory=Accepted)
    watch_seconds: float = 0


async def run_scan(client: Client, options: Options, progress: Callable[[str], None]) -> Report:
    """Raises Failure if nothing could be read, and ApiError if the cluster does not answer at all."""
    report = Report(options.namespace, started=format_time(datetime.now(UTC)))
    narrowing = [f"--type {name}" for name in options.types if set(options.types) != set(FindingType)]
    report.narrowed = " ".join(
        [*narrowing, f"-l {options.selector.text}"] if options.selector.text else narrowing
    )
    reader = Reader(client)
    await reader.discover()
    if options.namespace and await reader.lacks(NAMESPACES, options.namespace):
        raise Failure(
            f"there is no namespace {options.namespace}. Name another with -n, or scan all with -A."
        )
    in_scope = [
        resource
        for kind, resource in reader.resources.items()
        if kind not in _ROUTINE and (resource.namespaced or not options.namespace)
    ]

    findings: list[Finding] = []
    if set(options.types) != {FindingType.LOOP}:
        findings += await _Comparison(reader, report, progress).run(in_scope)
        in_scope = [resource for resource in in_scope if name_of(resource) in report.objects]
    if FindingType.LOOP in options.types and options.watch_seconds and in_scope:
        progress(f"Watching {len(in_scope)} kinds for {options.watch_seconds:g} s, for write loops")
        findings += await _watch(reader, in_scope, options.watch_seconds, report)

    report.unread = reader.unread
    if not report.objects and not report.watched_seconds:
        causes = ", ".join(sorted({each.reason for each in report.unread}))
        where = f"namespace {options.namespace}" if options.namespace else "the cluster as a whole"
        raise Failure(
            f"nothing could be read in {where} ({causes}). "
            "A scan needs the rights to list and watch. If you have them in one namespace, name it with -n."
        )
    for finding in findings:
        if finding.type in options.types and options.selector.matches(finding.labels):
            remaining = finding.unless(options.accepted)
            (report.findings if remaining else report.accepted).append(remaining or finding)
    return report


async def _watch(reader: Reader, resources: list[Resource], seconds: float, report: Report) -> list[Finding]:
    loops, began = LoopWatch(), time.monotonic()

    def take(event: str, obj: Object) -> None:
        if not helm.Record.of(obj):  # Helm writes its record again for each hook that it runs
            loops.observe(event, obj, time.monotonic() - began)

    if any(
        await asyncio.gather(*(reader.watch(each, report.namespace, seconds, take) for each in resources))
    ):
        report.watched_seconds = seconds
    return list(loops.findings())


class _Comparison:
    """Reads each object once, and judges it as it passes."""

    def __init__(self, reader: Reader, report: Report, progress: Callable[[str], None]) -> None:
        self._reader, self._report, self._progress = reader, report, progress
        self._releases = Releases(reader, report.namespace)
        self._renders = Renders(reader, report.namespace)
        self._awaited = Awaited()
        self._old_pods = OldPods()
        self._scaled: dict[Key, list[Path]] = defaultdict(list)
        self._listed: set[tuple[str, str, str]] = set()  # group, kind and namespace of each whole listing
        self._in_other_versions: dict[tuple[str, str], dict[Key, Stored]] = defaultdict(dict)
        self._drifted: dict[tuple[str, str], list[tuple[Finding, list[Drifted]]]] = defaultdict(list)
        self._findings: list[Finding] = []
        self._examined = itertools.count(1)

    async def run(self, in_scope: list[Resource]) -> list[Finding]:
        self._progress("Reading Helm releases")
        await self._renders.load(self._awaited)
        await self._releases.load(self._awaited, self._renders.ignored)

        self._progress(f"Reading {len(in_scope)} kinds")
        # Autoscalers say which fields are theirs, and pods which config matters, so they come first.
        first = [each for each in in_scope if each == PODS or kind_for(each.group, each.kind).claims]
        await self._read((each, self._report.namespace) for each in first)
        await self._read((each, self._report.namespace) for each in in_scope if each not in first)
        await self._read(self._out_of_scope(in_scope), only_awaited=True)
        await self._compare_other_versions()
        await self._confirm_drift()
        self._find_missing()
        await self._releases.date_config_changes(self._old_pods)
        self._findings += self._old_pods.findings()

        for sources in (self._releases, self._renders):
            await sources.skip_changed({finding.source for finding in self._findings})
        skipped = self._releases.skipped | self._renders.skipped
        self._report.releases, self._report.renders = len(self._releases.read), len(self._renders.read)
        self._report.skipped = sorted(skipped.values())
        return [finding for finding in self._findings if finding.source not in skipped]

    async def _read(self, listings: Iterable[tuple[Resource, str]], *, only_awaited: bool = False) -> None:
        async def read(resource: Resource, namespace: str) -> None:
            count = 0

            def take(live: Object) -> None:
                nonlocal count
                stored = self._awaited.take(live)
                if stored or not only_awaited:
                    count += 1
                    self._examine(live, stored)
                    if (examined := next(self._examined)) % _PROGRESS_STEP == 0:
                        self._progress(f"Read {examined:,} objects")

            fields = _NOT_A_RELEASE_RECORD if resource == SECRETS else ""
            is_elsewhere = namespace not in ("", self._report.namespace)
            what = f"{name_of(resource)} in namespace {namespace}" if is_elsewhere else ""
            if await self._reader.each(resource, namespace, take, field_selector=fields, what=what):
                self._listed.add((resource.group, resource.kind, namespace))
                self._report.objects[name_of(resource)] += count

        await asyncio.gather(*(read(*listing) for listing in listings))

    def _out_of_scope(self, in_scope: list[Resource]) -> list[tuple[Resource, str]]:
        """Where else releases have objects: outside the scan's namespace, or of a kind that is not scanned."""
        home = self._report.namespace
        return [
            (resource, namespace)
            for kind, namespaces in self._awaited.places().items()
            if (resource := self._reader.resources.get(kind))
            for namespace in (sorted(namespaces) if home else [""])
            if resource not in in_scope or namespace != home
        ]

    def _examine(self, live: Object, stored: Stored | None) -> None:
        if helm.Record.of(live):
            return  # even in a ConfigMap, it holds the release's Secrets
        key = key_of(live)
        if claims := kind_of(live).claims:
            for target, path in claims(live):
                self._scaled[target].append(path)
        if is_terminating(live) or (helm.HOOK in annotations_of(live) and not stored):
            return
        is_left_behind = stored is None and self._releases.has_left_behind(live)
        # Once a release or a Render has an object, an earlier `kubectl apply` says nothing about it.
        if is_left_behind:
            stored = last_applied(live) if is_applied_after_helm(live) else None
        elif stored is None and marked_source(live).origin not in (Origin.HELM, Origin.RENDER):
            stored = last_applied(live)
        self._old_pods.add(live, stored)
        if stored.is_ignored if stored else is_left_behind:
            return
        if stored is None:
            if finding := hand_edit_of(live, self._scaled.get(key, ())):
                self._findings.append(finding)
        elif stored.manifest["apiVersion"] != live["apiVersion"]:
            self._in_other_versions[stored.manifest["apiVersion"], key.kind][key] = stored
        else:
            self._compare(live, stored)

    def _compare(self, live: Object, stored: Stored) -> None:
        key = key_of(live)
        try:
            drifted = drift_of(stored, live, self._scaled.get(key, ()))
        except InvalidInput as error:
            self._reader.note_unread(
                _named(key), f"its manifest in the {stored.source} is not valid: {error}"
            )
            return
        self._report.compared += 1
        if stored.enforced and any(is_sealed(value) for value, _ in values_in(stored.manifest)):
            reason = f"its values are sealed in its Render, and Secret {names.KEY_SECRET} could not be read"
            self._reader.note_unread(_named(key), reason)
        if drifted:
            labels = {**labels_of(live), **labels_of(stored.manifest)}
            finding = Finding(
                FindingType.DRIFT, key, stored.source, labels, f"It differs from its {stored.source.origin}."
            )
            self._drifted[live["apiVersion"], key.kind].append((finding, drifted))

    async def _compare_other_versions(self) -> None:
        """A manifest can only be compared with its object in the manifest's own API version."""
        for (api_version, kind), pending in self._in_other_versions.items():
            resource = await self._reader.in_version(api_version, kind)
            if resource is None:
                for key in pending:
                    self._reader.note_unread(
                        _named(key), f"its manifest is in {api_version}, which is not served"
                    )
                continue

            def take(live: Object, pending: dict[Key, Stored] = pending) -> None:
                if stored := pending.get(key_of(live)):
                    self._compare(live, stored)

            for namespace in {key.namespace for key in pending} if self._report.namespace else {""}:
                await self._reader.each(resource, namespace, take)

    async def _confirm_drift(self) -> None:
        """A field that is gone was removed only if the server would store it."""
        for (api_version, kind), candidates in self._drifted.items():
            document: Object = {}
            has_removal = any(each.removed for _, drifted in candidates for each in drifted)
            if has_removal and (resource := await self._reader.in_version(api_version, kind)):
                document = await self._reader.openapi(resource)
            for finding, drifted in candidates:
                fields = [
                    difference
                    for difference, removed in drifted
                    if not removed or any(openapi.stores(document, kind, path) for path in removed)
                ]
                if fields:
                    self._findings.append(replace(finding, fields=fields))

    def _find_missing(self) -> None:
        for key, stored in self._awaited.unmet():
            message = f"Its {stored.source.origin} lists it, but it does not exist."
            if (key.group, key.kind) in self._reader.resources:
                if not any((key.group, key.kind, it) in self._listed for it in ("", key.namespace)):
                    continue  # its kind is among the unread
            elif self._reader.is_unavailable(key.group):
                continue
            elif "." in key.group and not any(key.kind == kind for _, kind in self._reader.resources):
                message = f"Its {stored.source.origin} lists it, but the cluster no longer has this kind."
            else:  # Kubernetes has retired the kind, or moved it to another group
                api_version = stored.manifest["apiVersion"]
                self._reader.note_unread(
                    _named(key), f"its manifest is in {api_version}, which is not served"
                )
                continue
            if not (stored.is_ignored or runs_to_an_end(stored.manifest)):
                labels = labels_of(stored.manifest)
                self._findings.append(Finding(FindingType.MISSING, key, stored.source, labels, message))


def _named(key: Key) -> str:
    return f"{key} in namespace {key.namespace}" if key.namespace else str(key)
