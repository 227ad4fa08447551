"""Children of a Render, whose config is in the Render, outside it, or both."""

import pytest

from tests.support import build, eventually, wait_ready
from tests.webhook.restarter.workloads import KINDS, OPTED_IN, following, let_the_restarter_catch_up, rollouts
from trimtab import names
from trimtab.kinds.health import health

pytestmark = pytest.mark.usefixtures("restarter")

BOTH = {"envFrom": [{"configMapRef": {"name": "config"}}, {"secretRef": {"name": "outside"}}]}


def render(value="1", image=build.IMAGE):
    workloads = [following(kind, annotations={}, container=BOTH, image=image) for kind in KINDS]
    return build.render("shop", [build.config_map(data={"key": value}), *workloads], annotations=OPTED_IN)


def counts(api):
    return [rollouts(api, build.workload(kind)) for kind in KINDS]


def test_config_outside_the_render_restarts_each_child_once(api, sandbox):
    outside = api.create(build.secret("outside"))
    wait_ready(api, api.apply(render()))
    api.patch(outside, {"stringData": {"key": "new"}})
    let_the_restarter_catch_up(api)
    # The Render may still be Ready from before the restarts.
    eventually(lambda: all(health(api.get(kind, "web")).state is names.State.READY for kind in KINDS))
    wait_ready(api, render())
    sandbox.assert_at_rest(api.namespace)
    assert counts(api) == [1] * 4
    assert api.events(reason="Repaired") == []


def test_config_inside_and_outside_and_the_image_together_make_one_rollout(api):
    outside = api.create(build.secret("outside"))
    wait_ready(api, api.apply(render()))
    api.patch(outside, {"stringData": {"key": "new"}})
    wait_ready(api, api.apply(render("2", "example.test/app:2")))
    let_the_restarter_catch_up(api)
    assert counts(api) == [1] * 4
