"""The items of one version of a Render, as admission works on them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab import names
from trimtab.admission.config import fingerprint
from trimtab.child.policy import is_create_only, is_shared
from trimtab.fields.objects import Key, Object, annotations_of, dig, key_of
from trimtab.render.item import is_identified
from trimtab.render.storage import is_admitted, pairs_in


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
    _fingerprints: dict[Key, Object] = field(default_factory=dict)

    @classmethod
    def stored_in(cls, render: Object | None) -> "Contents":
        """Empty unless the Render's normalized forms can be believed."""
        if render is None or not is_admitted(render):
            return cls({}, {})
        items = {
            key_in(render, manifest): ListedResource(manifest, form)
            for manifest, form in pairs_in(render)
            if is_identified(manifest) and is_identified(form)
        }
        return cls(render, items)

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
        if config not in self._fingerprints and (form := self.form(config)):
            self._fingerprints[config] = fingerprint(form, key)
        return self._fingerprints.get(config)
