"""How much a Render may hold."""

from collections.abc import Sequence
from typing import Any

from trimtab.errors import InvalidInput
from trimtab.fields.encoding import dumps
from trimtab.fields.objects import Object
from trimtab.manifests.limits import MAX_DEPTH
from trimtab.render.storage import ETCD_LIMIT, PACKED_RESOURCES, size_of


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        members = (member for each in level for member in (each.values() if isinstance(each, dict) else each))
        level = [member for member in members if isinstance(member, dict | list)]
        if not level:
            return
    raise InvalidInput(f"is nested more than {MAX_DEPTH} levels deep; flatten it")


def check_size(render: Object, manifests: Sequence[Object], allowance: int) -> None:
    """etcd answers an oversized object with an opaque 500, and one just under its limit can get no status."""
    if (size := size_of(render) + allowance) <= ETCD_LIMIT:
        return
    sizes = [len(dumps(item)) for item in manifests]
    largest = f" The largest item is spec.resources[{sizes.index(max(sizes))}]." if sizes else ""
    pack = "" if PACKED_RESOURCES in render["spec"] else ", or let trimtab wrap or build_render pack it"
    raise InvalidInput(
        f"the Render is too large: with spec.normalized and status it needs at least {size // 1024} KiB, and "
        f"etcd stores {ETCD_LIMIT // 1024} KiB (1.5 MiB). Split it into several Renders{pack}.{largest}"
    )
