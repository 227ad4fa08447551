"""The Renders of a scan, in a cluster that has Trimtab."""

import base64
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from trimtab import names
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Key, Object, dig, key_of, labels_of
from trimtab.kube import RENDERS, REVISIONS, SECRETS
from trimtab.render.following import Ignored, ignored_in
from trimtab.render.item import Item
from trimtab.render.model import Render, parse_render
from trimtab.render.revisions import forms_in_force
from trimtab.render.sealing import Keyring, Unopened
from trimtab_cli.scan.findings import Origin, Source, Unread
from trimtab_cli.scan.manifests import Awaited, Enforced, Stored
from trimtab_cli.scan.reader import Reader


class Renders:
    def __init__(self, reader: Reader, namespace: str) -> None:
        self._reader, self._namespace = reader, namespace
        self._keyrings: list[Keyring] = []
        self.read: dict[Source, str] = {}
        """The resourceVersion of each."""
        self.skipped: dict[Source, Unread] = {}
        self.ignored: dict[Source, list[Ignored]] = {}
        """Of each Helm release that a Render follows. Its objects are compared as those of any release."""

    async def load(self, awaited: Awaited) -> None:
        """Adds each child's form in force to `awaited`."""
        if (RENDERS.group, RENDERS.kind) not in self._reader.resources:
            return
        await self._find_keys()
        scopes = {kind: resource.namespaced for kind, resource in self._reader.resources.items()}
        waiting: dict[str, Render] = {}  # by UID, those with forms in force that only a revision holds

        def take(obj: Object) -> None:
            render = parse_render(obj, scopes=scopes)
            if render.deleting:
                self._skip(_source(obj), "it is being deleted")
                return
            self.read[_source(obj)] = render.resource_version
            if render.helm_release:
                with suppress(InvalidInput):  # admission refuses it
                    release = Source(Origin.HELM, render.helm_release, render.owner.namespace)
                    self.ignored[release] = ignored_in(render.ignore)
                return
            # A Render that only reports writes nothing, so it has no form in force but its spec.
            items = render.items if render.reports_only else forms_in_force(render, ())
            written = {key for key, entry in render.status.entries.items() if entry.revision}
            if render.reports_only or written <= items.keys():
                self._add(render, items, awaited)
            else:
                waiting[render.owner.uid] = render

        await self._reader.each(RENDERS, self._namespace, take)
        revisions: dict[str, list[Object]] = defaultdict(list)

        def take_revision(obj: Object) -> None:
            if (uid := labels_of(obj).get(names.REVISION_OF)) in waiting:
                revisions[uid].append(obj)

        if waiting:
            await self._reader.each(REVISIONS, self._namespace, take_revision)
        for uid, render in waiting.items():
            try:
                self._add(render, forms_in_force(render, revisions[uid]), awaited)
            except InvalidInput as error:
                self._reader.note_unread(f"the revisions of Render {render.name}", str(error))

    async def skip_changed(self, sources: set[Source]) -> None:
        """The controller may have moved children to a new release while they were read."""
        if suspects := sources & self.read.keys():
            now: dict[Source, str] = {}

            def take(obj: Object) -> None:
                now[_source(obj)] = obj["metadata"]["resourceVersion"]

            await self._reader.each(RENDERS, self._namespace, take, metadata_only=True)
            for source in suspects:
                if now.get(source) != self.read[source]:
                    self._skip(source, "it changed during the scan")

    async def _find_keys(self) -> None:
        """Trimtab can be installed in any namespace, so each Secret with the key's name is tried."""

        def take(secret: Object) -> None:
            self._keyrings.append(Keyring(base64.b64decode(dig(secret, "data", "key") or "")))

        named = f"metadata.name={names.KEY_SECRET}"
        await self._reader.each(SECRETS, "", take, field_selector=named, is_optional=True)

    def _add(self, render: Render, items: Mapping[Key, Item], awaited: Awaited) -> None:
        source = Source(Origin.RENDER, render.owner.name, render.owner.namespace)
        for key, item in items.items():
            entry = render.status.entries.get(key)
            is_known = entry and (entry.last_sync.uid or entry.drift)  # the controller has seen it exist
            if (
                not entry
                or not is_known
                or entry.last_sync.finished
                or item.run_on is not None
                or item.problem
            ):
                continue
            manifest, form, keyring = self._opened(item, render.owner.namespace)
            reported = frozenset(each["path"] for each in entry.drift)
            enforced = Enforced(render.owner, entry.last_sync, reported, keyring)
            awaited.add(
                key, Stored(source, manifest, form, frozenset({names.FIELD_MANAGER}), enforced=enforced)
            )

    def _opened(self, item: Item, namespace: str) -> tuple[Object, Object, Keyring]:
        """With no key that fits, its sealed values stay as they are."""
        manifest, form = item.pair
        for keyring in self._keyrings:
            with suppress(Unopened):
                return keyring.open(manifest, namespace), keyring.open(form, namespace), keyring
        return manifest, form, Keyring()

    def _skip(self, source: Source, reason: str) -> None:
        self.skipped[source] = Unread(f"Render {source.namespace}/{source.name}", reason)


def _source(render: Object) -> Source:
    key = key_of(render)
    return Source(Origin.RENDER, key.name, key.namespace)
