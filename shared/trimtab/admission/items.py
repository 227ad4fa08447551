"""The items of one version of a Render, as admission works on them."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab import names
from trimtab.admission.config_digest import fingerprint
from trimtab.child.policy import is_create_only, is_shared
from trimtab.fields.objects import Key, Object, annotations_of, dig, key_of
from trimtab.fields.paths import with_value
from trimtab.render.item import is_identified
from trimtab.render.model import Render
from trimtab.render.revisions import Revision
from trimtab.render.sealing import Keyring, Unopened
from trimtab.render.storage import is_admitted, pairs_in, unpacked


class ListedResource(NamedTuple):
    manifest: Object
    form: Object


def key_in(render: Object, manifest: Object) -> Key:
    """An item's identity within its Render, whether or not its kind is known to be namespaced."""
    key = key_of(manifest)
    return key._replace(namespace=key.namespace or dig(render, "metadata", "namespace") or "")


@dataclass
class Contents:
    render: Object
    items: dict[Key, ListedResource]
    keyring: Keyring = field(default_factory=Keyring)
    _fingerprints: dict[Key, Object] = field(default_factory=dict)

    @classmethod
    def stored_in(cls, render: Object | None, keyring: Keyring) -> "Contents":
        """Empty unless the Render's normalized forms can be believed."""
        if render is None or not is_admitted(render := unpacked(render)):
            return cls({}, {})
        items = {
            key_in(render, manifest): ListedResource(manifest, form)
            for manifest, form in pairs_in(keyring.seal(render, dig(render, "metadata", "namespace") or ""))
            if is_identified(manifest) and is_identified(form)
        }
        return cls(render, items, keyring)

    def in_force(self, revision: Revision, render: Render) -> "Contents":
        """The contents of an earlier revision of this Render, as the controller keeps them true."""
        follows = {names.RESTART_ON_CHANGE: revision.settings.get("restartOnChange")}
        items = filter(None, (revision.in_force(key, render) for key in revision.items))
        return Contents(
            with_value(self.render, ("metadata", "annotations"), annotations_of(self.render) | follows),
            {key_in(self.render, item.manifest): ListedResource(*item.pair) for item in items},
            self.keyring,
        )

    @property
    def adopts(self) -> bool:
        return bool(dig(self.render, "spec", "adopt"))

    @property
    def place(self) -> tuple[str | None, str | None]:
        """The Render's namespace and name."""
        return dig(self.render, "metadata", "namespace"), dig(self.render, "metadata", "name")

    def annotation(self, name: str) -> str | None:
        return annotations_of(self.render).get(name)

    def form(self, key: Key) -> Object | None:
        return self.items[key].form if key in self.items else None

    def decides(self, config: Key) -> bool:
        """Whether the Render alone says what this ConfigMap or Secret holds. If not, the live one is digested."""
        form = self.form(config)
        if form is None:
            return False
        is_left_open = not annotations_of(form).keys().isdisjoint((names.IGNORE, names.GENERATE))
        return not (is_create_only(form) or is_shared(form) or is_left_open)

    def fingerprint(self, config: Key, key: bytes) -> Object | None:
        """None if the Render does not list it, or its values were sealed with a key that is lost."""
        if config not in self._fingerprints and (form := self.form(config)):
            with suppress(Unopened):
                self._fingerprints[config] = fingerprint(self.keyring.open(form, self.place[0] or ""), key)
        return self._fingerprints.get(config)
