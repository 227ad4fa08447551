"""Which children Argo CD is told to leave alone. `make interop` shows that it does."""

import pytest

from tests.controller.actions import annotated
from tests.support import build
from trimtab.child.drift import new_body
from trimtab.child.model import child_of
from trimtab.fields.objects import annotations_of
from trimtab.render.model import parse_render

LABEL, OPTIONS = "app.kubernetes.io/instance", "argocd.argoproj.io/sync-options"
SHOP, HANDS_OFF = {LABEL: "shop"}, "Prune=false,Delete=false"


def options_on(manifest, manager="argocd-controller", annotations=None):
    render = build.render("shop", [], namespace="web", labels=SHOP, annotations=annotations)
    written = {"f:metadata": {"f:labels": {f"f:{LABEL}": {}}}}
    render["metadata"] |= {"uid": "1", "managedFields": [{"manager": manager, "fieldsV1": written}]}
    return annotations_of(new_body(child_of(parse_render(render).owner, manifest, manifest))).get(OPTIONS)


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (build.claim(labels=SHOP), HANDS_OFF),
        (annotated(build.config_map(labels=SHOP), shared="true"), HANDS_OFF),
        (build.config_map(labels=SHOP, namespace="elsewhere"), HANDS_OFF),
        (build.config_map(labels=SHOP), None),
        (build.claim(labels={LABEL: "blog"}), None),
        (build.claim(labels=SHOP, annotations={OPTIONS: "Prune=confirm"}), "Prune=confirm"),
    ],
    ids=["kept", "shared", "out of reach", "owned", "another name", "the author's"],
)
def test_only_a_child_that_the_application_would_take_is_shielded(manifest, expected):
    assert options_on(manifest) == expected


def test_a_label_that_argo_cd_did_not_write_asks_for_nothing():
    assert options_on(build.claim(labels=SHOP), manager="helm") is None


def test_tracking_by_annotation_asks_for_nothing():
    tracked = {"argocd.argoproj.io/tracking-id": "shop:trimtab.dev/Render:web/shop"}
    assert options_on(build.claim(labels=SHOP), annotations=tracked) is None
