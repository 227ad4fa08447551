"""The cost of a comparison, counted in function calls so that no clock is needed."""

import cProfile
import pstats

import pytest

from tests.support import build
from tests.support.build import template_of
from trimtab import names
from trimtab.child.decide import decide
from trimtab.child.decisions import Blocked, DryRun, Nothing, Situation, Update
from trimtab.child.drift import Comparison, hand_edits, new_body, remember
from trimtab.child.model import Owner, child_of
from trimtab.fields.objects import clone
from trimtab.normal import normalize


def widget(spec, **metadata):
    return build.manifest("example.test/v1", "Widget", "one", spec=spec, **metadata)


def in_sync(manifest):
    child = child_of(Owner("shop", "app", "render-uid"), manifest, normalize(manifest))
    live = clone(new_body(child))
    live["metadata"]["uid"] = "child-uid"
    return child, live, remember(child, Comparison(live, []))


def written(live, manager, fields):
    live["metadata"]["managedFields"] = [{"manager": manager, "operation": "Update", "fieldsV1": fields}]


def settle(child, live, last_sync):
    answers = {}
    while isinstance(step := decide(child, live, Situation(last_sync=last_sync, answers=answers)), DryRun):
        answers[step.trial] = step.body
    if not isinstance(step, Blocked):
        remember(child, Comparison(live, [], step.kept))
    return step


def added_keys(size):
    child, live, last_sync = in_sync(build.config_map(annotations={names.IGNORE: "manager:filler"}))
    live["data"] |= {f"k{n}": "v" for n in range(size)}
    written(live, "filler", {"f:data": {f"f:k{n}": {} for n in range(size)}})
    return lambda: settle(child, live, last_sync)


def edited_variables(size):
    env = [{"name": f"E{n}", "value": "a"} for n in range(size)]
    child, old, _ = in_sync(build.deployment(container={"env": env}, annotations={names.IGNORE: "manager:x"}))
    live = clone(old)
    template_of(live)["spec"]["containers"][0]["env"] = [each | {"value": "b"} for each in env]
    held = {"f:env": {f'k:{{"name":"E{n}"}}': {"f:value": {}} for n in range(0, size, 2)}}
    written(live, "x", {"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"app"}': held}}}}})
    return lambda: (hand_edits(old, live), settle(child, live, Situation().last_sync))


def reordered_rules(size):
    rules = [{"host": f"h{n}", "port": 80} for n in range(size)]
    _, live, last_sync = in_sync(widget({"rules": rules}))
    live["spec"]["rules"] = [rule | {"id": n} for n, rule in enumerate(rules)]
    written(live, "provider", {"f:spec": {"f:rules": {}}})
    child = in_sync(widget({"rules": rules[::-1]}))[0]
    return lambda: settle(child, live, last_sync)


def ignored_paths(size):
    entries = "\n".join(f"data.k{n}" for n in range(size))
    child, live, last_sync = in_sync(build.config_map(annotations={names.IGNORE: entries}))
    live["data"] |= {f"k{n}": "v" for n in range(size)}
    return lambda: settle(child, live, last_sync)


def node_ports(size):
    ports = [{"name": f"p{n}", "port": n + 1} for n in range(size)]
    child, live, last_sync = in_sync(build.service(spec={"type": "NodePort", "ports": ports}))
    live["spec"]["ports"] = [port | {"nodePort": 30000 + port["port"]} for port in live["spec"]["ports"]]
    return lambda: settle(child, live, last_sync)


def calls(work):
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("case", [added_keys, edited_variables, reordered_rules, ignored_paths, node_ports])
def test_the_work_grows_in_line_with_the_child(case):
    assert calls(case(1000)) < 12 * calls(case(100))


@pytest.mark.parametrize("wrap", [lambda value: {"n": value}, lambda value: [value]])
@pytest.mark.parametrize(
    ("depth", "manager", "step"),
    [
        (200, "provider", Nothing),
        (200, "kubectl-patch", Update),
        (300, "provider", Blocked),
        (5000, "provider", Blocked),
    ],
)
def test_a_deep_addition_is_decided_unless_it_blocks_the_child(manager, step, wrap, depth):
    child, live, last_sync = in_sync(widget({"a": 1}))
    deep = 1
    for _ in range(depth):
        deep = wrap(deep)
    live["spec"]["deep"] = deep
    written(live, manager, {"f:spec": {"f:deep": {}}})
    assert isinstance(settle(child, live, last_sync), step)
