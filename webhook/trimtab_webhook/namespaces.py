"""Trimtab's labels on every namespace, so that no review has to read one."""

from collections.abc import Callable, Mapping

from trimtab import names
from trimtab.fields.objects import Object, labels_of
from trimtab.kube import NAMESPACES, Cache, Client

_LABELS = (names.ADMISSION, names.RESTART_ON_CHANGE, names.RESTARTS)
_MOST_ABSENT = 1000


class NamespaceLabels:
    def __init__(self, client: Client) -> None:
        self.labels: dict[str, Mapping[str, str]] = {}
        self.on_change: Callable[[str, Mapping[str, str]], None] = lambda name, before: None
        self.cache = Cache(client, NAMESPACES, metadata_only=True, keep=_trimmed, on_change=self._store)

    def note_absent(self, name: str) -> None:
        """So that reviews made by hand do not each cost a read. The watch tells if it comes."""
        if len(self.labels) < len(self.cache) + _MOST_ABSENT:
            self.labels.setdefault(name[:63], {})

    def _store(self, old: Object | None, new: Object | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        if new is None:
            self.labels.pop(name, None)
        else:
            self.labels[name] = labels_of(new)
            self.on_change(name, labels_of(old))


def _trimmed(namespace: Object) -> Object:
    labels = {key: value for key, value in labels_of(namespace).items() if key in _LABELS}
    return {"metadata": {"name": namespace["metadata"]["name"], "labels": labels}}
