"""The ConfigMaps and Secrets that a pod template reads, and which of their keys."""

from collections.abc import Iterator
from typing import NamedTuple

from trimtab.fields.objects import Key, Object, dig
from trimtab.kinds.template import CONTAINER_LISTS


class Source(NamedTuple):
    """One reference to config."""

    object: Key
    keys: tuple[str, ...]
    """Empty for all of them."""

    optional: bool


def sources_of(template: Object | None, namespace: str) -> list[Source]:
    """Sorted, and each once. Pull secrets are not among them: running pods do not read those."""
    spec = dig(template, "spec") or {}
    found = {
        Source(Key("", kind, namespace, name), _keys(reference), bool(reference.get("optional")))
        for kind, reference in _references(spec)
        if reference and (name := reference.get("name") or reference.get("secretName"))
    }
    return sorted(found)


def _references(spec: Object) -> Iterator[tuple[str, Object | None]]:
    for volume in spec.get("volumes") or ():
        for holder in (volume, *(dig(volume, "projected", "sources") or ())):
            yield "ConfigMap", holder.get("configMap")
            yield "Secret", holder.get("secret")
    for containers in CONTAINER_LISTS:
        for container in spec.get(containers) or ():
            for holder in container.get("envFrom") or ():
                yield "ConfigMap", holder.get("configMapRef")
                yield "Secret", holder.get("secretRef")
            for variable in container.get("env") or ():
                yield "ConfigMap", dig(variable, "valueFrom", "configMapKeyRef")
                yield "Secret", dig(variable, "valueFrom", "secretKeyRef")


def _keys(reference: Object) -> tuple[str, ...]:
    selectors = [reference] if "key" in reference else reference.get("items") or ()
    return tuple(sorted({selector.get("key") or "" for selector in selectors}))
