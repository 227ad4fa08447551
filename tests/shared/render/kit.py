"""Renders as values, with no cluster."""

from datetime import UTC, datetime

from tests.support import build
from trimtab.admission import admit_render
from trimtab.child.drift import new_body
from trimtab.render.model import parse_render

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def stored(resources, name="app", *, over=None, namespace="shop", metadata=None, **options):
    """The dict of a Render as the API server would hold it, after a write over an earlier one."""
    render = build.render(name, resources, namespace=namespace, **options)
    generation = over["metadata"]["generation"] + 1 if over else 1
    render["metadata"] |= {"uid": f"uid-{name}", "generation": generation, "creationTimestamp": name}
    render["metadata"] |= metadata or {}
    return admit_render(render, over).object


def render_of(*versions, **options):
    """A Render after each of these lists of resources was written in turn."""
    last = None
    for resources in versions:
        last = stored(resources, over=last, **options)
    return parse_render(last)


def live_child(manifest):
    """The object as a Render would have created it."""
    render = render_of([manifest])
    (item,) = render.items.values()
    body = new_body(item.child(render.owner))
    return body | {"metadata": body["metadata"] | {"uid": "uid-child", "resourceVersion": "1"}}
