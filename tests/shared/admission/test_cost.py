"""Admission's work grows in line with its input. It is counted in function calls, which no load moves."""

import cProfile
import pstats

import pytest

from tests.shared.admission.kit import OPTED_IN, context, cpu, stored
from tests.support import build
from trimtab import names
from trimtab.admission import admit_render, admit_workload
from trimtab.fields.objects import clone

KNOWN = context(cpu("50m") | {"pod": {"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}}})


def many_containers(size):
    def workload(image):
        containers = [{"name": f"c{at}", "image": image} for at in range(size)]
        owned = {f'k:{{"name":"c{at}"}}': {"f:image": {}} for at in range(size)}
        fields = {"f:spec": {"f:template": {"f:spec": {"f:containers": owned}}}}
        made = stored(pod={"containers": containers})
        made["metadata"]["managedFields"] = [{"manager": "x", "operation": "Apply", "fieldsV1": fields}]
        return made

    old = admit_workload(workload("a:1"), None, KNOWN).object
    new = clone(old)
    new["spec"]["template"]["spec"]["containers"][0]["image"] = "a:2"
    return lambda: admit_workload(new, old, KNOWN, field_manager="x")


def many_stamps(size):
    old = stored(container={"env": [{"name": f"STAKATER_{at}", "value": "a"} for at in range(size)]})
    new = stored(image="other:2")
    return lambda: admit_workload(new, old)


def an_edit_of_many_variables(size):
    marks = {names.RENDER: "shop/r", names.IGNORE: "manager:x"}
    old, new = (
        stored(
            annotations=marks, container={"env": [{"name": f"E{at}", "value": value} for at in range(size)]}
        )
        for value in "ab"
    )
    return lambda: admit_workload(new, old)


def many_items(size):
    def render(value):
        items = [build.config_map(f"c{at}", {"key": value}) for at in range(size)]
        items += (
            build.deployment(f"w{at}", container={"envFrom": [{"configMapRef": {"name": f"c{at}"}}]})
            for at in range(size)
        )
        return build.render("shop", items, namespace="shop", annotations=OPTED_IN)

    new, old = render("b"), admit_render(render("a"), None, KNOWN).object
    return lambda: admit_render(new, old, KNOWN)


def calls(work):
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("case", [many_containers, many_stamps, an_edit_of_many_variables, many_items])
def test_ten_times_the_input_is_ten_times_the_work(case):
    assert calls(case(200)) < 11 * calls(case(20))
