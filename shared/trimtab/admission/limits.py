"""How much a Render may hold."""

from typing import Any

import orjson

from trimtab.admission.items import manifests_in
from trimtab.errors import InvalidInput
from trimtab.fields.objects import Object
from trimtab.manifests.limits import MAX_DEPTH
from trimtab.render.model import status_allowance

ETCD_LIMIT = 1536 * 1024
_SERVER_METADATA = 4 * 1024  # the UID and the like, and the managedFields entries still to come
_LINE_SEPARATORS = ("\u2028".encode(), "\u2029".encode())


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        members = (member for each in level for member in (each.values() if isinstance(each, dict) else each))
        level = [member for member in members if isinstance(member, dict | list)]
        if not level:
            return
    raise InvalidInput(f"is nested more than {MAX_DEPTH} levels deep; flatten it")


def check_size(render: Object, item_count: int) -> None:
    """etcd answers an oversized object with an opaque 500, and one just under its limit can get no status."""
    text = orjson.dumps({**render, "status": None})
    # The API server writes each of these as a six-byte escape.
    escapes = 5 * sum(map(text.count, (b"<", b">", b"&"))) + 3 * sum(map(text.count, _LINE_SEPARATORS))
    size = len(text) + escapes + status_allowance(item_count) + _SERVER_METADATA
    if size <= ETCD_LIMIT:
        return
    sizes = [len(orjson.dumps(item)) for item in manifests_in(render)]
    largest = f" The largest item is spec.resources[{sizes.index(max(sizes))}]." if sizes else ""
    raise InvalidInput(
        f"the Render is too large: with spec.normalized and status it needs at least {size // 1024} KiB, and "
        f"etcd stores {ETCD_LIMIT // 1024} KiB (1.5 MiB). Split it into several Renders.{largest}"
    )
