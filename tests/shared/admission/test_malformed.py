"""Whatever stands in any place of a Render, admission stores it or names the fault."""

from contextlib import suppress
from functools import reduce
from operator import getitem

import pytest

from tests.support import build
from trimtab import InvalidInput, names
from trimtab.admission.render import admit_render
from trimtab.fields.objects import clone
from trimtab.render.model import parse_render

OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "1", "controller": True}
CONTAINER = {"env": [{"name": "A", "value": "b"}], "envFrom": [{"configMapRef": {"name": "config"}}]}
SCALED = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 2}
MANIFESTS = [
    build.deployment(container=CONTAINER, pod={"volumes": [{"name": "v", "secret": {"secretName": "s"}}]}),
    build.workload("StatefulSet", spec={"volumeClaimTemplates": [build.claim()]}),
    build.workload("CronJob"),
    build.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=SCALED),
    build.service(),
    build.secret(annotations={names.GENERATE: "password"}),
    build.crd(),
]


def places(value, path=()):
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in parts:
        yield (*path, key)
        yield from places(part, (*path, key))


def render_of(manifest):
    return build.render("app", [manifest, build.config_map()], annotations={names.RESTART_ON_CHANGE: "true"})


@pytest.mark.parametrize("wrong", [None, 7, "text", [None], {"a": None}], ids=repr)
@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda manifest: manifest["kind"])
def test_a_value_of_the_wrong_shape_is_refused_or_read(manifest, wrong):
    manifest = manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [OWNER]}}
    sound = admit_render(render_of(manifest | {"metadata": {"name": manifest["metadata"]["name"]}})).object
    for *parent, key in places(manifest):
        broken = clone(manifest)
        reduce(getitem, parent, broken)[key] = clone(wrong)
        for old in (None, sound):
            with suppress(InvalidInput):
                stored = admit_render(render_of(broken), old).object
                assert parse_render(stored).resources.admitted
                assert parse_render(admit_render(sound, stored).object).resources.admitted
