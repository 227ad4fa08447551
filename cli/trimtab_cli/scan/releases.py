"""The Helm releases of a scan."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trimtab import helm, names
from trimtab.child.followed import Followed
from trimtab.errors import InvalidInput
from trimtab.fields.digests import digest
from trimtab.fields.objects import Key, Object, annotations_of, key_of
from trimtab.fields.paths import with_value
from trimtab.kube import CONFIG_MAPS, SECRETS, Resource
from trimtab.normal import normalize
from trimtab.render.following import Ignored
from trimtab_cli.scan.findings import Origin, Source, Unread, marked_source
from trimtab_cli.scan.manifests import Awaited, Stored
from trimtab_cli.scan.pods import ConfigChange, OldPods
from trimtab_cli.scan.reader import Reader

_NAMES_IN_A_SELECTOR = 50


class _Revision(NamedTuple):
    record: helm.Record
    resource: Resource
    created: str


class _Config(NamedTuple):
    """A ConfigMap or Secret of a deployed release."""

    source: Source
    digests: dict[str, str]


class Releases:
    def __init__(self, reader: Reader, namespace: str) -> None:
        self._reader, self._namespace = reader, namespace
        self._revisions: dict[Source, list[_Revision]] = {}  # of each release, the oldest first
        self._upgraded: dict[Key, _Config] = {}
        self._has_all_records = True
        self.read: set[Source] = set()
        self.skipped: dict[Source, Unread] = {}

    async def load(self, awaited: Awaited, ignored: Mapping[Source, Sequence[Ignored]]) -> None:
        """Adds the objects of each deployed release to `awaited`. `ignored` is from the Renders that follow them."""
        self._revisions = await self._list()
        deployed = []
        for source, revisions in self._revisions.items():
            latest = revisions[-1].record
            if latest.phase is helm.Phase.DEPLOYED:
                deployed.append(revisions[-1])
            elif latest.phase is not helm.Phase.UNINSTALLED:
                self._skip(source, f"revision {latest.revision} is {latest.status or 'without a status'}")
        await self._unpack(
            deployed,
            "status=deployed",
            lambda it: self._add(it, awaited, ignored.get(_source(it.record), ())),
        )

    def has_left_behind(self, live: Object) -> bool:
        """Of an object that no release lists: whether Helm kept it when it let it go. Its marks then mean nothing."""
        if annotations_of(live).get(helm.RESOURCE_POLICY) != "keep":
            return False
        source = marked_source(live)
        is_in_view = self._has_all_records and self._namespace in ("", source.namespace)
        revisions = self._revisions.get(source)
        is_gone = not revisions or revisions[-1].record.phase is helm.Phase.UNINSTALLED
        return source.origin is Origin.HELM and is_in_view and (is_gone or source in self.read)

    async def skip_changed(self, sources: set[Source]) -> None:
        """Helm may have begun while the objects were read. Then they were compared with the wrong revision."""
        if any(source.origin is Origin.HELM for source in sources):
            now = await self._list()
            for source in now.keys() | self._revisions.keys():
                if now.get(source, [])[-1:] != self._revisions.get(source, [])[-1:]:
                    self._skip(source, "it changed during the scan")

    async def date_config_changes(self, old_pods: OldPods) -> None:
        """Compares the config that pods started with, in earlier revisions, with that of the deployed one.

        managedFields cannot date such a change, because an upgrade rewrites labels and data as one manager.
        """
        wanted: dict[_Revision, set[Key]] = defaultdict(set)
        for key, started in old_pods.starts():
            if config := self._upgraded.get(key):
                begun = [each for each in self._revisions[config.source] if each.created <= started]
                if begun and begun[-1].record.status == "superseded":
                    wanted[begun[-1]].add(key)
        by_record = {revision.record: (revision, keys) for revision, keys in wanted.items()}

        def compare(release: helm.Release) -> None:
            revision, keys = by_record[release.record]
            for key, manifest in self._placed(release.objects, release.namespace):
                if key in keys:
                    old_pods.add_change(key, self._change_since(revision, key, manifest))

        releases = sorted({revision.record.release for revision in wanted})
        for start in range(0, len(releases), _NAMES_IN_A_SELECTOR):
            batch = releases[start : start + _NAMES_IN_A_SELECTOR]
            revisions = [each for each in wanted if each.record.release in batch]
            numbers = sorted({str(each.record.revision) for each in revisions})
            selector = f"name in ({','.join(batch)}),version in ({','.join(numbers)})"
            await self._unpack(revisions, selector, compare)

    def _change_since(self, revision: _Revision, key: Key, earlier: Object) -> ConfigChange:
        config, before = self._upgraded[key], _digests(earlier)
        changed = frozenset(
            name for name in before | config.digests if before.get(name) != config.digests.get(name)
        )
        following = next(
            each for each in self._revisions[config.source] if each.record.revision > revision.record.revision
        )
        return ConfigChange(changed, helm.FIELD_MANAGER, following.created, since=revision.created, each=True)

    async def _list(self) -> dict[Source, list[_Revision]]:
        found: dict[Source, list[_Revision]] = defaultdict(list)

        def take(obj: Object) -> None:
            if record := helm.Record.of(obj):
                resource = SECRETS if obj["kind"] == SECRETS.kind else CONFIG_MAPS
                found[_source(record)].append(
                    _Revision(record, resource, obj["metadata"]["creationTimestamp"])
                )

        for resource in (SECRETS, CONFIG_MAPS):
            what = f"Helm releases in {resource.plural}"
            selector = helm.RECORD_SELECTOR
            if not await self._reader.each(
                resource, self._namespace, take, selector=selector, metadata_only=True, what=what
            ):
                self._has_all_records = False
                # Part of a release's records could pass an earlier revision off as the latest.
                for source in [source for source, listed in found.items() if listed[-1].resource == resource]:
                    del found[source]
        return {source: sorted(it, key=lambda each: each.record.revision) for source, it in found.items()}

    async def _unpack(
        self, revisions: list[_Revision], selector: str, use: Callable[[helm.Release], None]
    ) -> None:
        """Lists whole records, of which `selector` must select at least these revisions."""
        records = {revision.record for revision in revisions}

        def take(obj: Object) -> None:
            if (record := helm.Record.of(obj)) and record in records:
                try:
                    use(helm.unpack(obj))
                except InvalidInput as error:
                    self._reader.note_unread(_named(_source(record)), str(error))

        for resource in {revision.resource for revision in revisions}:
            what = f"Helm releases in {resource.plural}"
            labels = f"{helm.RECORD_SELECTOR},{selector}"
            await self._reader.each(resource, self._namespace, take, selector=labels, what=what)

    def _add(self, release: helm.Release, awaited: Awaited, ignored: Sequence[Ignored]) -> None:
        source = _source(release.record)
        # Trimtab repairs a release that it follows.
        managers = frozenset({helm.FIELD_MANAGER, release.manager, names.FIELD_MANAGER, names.REPAIRER})
        followed = Followed.of(release)
        # Helm deletes a hook after it has run, even if the release lists the same object. Of twins, the last wins.
        hooks = {key for key, _ in self._placed(release.hooks, release.namespace)}
        for key, manifest in dict(self._placed(release.objects, release.namespace)).items():
            if key in hooks:
                continue
            entries = [each for each in ignored if each.covers(key)]
            stored = Stored(
                source,
                _ignoring(manifest, entries),
                managers=managers,
                release=followed,
                is_ignored=any(not each.fields for each in entries),
            )
            awaited.add(key, stored)
            if key[:2] in (("", SECRETS.kind), ("", CONFIG_MAPS.kind)) and len(self._revisions[source]) > 1:
                self._upgraded[key] = _Config(source, _digests(manifest))
        self.read.add(source)

    def _placed(self, manifests: Iterable[Object], namespace: str) -> Iterator[tuple[Key, Object]]:
        """Each with the key of the object that Helm made of it."""
        for manifest in manifests:
            key = key_of(manifest)
            resource = self._reader.resources.get((key.group, key.kind))
            is_namespaced = resource is None or resource.namespaced
            yield key._replace(namespace=str(key.namespace or namespace) if is_namespaced else ""), manifest

    def _skip(self, source: Source, reason: str) -> None:
        self.skipped.setdefault(source, Unread(_named(source), reason))


def _source(record: helm.Record) -> Source:
    return Source(Origin.HELM, record.release, record.namespace)


def _named(source: Source) -> str:
    return f"{source.origin} {source.namespace}/{source.name}"


def _ignoring(manifest: Object, entries: Sequence[Ignored]) -> Object:
    """The manifest with the entries' fields in its annotation, where the rules of drift look for them."""
    if not entries:
        return manifest
    lines = [
        str(annotations_of(manifest).get(names.IGNORE, "")),
        *(line for each in entries for line in each.fields),
    ]
    annotated: Object = with_value(manifest, ("metadata", "annotations", names.IGNORE), "\n".join(lines))
    return annotated


def _digests(config: Object) -> dict[str, str]:
    """Of each key's value, so that no value is kept."""
    try:
        form = normalize(config)
    except InvalidInput:
        return {}  # comparing the object reports it
    return {
        key: digest(value)[:16]
        for name in ("data", "binaryData")
        for key, value in form.get(name, {}).items()
    }
