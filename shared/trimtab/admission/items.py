"""The items of one version of a Render."""

from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab import names
from trimtab.admission.config import fingerprint
from trimtab.child.policy import is_create_only, is_shared
from trimtab.fields.objects import Key, Object, annotations_of, dig, key_of


class Item(NamedTuple):
    manifest: Object
    form: Object


def key_in(render: Object, manifest: Object) -> Key:
    """An item's identity within its Render, whether or not its kind is known to be namespaced."""
    key = key_of(manifest)
    return key._replace(namespace=key.namespace or dig(render, "metadata", "namespace") or "")


@dataclass
class Listing:
    render: Object
    items: dict[Key, Item]
    _fingerprints: dict[Key, Object] = field(default_factory=dict)

    def form(self, key: Key) -> Object | None:
        return self.items[key].form if key in self.items else None

    def decides(self, config: Key) -> bool:
        """Whether the Render alone says what this ConfigMap or Secret holds. If not, the live one is digested."""
        form = self.form(config)
        if form is None:
            return False
        return not (is_create_only(form) or is_shared(form) or names.IGNORE in annotations_of(form))

    def fingerprint(self, config: Key, key: bytes) -> Object | None:
        if config not in self._fingerprints and (form := self.form(config)):
            self._fingerprints[config] = fingerprint(form, key)
        return self._fingerprints.get(config)
