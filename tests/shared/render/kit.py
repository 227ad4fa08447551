"""Renders as values, with no cluster."""

from datetime import UTC, datetime

from tests.support import build
from trimtab.admission import admit_render
from trimtab.child.drift import new_body
from trimtab.child.memory import Memory
from trimtab.names import State
from trimtab.render.claims import Claims
from trimtab.render.inventory import Entry
from trimtab.render.model import parse_render
from trimtab.render.plan import plan
from trimtab.render.results import Result, carry_over
from trimtab.render.steps import Apply, Try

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


class Pass:
    """Takes the plans of one pass, with results that the test dictates by name. It lists what was done."""

    def __init__(self, render, claims=None, results=None, refused=(), **states):
        self.results, self.done, self.steps = carry_over(render, results or {}), [], {}
        pending, trials = {*render.items, *self.results}, {}
        while (next_plan := plan(render, self.results, claims or Claims(), pending, NOW, trials)).steps:
            for step in next_plan.steps:
                key = step.entry.key
                if isinstance(step, Try):
                    self.done.append(f"try {key.name}")
                    verdict = State.BLOCKED if key.name in refused else State.READY
                    trials[key] = Result(step.entry.now(verdict, "no"), behind=True)
                    continue
                pending.discard(key)
                self.steps[key.name] = step
                self.results[key] = self._result(step, states.get(key.name))
                if self.results[key].gone:
                    del self.results[key]
        self.waiting = {key.name: hold.message for key, hold in next_plan.waiting.items()}
        self.finalizer = next_plan.finalizer

    def _result(self, step, state):
        if getattr(step, "held", False):
            tried = step.blocks[0].key if getattr(step, "blocks", None) else None
            return Result(step.entry, held=True, behind=True, made_no_room_for=tried)
        self.done.append(f"{type(step).__name__.lower()} {step.entry.key.name}")
        if isinstance(state, Result):
            return Result(step.entry.now(state.entry.state), behind=state.behind, refusal=state.refusal)
        entry = step.entry.now(state or State.READY, memory=Memory("uid"))
        return Result(entry, gone=not isinstance(step, Apply) and state is None)


def blocked(refusal=None):
    return Result(Entry("v1", None, State.BLOCKED), behind=True, refusal=refusal)
