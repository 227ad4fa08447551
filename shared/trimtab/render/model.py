"""Reading a stored Render."""

from datetime import datetime

from trimtab import names
from trimtab.child.model import Owner
from trimtab.errors import InvalidInput
from trimtab.fields.digests import digest
from trimtab.fields.objects import Object, annotations_of, dig, group_of
from trimtab.fields.times import parse_time
from trimtab.kinds import kind_of

MAX_ITEMS = 1000


def status_allowance(item_count: int) -> int:
    """The bytes that admission keeps free for status, and that the controller keeps status within."""
    return 32 * 1024 + 640 * item_count


def render_digest(render: Object) -> str:
    """Ties `spec.normalized` to the inputs that it was made from."""
    annotations = annotations_of(render)
    return digest(
        [
            dig(render, "spec", "resources") or [],
            annotations.get(names.RESTARTED_AT),
            annotations.get(names.RESTART_ON_CHANGE),
            dig(render, "spec", "normalized") or [],
        ]
    )


def is_admitted(render: Object) -> bool:
    """Whether `spec.normalized` belongs to `spec.resources`. If not, it says nothing about what is wanted."""
    return bool(dig(render, "spec", "digest") == render_digest(render))


def owner_of(render: Object, shard: str = names.DEFAULT_SHARD) -> Owner:
    metadata = render["metadata"]
    adopt = bool(dig(render, "spec", "adopt"))
    return Owner(metadata["namespace"], metadata["name"], metadata.get("uid", ""), adopt, shard)


def items_of(render: Object) -> list[tuple[Object, Object]]:
    """Each manifest of an admitted Render with its normalized form, in the order of writing."""
    manifests, forms = dig(render, "spec", "resources") or [], dig(render, "spec", "normalized") or []
    if len(manifests) != len(forms) or not all(map(is_identified, forms)):
        raise InvalidInput(
            "spec.normalized was not written by the webhook. Remove it and apply the Render again."
        )
    return sorted(zip(manifests, forms, strict=True), key=lambda item: kind_of(item[1]).stage)


def is_identified(item: object) -> bool:
    """Whether an item says which object it is. Anyone who gets round the webhook can store one that does not."""
    required = (dig(item, "apiVersion"), dig(item, "kind"), dig(item, "metadata", "name"))
    return (
        all(isinstance(value, str) and value for value in required)
        and isinstance(dig(item, "metadata", "namespace") or "", str)
        and all(isinstance(dig(item, "metadata", name) or {}, dict) for name in ("annotations", "labels"))
    )


def lists(render: Object, live: Object) -> bool:
    """Whether a Render names this object."""
    wanted = (group_of(live["apiVersion"]), live["kind"], live["metadata"]["name"])
    namespace = live["metadata"].get("namespace")
    return any(
        (group_of(item["apiVersion"]), item["kind"], item["metadata"]["name"]) == wanted
        and namespace in (None, item["metadata"].get("namespace") or render["metadata"]["namespace"])
        for item in filter(is_identified, dig(render, "spec", "resources") or ())
    )


def paused_until(render: Object) -> datetime | None:
    text = annotations_of(render).get(names.PAUSE_UNTIL)
    until = parse_time(text)
    if text is not None and until is None:
        raise InvalidInput(
            f"annotation {names.PAUSE_UNTIL} is {text[:60]!r}, which is no RFC 3339 time. "
            "Write one such as 2026-01-05T10:00:00Z, or remove it."
        )
    return until


def is_active(render: Object) -> bool:
    """Whether a Render means to write its children, now or after a pause."""
    return not dig(render, "spec", "suspend") and dig(render, "spec", "mode") != names.Mode.REPORT
