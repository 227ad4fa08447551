"""The volume claims that a StatefulSet makes from its templates. Kubernetes never updates them afterwards."""

from trimtab.fields.objects import Key, Object, dig
from trimtab.fields.paths import with_value
from trimtab.fields.quantity import amount
from trimtab.kinds.fields import each

_SIZE = ("spec", "resources", "requests", "storage")


def sizes_of(stateful_set: Object) -> dict[str, str]:
    """The size that each claim template asks for, by its name. Empty for any other kind."""
    templates = (
        each(stateful_set, "spec", "volumeClaimTemplates") if stateful_set["kind"] == "StatefulSet" else ()
    )
    return {dig(it, "metadata", "name"): dig(it, *_SIZE) or "0" for it in templates}


def ordinals_of(stateful_set: Object) -> range:
    start, replicas = (
        dig(stateful_set, "spec", "ordinals", "start") or 0,
        dig(stateful_set, "spec", "replicas"),
    )
    return range(start, start + (1 if replicas is None else replicas))


def has_grown(before: Object, after: Object) -> bool:
    earlier = sizes_of(before)
    return any(amount(size) > amount(earlier.get(name, size)) for name, size in sizes_of(after).items())


def claims_of(live: Object) -> dict[Key, str]:
    """The claims of its present pods, each with the size that its template asks for."""
    namespace, name = live["metadata"]["namespace"], live["metadata"]["name"]
    return {
        Key("", "PersistentVolumeClaim", namespace, f"{template}-{name}-{ordinal}"): size
        for template, size in sizes_of(live).items()
        for ordinal in ordinals_of(live)
    }


def size_of(claim: Object) -> str:
    return str(dig(claim, *_SIZE) or "0")


def grown(claim: Object, size: str) -> Object | None:
    """The claim with this size, or None if it asks for as much already."""
    return with_value(claim, _SIZE, size) if amount(size) > amount(size_of(claim)) else None
